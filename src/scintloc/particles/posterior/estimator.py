"""The method `posterior` for plates and stacks: the cached fit, threads, and the fallback for a contradicted prior."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from scintloc.detector.plate import PlateDetector
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import register_estimator
from scintloc.inference.posterior import Posterior
from scintloc.io.events import Events
from scintloc.learning.serialisation import deserialise, serialise
from scintloc.particles.estimator_setup import EventSetup
from scintloc.particles.posterior.matching import match_samples
from scintloc.particles.posterior.plate import PlateSolver
from scintloc.particles.posterior.plate_training import train_plate
from scintloc.particles.posterior.track import TrackSolver
from scintloc.particles.posterior.track_training import train_stack
from scintloc.particles.prior import EventPrior
from scintloc.particles.results import Status, build_result_table
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.cache import load_or_build_tables
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import map_ranges

MAX_EFFORT = 20
_FALLBACK_EFFORT_FACTOR = 0.25
_SAMPLE_COUNT = 8192

# Creating a controller scans the loaded libraries, which takes longer than solving one event.
_get_thread_controller = cache(ThreadpoolController)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EventPosterior(Posterior):
    """The posterior of one hit or track. `status` is that of its row from `Reconstructor.predict`."""

    status: str

    def _format_heading(self) -> str:
        return f"{super()._format_heading()}, status {self.status}"


@register_estimator("posterior", PlateDetector, "The posterior, fitted to simulated events, with 90% error bars")
class PosteriorEstimator(Estimator[Events]):
    """Networks that are fitted to events simulated from the prior, on first use, and then read from the cache.

    `effort` scales the simulation and the fit. An event that contradicts the prior is flagged, and solved without it.
    """

    handles_calibration = True

    def __init__(self, calibration: PlateCalibration, prior: EventPrior, effort: float, workers: int | None) -> None:
        if not 0 < effort <= MAX_EFFORT:
            raise InputError(f"effort must be above 0 and at most {MAX_EFFORT}, not {effort}")
        if calibration.masked.all():
            raise InputError("the calibration masks every sensor")
        self.calibration, self.prior, self._effort, self._workers = calibration, prior, effort, workers
        train = train_stack if calibration.detector.measures_tracks else train_plate
        # BLAS threads only slow down products of this size.
        with _get_thread_controller().limit(limits=1, user_api="blas"):
            tables = load_or_build_tables(
                "event-posterior",
                f"{calibration.key}|{prior}|{float(effort)}",
                lambda: serialise({"solver": train(calibration, prior, effort, workers)}),
                train.__module__,
                type(calibration.detector).__module__,
            )
        self.solver: PlateSolver | TrackSolver = deserialise(tables)["solver"]
        self._solve_batch(np.zeros((1, len(calibration.masked))), 1)  # loads the kernels

    @classmethod
    def fit(cls, setup: EventSetup) -> Self:
        calibration = setup.calibration or PlateCalibration.from_description(setup.detector)
        return cls(calibration, setup.prior, setup.options.effort, setup.options.workers)

    @cached_property
    def _fallback(self) -> PosteriorEstimator:
        if self.prior == EventPrior():
            return self
        return PosteriorEstimator(self.calibration, EventPrior(), self._effort * _FALLBACK_EFFORT_FACTOR, self._workers)

    def predict(self, batch: Events, workers: int | None = None) -> pd.DataFrame:
        values, status, _ = self._solve_with_fallback(batch.readings, workers)
        return build_result_table(self.solver.columns, dict(zip(self.solver.columns, values, strict=True)), status)

    def compute_posterior(self, readings: np.ndarray) -> EventPosterior:
        """Sample the posterior of one event, from its raw `readings` (channels,). The result is deterministic."""
        values, (code,), (contradicts_prior,) = self._solve_with_fallback(readings[None], 1)
        if (status := Status(code)) >= Status.NO_SIGNAL:
            raise InputError(f"the event has the status {status.text!r}, so it has no posterior")
        source, rng = self._fallback if contradicts_prior else self, np.random.default_rng(0)
        region = source.prior.get_target_region(self.calibration.detector)
        samples, log_evidence = source.solver.draw_samples(readings[None], region, _SAMPLE_COUNT, rng)
        result = dict(zip(self.solver.columns, values[:, 0].tolist(), strict=True))
        return EventPosterior(match_samples(samples, result, rng), log_evidence, status=status.text)

    def _solve_with_fallback(self, readings: np.ndarray, workers: int | None) -> tuple[np.ndarray, ...]:
        values, status, contradicts_prior = self._solve_batch(readings, workers)
        if len(rows := np.flatnonzero(contradicts_prior)) and self._fallback is not self:
            values[:, rows], fallback_status, _ = self._fallback._solve_batch(readings[rows], workers)
            status[rows] = np.maximum(status[rows], fallback_status)
        return values, status, contradicts_prior

    def _solve_batch(self, readings: np.ndarray, workers: int | None) -> tuple[np.ndarray, ...]:
        """The results (columns, events), the statuses, and whether each event contradicts the prior."""
        count = len(readings)
        values = np.empty((len(self.solver.columns), count), np.float32)
        status, contradicts_prior = np.empty(count, np.int8), np.empty(count, bool)

        def solve_block(start: int, stop: int) -> None:
            rows = slice(start, stop)
            status[rows], contradicts_prior[rows] = self.solver.solve_events(readings[rows], values[:, rows])

        with _get_thread_controller().limit(limits=1, user_api="blas"):
            map_ranges(solve_block, count, self.solver.block_size, workers)
        return values, status, contradicts_prior
