"""The columns and statuses of reconstructed hits and tracks."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np
import pandas as pd
import pyarrow as pa

DEPOSIT_COLUMNS = ("deposit_mev", "deposit_low_mev", "deposit_high_mev")
LET_COLUMNS = ("let_mev_per_mm", "let_low_mev_per_mm", "let_high_mev_per_mm")
HIT_COLUMNS = ("x_mm", "y_mm", "radius_mm", *DEPOSIT_COLUMNS, *LET_COLUMNS)
LINE_COLUMNS = ("x_mm", "y_mm", "radius_mm", "theta_deg", "phi_deg", "cone_deg")


class Status(IntEnum):
    """If several statuses apply to an event, it gets the one with the highest value."""

    OK = 0
    LOWER_LIMIT = 1
    AT_THE_EDGE_OF_THE_RANGE = 2
    UNEXPECTED_LIGHT = 3
    POOR_FIT = 4
    NO_SINGLE_TRACK = 5
    SATURATED = 6
    ONE_PLATE = 7
    NO_SIGNAL = 8
    UNREAD = 9

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


_STATUS_TEXTS = pa.array([status.text for status in Status], pa.large_string())


def list_track_columns(plate_count: int) -> tuple[str, ...]:
    per_plate = (f"plate{plate}_{name}" for plate in range(plate_count) for name in LET_COLUMNS)
    return (*LINE_COLUMNS, "plates_hit", *DEPOSIT_COLUMNS, *LET_COLUMNS, *per_plate)


def select_status(conditions: Mapping[Status, np.ndarray]) -> np.ndarray:
    """For each event, the first status whose condition is true, or else OK."""
    return np.select(list(conditions.values()), list(conditions))


def build_result_table(names: tuple[str, ...], values: Mapping[str, np.ndarray], status: np.ndarray) -> pd.DataFrame:
    """The columns `names`, with NaN for those that are not in `values`, and then `status` as text."""
    columns = {name: values[name] if name in values else np.full(len(status), np.nan) for name in names}
    if "plates_hit" in columns:
        columns["plates_hit"] = columns["plates_hit"].astype(np.int64)
    return pd.DataFrame({**columns, "status": _STATUS_TEXTS.take(np.asarray(status, np.int8)).to_pandas()}, copy=False)
