"""The options of `Locator` and `locate`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from scintloc.options.base import Options, argument, option
from scintloc.options.common import (
    DetectorArgument,
    KeepOption,
    PhotonPriorOptions,
    ReadoutOptions,
    ReportOption,
    SpectrumOptions,
    TableOutputOption,
    WorkersOption,
)

if TYPE_CHECKING:
    import pandas as pd

    from scintloc.estimators.registry import ModelLike
    from scintloc.io.exposures import Quantity
    from scintloc.io.tables import TableLike
    from scintloc.response.array_calibration import ArrayCalibration


class StrengthOptions(Options):
    """Each of these replaces a column that the table lacks."""

    emitted: float | None = option(
        "The photons emitted into 4π in each exposure, if the table has no such column. Default: fitted.", "PHOTONS"
    )
    activity: str | None = option("The source's activity, like 400kBq, instead. It needs a live time.", "DECAYS")
    live_time: str | None = option("The live time of each exposure, like 60s, if the table has no such column.", "TIME")


class PosteriorOptions(PhotonPriorOptions):
    """The assumptions of the posterior. A trained model has its own, and takes none of these."""

    plane: str | None = option("A plane that contains the source, like z=0mm.", "AXIS=LENGTH")
    shape: str | None = option(
        "The source's shape. Default: a point, or on a plane the shape with the highest evidence.",
        "point|two-points|disc",
    )
    background: TableLike | None = option("Exposures with no source. Default: a flat background is fitted.", "FILE")
    scale_error: str | float | None = option(
        "The relative uncertainty of efficiency × source strength. Default: the calibration's, or 10%.", "FRACTION"
    )
    false_alarm: str | float | None = option(
        "The probability that background alone is reported as a source. Default: 1%.", "FRACTION"
    )


class LocatorOptions(
    WorkersOption, ReadoutOptions, PosteriorOptions, StrengthOptions, SpectrumOptions, DetectorArgument
):
    pulse_length: str | None = option(
        "The pulse duration, for the pile-up status. Default: five decay times of the scintillator.", "TIME"
    )
    ideal: bool = option("Assume no background and an exact efficiency.", default=False)
    calibration: str | Path | ArrayCalibration | None = option("The output of scintloc calibrate.", "FILE")
    quantity: Quantity | None = option("The quantity to fit. Default: hits, if the table has them.", "hits|light")
    method: str | None = option("The name of an estimator that needs no training. Default: posterior.", "NAME")
    model: ModelLike | None = option("The output of scintloc train.", "FILE")


class LocateOptions(KeepOption, ReportOption, TableOutputOption, LocatorOptions):
    exposures: TableLike = argument(
        "Exposures or surveys, with hits_K, light_K or adc_K for each pixel; or a hit list.", "FILE", kw_only=False
    )
    follow: bool | Callable[[pd.DataFrame], object] = option(
        "Update the results as the file grows, until Ctrl-C. In Python, a function to call with each update.",
        default=False,
    )
    idle: str | None = option("Stop following when the file has not grown for this time, like 60s.", "TIME")
