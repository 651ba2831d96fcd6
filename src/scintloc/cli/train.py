"""`scintloc train`."""

import scintloc
from scintloc.cli.command import define_command
from scintloc.options.train import TrainOptions


@define_command(TrainOptions)
def train(options: TrainOptions) -> None:
    """Fit a model for `locate --model` or `reconstruct --model`."""
    print(f"{options.apply(scintloc.train).format_summary()}\nWrote {options.out}")
