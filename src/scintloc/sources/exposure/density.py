"""The posterior density of one exposure's source, in the coordinates of `coordinates`.

The Poisson likelihood factorises into that of the total count and that of the *pattern*, which is the counts given
their total. The strength and the background level affect only the first, and are integrated out analytically.
"""

import math
from typing import NamedTuple

import numpy as np

from scintloc.inference.poisson import (
    compute_deviance_p_value,
    compute_deviance_term,
    compute_log_float32,
    compute_log_total_constant,
    compute_log_total_density,
    compute_poisson_term,
    compute_saturated_log_likelihood,
)
from scintloc.response.xray_tables.lookup import Lookup, interpolate_pattern
from scintloc.runtime.jit import device, inline
from scintloc.sources.exposure.coordinates import Source

# An unmeasured background is often negligible. Jeffreys' prior alone gives that case so little weight that, where the
# pattern is ambiguous, the distance interval misses it. So background fractions below about 4% get 5 times more weight.
_SMALL_BACKGROUND, _SMALL_BACKGROUND_WEIGHT = 0.04, 5.0
_F = np.float32


class Readout(NamedTuple):
    """The noise model that all exposures have in common."""

    is_live: np.ndarray  # (pixels,)
    dispersion: float  # variance over mean of the total, which is also the signal of one X-ray
    pixel_dispersion: float
    has_absorbers: bool
    deviance_moments: np.ndarray


class Inputs(NamedTuple):
    """Every field has a row per exposure."""

    counts: np.ndarray
    log_emitted: np.ndarray  # NaN if the strength is unknown
    scale_error: np.ndarray  # the relative error of strength × efficiency
    pattern_error: np.ndarray  # the relative error of one pixel's response
    background_shape: np.ndarray  # of the gamma prior on the background, in X-rays
    background_rate: np.ndarray  # 0 if the level is unknown


class Exposure(NamedTuple):
    """One exposure's scalars. *Effective counts* are scaled to have Poisson variance, response errors included."""

    total: float  # in X-rays
    count_weight: float  # effective counts per count
    effective_total: float
    pedestal: float  # added to every pixel's effective count and mean
    has_strength: bool
    log_emitted: float  # less ln(dispersion), so that adding ln(signal per photon) gives ln(X-rays)
    signal_shape: float  # of the gamma prior on the signal
    background_shape: float
    background_rate: float


class Pixels(NamedTuple):
    """Per-pixel float32 buffers."""

    background: np.ndarray  # each pixel's fraction of the background
    counts: np.ndarray  # effective counts
    inverse_counts: np.ndarray  # 1 where the count is 0
    means: np.ndarray  # effective counts expected at the last source evaluated, for the observed total
    pattern: np.ndarray  # (3, pixels): the buffer of `interpolate_pattern`


class Evaluation(NamedTuple):
    log_density: float
    pattern_log_likelihood: float
    log_rate: float  # ln of the signal per photon emitted
    response_error: float  # the relative Monte Carlo error of that rate


def create_pixels(background: np.ndarray) -> Pixels:
    counts, inverse_counts, means = np.zeros((3, len(background)), _F)
    return Pixels(background.astype(_F), counts, inverse_counts, means, np.zeros((3, len(background)), _F))


@device
def create_exposure(readout: Readout, inputs: Inputs, row: int, response_error: float) -> Exposure:
    total, live_count, pixel_count = 0.0, 0, len(readout.is_live)
    for pixel in range(pixel_count):
        if readout.is_live[pixel]:
            total, live_count = total + inputs.counts[row, pixel], live_count + 1
    # The response's error limits the information in the pattern.
    weight = 1.0 / (readout.dispersion + inputs.pattern_error[row] ** 2 * total / max(live_count, 1))
    # A displaced shadow edge causes the same absolute error in a dark pixel as in a bright one. The pedestal gives
    # every pixel that variance, so that the errors of dark pixels do not dominate the fit.
    pedestal = (inputs.pattern_error[row] * total * weight / pixel_count) ** 2 if readout.has_absorbers else 0.0
    has_strength = not math.isnan(inputs.log_emitted[row])
    return Exposure(
        total / readout.dispersion,
        weight,
        total * weight,
        pedestal,
        has_strength,
        inputs.log_emitted[row] - math.log(readout.dispersion),
        1.0 / (inputs.scale_error[row] ** 2 + response_error**2) if has_strength else 1.0,
        inputs.background_shape[row],
        inputs.background_rate[row],
    )


@device
def load_counts(readout: Readout, counts: np.ndarray, weight: float, pedestal: float, pixels: Pixels) -> None:
    for pixel in range(len(counts)):
        count = (counts[pixel] * weight if readout.is_live[pixel] else 0.0) + pedestal
        pixels.counts[pixel], pixels.inverse_counts[pixel] = count, 1.0 / count if count > 1e-12 else 1.0


@inline
def evaluate_total(exposure: Exposure, log_rate: float, signal_fraction: float) -> float:
    """The part of the log density that depends on the total count."""
    value = compute_log_total_density(
        exposure.total,
        signal_fraction,
        exposure.log_emitted + log_rate,
        exposure.signal_shape,
        exposure.background_shape,
        exposure.background_rate,
    )
    if signal_fraction == 1.0:
        return value
    if exposure.background_rate == 0.0:
        value += math.log1p(_SMALL_BACKGROUND_WEIGHT * math.exp((signal_fraction - 1.0) / _SMALL_BACKGROUND))
    return value - 0.5 * math.log1p(-signal_fraction)  # half the Jacobian from ln(f / (1 − f)) to t


@device
def evaluate_source(lookup: Lookup, exposure: Exposure, pixels: Pixels, source: Source) -> Evaluation:
    """Evaluate the log density, up to `compute_log_constant` and the prior's volume. Fills `pixels.means`."""
    pattern_sum, log_scale, response_error = interpolate_pattern(lookup, source.x, source.y, source.z, pixels.pattern)
    pattern_sum += 1e-30
    signal = _F(exposure.effective_total * source.signal_fraction / pattern_sum)
    background = _F(exposure.effective_total * (1.0 - source.signal_fraction))
    log_likelihood, pedestal = _F(0.0), _F(exposure.pedestal)
    for pixel in range(len(pixels.means)):
        mean = signal * pixels.pattern[0, pixel] + background * pixels.background[pixel] + pedestal
        pixels.means[pixel] = mean
        log_ratio = compute_log_float32(mean * pixels.inverse_counts[pixel] + _F(1e-30))
        log_likelihood += compute_poisson_term(pixels.counts[pixel], mean, log_ratio)
    log_rate, pattern_value = math.log(pattern_sum) + log_scale, np.float64(log_likelihood)
    value = pattern_value + evaluate_total(exposure, log_rate, source.signal_fraction) + math.log(source.jacobian)
    return Evaluation(value, pattern_value, log_rate, response_error)


def compute_log_constant(readout: Readout, exposure: Exposure, pixels: Pixels) -> float:
    """The terms of ln(likelihood × prior) that `evaluate_source` omits, except for the prior's volume."""
    counts = pixels.counts[readout.is_live].astype(float)
    pattern = compute_saturated_log_likelihood(counts).sum() - compute_saturated_log_likelihood(counts.sum())
    total = compute_log_total_constant(
        exposure.total, exposure.signal_shape, exposure.background_shape, exposure.background_rate
    )
    # From effective counts and X-rays back to the observed counts, and the factor of 2 that `evaluate_total` omits.
    jacobian = (len(counts) - 1) * math.log(exposure.count_weight) - math.log(readout.dispersion)
    return float(pattern + total + jacobian + math.log(2) * (exposure.background_shape > 0))


@inline
def compute_fit_p_value(
    readout: Readout, exposure: Exposure, pixels: Pixels, pattern_error: float, counts: np.ndarray, source: Source,
    log_rate: float,
) -> float:  # fmt: skip
    """The p-value of the pattern and the total at `source`, which must be the last source evaluated."""
    min_error_scale = exposure.total * readout.dispersion / len(counts) if readout.has_absorbers else 0.0
    deviance = mean = variance = 1e-9
    for pixel in range(len(counts)):
        if readout.is_live[pixel]:
            expected = max(pixels.means[pixel] - exposure.pedestal, 0.0) / exposure.count_weight
            unit = readout.pixel_dispersion + (pattern_error * max(expected, min_error_scale)) ** 2 / (expected + 1e-9)
            terms = compute_deviance_term(readout.deviance_moments, counts[pixel] / unit, expected / unit)
            deviance, mean, variance = deviance + terms[0], mean + terms[1], variance + terms[2]
    if exposure.has_strength:
        signal = math.exp(exposure.log_emitted + log_rate)
        signal_variance = signal + signal * signal / exposure.signal_shape + 1.0
        deviance += (exposure.total * source.signal_fraction - signal) ** 2 / signal_variance
        mean, variance = mean + 1.0, variance + 2.0
    return compute_deviance_p_value(deviance, mean, variance, 5.0 if exposure.background_shape > 0.0 else 4.0)
