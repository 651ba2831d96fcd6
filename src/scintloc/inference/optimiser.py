"""Maximise a function by Newton-type steps (Fisher scoring, Gauss–Newton) with a backtracking line search.

`advance_optimiser` holds the algorithm. It never calls the objective, but requests each value from its caller (reverse
communication). So a kernel can drive it directly, and Python code can evaluate many starts in one vectorised call.
Python callers use `maximise`, `maximise_batch` or `iterate_steps`.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scintloc.runtime.jit import device, inline, kernel

DONE, COMPUTE_STEP, EVALUATE_TRIAL = range(3)  # the optimiser's requests
_SECANT_COUNT = 6
_MIN_SLOPE_DECREASE = 0.1  # Wolfe's curvature condition
_EXPANSION = 3.0  # of the step after one that fails that condition


class OptimiserSettings(NamedTuple):
    tolerance: float  # stop when a step's predicted gain is below this
    max_iterations: int = 40
    max_step: float = math.inf  # a step is scaled down until no component exceeds this
    max_trials: int = 7  # per line search
    backtrack_factor: float = 0.4
    min_improvement: float = 0.0  # for a trial to be accepted. A step too short to achieve it is not tried


class Optimiser(NamedTuple):
    """Every field has a row per start. Each row advances independently."""

    points: np.ndarray
    steps: np.ndarray
    trials: np.ndarray
    values: np.ndarray  # of the objective at `points`
    slopes: np.ndarray  # of the objective along `steps`
    requests: np.ndarray
    iteration_counts: np.ndarray
    trial_counts: np.ndarray


class Linearisation(NamedTuple):
    value: float
    gradient: np.ndarray
    information: np.ndarray  # a positive-definite approximation of minus the Hessian


def create_optimiser(starts: np.ndarray) -> Optimiser:
    """`starts` is (starts, parameters)."""
    points, count = np.array(starts, float, order="C"), len(starts)
    counters = np.full(count, COMPUTE_STEP), np.zeros(count, int), np.zeros(count, int)
    return Optimiser(points, np.zeros_like(points), points.copy(), np.full(count, -np.inf), np.zeros(count), *counters)


@inline
def restart_optimiser(optimiser: Optimiser, row: int) -> None:
    """Start again from `optimiser.points[row]`."""
    optimiser.requests[row], optimiser.iteration_counts[row] = COMPUTE_STEP, 0


@device
def advance_optimiser(optimiser: Optimiser, settings: OptimiserSettings, row: int, value: float, gain: float) -> None:
    """Answer `optimiser.requests[row]`, and replace it with the next request.

    - COMPUTE_STEP: fill `steps[row]`. `value` is the objective at `points[row]`, and `gain` is ½·gradient·step.
    - EVALUATE_TRIAL: `value` is the objective at `trials[row]`, which the caller may first project onto its bounds.
      NaN and −∞ reject the trial. `gain` is ignored.
    """
    point, step, trial = optimiser.points[row], optimiser.steps[row], optimiser.trials[row]
    if optimiser.requests[row] == COMPUTE_STEP:
        optimiser.values[row], optimiser.slopes[row], optimiser.trial_counts[row] = value, 2.0 * gain, 0
        optimiser.iteration_counts[row] += 1
        largest = 1e-100
        for axis in range(len(step)):
            largest = max(largest, abs(step[axis]))
        scale, proceeds = min(1.0, settings.max_step / largest), gain >= settings.tolerance
    elif value > optimiser.values[row] + settings.min_improvement:
        for axis in range(len(point)):
            point[axis] = trial[axis]
        optimiser.values[row] = value
        optimiser.requests[row] = COMPUTE_STEP if optimiser.iteration_counts[row] < settings.max_iterations else DONE
        return
    else:
        optimiser.trial_counts[row] += 1
        scale = settings.backtrack_factor
        can_improve = scale * optimiser.slopes[row] > settings.min_improvement
        proceeds = can_improve and optimiser.trial_counts[row] < settings.max_trials
    optimiser.requests[row] = EVALUATE_TRIAL if proceeds else DONE
    optimiser.slopes[row] *= scale
    for axis in range(len(point)):
        step[axis] *= scale
        trial[axis] = point[axis] + step[axis]


@kernel
def _advance_rows(
    optimiser: Optimiser, settings: OptimiserSettings, rows: np.ndarray, values: np.ndarray, gains: np.ndarray
) -> None:
    for index in range(len(rows)):
        advance_optimiser(optimiser, settings, rows[index], values[index], gains[index])


def maximise_batch(
    compute_steps: Callable[[Optimiser, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]],
    evaluate: Callable[[np.ndarray], np.ndarray],
    starts: np.ndarray,
    settings: OptimiserSettings,
    bounds: tuple[np.ndarray | float, np.ndarray | float] = (-math.inf, math.inf),
    step_fractions: tuple[float, ...] = (1.0,),
) -> Optimiser:
    """Maximise from every row of `starts`, within `bounds`, and return the final state.

    `compute_steps(optimiser, rows)` returns the values, predicted gains and steps at `optimiser.points[rows]`.
    `evaluate(points)` returns only the values. Each trial is the best of `step_fractions` of its step: where a call
    costs more than a point, trying several at once is faster than backtracking.
    """
    optimiser = create_optimiser(np.clip(starts, *bounds))
    while optimiser.requests.any():
        if len(rows := np.flatnonzero(optimiser.requests == COMPUTE_STEP)):
            values, gains, optimiser.steps[rows] = compute_steps(optimiser, rows)
            _advance_rows(optimiser, settings, rows, values, gains)
        if len(rows := np.flatnonzero(optimiser.requests == EVALUATE_TRIAL)):
            trials = np.clip(optimiser.points[rows] + np.multiply.outer(step_fractions, optimiser.steps[rows]), *bounds)
            values = evaluate(trials.reshape(-1, trials.shape[2])).reshape(trials.shape[:2])
            best = values.argmax(axis=0), np.arange(len(rows))
            optimiser.trials[rows] = trials[best]
            _advance_rows(optimiser, settings, rows, values[best], np.zeros(len(rows)))
    return optimiser


def iterate_steps(
    compute_step: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, settings: OptimiserSettings
) -> np.ndarray:
    """Take every step with no line search, including the last. For an objective that changes between steps, as in EM.

    `compute_step(point)` returns the predicted gain and the step.
    """

    def compute_steps(optimiser: Optimiser, _: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        gain, step = compute_step(optimiser.points[0].copy())
        return np.zeros(1), np.array([gain], float), step

    return maximise_batch(compute_steps, lambda _: np.full(1, np.inf), start[None], settings).trials[0]


def maximise(
    linearise: Callable[[np.ndarray], Linearisation], start: np.ndarray, settings: OptimiserSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise an unbounded objective whose gradient costs little more than its value, such as a log likelihood.

    The information is only an approximation where the model is imperfect, so BFGS updates from the last few steps
    correct it. The step that meets `settings.tolerance` is taken without an evaluation. Returns the maximum, and the
    uncorrected information at the last accepted point.
    """
    point, accepted = start, linearise(start)
    latest, length, remainder = accepted, 1.0, np.zeros(len(start))
    secants: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_SECANT_COUNT)

    def evaluate(trials: np.ndarray) -> np.ndarray:
        nonlocal latest
        latest = linearise(trials[0])
        return np.array([latest.value], float)

    def compute_steps(optimiser: Optimiser, _: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nonlocal point, accepted, length, remainder
        move, change = optimiser.points[0] - point, accepted.gradient - latest.gradient
        is_curved = move @ change > _MIN_SLOPE_DECREASE * (move @ accepted.gradient)
        if is_curved:
            secants.append((move, change))
        length = 1.0 if is_curved or not move.any() else _EXPANSION * length
        point, accepted, curvature = optimiser.points[0].copy(), latest, latest.information.astype(float)
        for move, change in secants:
            predicted = curvature @ move
            curvature += np.outer(change, change / (change @ move)) - np.outer(
                predicted, predicted / (predicted @ move)
            )
        step = np.linalg.solve(curvature, accepted.gradient)
        gain = 0.5 * step @ accepted.gradient
        if gain < settings.tolerance:
            length, remainder = 1.0, step
        return np.array([accepted.value], float), np.array([length * gain]), length * step

    maximum = maximise_batch(compute_steps, evaluate, start[None], settings).points[0]
    return maximum + remainder, accepted.information
