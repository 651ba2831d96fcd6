"""Incremental mixture importance sampling (Raftery and Bao 2010).

The proposal is a mixture of Student's t distributions. It starts with a component at each mode. Each further component
is centred on the sample with the largest weight, so the proposal adapts to a posterior that is narrow, broad, curved or
multimodal. The points are quasi-random and fixed, so the same data always give the same result.

The sampler never calls the target, so kernels and Python code drive it in the same way::

    reset_sampler(sampler)
    count = ...  # for the first mode
    while count:
        start = add_component(sampler, centre, precision, count)
        sampler.log_densities[start : start + count] = ...  # at sampler.points[:, start : start + count]
        diagnostics = update_weights(sampler)
        count = choose_sample_count(diagnostics, settings)
        centre, precision = ...  # at sampler.points[:, diagnostics.heaviest_index]
"""

import math
from typing import NamedTuple

import numpy as np

from scintloc.inference.mixture import (
    BLOCK_SIZE,
    StudentMixture,
    accumulate_density,
    create_mixture,
    generate_unit_points,
    set_component,
    transform_unit_points,
)
from scintloc.runtime.jit import device, inline

_MIN_LOG_RATIO = -50.0  # a sample this far below the highest log density gets a weight of 0


class Sampler(NamedTuple):
    """The samples of one posterior at a time. Each thread needs its own."""

    proposal: StudentMixture  # each component's weight is the number of samples drawn from it
    unit_points: np.ndarray  # (capacity, dimensions)
    points: np.ndarray  # (dimensions, capacity)
    log_densities: np.ndarray  # of the target, which the caller fills
    proposal_densities: np.ndarray
    weights: np.ndarray
    scratch: np.ndarray  # (2, capacity): the caller may use it between calls
    sizes: np.ndarray  # the number of components, and the number of samples


class SamplerSettings(NamedTuple):
    target_size: float  # the effective sample size to reach
    max_weight_ratio: float  # the largest weight must also be below max_weight_ratio / target_size
    max_samples: int
    min_blocks: int  # a new component gets this many blocks of samples, plus an eighth of the samples so far


class Diagnostics(NamedTuple):
    sample_count: int
    effective_size: float  # 0 if the target density is 0 at every sample
    log_evidence: float  # ln of the integral of the target density
    max_weight: float
    heaviest_index: int  # the sample with the largest weight
    best_index: int  # the sample with the highest target density


def create_sampler(dimensions: int, capacity: int, max_components: int | None = None) -> Sampler:
    """Allocate a sampler for `capacity` samples. By default, each component must have at least BLOCK_SIZE of them."""
    return Sampler(
        create_mixture(dimensions, max_components or capacity // BLOCK_SIZE),
        generate_unit_points(capacity, dimensions),
        np.empty((dimensions, capacity)),
        np.empty(capacity),
        np.empty(capacity),
        np.empty(capacity),
        np.empty((2, capacity)),
        np.zeros(2, np.int64),
    )


@inline
def reset_sampler(sampler: Sampler) -> None:
    sampler.sizes[0] = sampler.sizes[1] = 0


@inline
def get_component_count(sampler: Sampler) -> int:
    return sampler.sizes[0]


@device
def add_component(sampler: Sampler, centre: np.ndarray, precision: np.ndarray, count: int) -> int:
    """Draw `count` samples from a new component, and return the index of the first."""
    proposal, points, component, start = sampler.proposal, sampler.points, sampler.sizes[0], sampler.sizes[1]
    stop = start + count
    sampler.sizes[0], sampler.sizes[1] = component + 1, stop
    set_component(proposal, component, centre, precision, count)
    transform_unit_points(proposal, component, sampler.unit_points, start, stop, points)
    for index in range(start, stop):
        sampler.proposal_densities[index] = 0.0
    for other in range(component + 1):
        first = start if other < component else 0
        accumulate_density(proposal, other, points, first, stop, sampler.scratch, sampler.proposal_densities)
    return start


@device
def update_weights(sampler: Sampler) -> Diagnostics:
    """Fill `sampler.weights` with importance weights that sum to 1."""
    log_densities, weights, count = sampler.log_densities, sampler.weights, sampler.sizes[1]
    heaviest = best = 0
    for index in range(count):
        if log_densities[index] > log_densities[best]:
            best = index
    total, sum_of_squares, peak = 0.0, 0.0, log_densities[best]
    for index in range(count):
        log_ratio = log_densities[index] - peak
        weights[index] = math.exp(log_ratio) / sampler.proposal_densities[index] if log_ratio > _MIN_LOG_RATIO else 0.0
        total += weights[index]
        if weights[index] > weights[heaviest]:
            heaviest = index
    if total == 0.0:
        return Diagnostics(count, 0.0, -math.inf, 0.0, heaviest, best)
    for index in range(count):
        weights[index] /= total
        sum_of_squares += weights[index] ** 2
    return Diagnostics(count, 1.0 / sum_of_squares, peak + math.log(total), weights[heaviest], heaviest, best)


@inline
def choose_sample_count(diagnostics: Diagnostics, settings: SamplerSettings) -> int:
    """The number of samples for the next component. It is 0 if sampling has converged, failed or hit its limit."""
    size, target_size = diagnostics.effective_size, settings.target_size
    count = BLOCK_SIZE * (settings.min_blocks + diagnostics.sample_count // (8 * BLOCK_SIZE))
    converged = size >= target_size and diagnostics.max_weight * target_size < settings.max_weight_ratio
    return 0 if converged or size == 0.0 or diagnostics.sample_count + count > settings.max_samples else count
