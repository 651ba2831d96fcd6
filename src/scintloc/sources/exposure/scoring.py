"""Find a mode of an exposure's posterior by Fisher scoring."""

import math
from typing import NamedTuple

import numpy as np

from scintloc.inference.bounded_step import QuadraticModel, create_quadratic_model, solve_bounded_step
from scintloc.inference.optimiser import (
    COMPUTE_STEP,
    DONE,
    Optimiser,
    OptimiserSettings,
    advance_optimiser,
    create_optimiser,
    restart_optimiser,
)
from scintloc.response.xray_tables.lookup import Lookup
from scintloc.runtime.jit import device, inline
from scintloc.sources.exposure.coordinates import MAX_T, Domain, decode_point, project_point
from scintloc.sources.exposure.density import Exposure, Pixels, evaluate_source, evaluate_total

RADIUS_BOUND, DISTANCE_BOUND, BACKGROUND_BOUND = range(3)  # the bounded functions: |(u, v)|, ln R and t
_DIFFERENCE_STEP = 2e-3
_F = np.float32


class Scoring(NamedTuple):
    """The buffers of Fisher scoring. Each thread needs its own."""

    point: np.ndarray  # the start, and then the mode. A view of the optimiser's only row
    optimiser: Optimiser
    model: QuadraticModel
    prior_precision: np.ndarray  # of a Gaussian as wide as the prior, along each axis
    rate_slopes: np.ndarray  # ∂ ln(signal per photon) / ∂point
    mean_slopes: np.ndarray  # (dimensions, pixels), float32: ∂means / ∂point
    inverse_means: np.ndarray  # float32


def create_scoring(domain: Domain, dimensions: int, pixel_count: int) -> Scoring:
    log_range, square = (domain.min_log_distance, domain.max_log_distance), domain.max_radius_squared
    bounds = np.array([(-math.inf, math.sqrt(square)), log_range, (0.0, MAX_T)])
    optimiser = create_optimiser(np.zeros((1, dimensions)))
    return Scoring(
        optimiser.points[0],
        optimiser,
        create_quadratic_model(dimensions, bounds[: dimensions - 1]),
        np.array([4 / square, 4 / square, 12 / (log_range[1] - log_range[0]) ** 2, 1.5]),
        np.zeros(dimensions),
        np.zeros((dimensions, pixel_count), _F),
        np.zeros(pixel_count, _F),
    )


@inline
def _linearise(lookup: Lookup, domain: Domain, exposure: Exposure, pixels: Pixels, scoring: Scoring) -> float:
    """Fill `scoring.model` at `scoring.point` by forward differences, and return the log density."""
    point, optimiser, model, _, rate_slopes, slopes, inverse_means = scoring
    gradient, information, values, normals = model.gradient, model.information, model.values, model.normals
    dimensions, pixel_count, shifted, means = len(point), len(pixels.means), optimiser.trials[0], pixels.means
    for axis in range(dimensions):
        for other in range(dimensions):
            shifted[other] = point[other] + (_DIFFERENCE_STEP if other == axis else 0.0)
        source = decode_point(domain, exposure.has_strength, shifted)
        rate_slopes[axis] = evaluate_source(lookup, exposure, pixels, source).log_rate
        normals[DISTANCE_BOUND, axis] = source.log_distance
        for pixel in range(pixel_count):
            slopes[axis, pixel] = means[pixel]
    source = decode_point(domain, exposure.has_strength, point)
    evaluation = evaluate_source(lookup, exposure, pixels, source)
    log_rate, fraction, radius = evaluation.log_rate, source.signal_fraction, math.sqrt(point[0] ** 2 + point[1] ** 2)
    values[RADIUS_BOUND], values[DISTANCE_BOUND] = radius, source.log_distance
    rate_derivative = (
        evaluate_total(exposure, log_rate + 1e-5, fraction) - evaluate_total(exposure, log_rate - 1e-5, fraction)
    ) / 2e-5
    for pixel in range(pixel_count):
        inverse_means[pixel] = _F(1.0) / (means[pixel] + _F(1e-12))
    for axis in range(dimensions):
        pattern_slope = _F(0.0)
        for pixel in range(pixel_count):
            slope = (slopes[axis, pixel] - means[pixel]) * _F(1.0 / _DIFFERENCE_STEP)
            slopes[axis, pixel] = slope
            pattern_slope += slope * (pixels.counts[pixel] - means[pixel]) * inverse_means[pixel]
        rate_slopes[axis] = (rate_slopes[axis] - log_rate) / _DIFFERENCE_STEP
        gradient[axis] = pattern_slope + rate_derivative * rate_slopes[axis]
        normals[RADIUS_BOUND, axis] = point[axis] / (radius + 1e-12) if axis < 2 else 0.0
        normals[DISTANCE_BOUND, axis] -= source.log_distance
        normals[DISTANCE_BOUND, axis] /= _DIFFERENCE_STEP

    background_information = 0.0
    if dimensions == 4:
        values[BACKGROUND_BOUND], normals[BACKGROUND_BOUND, 3] = point[3], 1.0
        tanh = math.sqrt(1.0 - fraction)
        change = 2e-5 * fraction * tanh  # of the fraction, for 1e-5 in t
        gradient[3] += (
            evaluate_total(exposure, log_rate, fraction - change)
            - evaluate_total(exposure, log_rate, fraction + change)
        ) / 2e-5
        rate_slopes[3] += 2.0 * tanh  # the total constrains ln m − ln f
        if exposure.background_rate > 0.0:
            log_variance = 1.0 / exposure.background_shape + 1.0 / exposure.total
            background_information = (2.0 * fraction / max(tanh, 0.03)) ** 2 / log_variance
    total_information = 1.0 / (1.0 / exposure.signal_shape + 1.0 / exposure.total) if exposure.has_strength else 0.0
    for i in range(dimensions):
        for j in range(i + 1):
            pattern_information = _F(0.0)
            for pixel in range(pixel_count):
                pattern_information += slopes[i, pixel] * slopes[j, pixel] * inverse_means[pixel]
            information[i, j] = pattern_information + total_information * rate_slopes[i] * rate_slopes[j]
    information[dimensions - 1, dimensions - 1] += background_information
    return evaluation.log_density


@device
def find_mode(
    lookup: Lookup, domain: Domain, exposure: Exposure, pixels: Pixels, scoring: Scoring, damping: float,
    tolerance: float,
) -> float:  # fmt: skip
    """Move `scoring.point` until the predicted gain is below `tolerance`, and return the log density there.

    `scoring.model.information` is left as the precision of a proposal component. It includes `damping` times the
    prior's precision.
    """
    optimiser, model, prior_precision = scoring.optimiser, scoring.model, scoring.prior_precision
    requests, step, trial = optimiser.requests, optimiser.steps[0], optimiser.trials[0]
    settings = OptimiserSettings(
        tolerance, max_iterations=40, max_step=0.7, max_trials=7, backtrack_factor=0.4, min_improvement=0.0
    )
    restart_optimiser(optimiser, 0)
    while requests[0] != DONE:
        if requests[0] == COMPUTE_STEP:
            value = _linearise(lookup, domain, exposure, pixels, scoring)
            for axis in range(len(step)):
                model.information[axis, axis] += damping * prior_precision[axis]
            gain = solve_bounded_step(model, step)
        else:
            source, gain = project_point(domain, exposure.has_strength, trial), 0.0
            value = evaluate_source(lookup, exposure, pixels, source).log_density if source.is_allowed else -math.inf
        advance_optimiser(optimiser, settings, 0, value, gain)
    return optimiser.values[0]
