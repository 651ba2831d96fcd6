"""The Poisson likelihood, its goodness of fit, and its integral over gamma priors on signal and background.

Summed light is compound Poisson. Divided by its dispersion (variance over mean), it has the first two moments of a
Poisson count, and is treated as one.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from scintloc.runtime.jit import device, inline

_F, _I = np.float32, np.int32
_TINY = 1e-30
_SQRT_HALF_BITS = 0x3F3504F3
_MIN_LOG_MEAN, _LOG_MEAN_STEP, _MOMENT_ROWS = -14.0, 0.1, 190  # the grid of the table of deviance moments


@inline
def compute_poisson_term(count: Any, mean: Any, log_ratio: Any) -> Any:
    """ln P(n | μ) − ln P(n | n) = n·ln(μ/n) − (μ − n), which is −½ of the deviance. `log_ratio` is ln(μ/n).

    Every Poisson likelihood in scintloc is a sum of this term. It takes scalars in a kernel, and arrays in Python. The
    term is small near a fit, so float32 is precise enough.
    """
    return count * log_ratio - (mean - count)


@inline
def compute_log_float32(x: np.float32) -> np.float32:
    """ln x for a positive float32, to its full precision. Unlike `math.log`, it lets a loop use vector instructions."""
    shifted = _I(_F(x).view(_I) - _I(_SQRT_HALF_BITS))
    mantissa = _I(_I(shifted & _I(0x7FFFFF)) + _I(_SQRT_HALF_BITS)).view(_F)
    s = (mantissa - _F(1.0)) / (mantissa + _F(1.0))
    s2 = s * s
    series = _F(2.0) + s2 * (_F(2 / 3) + s2 * (_F(2 / 5) + s2 * _F(2 / 7)))
    return _F(_I(shifted >> _I(23))) * _F(math.log(2.0)) + s * series


def compute_log_likelihood(counts: np.ndarray | float, means: np.ndarray) -> np.ndarray:
    """`compute_poisson_term` for each element. Adding `compute_saturated_log_likelihood` gives ln P(n | μ)."""
    return compute_poisson_term(counts, means, np.log((means + _TINY) / (counts + _TINY)))


def compute_saturated_log_likelihood(counts: np.ndarray | float) -> np.ndarray:
    """ln P(n | n) for each element."""
    return special.xlogy(counts, counts) - counts - special.gammaln(counts + 1)


def compute_deviance_residuals(counts: np.ndarray | float, means: np.ndarray) -> np.ndarray:
    """sign(n − μ)·√(2·(n·ln(n/μ) − n + μ)), so that −½·Σ residual² is the log likelihood.

    This is the inner loop of a survey's fit, so it evaluates `compute_poisson_term` in place.
    """
    excess, values = counts - means, (means + _TINY) / (counts + _TINY)
    np.log(values, out=values)
    values *= counts
    values += excess
    np.abs(values, out=values)
    values *= 2
    return np.copysign(np.sqrt(values, out=values), excess, out=values)


@inline
def compute_log_total_density(
    total: float, fraction: float, log_signal_mean: float, signal_shape: float, background_shape: float,
    background_rate: float,
) -> float:  # fmt: skip
    """ln of the joint density of the `total` count T and the signal's `fraction` f, per unit of ln(f / (1 − f)).

    The signal has a gamma prior of mean m and shape κ, and the background has one of shape α and rate β. Their sum
    integrates out, which leaves f^κ · (1 − f)^α · m^−κ · (1 + f·κ/m + (1 − f)·β)^−(T + κ + α), times the constant of
    `compute_log_total_constant`. An unknown signal has m = NaN, an unknown background has β = 0, and no background has
    α = 0 and f = 1.
    """
    value, rate = signal_shape * math.log(fraction), (1.0 - fraction) * background_rate
    if fraction < 1.0:
        value += background_shape * math.log1p(-fraction)
    if not math.isnan(log_signal_mean):
        value -= signal_shape * log_signal_mean
        rate += fraction * signal_shape * math.exp(min(-log_signal_mean, 300.0))
    return value - (total + signal_shape + background_shape) * math.log1p(rate)


def compute_log_total_constant(
    total: float, signal_shape: float, background_shape: float, background_rate: float
) -> float:
    """ln(Γ(T + κ + α) / T! · κ^κ / Γ(κ) · β^α / Γ(α)).

    An unknown signal (κ = 1) has an improper prior of density 1, and an unknown background B one of density B^(α − 1).
    """
    value = math.lgamma(total + signal_shape + background_shape) - math.lgamma(total + 1)
    value += signal_shape * math.log(signal_shape) - math.lgamma(signal_shape)
    if background_rate > 0:
        value += background_shape * math.log(background_rate) - math.lgamma(background_shape)
    return value


@cache
def tabulate_deviance_moments() -> np.ndarray:
    """A table of the mean and variance of one channel's deviance. They are 1 and 2 only for large expected counts."""
    means, counts = np.exp(_MIN_LOG_MEAN + _LOG_MEAN_STEP * np.arange(_MOMENT_ROWS))[:, None], np.arange(300.0)
    terms = compute_log_likelihood(counts, means)
    probabilities = np.exp(terms + compute_saturated_log_likelihood(counts))
    mean = np.sum(probabilities * -2 * terms, axis=1)
    return np.column_stack([mean, np.sum(probabilities * 4 * terms**2, axis=1) - mean**2])


@device
def compute_deviance_term(moments: np.ndarray, count: float, mean: float) -> tuple[float, float, float]:
    """One channel's deviance, with its mean and variance from the table `moments`."""
    mean = max(mean, _TINY)
    log_mean = math.log(mean)
    row = min(max(int((log_mean - _MIN_LOG_MEAN) / _LOG_MEAN_STEP + 0.5), 0), len(moments) - 1)
    deviance = -2.0 * compute_poisson_term(count, mean, log_mean - math.log(count) if count > 0.0 else 0.0)
    return deviance, moments[row, 0], moments[row, 1]


@device
def compute_deviance_p_value(deviance: float, mean: float, variance: float, parameter_count: float) -> float:
    """The probability of a larger deviance, from the scaled χ² with this mean and variance (Wilson and Hilferty)."""
    free_fraction = max(1.0 - parameter_count / mean, 0.5 if mean > 2.0 else 1.0)
    root_variance = variance / (9.0 * mean * mean * free_fraction)
    cube_root = (max(deviance, 0.0) / (mean * free_fraction)) ** (1.0 / 3.0)
    return 0.5 * math.erfc((cube_root - 1.0 + root_variance) / math.sqrt(2.0 * root_variance))


def compute_shrunk_ratio(observed: np.ndarray, predicted: np.ndarray, dispersion: float) -> np.ndarray:
    """`observed` / `predicted` in each channel, shrunk towards 1 by the fraction of its variance that is noise."""
    if not observed.any():
        return np.ones(len(observed))
    predicted = (predicted + 1e-300) / (predicted + 1e-300).sum() * observed.sum() + 1e-30
    excess = observed / predicted - 1
    reliability = max(0.0, 1 - np.mean(dispersion / predicted) / max(np.mean(excess**2), 1e-30))
    return np.maximum(1 + reliability * excess, 0.5 * dispersion / (predicted + dispersion))
