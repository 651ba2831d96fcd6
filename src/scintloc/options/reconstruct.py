"""The options of `Reconstructor` and `reconstruct`."""

from pathlib import Path
from typing import TYPE_CHECKING

from scintloc.options.base import argument, option
from scintloc.options.common import (
    DetectorArgument,
    KeepOption,
    ParticleOptions,
    ReportOption,
    TableOutputOption,
    WorkersOption,
)

if TYPE_CHECKING:
    from scintloc.estimators.registry import ModelLike
    from scintloc.io.tables import TableLike
    from scintloc.response.plate_calibration import PlateCalibration


class ReconstructorOptions(WorkersOption, ParticleOptions, DetectorArgument):
    particle: str | None = option("A prior, like mu-, proton, O-16 or proton:9,alpha:1. Default: any.", "NAME")
    energy: str | None = option("A prior on the kinetic energy: 4GeV, 1GeV/u or 1GeV:10GeV. Default: any.", "ENERGY")
    max_zenith: str | None = option(
        "A prior, not a cut: the largest angle from the normal. Default: an isotropic flux.", "ANGLE"
    )
    region: str | None = option(
        "A prior, not a cut: the side of a centred square that the tracks cross. Default: anywhere.", "SIDE"
    )
    method: str | None = option("posterior (the default), analytic, centroid, or a plug-in's method.", "NAME")
    model: ModelLike | None = option("The output of scintloc train, instead of a method.", "FILE")
    calibration: str | Path | PlateCalibration | None = option("The output of scintloc calibrate.", "FILE")
    effort: float = option(
        "Scales the posterior's one-time fit: 0.1 is fast, and 4 is slightly more accurate.", "FACTOR", default=1.0
    )


class ReconstructOptions(KeepOption, ReportOption, TableOutputOption, ReconstructorOptions):
    events: TableLike = argument("Events: a row each, with a column per sensor.", "FILE", kw_only=False)
