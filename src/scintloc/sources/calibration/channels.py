"""Repeat the channel fit without dead channels, hot channels and outlier runs, and estimate the residual errors."""

import math
from dataclasses import replace

import numpy as np

from scintloc.io.columns import format_names
from scintloc.io.surveys import group_rows
from scintloc.response.array_calibration import (
    BACKGROUND,
    CROSS_TERM,
    DEAD,
    HOT,
    LIVE_TIME_TOLERANCE,
    OK,
    SIGNAL,
    STATES,
    ArrayCalibration,
    compute_systematic_variance,
    estimate_excess_scatter,
)
from scintloc.response.posed import TABLE_ERROR
from scintloc.response.xray import XrayResponse
from scintloc.runtime.errors import InputError
from scintloc.sources.calibration.fit import fit_channels
from scintloc.sources.calibration.runs import FIXED, Runs, sum_groups

DEAD_THRESHOLD, HOT_THRESHOLD = 0.15, 5.0  # relative to the median channel
_SIGNIFICANCE = 5.0  # standard deviations
_MAX_LEVEL_ERROR = 1.0
_MAX_FITS, _MIN_ROWS, _RAW_SPLIT_COUNT = 6, 5, 12

type Prediction = tuple[np.ndarray, np.ndarray, np.ndarray]


def predict_runs(calibration: ArrayCalibration, runs: Runs) -> Prediction:
    """The observed counts, the expected signal and the expected background, in hits or light.

    Unknown strengths and levels are fitted to the runs by EM.
    """
    live = calibration.live[runs.detectors]
    observed = calibration.convert_readings(runs.readings, runs.detectors) * live
    signal = calibration.efficiency[runs.detectors] * runs.signal * live
    background = calibration.background[runs.detectors] * runs.durations[:, None] * live
    for _ in range(30 if (runs.strength_groups != FIXED).any() or (runs.level_groups != FIXED).any() else 0):
        ratio = observed / (signal + background + 1e-300)
        for term, groups in ((signal, runs.strength_groups), (background, runs.level_groups)):
            free = groups != FIXED
            updated, current = (np.bincount(groups[free], values[free].sum(axis=1)) for values in (term * ratio, term))
            term[free] *= np.maximum(updated / (current + 1e-300), 0.1)[groups[free], None]
    return observed, signal, background


def _classify_channels(
    calibration: ArrayCalibration, runs: Runs, prediction: Prediction, dispersion: float
) -> np.ndarray:
    """Each channel's state, with the outliers marked as dead or hot."""
    live, (observed, signal, background) = calibration.live, prediction
    factors, rates = calibration.efficiency * calibration.gain, calibration.background * calibration.gain
    factors /= np.median(factors[live])
    variance = dispersion * (signal + background + dispersion) + calibration.read_variance
    by_row = (
        runs.durations[:, None],
        np.ones((len(runs), 1)),
        observed,
        (observed - signal - background) ** 2 / variance,
    )
    times, row_counts, totals, chi_squares = (sum_groups(runs.detectors, values, len(live)) for values in by_row)
    median_rate = np.median(rates[live])
    noisy = (rates > HOT_THRESHOLD * median_rate) & (calibration.covariance[..., BACKGROUND] < 0.3**2)
    noisy &= (rates - median_rate) * times > _SIGNIFICANCE**2 * dispersion * calibration.gain
    # An intermittent channel fits no constant rate.
    intermittent = chi_squares > row_counts + 2 * _SIGNIFICANCE * np.sqrt(2 * row_counts) + _SIGNIFICANCE**2
    intermittent &= (chi_squares > 2 * HOT_THRESHOLD * np.median(chi_squares[live])) & (live.shape[1] > 1)
    empty = (totals == 0) & (np.median(totals[live]) > 3 * _SIGNIFICANCE * dispersion)
    dead, hot = (factors < DEAD_THRESHOLD) & ~noisy | empty, noisy | (factors > HOT_THRESHOLD) | intermittent
    return np.select([~live, dead, hot], [calibration.state, DEAD, HOT], OK).astype(np.int8)


def _find_outlier_rows(
    calibration: ArrayCalibration, runs: Runs, prediction: Prediction, dispersion: float
) -> np.ndarray:
    """The rows that fit far worse than the others, as one with a wrong position or time does.

    A row with high leverage has a small residual, so the fit's own variance is subtracted from the row's.
    """
    live, (observed, signal, background) = calibration.live[runs.detectors], prediction
    residuals = observed - signal - background
    variance = dispersion * (signal + background + dispersion) + calibration.read_variance
    fit_variance = compute_systematic_variance(calibration.covariance[runs.detectors], signal, background)
    variance = np.maximum(variance - fit_variance, 0.01 * variance) * live + 1e-30
    scores = np.abs(residuals.sum(axis=1)) / np.sqrt(variance.sum(axis=1))
    if live.shape[1] > 1:
        counts = live.sum(axis=1)
        scores = np.maximum(scores, (np.sum(residuals**2 / variance, axis=1) - counts) / np.sqrt(3 * counts + 1))
    outliers = np.zeros(len(runs), bool)
    for rows in group_rows(2 * runs.detectors + runs.has_source):
        if len(rows) >= _MIN_ROWS:
            threshold = max(_SIGNIFICANCE, _SIGNIFICANCE * np.median(scores), 3 * np.median(scores[rows]))
            outliers[rows] = scores[rows] > max(threshold, 0.7 * scores[rows].max())
    return outliers


def calibrate_channels(
    initial: ArrayCalibration, runs: Runs, response: XrayResponse, source_error: float
) -> ArrayCalibration:
    """`initial` has the labels and any mask. `source_error` is the relative error of the stated strengths."""
    is_raw, timed = initial.quantity == "adc", np.isfinite(runs.times).any()
    # Raw readings separate a background from the pedestal only if the runs differ in length.
    has_background = not is_raw or bool(
        timed and np.nanmin(runs.times) < (1 - LIVE_TIME_TOLERANCE) * np.nanmax(runs.times)
    )
    dropped = runs.take(np.arange(0))
    for iteration in range(1, _MAX_FITS + 1):
        merged = runs.merge_rows(_RAW_SPLIT_COUNT if is_raw else 1)
        calibration, offset_covariance = fit_channels(merged, initial, response, has_background)
        prediction = predict_runs(calibration, runs)
        state = _classify_channels(calibration, runs, prediction, response.pixel_dispersion)
        outliers = _find_outlier_rows(calibration, runs, prediction, response.dispersion)
        is_stable = (state == initial.state).all()
        if iteration == _MAX_FITS or (is_stable and not outliers.any()):
            break
        # A faulty pixel makes runs look like outliers, and an outlier run makes a single crystal look faulty.
        if outliers.any() and (is_stable or state.shape[1] == 1):
            runs, dropped = runs.take(~outliers), runs.take(outliers).concatenate(dropped)
        elif not (state == OK).any():
            raise InputError("no channel responds to the source: check its positions and the line")
        else:
            initial = replace(initial, state=state)

    calibration = _add_excess_errors(calibration, runs, prediction, response, source_error)
    # A level that no background run has measured is not used elsewhere. Its pattern is.
    if not np.isfinite(runs.times[~runs.has_source]).any():
        calibration = replace(calibration, level_error=math.inf)
    elif not has_background:
        calibration = replace(calibration, level_error=0.0)
    if is_raw:
        # The errors of pedestal and background cancel best at the live time `pivot_time`, and grow on either side.
        pedestal_variance, cross_term, rate_variance = offset_covariance
        pivot_time = -cross_term / rate_variance if has_background else 0.0
        calibration.covariance[..., [CROSS_TERM, BACKGROUND]] = 0.0
        calibration = replace(
            calibration,
            read_variance=calibration.read_variance + pedestal_variance + cross_term * pivot_time,
            pivot_time=pivot_time,
            rate_variance=rate_variance,
            pedestal_time=float(np.nanmean(runs.times)) if timed and not has_background else math.nan,
        )
    calibration = replace(calibration, state=state)
    return replace(calibration, notes=tuple(_format_notes(calibration, runs, dropped)))


def _add_excess_errors(
    calibration: ArrayCalibration, runs: Runs, prediction: Prediction, response: XrayResponse, source_error: float
) -> ArrayCalibration:
    """Add the scatter that counting noise does not explain to the errors of each channel, the scale and the level."""
    live, (observed, signal, background) = calibration.live[runs.detectors], prediction
    means, cells = signal + background, live & runs.has_source[:, None]
    variance = response.pixel_dispersion * means + calibration.read_variance + 1e-9
    squares, precisions = ((observed - means) ** 2 / variance)[cells], (signal**2 / variance)[cells]
    covariance, excess = calibration.covariance.copy(), np.sum(squares - 1)
    if excess > 1.5 * np.linalg.norm(squares - 1) and precisions.any():
        covariance[..., SIGNAL] += excess / precisions.sum()
    floors = calibration.read_variance * live.sum(axis=1) / response.dispersion
    totals, expected = observed.sum(axis=1) + floors, means.sum(axis=1) + floors
    scale_scatter, level_scatter = (
        estimate_excess_scatter(totals[rows], expected[rows], response.dispersion)
        for rows in (runs.has_strength, ~runs.has_source & (runs.level_groups == FIXED))
    )
    scale_error = calibration.scale_error
    if runs.has_strength.any():
        scale_error = math.hypot(scale_error, scale_scatter, TABLE_ERROR, source_error)
    level_error = min(math.hypot(calibration.level_error, level_scatter), _MAX_LEVEL_ERROR)
    return replace(calibration, covariance=covariance, scale_error=scale_error, level_error=level_error)


def _format_notes(calibration: ArrayCalibration, runs: Runs, dropped: Runs) -> list[str]:
    live, name, is_raw = calibration.live, calibration.factor_name, calibration.quantity == "adc"
    factors = (calibration.efficiency * calibration.gain)[live]
    mean, error = factors.mean(), np.sqrt(np.median(calibration.covariance[live, SIGNAL]))
    source_count, background_count = runs.has_source.sum(), np.sum(~runs.has_source)
    notes = [
        f"Fitted {live.sum():,} of {live.size:,} channels to {source_count:,} rows with a source and "
        f"{background_count:,} without.",
        f"The {name} varies by {factors.std() / mean:.1%} between channels, and each is known to {error:.1%}.",
    ]
    channel_names = calibration.table().filter(["detector", "channel"]).astype(str).agg("/".join, axis=1)
    for state in np.unique(calibration.state[~live]):
        notes.append(
            f"{STATES[state].capitalize()}: {format_names(channel_names[calibration.state.ravel() == state])}."
        )
    if runs.has_strength.any():
        unit = "ADC counts per photon" if is_raw else "times the description's"
        notes.append(f"The mean {name} is {mean:.4g} {unit}, ± {calibration.scale_error:.1%}.")
        if not (is_raw or 0.5 < mean < 2):
            notes.append("That is far from 1: check the line, the source's strength and the description.")
    else:
        notes.append(
            "The source's strength was not stated, so the absolute scale stays uncertain by "
            f"{calibration.scale_error:.0%}."
        )
    if is_raw and background_count < _MIN_ROWS:
        notes.append(
            f"With fewer than {_MIN_ROWS} background rows, the noise and the error bars are poorly determined."
        )
    if not math.isnan(calibration.pedestal_time):
        notes.append(
            f"All runs last {calibration.pedestal_time:g} s, so the pedestals include their background. "
            "At other live times, locate fits one."
        )
    elif calibration.level_error < math.inf:
        total = calibration.background[live].sum()
        notes.append(f"The background is {total:.4g} per second in total, ± {calibration.level_error:.1%}.")
    else:
        notes.append("There was no background run with a live time, so locate will fit the background's level.")
    for suffix, rows in (("", dropped.has_source), (" of the background", ~dropped.has_source)):
        if rows.any():
            notes.append(
                f"Left out as far from the fit: row {format_names(np.sort(dropped.row_numbers[rows]))}{suffix}."
            )
    return notes
