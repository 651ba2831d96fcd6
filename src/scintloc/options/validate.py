"""The options of `validate`."""

from typing import TYPE_CHECKING

from scintloc.options.base import option
from scintloc.options.common import DetectorArgument, ReportOption, SeedOption, TableOutputOption, WorkersOption
from scintloc.options.simulate import BeamOptions, PointSourceOptions

if TYPE_CHECKING:
    from scintloc.detector.loading import DetectorLike
    from scintloc.io.tables import TableLike


class SourceOptions(BeamOptions, PointSourceOptions):
    positions: TableLike | None = option("For an array: the source positions. Default: four, near the face.", "FILE")
    particle: str | None = option("For plates: the particle. Default: mu- of 4GeV.", "NAME")


class ValidateOptions(ReportOption, TableOutputOption, WorkersOption, SeedOption, SourceOptions, DetectorArgument):
    budget: str | float | None = option("The time for which the engines run. Default: 60s.", "TIME")
    events: int | None = option("Run this many hits or particles, with no time limit. With a seed, this is repeatable.")
    tolerance: str | float = option("The largest acceptable difference between the engines.", "PERCENT", default="2%")
    against: DetectorLike | None = option("Build this description in Geant4, to measure a change's effect.", "DETECTOR")
    estimator: bool = option(
        "Also run the default estimator on both engines' events.", default=True, flag="--estimator/--no-estimator"
    )
