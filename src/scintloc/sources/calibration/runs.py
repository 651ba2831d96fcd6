"""The runs that calibrate an array or a network, each with the signal that the nominal response predicts."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scintloc.io.columns import format_names, read_numeric_columns
from scintloc.io.coordinates import to_cartesian
from scintloc.io.exposures import CARTESIAN_COLUMNS, Exposures, find_positions
from scintloc.io.surveys import is_survey, read_poses
from scintloc.response.posed import PosedResponse
from scintloc.response.xray import XrayResponse
from scintloc.runtime.errors import InputError
from scintloc.sources.prior import compute_photons_emitted, is_outside_detector
from scintloc.sources.survey.data import NO_LIVE_TIME_WARNING, read_run_indices
from scintloc.sources.survey.prior import Plane

FIXED = -1  # the group of the rows whose strength or level is not a free parameter
_QUANTILE_COUNT = 8  # of the signal rate and of the live time, within which rows are summed


@dataclass(frozen=True, eq=False)
class Runs:
    """Each array has a row per exposure. Rows in one group have the same unknown strength, or background level."""

    readings: np.ndarray  # (rows, channels)
    signal: np.ndarray  # (rows, channels): zero with no source
    detectors: np.ndarray
    times: np.ndarray  # NaN if unknown
    read_counts: np.ndarray  # the number of the table's rows that are summed in this one
    strength_groups: np.ndarray  # or FIXED
    level_groups: np.ndarray  # or FIXED
    row_numbers: np.ndarray  # in their table, from 1

    def __len__(self) -> int:
        return len(self.readings)

    @property
    def has_source(self) -> np.ndarray:
        return self.signal.sum(axis=1) > 0

    @property
    def has_strength(self) -> np.ndarray:
        """Whether each row has a source of stated strength."""
        return self.has_source & (self.strength_groups == FIXED)

    @property
    def durations(self) -> np.ndarray:
        """The live times, where each exposure of unknown length counts as 1."""
        return np.where(np.isnan(self.times), self.read_counts, self.times)

    def take(self, rows: np.ndarray) -> Runs:
        return Runs(*(values[rows] for values in vars(self).values()))

    def concatenate(self, other: Runs) -> Runs:
        groups, offset = other.level_groups, self.level_groups.max(initial=0) + 1
        other = replace(other, level_groups=np.where(groups == FIXED, FIXED, groups + offset))
        return Runs(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def merge_rows(self, split_count: int) -> Runs:
        """Sum the rows with no free parameter into a few that still separate signal, background and pedestal.

        Each sum is split into `split_count` rows. More than one preserves the readings' scatter.
        """
        is_fixed, indices = (self.strength_groups == FIXED) & (self.level_groups == FIXED), np.arange(len(self))
        features = pd.DataFrame({"rate": self.signal.sum(axis=1) / np.maximum(self.durations, 1e-30)})
        ranks = (features.assign(time=self.durations).rank(method="min", pct=True) * _QUANTILE_COUNT).astype(int)
        splits = np.where(is_fixed, -1 - indices % split_count, indices)
        keys = np.column_stack([self.detectors, self.has_source, ranks, splits])
        _, first_rows, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        sums = {
            name: sum_groups(groups, getattr(self, name)) for name in ("readings", "signal", "times", "read_counts")
        }
        return replace(self.take(first_rows), **sums)


def sum_groups(groups: np.ndarray, values: np.ndarray, min_count: int = 0) -> np.ndarray:
    """Sum the rows of `values` by their index in `groups`."""
    sums = np.zeros((max(min_count, groups.max(initial=-1) + 1), *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums


def read_true_positions(frame: pd.DataFrame, plane: Plane | None, origin: str) -> np.ndarray:
    """A missing coordinate is that of `plane`. Otherwise, a survey with no true_z_mm has its sources at z = 0."""
    names = [f"true_{name}" for name in CARTESIAN_COLUMNS]
    if plane and names[plane.axis] not in frame:
        frame = frame.assign(**{names[plane.axis]: plane.offset})
    elif is_survey(frame) and [name in frame for name in names] == [True, True, False]:
        frame = frame.assign(true_z_mm=0.0)
    if set(names) <= set(frame.columns):
        return read_numeric_columns(frame, names, origin, allow_negative=True)
    if (spherical := find_positions(frame, "true_", origin)) is None:
        raise InputError(
            f"{origin} does not say where the source was: it needs true_r_mm, true_theta_deg and true_phi_deg, or "
            f"{', '.join(names)}. Its other columns are {format_names(frame.columns) or 'none'}"
        )
    return np.column_stack(to_cartesian(spherical[:, 0], *np.radians(spherical[:, 1:].T)))


def build_background_runs(table: Exposures, detectors: np.ndarray, origin: str) -> Runs:
    # With no live time a run's level is a free parameter, unless the run has one channel, which that would fit exactly.
    is_free = np.isnan(table.live_time) & (table.counts.shape[1] > 1) & (table.quantity != "adc")
    return Runs(
        table.counts,
        np.zeros(table.counts.shape),
        detectors,
        table.live_time,
        np.ones(len(table)),
        np.full(len(table), FIXED),
        np.where(is_free, read_run_indices(table.other_columns, origin), FIXED),
        table.other_columns.index.to_numpy() + 1,
    )


def build_source_runs(
    table: Exposures, detectors: np.ndarray, response: XrayResponse, plane: Plane | None, origin: str
) -> Runs:
    """A row whose `emitted` or `activity_bq` is 0 is a background run."""
    runs = build_background_runs(table, detectors, origin)
    if not len(rows := np.flatnonzero((table.emitted != 0) & (table.activity != 0))):
        raise InputError(f"{origin} has no run with a source. Pass background runs alone to locate --background")
    exposures = table.take(rows)
    poses = read_poses(exposures.other_columns, response.detector.channel_count, origin)
    positions = read_true_positions(exposures.other_columns, plane, origin)
    if (inside := ~is_outside_detector(response.detector, poses.to_detector_frame(positions))).any():
        raise InputError(f"{origin}, row {runs.row_numbers[rows][inside.argmax()]}: the source is inside the detector")
    emitted = compute_photons_emitted(exposures, response.spectrum)
    if (np.isnan(emitted) & np.isnan(exposures.live_time)).any() and is_survey(exposures.other_columns):
        warnings.warn(NO_LIVE_TIME_WARNING, stacklevel=2)
    exposure = np.where(np.isnan(emitted), runs.durations[rows], emitted)
    runs.signal[rows] = PosedResponse(response, poses).compute_paired_counts(positions) * exposure[:, None]
    runs.strength_groups[rows] = np.where(np.isnan(emitted), read_run_indices(table.other_columns, origin)[rows], FIXED)
    return runs
