"""Correct an array's readings for pedestals, gains and dead time, before any estimator sees them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.io.exposures import Exposures
from scintloc.response.array_calibration import LIVE_TIME_TOLERANCE, ArrayCalibration, estimate_excess_scatter
from scintloc.response.dead_time import ReadoutTiming
from scintloc.runtime.errors import InputError

MAX_BACKGROUND_FRACTION = 0.05  # for a model that was trained without background


@dataclass(frozen=True, eq=False)
class ReadoutCorrection:
    """The correction for the detectors of `calibration`. `signal_per_hit` is the mean signal of one hit."""

    calibration: ArrayCalibration
    timing: ReadoutTiming
    signal_per_hit: float

    def apply(self, batch: Exposures, detector_indices: np.ndarray | int, origin: str) -> tuple[Exposures, np.ndarray]:
        """Return the corrected exposures, and for each a status that is empty unless its count rate is too high."""
        batch = replace(batch, counts=self.calibration.convert_readings(batch.counts, detector_indices))
        return self.timing.correct_exposures(
            batch, self.signal_per_hit, origin, self.calibration.live[detector_indices]
        )

    def fit_background(self, runs: Exposures, dispersion: float) -> ReadoutCorrection:
        """Return the correction with the background that `runs`, which have no source, measure."""
        calibration, origin = self.calibration, "the background"
        runs, indices = calibration.select_matching_rows(runs, origin)
        runs = self.apply(runs, indices, origin)[0]
        signal = np.zeros(calibration.state.shape)
        np.add.at(signal, indices, runs.counts)
        live_times = np.bincount(indices, runs.live_time, len(signal))
        if (missing := (live_times == 0) & calibration.live.any(axis=1)).any():
            suffix = f" for detector {calibration.labels[missing.argmax()]}" if calibration.labels else ""
            raise InputError(f"the background has no live time{suffix}")
        if runs.quantity == "adc" and not calibration.background.any():
            # The pedestals include the calibration's background, which these runs replace.
            run_counts = np.maximum(np.bincount(indices, minlength=len(signal)), 1)
            pedestal = calibration.pedestal + calibration.gain * signal / run_counts[:, None]
            equal_times = np.ptp(runs.live_time) <= LIVE_TIME_TOLERANCE * runs.live_time.max()
            time, error = (runs.live_time.mean(), 0.0) if equal_times else (math.nan, math.inf)
            calibration = replace(calibration, pedestal=pedestal, pedestal_time=time, level_error=error)
        else:
            totals = np.sum(runs.counts * calibration.live[indices], axis=1)
            with np.errstate(invalid="ignore", divide="ignore"):
                expected = (np.bincount(indices, totals, len(signal)) / live_times)[indices] * runs.live_time
            drift = estimate_excess_scatter(totals, expected, dispersion)
            calibration = calibration.estimate_background(signal, live_times, dispersion, drift)
        return replace(self, calibration=calibration)


def convert_to_nominal(
    batch: Exposures, calibration: ArrayCalibration, detector: PixelArray, ideal: bool
) -> tuple[Exposures, np.ndarray]:
    """Return the counts that the nominal detector would record, and each row's background fraction."""
    from scipy.ndimage import distance_transform_edt

    has_background = calibration.has_calibrated_level(batch.live_time) & (not ideal)
    background = np.outer(np.where(has_background, batch.live_time, 0.0), calibration.background[0])
    # An excluded channel takes the value of the nearest live channel.
    rows, columns = distance_transform_edt(
        ~calibration.live[0].reshape(detector.rows, detector.columns), return_distances=False, return_indices=True
    )
    nearest = (rows * detector.columns + columns).ravel()
    counts = np.maximum(batch.counts - background, 0.0)[:, nearest] / calibration.efficiency[0, nearest]
    fraction = background[:, nearest].sum(axis=1) / np.maximum(batch.counts[:, nearest].sum(axis=1), 1e-30)
    return replace(batch, counts=counts), fraction
