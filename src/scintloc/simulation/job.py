"""The base class of simulation jobs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scintloc.detector.description import Description
from scintloc.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Job(ABC):
    """A sequence of work items: exposures or particles.

    An item's result depends only on the job and the item's index, so any range of items can run on any worker.
    """

    detector: Description
    seed: int

    @property
    @abstractmethod
    def item_count(self) -> int: ...

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """The number of items that the fast engine simulates in a fraction of a second."""

    @abstractmethod
    def get_settings(self) -> dict[str, Any]:
        """The keyword arguments of `scintloc.simulate` that repeat this job, apart from the detector and seed."""

    @abstractmethod
    def simulate_items(self, start: int, stop: int) -> pd.DataFrame:
        """The rows for items `start` to `stop`, from the fast engine, on the calling thread."""

    def prepare(self) -> None:  # noqa: B027
        """Build the tables that all items use, before threads start."""

    def count_primaries(self, start: int, stop: int) -> int:
        return stop - start

    def move_to_gpu(self) -> Job:
        """A copy of the job in which `simulate_items` launches CUDA kernels."""
        raise InputError(f"{self.detector.name} cannot be simulated on a GPU: leave out --device cuda")

    def split_long_items(self) -> dict[int, list[int]]:
        """For each item that exceeds one batch, the number of primaries in each of its parts."""
        return {}

    def run_part(self, item: int, part: int) -> pd.DataFrame:
        raise NotImplementedError

    def join_parts(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        """The rows that `simulate_items` returns for a long item, from the results of all its parts."""
        raise NotImplementedError
