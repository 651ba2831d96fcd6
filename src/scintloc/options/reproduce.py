"""The options of `reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING

from scintloc.options.base import argument, option
from scintloc.options.common import WorkersOption

if TYPE_CHECKING:
    from scintloc.detector.loading import DetectorLike

OUT_HELP = "The directory for the report, its tables and the completed steps."


class ReproduceOptions(WorkersOption):
    study: str = argument("The paper whose study to run: array or plate.", "array|plate", kw_only=False)
    out: str | Path = argument(OUT_HELP, "DIR", kw_only=False)
    quick: bool = option("Use less data and training, to test the protocol.", default=False)
    detector: DetectorLike | None = option("Run the protocol on this detector. Default: the paper's.", "FILE")
    engine: str | None = option("The simulation engine. Default: fast.", "fast|geant4")
    replicas: int | None = option(
        "The number of independent simulations, which give each value's spread. Default: 8 for the array, 4 for the "
        "plate, and 2 with --quick."
    )
    all_trees: bool = option("For the plate: add the paper's 100,000-tree XGBoost.", default=False)
    seed: int = option("The same seed gives the same simulations.", default=0)
