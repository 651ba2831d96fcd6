"""A mixture of multivariate Student's t distributions in up to eight dimensions, for kernels.

A component's density is proportional to (1 + r²/ν)⁻⁵, where r is the Mahalanobis distance from its centre and
ν = 10 − dimensions. The fixed integer power needs no exponential. Points are stored as (dimensions, points).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from scintloc.inference.linear_algebra import factorise_cholesky
from scintloc.inference.quasi_random import generate_normal_points
from scintloc.runtime.jit import device

BLOCK_SIZE = 32  # consecutive unit points whose radii are stratified
_POWER = 5


class StudentMixture(NamedTuple):
    centres: np.ndarray  # (components, dimensions)
    factors: np.ndarray  # (components, dimensions, dimensions): lower Cholesky factors of the inverse scale matrices
    peaks: np.ndarray  # (components,): the weight times the density at the centre
    unit_peak: float  # the density at the centre of a component whose scale matrix is the identity


def create_mixture(dimensions: int, component_count: int) -> StudentMixture:
    """Allocate a mixture, whose components `set_component` then defines."""
    freedom = 2 * _POWER - dimensions
    return StudentMixture(
        np.empty((component_count, dimensions)),
        np.empty((component_count, dimensions, dimensions)),
        np.empty(component_count),
        math.gamma(_POWER) / math.gamma(freedom / 2) / (freedom * math.pi) ** (dimensions / 2),
    )


@cache
def generate_unit_points(count: int, dimensions: int) -> np.ndarray:
    """Quasi-random points (count, dimensions) of the unit component, in antithetic pairs."""
    pair_count = count // 2
    directions = generate_normal_points(pair_count, dimensions)
    grid = np.geomspace(1e-3, 30, 4000)
    cumulative = np.cumsum(grid**dimensions * (1 + grid**2 / (2 * _POWER - dimensions)) ** -_POWER)
    block, stratum = np.divmod(np.arange(pair_count), BLOCK_SIZE // 2)
    probabilities = (stratum + (0.5 + block * (math.sqrt(5) - 1) / 2) % 1) / (BLOCK_SIZE // 2)
    radii = np.interp(probabilities, cumulative / cumulative[-1], grid)
    points = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    return np.stack([points, -points], axis=1).reshape(count, dimensions)


@device
def set_component(
    mixture: StudentMixture, component: int, centre: np.ndarray, precision: np.ndarray, weight: float
) -> None:
    """`precision` is the inverse of the scale matrix. Only its lower triangle is read."""
    factorise_cholesky(precision, mixture.factors[component])
    mixture.peaks[component] = weight * mixture.unit_peak
    for axis in range(len(centre)):
        mixture.centres[component, axis] = centre[axis]
        mixture.peaks[component] *= mixture.factors[component, axis, axis]


@device
def transform_unit_points(
    mixture: StudentMixture, component: int, unit_points: np.ndarray, start: int, stop: int, points: np.ndarray
) -> None:
    """Fill `points[:, start:stop]` with samples of one component."""
    centre, lower = mixture.centres[component], mixture.factors[component]
    for index in range(start, stop):
        for i in range(len(points) - 1, -1, -1):
            value = unit_points[index, i]
            for k in range(i + 1, len(points)):
                value -= lower[k, i] * (points[k, index] - centre[k])
            points[i, index] = centre[i] + value / lower[i, i]


@device
def compute_squared_distance(mixture: StudentMixture, component: int, point: np.ndarray) -> float:
    """The squared Mahalanobis distance of `point` from a component's centre."""
    square = 0.0
    for j in range(len(point)):
        term = 0.0
        for i in range(j, len(point)):
            term += mixture.factors[component, i, j] * (point[i] - mixture.centres[component, i])
        square += term * term
    return square


@device
def accumulate_density(
    mixture: StudentMixture, component: int, points: np.ndarray, start: int, stop: int, scratch: np.ndarray,
    densities: np.ndarray,
) -> None:  # fmt: skip
    """Add one component's weighted density to `densities[start:stop]`. `scratch` is (2, points)."""
    dimensions, squares, terms = len(points), scratch[0], scratch[1]
    first, count = np.uint64(start), np.uint64(stop - start)  # unsigned indices let the loops use vector instructions
    for n in range(count):
        squares[n] = 0.0
    for j in range(dimensions):
        for n in range(count):
            terms[n] = 0.0
        for i in range(j, dimensions):
            factor, centre = mixture.factors[component, i, j], mixture.centres[component, i]
            for n in range(count):
                terms[n] += factor * (points[i, first + n] - centre)
        for n in range(count):
            squares[n] += terms[n] * terms[n]
    peak, inverse_freedom = mixture.peaks[component], 1.0 / (2 * _POWER - dimensions)
    for n in range(count):
        base = 1.0 / (1.0 + squares[n] * inverse_freedom)
        densities[first + n] += peak * base * (base * base) * (base * base)
