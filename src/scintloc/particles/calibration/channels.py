"""Estimates from a plate's raw readings alone: pedestals, the ADC limit, thresholds, and dead or hot channels.

Readings are (events, channels), with NaN where unread.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.stats import rankdata

from scintloc.physics.sipm import Sipms

_MIN_LIGHT_FRACTION = 0.2  # of the median event's light: below it, a track only grazed the plate
_MIN_DARK_FRACTION = 0.02  # of the events
_MAX_REGRESSION_EVENTS = 5000
_DEAD_RESPONSE_RATIO = 0.04  # to the median channel's response
_HOT_NOISE_RATIO = 5.0  # to the median channel's noise


def estimate_pedestals(readings: np.ndarray) -> np.ndarray:
    """The mean and standard deviation (2, channels) of dark readings, without outliers. NaN for an unread channel."""
    levels = np.full((2, readings.shape[1]), np.nan)
    for channel, column in enumerate(readings.T):
        values = column[~np.isnan(column)]
        if len(values):
            values = values[values != 0] if np.quantile(values, 0.3) > 0 else values
            low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
            values = values[np.abs(values - median) <= 2.5 * (high - low)]
            levels[:, channel] = values.mean(), values.std()
    return levels


def select_dark_events(readings: np.ndarray) -> np.ndarray | None:
    """The events that missed the plate, if their totals form a separate peak below all other events."""
    readings = readings[~np.isnan(readings).any(axis=1) & readings.any(axis=1)]
    if len(readings) < 200:
        return None
    total = readings.sum(axis=1)
    bottom, top = np.quantile(total, [0.005, 0.8])
    band = (total - bottom) / max(0.06 * (top - bottom), 1e-12)
    dark = readings[band < 1]
    if len(dark) < max(50, _MIN_DARK_FRACTION * len(total)) or np.sum((band >= 1) & (band < 2)) > 0.2 * len(dark):
        return None
    # Noise is symmetric about its median, whereas the light of faint particles is skewed.
    low, median, high = np.quantile(dark, [0.1, 0.5, 0.9], axis=0)
    rounding = float(np.all(dark % 1 == 0))
    return dark if np.median(high - median - 1.6 * (median - low)) <= rounding else None


def estimate_adc_limit(readings: np.ndarray) -> float:
    """The maximum reading, if it is much more frequent than the values just below it. Otherwise infinity."""
    top = np.nanmax(readings)
    varying = readings[:, np.nanmin(readings, axis=0, initial=np.inf) < top]
    top_count, near_count = np.sum(varying == top), np.sum((varying >= 0.97 * top) & (varying < top))
    return float(top) if top >= 100 and top_count > 3 * near_count / (0.03 * top) + 3 else np.inf


def estimate_thresholds(readings: np.ndarray, sipms: Sipms) -> np.ndarray:
    """Zero-suppression thresholds, for the channels whose lit events read either 0 or well above the pedestal."""
    lowest = np.min(readings, axis=0, where=readings > 0, initial=np.inf) - sipms.pedestal
    has_gap = np.isfinite(lowest) & (lowest > 3 * np.hypot(sipms.gain, sipms.noise))
    suppressed = has_gap & (np.mean(readings == 0, axis=0) > 0.002)
    return np.where(suppressed & (sipms.threshold == 0), lowest, sipms.threshold)


def is_lit(readings: np.ndarray, sipms: Sipms, masked: np.ndarray) -> np.ndarray:
    """Whether each event has a particle through the plate."""
    zeros = np.zeros(len(masked))
    total = np.nansum(np.maximum(readings - sipms.compute_mean(zeros), 0)[:, ~masked], axis=1)
    above_noise = total > 4 * np.sqrt(sipms.compute_variance(zeros)[~masked].sum())
    if not above_noise.any():
        return above_noise
    return above_noise & (total > _MIN_LIGHT_FRACTION * np.median(total[above_noise]))


def compute_ranges(readings: np.ndarray) -> np.ndarray:
    """Each channel's interdecile range, or 0 if it is unread."""
    columns = (column[~np.isnan(column)] for column in readings.T)
    return np.array([np.ptp(np.quantile(values, [0.1, 0.9])) if len(values) else 0.0 for values in columns])


def classify_channels(readings: np.ndarray, expected: np.ndarray, sipms: Sipms) -> list[str]:
    """Label each channel ok, dead or hot, by comparing lit events with the simulated events in `expected`."""
    ranges, expected_ranges = compute_ranges(readings), compute_ranges(expected)
    response = ranges / np.maximum(expected_ranges, 1e-12)
    median_response = np.median(response[response > 0]) if response.any() else np.inf
    saturated = np.mean(sipms.is_saturated(readings), axis=0)
    noisy = sipms.noise > np.maximum(_HOT_NOISE_RATIO * np.quantile(sipms.noise, 0.5, method="lower"), 0.2 * ranges)
    hot = noisy | (saturated > max(0.5, 3 * np.median(saturated)))
    # A rarely lit channel can have a range of 0 in the simulation too.
    dead = (response < _DEAD_RESPONSE_RATIO * median_response) & (expected_ranges > 0)
    states = np.where(hot, "hot", np.where(dead, "dead", "ok")).astype(object)
    # A channel can also have a wide range that is uncorrelated with the light.
    while len(live := np.flatnonzero(states == "ok")) > 2:
        measured, simulated = (_compute_explained_variance(table[:, live]) for table in (readings, expected))
        ratios = np.where(simulated > 0.2, measured / np.maximum(simulated, 0.2), 1.0)
        if ratios.min() > 0.03 or np.median(ratios) < 0.06 or len(readings) < 50 * len(live):
            break
        worst = live[ratios.argmin()]
        states[worst] = "hot" if response[worst] > 0.5 * median_response else "dead"
    return states.tolist()


def _compute_explained_variance(readings: np.ndarray) -> np.ndarray:
    """The adjusted R² of a regression of each channel's ranks on those of the other channels."""
    ranks = rankdata(readings[:_MAX_REGRESSION_EVENTS], axis=0, nan_policy="omit")
    event_count, channel_count = ranks.shape
    ranks = np.nan_to_num(ranks - np.nanmean(ranks, axis=0)) / event_count
    if channel_count > 8:
        ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-12)
        precision = np.linalg.inv(ranks.T @ ranks + 1e-6 * np.eye(channel_count))
        return 1 - 1 / np.diag(precision) - 2 * channel_count / event_count
    # With few sensors the relation is far from linear, so the regression is cubic.
    fractions = np.zeros(channel_count)
    for channel, target in enumerate(ranks.T):
        others = np.column_stack([np.ones(event_count), np.delete(ranks, channel, axis=1)])
        terms = np.column_stack([a * b * c for a, b, c in combinations_with_replacement(others.T, 3)])
        residuals = target - terms @ np.linalg.lstsq(terms, target)[0]
        fractions[channel] = 1 - residuals @ residuals / max(target @ target, 1e-12) - 2 * terms.shape[1] / event_count
    return fractions
