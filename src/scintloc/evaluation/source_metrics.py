"""Direction and distance errors, and coverage, of located sources."""

import numpy as np
import pandas as pd

from scintloc.evaluation.metrics import (
    DEFAULT_ORIGIN,
    Metric,
    build_metric_table,
    build_region_metrics,
    build_status_metrics,
    compute_direction_errors,
    group_by_value,
    read_columns,
)
from scintloc.inference.coverage import find_covered
from scintloc.io.columns import read_optional_column
from scintloc.io.exposures import SPHERICAL_COLUMNS, find_positions
from scintloc.runtime.errors import InputError

_TRUTH_COLUMNS = [f"true_{name}" for name in SPHERICAL_COLUMNS]


def add_spherical_columns(results: pd.DataFrame, prefix: str = "true_", origin: str = DEFAULT_ORIGIN) -> pd.DataFrame:
    """Add R, θ and φ with this `prefix`, if the table has them only as x, y and z."""
    positions = find_positions(results, prefix, origin, allow_empty=True)
    if positions is None:
        return results
    return results.assign(
        **{prefix + name: values for name, values in zip(SPHERICAL_COLUMNS, positions.T, strict=True)}
    )


def has_source_truth(results: pd.DataFrame) -> bool:
    """Whether any row has a true R, θ or φ. `results` is from `add_spherical_columns`."""
    return bool(results.filter(_TRUTH_COLUMNS).notna().any(axis=None))


def compute_source_errors(results: pd.DataFrame, origin: str = DEFAULT_ORIGIN) -> dict[str, np.ndarray]:
    """Each row's absolute errors in degrees, mm and per cent, and whether its distance interval covers the truth."""
    r, theta, phi, true_r, true_theta, true_phi = read_columns(
        results, *SPHERICAL_COLUMNS, *_TRUTH_COLUMNS, origin=origin
    )
    if (true_r <= 0).any():
        raise InputError(f"{origin}, row {np.argmax(true_r <= 0) + 1}: the true distance must be above 0")
    # An interval may be unbounded above.
    bounded = results.filter(["r_low_mm", "r_high_mm"]).replace(np.inf, np.finfo(np.float64).max)
    return {
        "direction_error": compute_direction_errors(results, origin),
        "theta_error": np.abs(theta - true_theta),
        # A source on the axis has no azimuth.
        "phi_error": np.where(true_theta % 180 == 0, np.nan, np.abs((phi - true_phi + 180) % 360 - 180)),
        "distance_error": np.abs(r - true_r),
        "percent_error": 100 * np.abs(r - true_r) / true_r,
        "in_interval": find_covered(true_r, *read_columns(bounded, "r_low_mm", "r_high_mm", origin=origin)),
    }


def compute_source_metrics(results: pd.DataFrame, origin: str = DEFAULT_ORIGIN) -> pd.DataFrame:
    """Errors and coverage, over all rows and by true distance and polar angle. Flagged rows are included."""
    results = add_spherical_columns(add_spherical_columns(results, "", origin), "true_", origin)
    errors = compute_source_errors(results, origin)
    if not has_source_truth(results):
        raise InputError(f"{origin} has no truth to compare with: it needs {', '.join(_TRUTH_COLUMNS)}")
    metrics = [
        Metric("direction MAE", "deg", errors["direction_error"]),
        Metric("direction P95", "deg", errors["direction_error"], "p95"),
        Metric("theta MAE", "deg", errors["theta_error"]),
        Metric("phi MAE", "deg", errors["phi_error"]),
        Metric("distance MAE", "mm", errors["distance_error"]),
        Metric("distance P95", "mm", errors["distance_error"], "p95"),
        Metric("distance MAPE", "%", errors["percent_error"]),
    ]
    if "cone_deg" in results:
        cones = read_optional_column(results, "cone_deg", origin)
        metrics += build_region_metrics("cone", "deg", errors["direction_error"], cones)
    if {"r_low_mm", "r_high_mm"} <= set(results):
        metrics.append(Metric("distance coverage", "%", errors["in_interval"], "fraction"))
    groupings = {name: group_by_value(*read_columns(results, name)) for name in ("true_r_mm", "true_theta_deg")}
    groupings = {name: groups for name, groups in groupings.items() if len(groups.categories) > 1}
    return build_metric_table(metrics + build_status_metrics(results), groupings)
