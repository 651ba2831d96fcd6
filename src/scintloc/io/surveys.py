"""Exposures with the detector's pose, the detector's label and the survey's label."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scintloc.io.columns import check_rows, read_numeric_columns, read_optional_column
from scintloc.io.exposures import ARRAY_FIELDS, Exposures
from scintloc.runtime.errors import InputError

DETECTOR_POSITION_COLUMNS = ("detector_x_mm", "detector_y_mm", "detector_z_mm")
ORIENTATION_COLUMNS = ("detector_yaw_deg", "detector_pitch_deg", "detector_roll_deg")
POSE_SIGMA_COLUMNS = ("pose_sigma_mm", "pose_sigma_deg")
MAX_CELLS = 50_000_000  # rows × channels, in a table that is held in memory


@dataclass(frozen=True, eq=False)
class Poses:
    """The detector's pose in the world frame, for each row of a table."""

    positions: np.ndarray  # (rows, 3), in mm
    rotations: np.ndarray | None  # (rows, 3, 3), from the detector frame to the world frame. None if not recorded
    sigmas: np.ndarray  # (rows, 2): standard deviations along and about each axis, in mm and rad

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray) -> Poses:
        return Poses(self.positions[rows], None if self.rotations is None else self.rotations[rows], self.sigmas[rows])

    def to_detector_frame(self, points: np.ndarray) -> np.ndarray:
        """Transform `points`, (..., rows or 1, 3), from the world frame to each pose's detector frame."""
        offsets = points - self.positions
        if self.rotations is None:
            return offsets
        return (offsets.reshape(-1, len(self), 3).swapaxes(0, 1) @ self.rotations).swapaxes(0, 1).reshape(offsets.shape)


def is_survey(frame: pd.DataFrame) -> bool:
    return any(name in frame.columns for name in ("survey", *DETECTOR_POSITION_COLUMNS, *ORIENTATION_COLUMNS))


def read_poses(frame: pd.DataFrame, channel_count: int, origin: str) -> Poses:
    """Without pose columns, the world frame is the detector frame. A single crystal needs no orientation."""
    sigmas = np.nan_to_num(np.column_stack([read_optional_column(frame, name, origin) for name in POSE_SIGMA_COLUMNS]))
    sigmas[:, 1] = np.radians(sigmas[:, 1])
    if not any(name in frame.columns for name in DETECTOR_POSITION_COLUMNS + ORIENTATION_COLUMNS):
        return Poses(np.zeros((len(frame), 3)), np.tile(np.eye(3), (len(frame), 1, 1)), sigmas)
    positions = read_numeric_columns(frame, DETECTOR_POSITION_COLUMNS, origin, allow_negative=True)
    if not any(name in frame.columns and frame[name].notna().any() for name in ORIENTATION_COLUMNS):
        if channel_count == 1:
            return Poses(positions, None, sigmas)
        raise InputError(
            f"{origin} gives the detector's position but not which way it faced: add {', '.join(ORIENTATION_COLUMNS)}. "
            "All three are 0 when it faces −z of the world frame"
        )
    from scipy.spatial.transform import Rotation

    angles = read_numeric_columns(frame, ORIENTATION_COLUMNS, origin, allow_negative=True)
    return Poses(positions, Rotation.from_euler("ZYX", angles, degrees=True).as_matrix(), sigmas)


def format_label(label: object) -> str:
    """Return the canonical text of a label: 7, 7.0 and " 7" are all "7"."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label).strip()


def read_labels(frame: pd.DataFrame, column: str, origin: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each row's label index, and the labels in order of first appearance: none if `column` is absent."""
    if column not in frame.columns:
        return np.zeros(len(frame), np.intp), ()
    codes, labels = pd.factorize(frame[column])
    texts = np.array([*map(format_label, labels), ""], object)[codes]
    check_rows(frame, column, texts == "", "the label is missing", origin)
    codes, labels = pd.factorize(texts)
    return codes, tuple(labels)


def join_exposures(batches: Iterable[Exposures], origin: str) -> Exposures:
    """Concatenate `batches`, since a survey's rows may be anywhere in its table."""
    parts, cell_count = [], 0
    for batch in batches:
        parts.append(batch)
        if (cell_count := cell_count + batch.counts.size) > MAX_CELLS:
            raise InputError(f"{origin} exceeds the limit of {MAX_CELLS:,} counts (rows × channels): split it")
    arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAY_FIELDS}
    return replace(parts[0], other_columns=pd.concat([part.other_columns for part in parts]), **arrays)


def group_rows(codes: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each code, from 0 upwards."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def select_constant_columns(frame: pd.DataFrame, survey_indices: np.ndarray) -> pd.DataFrame:
    """Return a row per survey, with the columns that are constant within every survey, except those of a pose."""
    candidates = frame.drop(
        columns=["detector", *DETECTOR_POSITION_COLUMNS, *ORIENTATION_COLUMNS, *POSE_SIGMA_COLUMNS], errors="ignore"
    )
    if candidates.columns.empty:
        return pd.DataFrame(index=pd.RangeIndex(survey_indices.max() + 1))
    groups = candidates.groupby(survey_indices, sort=True)
    constant = [name for name, count in groups.nunique().max().items() if count <= 1 or name == "survey"]
    return groups.first()[constant].reset_index(drop=True)
