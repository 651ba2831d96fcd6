"""Position errors and coverage of the sources that surveys located."""

import numpy as np
import pandas as pd

from scintloc.evaluation.metrics import (
    DEFAULT_ORIGIN,
    Metric,
    build_metric_table,
    build_region_metrics,
    build_status_metrics,
    read_columns,
)
from scintloc.io.columns import read_optional_column
from scintloc.runtime.errors import InputError


def compute_position_errors(results: pd.DataFrame, origin: str = DEFAULT_ORIGIN) -> np.ndarray:
    """The distance in mm from each estimate to the truth, along the axes that have a `true_` column."""
    names = [name for name in ("x_mm", "y_mm", "z_mm") if f"true_{name}" in results]
    if len(names) < 2:
        return np.full(len(results), np.nan)
    truth = read_columns(results, *(f"true_{name}" for name in names), origin=origin)
    return np.linalg.norm(read_columns(results, *names, origin=origin) - truth, axis=0)


def compute_survey_metrics(results: pd.DataFrame, origin: str = DEFAULT_ORIGIN) -> pd.DataFrame:
    """Errors and coverage over all surveys. `origin` names the table in error messages."""
    if not {"true_x_mm", "true_y_mm"} <= set(results):
        raise InputError(f"{origin} has no truth to compare with: it needs true_x_mm, true_y_mm and true_z_mm")
    errors = compute_position_errors(results, origin)
    return build_metric_table(
        [
            Metric("median position error", "mm", errors, "median"),
            Metric("position MAE", "mm", errors),
            Metric("position P95", "mm", errors, "p95"),
            *build_region_metrics("radius", "mm", errors, read_optional_column(results, "radius_mm", origin)),
            *build_status_metrics(results),
        ]
    )
