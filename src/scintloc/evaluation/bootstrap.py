"""Statistics of a sample, each with a 90% interval."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np

from scintloc.inference.coverage import compute_wilson_interval

Statistic = Literal["mean", "rms", "median", "p95", "fraction"]

LEVEL = 0.9
_TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
_RESAMPLES = 2000
_BLOCKS = 500
_QUANTILES = {"median": 0.5, "p95": 0.95}


def estimate_statistic(values: np.ndarray, statistic: Statistic = "mean") -> tuple[float, float, float]:
    """Return the statistic and its interval, deterministically. Too few values give NaN.

    The interval is the percentile bootstrap's. A fraction, of values that are 0 or 1, gets Wilson's interval instead,
    since the bootstrap's has zero width when all values are equal.
    """
    values = np.asarray(values, dtype=np.float64)
    if not len(values):
        return math.nan, math.nan, math.nan
    if statistic == "fraction":
        fraction = float(values.mean())
        return fraction, *compute_wilson_interval(fraction, len(values), LEVEL)
    if statistic == "rms":
        value, low, high = map(math.sqrt, _estimate_mean(values**2))
    elif statistic == "mean":
        value, low, high = _estimate_mean(values)
    else:
        value, low, high = _estimate_quantile(values, _QUANTILES[statistic])
    return (value, low, high) if len(values) > 1 else (value, math.nan, math.nan)


@lru_cache(maxsize=4)
def _draw_resample_counts(count: int) -> np.ndarray:
    """How often each of `count` items is drawn, in each resample."""
    draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    draws += count * np.arange(_RESAMPLES)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float64)


def _estimate_mean(values: np.ndarray) -> tuple[float, float, float]:
    sums, sizes = values, np.ones(len(values))
    if len(values) > 4 * _BLOCKS:
        # Resampling random blocks of rows gives the mean the same distribution as resampling rows, at a fixed cost.
        block = np.random.default_rng(1).integers(_BLOCKS, size=len(values))
        sums, sizes = np.bincount(block, values, _BLOCKS), np.bincount(block, minlength=_BLOCKS).astype(float)
    draws = _draw_resample_counts(len(sums))
    low, high = np.quantile((draws @ sums) / (draws @ sizes), _TAILS)
    return float(values.mean()), float(low), float(high)


def _estimate_quantile(values: np.ndarray, probability: float) -> tuple[float, float, float]:
    # A resample's k-th smallest of n lies at a Beta(k, n + 1 − k) quantile of the sample, so no resampling is needed.
    rank = 1 + probability * (len(values) - 1)
    ranks = np.random.default_rng(0).beta(rank, len(values) + 1 - rank, _RESAMPLES)
    value, low, high = np.quantile(values, [probability, *np.quantile(ranks, _TAILS)])
    return float(value), float(low), float(high)
