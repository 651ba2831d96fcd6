"""The options of `train`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scintloc.options.base import Options, argument, option
from scintloc.options.common import (
    DetectorArgument,
    ParticleOptions,
    PhotonPriorOptions,
    SeedOption,
    SpectrumOptions,
    WorkersOption,
)

if TYPE_CHECKING:
    from scintloc.io.tables import TableLike


class ValidationOption(Options):
    validation: TableLike | None = option("Labelled data for model selection. Default: a fifth of FILE.", "FILE")


class SimulatedDataOptions(Options):
    events: int | None = option("The number of events or exposures to simulate. Default: depends on the method.")
    gain_spread: str | float | None = option("The spread of a random gain for each channel, like 5%.", "FRACTION")
    background: str | float | None = option("Add a flat background, up to this fraction of the counts.", "FRACTION")
    dead_channels: str | float | None = option("Disable random channels, up to this fraction of them.", "FRACTION")


class SimulatedExposureOptions(SimulatedDataOptions, PhotonPriorOptions):
    distance: Any = option(
        "For an array: the distances of simulated sources, like 100mm:1m. Default: from just off the face to 5m.",
        "NEAR:FAR",
    )
    max_polar: str | None = option("For an array: their largest angle off the axis. Default: 90deg.", "ANGLE")
    counts: Any = option("For an array: the X-rays counted in a simulated exposure. Default: 100:1e5.", "MIN:MAX")
    scale_error: str | float | None = option(
        "For an array: the uncertainty of efficiency × source strength, like 10%.", "FRACTION"
    )


class ArrayTrainingOptions(SimulatedExposureOptions, SpectrumOptions, ValidationOption):
    """What the methods for an array accept."""

    quantity: str | None = option("For an array: the quantity to train on. Default: hits, if present.", "hits|light")


class PlateTrainingOptions(SimulatedDataOptions, ParticleOptions, ValidationOption):
    """What the methods for a plate or a stack accept."""


class TunableTrainingOptions(PlateTrainingOptions):
    tune: int | None = option("For boosted trees: the number of trials in a search for settings.", "TRIALS")


class MethodOptions(TunableTrainingOptions, ArrayTrainingOptions):
    """Every option that only some methods accept."""


class TrainOptions(WorkersOption, SeedOption, MethodOptions, DetectorArgument):
    data: TableLike | None = argument(
        "Counts with `true_` columns. Default: simulate the training data.", "[FILE]", kw_only=False, default=None
    )
    method: str | None = option("Default: network. An unknown name lists the methods.", "NAME")
    out: str | Path | None = option("The model file to write.", "MODEL", cli="required")
    settings: Iterable[str] | Mapping[str, Any] | None = option(
        "Override one of the method's settings.", "NAME=VALUE", flag="--set"
    )
