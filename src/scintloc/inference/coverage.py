"""Checks that intervals and posteriors are calibrated, on cases whose true values are available."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scintloc.runtime.errors import InputError

if TYPE_CHECKING:
    from scintloc.inference.posterior import Posterior


class Coverage(NamedTuple):
    """The result of `check_coverage`."""

    fraction: float  # of the cases whose interval contains the true value
    low: float  # the ends of the fraction's 95% Wilson interval
    high: float
    case_count: int
    p_value: float  # of the two-sided binomial test that the true fraction equals the nominal level


def find_covered(truth: ArrayLike, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """Return 1.0 for each case whose interval contains the true value, 0.0 for the others, and NaN if any input is."""
    cases = np.array(np.broadcast_arrays(truth, low, high), float)
    return np.where(np.isnan(cases).any(axis=0), np.nan, (cases[1] <= cases[0]) & (cases[0] <= cases[2]))


def compute_wilson_interval(fraction: float, count: int, confidence: float) -> tuple[float, float]:
    """Return Wilson's score interval for a binomial `fraction` of `count` cases."""
    shift = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / count
    centre, half_width = fraction + shift / 2, math.sqrt(shift * fraction * (1 - fraction) + shift**2 / 4)
    return min(fraction, (centre - half_width) / (1 + shift)), max(fraction, (centre + half_width) / (1 + shift))


def check_coverage(truth: ArrayLike, low: ArrayLike, high: ArrayLike, level: float = 0.9) -> Coverage:
    """Count how often an interval contains the true value.

    Parameters
    ----------
    truth, low, high : array_like
        True values and interval ends, broadcast together. Cases with a NaN are skipped. For a cone or a radius, pass
        the error, 0 and the radius.
    level : float, default 0.9
        Nominal coverage of the intervals.

    Returns
    -------
    Coverage
    """
    from scipy.stats import binomtest

    covered = find_covered(truth, low, high)
    if not (count := int(np.isfinite(covered).sum())):
        raise InputError("no case has both a true value and an interval")
    test = binomtest(int(np.nansum(covered)), count, level)
    return Coverage(test.statistic, *compute_wilson_interval(test.statistic, count, 0.95), count, float(test.pvalue))


def check_calibration(posteriors: Iterable[Posterior], truth: pd.DataFrame, level: float = 0.9) -> pd.DataFrame:
    """Run simulation-based calibration (Talts et al. 2018).

    If the true values are drawn from the prior, the posterior CDF at each true value is uniformly distributed.

    Parameters
    ----------
    posteriors : iterable of Posterior
        One posterior per row of `truth`.
    truth : pandas.DataFrame
        True values, with a column for each parameter to check.
    level : float, default 0.9
        Probability of the equal-tailed intervals.

    Returns
    -------
    pandas.DataFrame
        A row per parameter, with the fields of `Coverage` and `uniformity_p_value`, from a Kolmogorov–Smirnov test.
    """
    from scipy.stats import kstest

    ranks = pd.DataFrame(
        {name: posterior.weights @ (posterior.get_values(name) < value) for name, value in row.items()}
        for posterior, row in zip(posteriors, truth.to_dict("records"), strict=True)
    )
    rows = [check_coverage(ranks[name], (1 - level) / 2, (1 + level) / 2, level) for name in ranks]
    return pd.DataFrame(rows, ranks.columns).assign(uniformity_p_value=kstest(ranks, "uniform").pvalue)
