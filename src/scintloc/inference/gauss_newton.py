"""Find the modes of a posterior whose log likelihood is a sum of squares, and sample it.

This drives the optimiser and the importance sampler for a target written in NumPy, many points per call.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from scintloc.inference.mixture import BLOCK_SIZE
from scintloc.inference.optimiser import Optimiser, OptimiserSettings, maximise_batch
from scintloc.inference.sampler import (
    SamplerSettings,
    add_component,
    choose_sample_count,
    create_sampler,
    update_weights,
)
from scintloc.runtime.jit import kernel

MAX_SAMPLES = 16384
_DIFFERENCE_STEP = 3e-4  # large enough for residuals computed in float32
_STEP_FRACTIONS = (1.0, 0.3, 0.05)
_MAX_MODE_DEPTH = 10.0  # in log density, below the highest mode
_PRECISION_FACTOR = 0.8  # makes a proposal component wider than the Laplace approximation

_add_component, _update_weights = kernel(add_component), kernel(update_weights)


class LeastSquaresTarget(Protocol):
    """ln(density) = log_prior − ½·Σ residuals². Parameters vary on a scale of about 1."""

    low: np.ndarray
    high: np.ndarray
    prior_precision: np.ndarray  # along each axis
    is_squared: np.ndarray  # marks the parameters that enter through their square, so that their slope vanishes at 0

    def compute_residuals(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `points` (points, parameters), return the residuals and log_prior."""

    def compute_log_density(self, points: np.ndarray) -> np.ndarray: ...


class Modes(NamedTuple):
    """Local maxima, highest first."""

    points: np.ndarray
    log_densities: np.ndarray
    precisions: np.ndarray


class WeightedSamples(NamedTuple):
    points: np.ndarray
    weights: np.ndarray
    best_point: np.ndarray  # the point with the highest density
    log_evidence: float


def _linearise(target: LeastSquaresTarget, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log density, its gradient and its Gauss–Newton curvature, by forward differences."""
    count, dimensions = points.shape
    offsets = _DIFFERENCE_STEP * np.eye(dimensions + 1, dimensions, k=-1)  # the first row is 0
    shifted, log_priors = target.compute_residuals((points[:, None] + offsets).reshape(-1, dimensions))
    shifted = shifted.reshape(count, dimensions + 1, -1)
    residuals = shifted[:, 0]
    jacobians = (shifted[:, 1:] - residuals[:, None]) / _DIFFERENCE_STEP
    gradients = -np.einsum("npr,nr->np", jacobians, residuals)
    curvatures = jacobians @ jacobians.transpose(0, 2, 1)
    diagonals = np.einsum("npp->np", curvatures)
    diagonals += target.prior_precision + 1e-9 * diagonals
    diagonals += target.is_squared * np.maximum(-gradients, 0) / np.maximum(np.abs(points), 1e-9)
    return log_priors[:: dimensions + 1] - 0.5 * np.einsum("nr,nr->n", residuals, residuals), gradients, curvatures


def find_modes(target: LeastSquaresTarget, starts: np.ndarray, tolerance: float = 0.05) -> Modes:
    """Maximise from each start until the predicted gain is below `tolerance`. Return the distinct high modes."""
    margin = 0.005 * (target.high - target.low) * target.is_squared
    low, high = target.low + margin, target.high - margin
    precisions = np.empty((*starts.shape, len(low)))

    def is_duplicate(optimiser: Optimiser, rows: np.ndarray | slice) -> np.ndarray:
        """Whether each point is within the width of a higher one."""
        offsets = optimiser.points[rows, None] - optimiser.points
        squares = np.einsum("nmp,mpq,nmq->nm", offsets, precisions, offsets)
        return np.any((squares < 2.0) & (optimiser.values > optimiser.values[rows, None]), axis=1)

    def compute_steps(optimiser: Optimiser, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = optimiser.points[rows]
        values, gradients, curvatures = _linearise(target, points)
        optimiser.values[rows], precisions[rows] = values, curvatures
        # A parameter whose gradient points out of its bounds is held fixed.
        is_fixed = ((points <= low) & (gradients < 0)) | ((points >= high) & (gradients > 0))
        np.einsum("npp->np", curvatures)[...] *= 1 + 1e9 * is_fixed
        steps = np.linalg.solve(curvatures, gradients[..., None])[..., 0]
        gains = 0.5 * np.einsum("np,np->n", steps, gradients)
        # A gain of 0 stops the starts that cannot lead to a new, significant mode.
        is_competitive = values + 4 * gains + 3 * _MAX_MODE_DEPTH > optimiser.values.max()
        return values, np.where(is_competitive & ~is_duplicate(optimiser, rows), gains, 0.0), steps

    settings = OptimiserSettings(
        tolerance, max_iterations=30, max_step=0.6, max_trials=1, min_improvement=0.2 * tolerance
    )
    result = maximise_batch(compute_steps, target.compute_log_density, starts, settings, (low, high), _STEP_FRACTIONS)
    rows = np.flatnonzero((result.values >= result.values.max() - _MAX_MODE_DEPTH) & ~is_duplicate(result, slice(None)))
    rows = rows[np.argsort(-result.values[rows])]
    return Modes(result.points[rows], result.values[rows], precisions[rows])


def sample_posterior(
    target: LeastSquaresTarget, modes: Modes, target_size: float, max_samples: int = MAX_SAMPLES
) -> WeightedSamples:
    """Sample until the effective sample size reaches `target_size`, or `max_samples` points have been drawn."""
    sampler = create_sampler(modes.points.shape[1], MAX_SAMPLES)
    settings = SamplerSettings(target_size, 5.0, min(max_samples, MAX_SAMPLES), min_blocks=2)
    blocks = min(math.ceil(1.6 * target_size / BLOCK_SIZE), MAX_SAMPLES // BLOCK_SIZE // 4)
    counts = [BLOCK_SIZE * blocks] + [BLOCK_SIZE * (1 + blocks // 8)] * (len(modes.points) - 1)
    centres, precisions, stop = modes.points, modes.precisions, 0
    while True:
        for centre, precision, count in zip(centres, precisions, counts, strict=True):
            _add_component(sampler, centre.copy(), _PRECISION_FACTOR * precision, count)
        start, stop = stop, stop + sum(counts)
        points, log_densities = sampler.points[:, start:stop].T, sampler.log_densities[start:stop]
        is_inside = np.all((points >= target.low) & (points <= target.high), axis=1)
        log_densities[:] = -np.inf
        if is_inside.any():
            log_densities[is_inside] = target.compute_log_density(points[is_inside])
        diagnostics = _update_weights(sampler)
        if not (count := choose_sample_count(diagnostics, settings)):
            break
        centres, counts = sampler.points[None, :, diagnostics.heaviest_index], [count]
        precisions = _linearise(target, centres)[2] + 2 * np.diag(target.prior_precision)
    if diagnostics.effective_size == 0.0:
        return WeightedSamples(modes.points[:1], np.ones(1), modes.points[0], -math.inf)
    rows, best = np.flatnonzero(sampler.weights[:stop] > 1e-9), diagnostics.best_index
    best_point = sampler.points[:, best] if sampler.log_densities[best] > modes.log_densities[0] else modes.points[0]
    return WeightedSamples(
        sampler.points[:, rows].T, sampler.weights[rows], best_point.copy(), diagnostics.log_evidence
    )
