"""The options of `limit`, and the groups that it has in common with `design`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scintloc.options.base import argument, option
from scintloc.options.common import ParticleOptions, ReportOption, SpectrumOptions, WorkersOption
from scintloc.options.parsing import parse_integer
from scintloc.runtime.threads import get_worker_count

if TYPE_CHECKING:
    from scintloc.detector.loading import DetectorLike


class FieldOfViewOptions(SpectrumOptions):
    distance: Any = option(
        "For arrays: the range of source distances. Default: one decade, from 1.25 times the array's width.", "NEAR:FAR"
    )
    max_polar: str | None = option("For arrays: the largest angle off the axis. Default: 80deg.", "ANGLE")


class BeamOptions(ParticleOptions):
    particle: str | None = option("For plates: the particle, such as proton or O-16. Default: mu- of 4GeV.", "NAME")
    max_zenith: str | None = option("For plates: the largest angle off the normal. Default: 60deg.", "ANGLE")


class TrialOptions(WorkersOption):
    seed: int = option("The same seed gives the same result.", default=0)

    def __post_init__(self) -> None:
        vars(self).update(seed=parse_integer(self.seed, "seed", 0, 2**48), workers=get_worker_count(self.workers))


class ArrayLimitOptions(FieldOfViewOptions):
    activity: str | None = option("For arrays: the activity of a source with yields. Default: 1MBq.", "DECAYS")
    emission: str | None = option("For arrays: the photon rate into 4π, instead. Default: 1e5/s.", "RATE")
    time: str | None = option("For arrays: the counting time. Default: 10s.", "SPAN")
    at: Sequence[str] | str | None = option("For arrays: a distance to study. Repeat it for more.", "DISTANCE")
    target: str | None = option("For arrays: the required mean direction error. Default: 2deg.", "ANGLE")
    background: str | None = option(
        "For arrays: a flat count rate, summed over the pixels, like 50/s. Default: none.", "RATE"
    )
    unknown_activity: bool = option("For arrays: fit the source's strength.", default=False)


class LimitOptions(TrialOptions, ReportOption, BeamOptions, ArrayLimitOptions):
    detectors: Sequence[str] | Sequence[DetectorLike] | DetectorLike = argument(
        "Presets or YAML files, to compare.", "DETECTOR", kw_only=False
    )
    trials: int | None = option("The cases to simulate. Default: 3000 for an array, 40000 a plate, 10000 a stack.")
    out: str | Path | None = option("Also write the whole map: .csv or .parquet.", "FILE")

    def get_trial_count(self, default: int) -> int:
        return parse_integer(self.trials, "trials", 200, 2_000_000, default)
