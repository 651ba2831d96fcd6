"""The two runs of a paired simulation, and their time budget.

Tracing light dominates Geant4's run time, so there are two runs. The long deposit run produces no optical photons and
compares the deposits. The short light run traces a fraction of the photons, and compares how many reach the sensors.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from scintloc.physics.units import KEV, TIME
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress
from scintloc.runtime.threads import stream_ranges
from scintloc.simulation.job import Job

REPLICAS = 4  # of each exposure or track in the fast engine, which reduces that engine's noise at little cost
MIN_DEPOSIT = 1 * KEV
MAX_TABLE_ROWS = 4000  # the exposures or tracks on which an estimator is run
MAX_EVENTS = 5_000_000
_DEFAULT_SECONDS = 60.0
_DEFAULT_EVENTS = 300_000
_TRACED_EVENT_FRACTION = 0.1
_DEPOSIT_TIME_FRACTION = 0.6

#: Arrays by name. "deposit" and "light" have a row per exposure or track, and the columns of a `Pair`.
Batch = dict[str, Any]


class Pair(NamedTuple):
    fast: Any
    geant4: Any


class PairedSums(NamedTuple):
    """Sums over each exposure or track. The rows are independent, so their variance gives the errors."""

    fast: np.ndarray
    geant4: np.ndarray
    denominator: np.ndarray


@dataclass(frozen=True)
class Budget:
    """Geant4 stops when it reaches either `seconds` or `events`."""

    seconds: float
    events: int
    workers: int | None = None


@dataclass(frozen=True, eq=False)
class PairedResult:
    job: Job
    efficiency: PairedSums
    deposit_run: Batch
    light_run: Batch
    pattern: Pair  # (exposures or tracks, channels)
    groups: np.ndarray  # labels the pattern's rows by source position or by region of the plate
    tables: Pair  # in the format of `simulate`, with corresponding rows
    event_name: str
    event_count: int  # Geant4's hits or tracks in the deposit run
    traced_count: int  # the same in the light run
    light_fraction: float
    has_quenching: bool = False  # if so, the deposit run's "light" from the map differs only by Birks' law

    @property
    def deposit_spectra(self) -> Pair:
        """The deposits above MIN_DEPOSIT in all crystals."""
        return Pair(*(self.deposit_run[name] for name in Pair._fields))

    def format_sample(self) -> str:
        fraction = "all" if self.light_fraction == 1 else f"{100 * self.light_fraction:.3g}%"
        return (
            f"Geant4 gave {self.event_count:,} {self.event_name} with no light traced, and {self.traced_count:,} with "
            f"{fraction} of their light traced (seed {self.job.seed})."
        )


def parse_budget(budget: str | float | None, events: int | None, workers: int | None) -> Budget:
    """`budget` is a time, in seconds unless it has a unit. With only `events`, there is no time limit."""
    if budget is None:
        seconds = _DEFAULT_SECONDS if events is None else math.inf
    else:
        seconds = TIME.parse(f"{budget} s" if str(budget)[-1:].isdigit() else budget)
    if not seconds > 0:
        raise InputError(f"the budget must be a time above zero, like 60s or 5min, not {budget}")
    if events is not None and not 1 <= events <= MAX_EVENTS:
        raise InputError(f"events must be from 1 to {MAX_EVENTS:,}, not {events}")
    return Budget(seconds, int(events or (_DEFAULT_EVENTS if budget is None else MAX_EVENTS)), workers)


def concatenate_batches(batches: list[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def select_deposits(deposits: Pair) -> Batch:
    """The entries of a deposit run's batch from which `PairedResult.deposit_spectra` is built."""
    return {name: values[values > MIN_DEPOSIT] for name, values in deposits._asdict().items()}


def compute_light_sums(run: Batch) -> PairedSums:
    """The fast engine's light is scaled to Geant4's deposits, so that the deposits' fluctuations cancel."""
    fast, geant4 = run["deposit"].T
    per_mev = np.divide(run["light"][:, 0], fast, out=np.zeros(len(fast)), where=fast > 0)
    return PairedSums(per_mev * geant4, run["light"][:, 1], geant4)


def collect_deposits(run_batch: Callable[[int], Batch], batch_size: int, budget: Budget) -> Batch:
    """The deposit run. `batch_size` is the number of events that `run_batch(index)` simulates."""
    count, seconds = budget.events / batch_size, budget.seconds * _DEPOSIT_TIME_FRACTION
    return _collect_batches("Comparing deposits", run_batch, count, seconds, budget.workers)


def collect_light(run_batch: Callable[[int], Batch], batch_size: int, budget: Budget) -> Batch:
    """The light run, with the parameters of `collect_deposits`."""
    count, seconds = budget.events * _TRACED_EVENT_FRACTION / batch_size, budget.seconds * (1 - _DEPOSIT_TIME_FRACTION)
    return _collect_batches("Comparing light", run_batch, count, seconds, budget.workers)


def _collect_batches(
    label: str, run_batch: Callable[[int], Batch], count: float, seconds: float, workers: int | None
) -> Batch:
    """Run up to `count` batches for up to `seconds`. The first always runs, and the timer starts after it."""
    count = max(1, round(count))
    with show_progress(label, count) as advance:
        batches, start, reported = [run_batch(0)], time.monotonic(), 0.0

        def run_before_deadline(index: int, _: int) -> Batch:
            return run_batch(index + 1) if time.monotonic() < start + seconds else {}

        for batch in takewhile(bool, stream_ranges(run_before_deadline, count - 1, 1, workers)):
            batches.append(batch)
            progress = max(len(batches), count * (time.monotonic() - start) / seconds)
            advance(progress - reported)
            reported = progress
    return concatenate_batches(batches)
