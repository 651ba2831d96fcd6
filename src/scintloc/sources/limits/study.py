"""An array's accuracy over distance, direction and exposure, and the counting times and range that follow from it."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import softmax

from scintloc.response.xray_tables.lookup import MAX_TABLE_DISTANCE
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress
from scintloc.sources.limits.field_of_view import check_sources_outside, sample_positions
from scintloc.sources.limits.trials import ArrayTrials
from scintloc.sources.prior import SourcePrior, compute_occupied_box

MAX_COUNTS = 1e9  # per exposure. A real detector's non-uniformity dominates the error well below this
RELATIVE_STRENGTHS = (0.1, 1.0, 10.0)  # in the fixed-time study
POLAR_BAND_COUNT, TIME_STEP_COUNT = 4, 6
_SPARSE_TIME_STEP_COUNT = 14  # for one or two distances, whose time steps cannot interleave
_SWEEP_START_COUNTS, _SWEEP_MIN_END_COUNTS, _SWEEP_MAX_END_COUNTS = 25.0, 2000.0, 1e7
_BOUND_SOURCE_COUNT = 128
_BANDWIDTHS = np.array([0.7, 0.15])  # of the kernel regression, in ln R and in ln(bound)


@dataclass(frozen=True)
class Scenario:
    """A source's photons per second into 4π, the counting time in s, and the required mean direction error in rad."""

    emission: float
    time: float
    target: float


@dataclass(frozen=True, eq=False)
class ArrayStudy:
    """The tables of one array.

    `by_polar_band` is by distance and polar angle, at the scenario's exposure. `by_distance` is its mean over all
    directions, with the time needed. `by_time` is by distance and counting time. `fixed_time` is by relative strength
    and distance, and `reach` by relative strength.
    """

    trials: ArrayTrials
    scenario: Scenario
    by_polar_band: pd.DataFrame
    by_distance: pd.DataFrame
    by_time: pd.DataFrame
    fixed_time: pd.DataFrame
    reach: pd.DataFrame


def study_array(trials: ArrayTrials, distances: list[float], scenario: Scenario, count: int, seed: int) -> ArrayStudy:
    """Simulate `count` exposures for each row of `by_polar_band` and of `by_time`."""
    bands = np.array(list(pairwise(np.linspace(0, trials.prior.max_polar, POLAR_BAND_COUNT + 1))))
    step_count = TIME_STEP_COUNT if len(distances) > 2 else _SPARSE_TIME_STEP_COUNT
    band_tables, time_tables = [], []
    with show_progress(f"Simulating {trials.response.detector.name}", len(distances)) as advance:
        for index, r in enumerate(distances):
            sources = np.vstack(
                [sample_positions(count, SourcePrior(r, r, high), seed + index, low) for low, high in bands]
            )
            band_tables.append(
                _simulate_groups(trials, sources, np.full(len(bands), scenario.time), scenario, seed + index)
            )
            photons = _plan_sweep(trials, r, scenario.target, np.arange(step_count) + index / len(distances))
            sources = _sample_shell(trials, r, count * step_count, seed)
            time_seed = seed + len(distances) + index
            time_tables.append(_simulate_groups(trials, sources, photons / scenario.emission, scenario, time_seed))
            advance(1)
    solid_angles = -np.diff(np.cos(bands)).ravel()
    by_distance = pd.DataFrame([solid_angles @ table / solid_angles.sum() for table in band_tables])
    by_distance = by_distance.assign(r_mm=distances, time_s=scenario.time)
    by_band, by_time = (pd.concat(tables, ignore_index=True) for tables in (band_tables, time_tables))
    for side, name in enumerate(("theta_low_deg", "theta_high_deg")):
        by_band.insert(1 + side, name, np.tile(np.degrees(bands[:, side]).round(6), len(distances)))
    surrogate = _ErrorSurrogate(trials, pd.concat([by_time, by_distance]), scenario.emission)
    by_distance["time_needed_s"] = [surrogate.find_photons(r, scenario.target) / scenario.emission for r in distances]
    return ArrayStudy(trials, scenario, by_band, by_distance, by_time, *_study_fixed_time(trials, surrogate, scenario))


def _sample_shell(trials: ArrayTrials, r: float, count: int = _BOUND_SOURCE_COUNT, seed: int = 0) -> np.ndarray:
    return sample_positions(count, SourcePrior(r, r, trials.prior.max_polar), seed)


def _simulate_groups(
    trials: ArrayTrials, sources: np.ndarray, times: np.ndarray, scenario: Scenario, seed: int
) -> pd.DataFrame:
    """Return a row of means for each of `times`. `sources` are at one distance, in one equal group per time."""
    check_sources_outside(sources, compute_occupied_box(trials.response.detector), "the detector")
    emitted, r = np.repeat(times * scenario.emission, len(sources) // len(times)), np.linalg.norm(sources[0]).round(6)
    counts = trials.compute_counts_per_photon(sources) * emitted
    if (peak := (counts + trials.background * emitted).max()) > 100 * MAX_COUNTS:
        raise InputError(f"that exposure gives {peak:.1e} counts at {r:g} mm, past the limit of {100 * MAX_COUNTS:.0e}")
    direction_bounds, log_distance_bounds = trials.compute_bounds(sources, emitted)
    errors = trials.simulate_errors(sources, emitted, seed)
    columns = {
        "counts": counts,
        "bound_deg": np.degrees(direction_bounds),
        "error_deg": np.degrees(errors.direction),
        # A relative bound of 1 or more means that the distance is not constrained.
        "bound_mm": np.where(log_distance_bounds < 1, log_distance_bounds * r, np.nan),
        "error_mm": errors.distance,
    }
    means = {name: values.reshape(len(times), -1).mean(axis=1) for name, values in columns.items()}
    return pd.DataFrame({"r_mm": r, "time_s": times, **means})


def _compute_unit_values(trials: ArrayTrials, r: float) -> tuple[float, float]:
    """Return, over all directions at distance `r`, the mean counts per photon and the median bound × √photons."""
    sources = _sample_shell(trials, r)
    efficiency = max(float(trials.compute_counts_per_photon(sources).mean()), 1e-200)
    photons = MAX_COUNTS / efficiency
    return efficiency, float(np.median(trials.compute_bounds(sources, photons)[0])) * math.sqrt(photons)


def _plan_sweep(trials: ArrayTrials, r: float, target: float, steps: np.ndarray) -> np.ndarray:
    """Return photons emitted, in geometric `steps` from a few counts until the bound is half of `target`."""
    efficiency, unit_bound = _compute_unit_values(trials, r)
    end = max((2 * unit_bound / target) ** 2, _SWEEP_MIN_END_COUNTS / efficiency)
    end = min(end, _SWEEP_MAX_END_COUNTS / (efficiency + trials.background))
    start = min(_SWEEP_START_COUNTS / efficiency, end / 100)
    return start * (end / start) ** (steps / (len(steps) - 1))


class _ErrorSurrogate:
    """The posterior's error at any distance and exposure: the bound, times a kernel regression of error / bound."""

    def __init__(self, trials: ArrayTrials, simulated: pd.DataFrame, emission: float) -> None:
        self._trials = trials
        unit_bounds = {r: _compute_unit_values(trials, r)[1] for r in simulated["r_mm"].unique()}
        bounds = simulated["r_mm"].map(unit_bounds) / np.sqrt(simulated["time_s"] * emission)
        self._nodes = np.log(np.column_stack([simulated["r_mm"], bounds]))
        self._log_ratios = np.log(np.radians(simulated["error_deg"].to_numpy()) / bounds.to_numpy())
        self._prior_error = float(np.arccos(-_sample_shell(trials, 1)[:, 2]).mean())

    def predict(self, r: np.ndarray | float, bounds: np.ndarray) -> np.ndarray:
        points = np.log(np.column_stack(np.broadcast_arrays(r, bounds)))
        points = np.clip(points, self._nodes.min(axis=0), self._nodes.max(axis=0))
        weights = softmax(-0.5 * np.sum(((points[:, None] - self._nodes) / _BANDWIDTHS) ** 2, axis=2), axis=1)
        return np.minimum(bounds * np.exp(weights @ self._log_ratios), self._prior_error)

    def find_photons(self, r: float, target: float) -> float:
        """Return the photons emitted for an error of `target`, or NaN if no exposure reaches it."""
        efficiency, unit_bound = _compute_unit_values(self._trials, r)
        photons = np.geomspace(MAX_COUNTS, 1, 400) / efficiency
        return _find_crossing(photons, self.predict(r, unit_bound / np.sqrt(photons)), target)


def _find_crossing(values: np.ndarray, errors: np.ndarray, target: float) -> float:
    """Interpolate the value at which `errors` first exceed `target`. NaN if the first error already does."""
    return math.exp(np.interp(math.log(target), np.log(np.maximum.accumulate(errors)), np.log(values), left=math.nan))


def _study_fixed_time(
    trials: ArrayTrials, surrogate: _ErrorSurrogate, scenario: Scenario
) -> tuple[pd.DataFrame, pd.DataFrame]:
    distances = np.geomspace(trials.prior.nearest, MAX_TABLE_DISTANCE, 50)
    curves, reach = [], []
    for strength in RELATIVE_STRENGTHS:
        if strength == RELATIVE_STRENGTHS[0] or trials.background:
            scaled = replace(trials, background=trials.background / strength)
            unit_bounds = np.array([_compute_unit_values(scaled, r)[1] for r in distances])
        errors = surrogate.predict(distances, unit_bounds / math.sqrt(strength * scenario.emission * scenario.time))
        curves.append(pd.DataFrame({"strength": strength, "r_mm": distances, "error_deg": np.degrees(errors)}))
        reach.append(_find_crossing(distances, errors, scenario.target))
    return pd.concat(curves, ignore_index=True), pd.DataFrame({"strength": RELATIVE_STRENGTHS, "reach_mm": reach})
