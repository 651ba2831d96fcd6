"""A kind of detector from another package registers its own job."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
import pytest

from scintloc import InputError, simulate
from scintloc.detector.description import Description
from scintloc.simulation.dispatch import create_job
from scintloc.simulation.job import Job


class Unsupported(Description):
    records_events: ClassVar[bool] = True
    kind: str = "unsupported"
    channel_count: ClassVar[int] = 1
    channel_names: ClassVar[tuple[str, ...]] = ("square",)

    def build_solids(self):
        return []


class Counter(Unsupported):
    kind: str = "counter"


@dataclass(frozen=True, eq=False)
class CounterJob(Job):
    item_count = 5
    batch_size = 2

    def get_settings(self):
        return {}

    def simulate_items(self, start, stop):
        return pd.DataFrame({"square": [self.seed + item**2 for item in range(start, stop)]})


@create_job.register
def create_counter_job(detector: Counter, options):
    return CounterJob(detector, options.seed)


def test_registered_job_runs_in_shards():
    table = simulate(Counter(), seed=100)
    assert list(table["square"]) == [100, 101, 104, 109, 116]
    assert [shard["items"] for shard in table.attrs["provenance"]["manifest"]["shards"]] == [[0, 2], [2, 4], [4, 5]]


@pytest.mark.parametrize(
    ("detector", "options", "message"),
    [
        (Unsupported(), {}, "of kind unsupported, which cannot be simulated"),
        (Counter(), {"engine": "geant4"}, "has no Geant4 engine"),
        (Counter(), {"device": "cuda"}, "cannot be simulated on a GPU"),
    ],
)
def test_unregistered_engine_is_rejected(detector, options, message):
    with pytest.raises(InputError, match=message):
        simulate(detector, **options)
