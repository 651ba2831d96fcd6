"""Hypothesis test of whether labelled exposures have the symmetry group of their array's description."""

import math
from itertools import combinations_with_replacement

import numpy as np

from scintloc.sources.learned.data import LabelledExposures
from scintloc.sources.learned.symmetry import Symmetries

SIGNIFICANCE_LEVEL = 1e-3
_TOLERANCE = 0.002  # of a pixel's mean count fraction: allows for the polynomial's approximation error
_MAX_DEGREE = 4
_MAX_CELLS = 4_000_000  # rows × pixels
_MIN_SAMPLE_ROWS = 2000


def compute_symmetry_p_value(data: LabelledExposures, symmetries: Symmetries) -> float:
    """P-value of the null hypothesis that the pixels' count fractions are equivariant under `symmetries`.

    A polynomial in the source direction and 1/R is fitted to the count fractions of the exposures and their images
    under the group, so the fit is equivariant. Under the null hypothesis, each pixel's residual has zero mean, and zero
    moment with the direction's x and y. Unequal gains shift the mean; a rotated or miswired array shifts the moments.
    Each gets a t-test, with a Bonferroni correction. The standard errors are empirical and clustered by position, so
    the noise need not be Poisson and positions may repeat.

    Parameters
    ----------
    data
        Exposures with their true source positions.
    symmetries
        The symmetry group to test.

    Returns
    -------
    float
        The p-value. It is 1 for the trivial group and for a single position.
    """
    from scipy.special import stdtr

    data = data.subsample(max(_MAX_CELLS // data.counts.shape[1], _MIN_SAMPLE_ROWS))
    positions, position_index = np.unique(data.targets, axis=0, return_inverse=True)
    position_count = len(positions)
    if len(symmetries) == 1 or position_count < 2:
        return 1.0
    counts = np.zeros((position_count, data.counts.shape[1]))
    np.add.at(counts, position_index.ravel(), data.counts)
    totals = counts.sum(axis=1, keepdims=True)
    fractions = counts / totals
    # Inverse Poisson variance, capped so that a few high-count positions cannot dominate.
    weights = np.minimum(totals / np.median(totals), 1)
    residuals = fractions - _fit_equivariant_fractions(positions.astype(float), fractions, weights, symmetries)

    smallest_p_value, factors = 1.0, (1.0, positions[:, :1], positions[:, 1:2])
    for factor in factors:
        scores = weights * factor * residuals
        tolerance = _TOLERANCE * np.abs(weights * factor * fractions).mean(axis=0)
        excess = np.maximum(np.abs(scores.mean(axis=0)) - tolerance, 0)
        standard_error = scores.std(axis=0, ddof=1) / math.sqrt(position_count)
        t_statistic = (excess / np.maximum(standard_error, 1e-12)).max()
        smallest_p_value = min(smallest_p_value, 2 * float(stdtr(position_count - 1, -t_statistic)))
    return min(smallest_p_value * len(factors) * counts.shape[1], 1.0)


def _fit_equivariant_fractions(
    positions: np.ndarray, fractions: np.ndarray, weights: np.ndarray, symmetries: Symmetries
) -> np.ndarray:
    """Fitted values of weighted least squares over all group images. `positions` holds the direction and ln R."""
    degree = _MAX_DEGREE
    while degree > 1 and math.comb(degree + 4, 4) > len(positions) / 2:
        degree -= 1
    inverse_distance = np.exp(positions[:, 3].min() - positions[:, 3])
    monomials = np.array(list(combinations_with_replacement(range(5), degree)))

    def build_design_matrix(direction: np.ndarray) -> np.ndarray:
        variables = np.column_stack([np.ones(len(direction)), direction, inverse_distance])
        return math.prod((variables[:, column] for column in monomials.T), start=np.ones(1))

    gram, moments = np.zeros((len(monomials),) * 2), np.zeros((len(monomials), fractions.shape[1]))
    for matrix, pixels in zip(*symmetries, strict=True):
        design = build_design_matrix(positions[:, :3] @ matrix)
        gram += (weights * design).T @ design
        moments += ((weights * design).T @ fractions)[:, pixels]
    return build_design_matrix(positions[:, :3]) @ np.linalg.lstsq(gram, moments, rcond=1e-12)[0]
