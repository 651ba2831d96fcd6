"""The interface between the runner and an engine, and the fast engine on the CPU and on a GPU."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import pairwise
from typing import Any, ClassVar

import pandas as pd

from scintloc._version import __version__
from scintloc.runtime.cuda import import_numba_cuda, require_gpu
from scintloc.simulation.job import Job

# Training and test sets differ in these settings, and still have the same configuration.
SAMPLE_SETTINGS = ("positions", "events", "tracks")


@dataclass(frozen=True)
class Shard:
    """The unit of scheduling and checkpointing: items `start` to `stop`, or one of several parts of a single item."""

    start: int
    stop: int
    primaries: int
    seed: int
    part: int = 0
    part_count: int = 1


def hash_values(*values: Any) -> str:
    """16 hexadecimal digits, for JSON-serialisable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Engine(ABC):
    """Splits a job into shards and runs them. Neither step depends on the number of workers."""

    name: ClassVar[str]
    job: Job

    @abstractmethod
    def plan_shards(self) -> list[Shard]: ...

    @abstractmethod
    def run_shard(self, shard: Shard) -> pd.DataFrame:
        """One shard's result. It must be thread-safe."""

    def assemble_rows(self, shard: Shard, results: list[pd.DataFrame]) -> pd.DataFrame:
        """The output rows for a shard's items, from the results of all their parts."""
        return self.job.join_parts(results) if shard.part_count > 1 else results[0]

    def prepare(self) -> None:
        """Do the set-up that all shards need, on the machine that will run them."""
        self.job.prepare()

    def get_options(self) -> dict[str, Any]:
        """The engine's own keyword arguments of `scintloc.simulate`."""
        return {}

    def get_versions(self) -> dict[str, str]:
        return {}

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.job.get_settings() | self.get_options()

    @cached_property
    def configuration(self) -> str:
        """A hash that is equal for two files if they are samples of the same distribution."""
        physics = {name: value for name, value in self.settings.items() if name not in SAMPLE_SETTINGS}
        return hash_values(self.job.detector.fingerprint, self.name, physics, __version__, self.get_versions())


class FastEngine(Engine):
    """The compiled kernels. Each item has its own random stream, so every shard has the job's seed."""

    name = "fast"

    def plan_shards(self) -> list[Shard]:
        job, long_items = self.job, self.job.split_long_items()
        edges = {*range(0, job.item_count, job.batch_size), job.item_count, *long_items, *(i + 1 for i in long_items)}
        shards = []
        for start, stop in pairwise(sorted(edges)):
            parts = long_items.get(start) or [job.count_primaries(start, stop)]
            shards += [Shard(start, stop, count, job.seed, part, len(parts)) for part, count in enumerate(parts)]
        return shards

    def run_shard(self, shard: Shard) -> pd.DataFrame:
        if shard.part_count > 1:
            return self.job.run_part(shard.start, shard.part)
        return self.job.simulate_items(shard.start, shard.stop)


class CudaEngine(FastEngine):
    """Runs a job from `Job.move_to_gpu`. Only the machines that run shards need a GPU, not a cluster's client."""

    def get_options(self) -> dict[str, Any]:
        return {"device": "cuda"}

    def get_versions(self) -> dict[str, str]:
        import_numba_cuda()
        return {"numba-cuda": version("numba-cuda")}

    def prepare(self) -> None:
        require_gpu()
        super().prepare()
