"""One survey's counts with their `Model`, assembled from the rows of a table and a calibration."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from scintloc.io.exposures import Exposures
from scintloc.io.surveys import Poses, is_survey, read_labels
from scintloc.physics.spectrum import Spectrum
from scintloc.response.array_calibration import SIGNAL, ArrayCalibration
from scintloc.response.base import ScaledResponse
from scintloc.response.posed import PosedResponse
from scintloc.response.xray import XrayResponse
from scintloc.runtime.errors import InputError
from scintloc.sources.model import Model
from scintloc.sources.prior import (
    compute_decays_per_photon,
    compute_photons_emitted,
    compute_strength_errors,
    reject_rows,
)

MAX_CELL_COUNT = 2_000_000  # distinct poses × channels in one survey
NO_LIVE_TIME_WARNING = "there is no live_time_s, so a survey's exposures are taken to be equally long"
_MIN_ERROR = 1e-4


@dataclass(frozen=True, eq=False)
class SurveyRows:
    """Exposures corrected for pedestal and gain, each with its pose, its detector's index and its survey's index."""

    exposures: Exposures
    poses: Poses
    detectors: np.ndarray
    surveys: np.ndarray

    def read_strengths(self, spectrum: Spectrum) -> np.ndarray:
        """Each row's photons emitted and their relative error, as (rows, 2). All or none of a survey's rows have it."""
        emitted, times = compute_photons_emitted(self.exposures, spectrum), self.exposures.live_time
        for name, values in (("the source's strength", emitted), ("live_time_s", times)):
            finite_counts = np.bincount(self.surveys, np.isfinite(values))
            is_missing = (finite_counts[self.surveys] > 0) & np.isnan(values)
            reject_rows(self.exposures, is_missing, f"{name} is missing, but other rows of its survey have it")
        if (np.isnan(emitted) & np.isnan(times) & (np.bincount(self.surveys) > 1)[self.surveys]).any():
            warnings.warn(NO_LIVE_TIME_WARNING, stacklevel=2)
        return np.column_stack([emitted, compute_strength_errors(self.exposures)])


@dataclass(frozen=True, eq=False)
class Survey:
    """The counts from one source. Arrays are (poses, channels), in X-rays, with zeros in the excluded channels."""

    response: XrayResponse
    poses: Poses
    labels: np.ndarray  # each pose's detector
    counts: np.ndarray
    sensitivity: np.ndarray  # efficiency × exposure: converts the response to counts at a strength of 1
    background: np.ndarray | None  # fractions that sum to 1. None for an ideal detector
    covariance: np.ndarray  # (poses, channels, 3), as in ArrayCalibration
    level: float  # the expected total of the background
    level_error: float  # relative. Infinite if the level is unknown
    strength_error: float  # relative, about a strength of 1. Infinite if the strength is unknown
    emitted_per_strength: float  # photons in an exposure of the mean length, at a strength of 1
    activity_per_strength: float  # Bq at a strength of 1. NaN without yields or live times

    @cached_property
    def posed_response(self) -> PosedResponse:
        return PosedResponse(self.response, self.poses)

    @cached_property
    def model(self) -> Model:
        """Its `level` is the background's total count."""
        response = ScaledResponse(self.posed_response, self.sensitivity)
        return Model(response, 0.0 if self.background is None else self.background)

    def drop_pose(self, pose_index: int) -> Survey:
        kept = (np.arange(len(self.poses)) != pose_index)[:, None]
        survey = replace(self, counts=self.counts * kept, sensitivity=self.sensitivity * kept)
        if self.background is None:
            return survey
        fraction = np.sum(self.background * kept)
        return replace(survey, background=self.background * kept / fraction, level=self.level * fraction)


def read_run_indices(frame: pd.DataFrame, origin: str) -> np.ndarray:
    """The index of each row's survey. In a table with no pose or `survey` column, each row is a separate run."""
    return read_labels(frame, "survey", origin)[0] if is_survey(frame) else np.arange(len(frame))


def build_survey(
    rows: SurveyRows,
    indices: np.ndarray,
    strengths: np.ndarray,
    response: XrayResponse,
    calibration: ArrayCalibration,
    scale_error: float,
    ideal: bool,
) -> Survey:
    """Build the survey of the rows at `indices`, summing those of one detector at one pose.

    `strengths` is the result of `rows.read_strengths`.
    """
    dispersion = response.dispersion
    poses, detectors, times = rows.poses[indices], rows.detectors[indices], rows.exposures.live_time[indices]
    emitted, emitted_errors = strengths[indices].T
    has_strength = np.isfinite(emitted).all()
    durations = times if np.isfinite(times).all() else emitted if has_strength else np.ones(len(indices))
    exposure = emitted if has_strength else durations
    rotations = np.empty((len(indices), 0)) if poses.rotations is None else poses.rotations.reshape(-1, 9)
    codes = np.unique(np.column_stack([detectors, poses.positions, rotations]), axis=0, return_inverse=True)[1]
    groups = pd.factorize(codes)[0]  # in the table's order
    first_rows = np.unique(groups, return_index=True)[1]
    if len(first_rows) * calibration.state.shape[1] > MAX_CELL_COUNT:
        raise InputError(
            f"a survey of {len(first_rows):,} poses exceeds the limit of {MAX_CELL_COUNT:,} poses × channels"
        )
    detectors, pose_exposure = detectors[first_rows], np.bincount(groups, exposure)[:, None]
    live = calibration.live[detectors] & (pose_exposure > 0)
    counts = np.zeros(live.shape)
    np.add.at(counts, groups, rows.exposures.counts[indices])
    floor = np.bincount(groups, calibration.compute_noise_floor(dispersion, times) * (not ideal))[:, None] * live
    background = calibration.background[detectors] * np.bincount(groups, durations)[:, None] * live
    if calibration.has_calibrated_level(times).all() and not ideal:
        deviation = (
            calibration.level_error * background.sum() * calibration.compute_uncertain_time(times).sum() / times.sum()
        )
        background += floor
        level = background.sum() / dispersion
        level_error = max(deviation / max(background.sum(), 1e-300), _MIN_ERROR)
    else:
        level, level_error = 0.0, math.inf
        background = background if background.any() else live * 1.0
        floor = background * (floor.sum() / max(background.sum(), 1e-300))
    # A channel's error is the same at every pose of its detector, so it does not average out. For a single crystal it
    # is only a scale error.
    covariance = calibration.covariance[detectors] * np.bincount(detectors)[detectors, None, None]
    covariance *= live.shape[1] > 1 or len(set(detectors)) > 1
    covariance[..., SIGNAL] += response.pattern_error**2
    return Survey(
        response,
        poses[first_rows],
        np.array(calibration.labels or [""])[detectors],
        np.maximum(counts + floor, 0.0) * live / dispersion,
        calibration.efficiency[detectors] * live * pose_exposure / dispersion,
        None if ideal else background / max(background.sum(), 1e-300),
        covariance,
        level,
        level_error,
        math.hypot(scale_error, emitted_errors.max(), _MIN_ERROR) if has_strength else math.inf,
        exposure.mean(),
        exposure.sum() / times.sum() * compute_decays_per_photon(response.spectrum) if times.sum() > 0 else math.nan,
    )
