"""The weighted quantile: the smallest value whose cumulative weight reaches the probability (the inverted CDF)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from scintloc.runtime.jit import device, inline


def compute_weighted_quantiles(values: ArrayLike, weights: ArrayLike, probabilities: ArrayLike) -> np.ndarray:
    """One quantile of the 1-D `values` per probability. `weights` need not be normalised.

    This equals `numpy.quantile` with `method="inverted_cdf"`, which takes three times as long.
    """
    order = np.argsort(values)
    cumulative = np.cumsum(np.asarray(weights)[order], dtype=float)
    thresholds = np.maximum(probabilities, 1e-300)  # above 0, to skip the values whose weight is 0
    return np.asarray(values)[order[np.searchsorted(cumulative / cumulative[-1], thresholds)]]


@inline
def find_weighted_range(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The minimum and maximum of the values that have a positive weight."""
    low, high = math.inf, -math.inf
    for index in range(len(weights)):
        if weights[index] > 0.0:
            low, high = min(low, values[index]), max(high, values[index])
    return low, high


@device
def bisect_weighted_quantile(
    values: np.ndarray, weights: np.ndarray, probability: float, low: float, high: float, iteration_count: int
) -> float:
    """The same quantile for kernels, which cannot allocate the memory that a sort needs.

    `weights` sum to 1, and `values` may be longer. The quantile must be in [`low`, `high`]. The result exceeds it by at
    most (high − low) / 2^`iteration_count`.
    """
    for _ in range(iteration_count):
        middle, weight_below = (low + high) / 2, 0.0
        for index in range(len(weights)):
            weight_below += weights[index] * (values[index] <= middle)
        low, high = (middle, high) if weight_below < probability else (low, middle)
    return high
