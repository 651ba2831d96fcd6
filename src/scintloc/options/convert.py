"""The options of `convert`."""

from pathlib import Path
from typing import TYPE_CHECKING

from scintloc.options.base import Options, argument, option
from scintloc.options.common import DetectorArgument, KeepOption

if TYPE_CHECKING:
    from scintloc.io.tables import TableLike


class EventBuildingOptions(Options):
    window: str | None = option("For plates: an event's length. Default: by trigger, or else 100ns.", "TIME")


class ExposureBuildingOptions(Options):
    time_slice: str | None = option("For arrays: an exposure's length. Default: the whole run.", "TIME")
    amplitude_window: str | tuple[float, float] | None = option(
        "For arrays: the raw amplitudes that count as hits.", "LOW:HIGH"
    )


class AcquisitionOptions(ExposureBuildingOptions, EventBuildingOptions):
    """Each replaces the key of the same name in the description's `acquisition` block."""

    amplitude: str | None = option("low_gain, high_gain, energy or energy_short. Default: the first recorded.", "NAME")


class ConvertOptions(KeepOption, AcquisitionOptions, DetectorArgument):
    file: TableLike = argument(
        "A Janus or CoMPASS list, any list of hits, or a table in any format. "
        "A quoted pattern like 'DataR_CH*.BIN' merges the files of one run.",
        "FILE",
        kw_only=False,
    )
    out: str | Path | None = option(
        "The table to write: .csv or .parquet, or a directory for an NPZ file per exposure.", "FILE"
    )
