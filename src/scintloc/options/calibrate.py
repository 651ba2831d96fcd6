"""The options of `calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING

from scintloc.options.base import argument, option
from scintloc.options.common import (
    DetectorArgument,
    ParticleOptions,
    ReadoutOptions,
    ReportOption,
    SpectrumOptions,
    WorkersOption,
)

if TYPE_CHECKING:
    from scintloc.io.exposures import Quantity
    from scintloc.io.tables import TableLike


class ArrayCalibrationOptions(ReadoutOptions, SpectrumOptions):
    plane: str | None = option(
        "The value of a `true_` coordinate that a survey's table lacks. Default: z=0mm.", "AXIS=LENGTH"
    )
    scale_error: str | float | None = option(
        "The relative uncertainty of the source's stated strength, like 3%. Default: none.", "FRACTION"
    )
    quantity: Quantity | None = option(
        "The quantity to calibrate. Default: the first of these that the table has.", "hits|light|adc"
    )


class PlateCalibrationOptions(ParticleOptions):
    beam: str | None = option("For plates: the beam, as in simulate.", "NAME")
    response: str | None = option("For plates: what to fit. Default: chosen from the data.", "gains|learned")


class CalibrateOptions(WorkersOption, ReportOption, PlateCalibrationOptions, ArrayCalibrationOptions, DetectorArgument):
    data: TableLike = argument(
        "Exposures to a source at known positions, or a plate's tagged or flood events.", "FILE", kw_only=False
    )
    background: TableLike | None = option("Runs with no source, or a pedestal run.", "FILE")
    out: str | Path | None = option("The file to write, for --calibration.", "CALIBRATION", cli="required")
    seed: int | None = option("For plates: selects the events that are held out. Default: 0.")
