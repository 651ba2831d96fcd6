"""Position, direction and energy errors, and coverage, of reconstructed hits and tracks."""

from collections.abc import Iterator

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
from scintloc.io.events import compute_true_let
from scintloc.runtime.errors import InputError

_TRUTH_COLUMNS = ("true_x_mm", "true_y_mm", "true_theta_deg", "true_deposit_mev")


def has_event_truth(results: pd.DataFrame) -> bool:
    return bool(results.filter(_TRUTH_COLUMNS).notna().any(axis=None))


def compute_event_metrics(
    results: pd.DataFrame, origin: str = DEFAULT_ORIGIN, region: float | None = None
) -> pd.DataFrame:
    """Errors and coverage over all rows, flagged or not, then in a centred square of side `region` mm.

    Tracks are also grouped by the number of plates hit. A metric for which no row has a value is omitted.
    """
    if not has_event_truth(results):
        raise InputError(f"{origin} has no truth to compare with: it needs some of {', '.join(_TRUTH_COLUMNS)}")
    x, y, radius, photoelectrons, true_x, true_y, _, true_deposit = read_columns(
        results, "x_mm", "y_mm", "radius_mm", "photoelectrons", *_TRUTH_COLUMNS, origin=origin
    )
    axis_errors = {"x": np.abs(x - true_x), "y": np.abs(y - true_y)}
    errors = np.hypot(*axis_errors.values())
    metrics = [
        Metric("radial RMSE", "mm", errors, "rms"),
        *(Metric(f"{axis} RMSE", "mm", values, "rms") for axis, values in axis_errors.items()),
        Metric("mean error", "mm", errors),
        Metric("median error", "mm", errors, "median"),
        *build_region_metrics("radius", "mm", errors, radius),
    ]
    if np.isnan(errors).all():  # a bar may have the truth of only one coordinate
        for axis, values in axis_errors.items():
            metrics.append(Metric(f"radius coverage in {axis}", "%", find_covered(values, 0, radius), "fraction"))
    groupings: dict = {}
    if region is not None:
        groupings[f"Central {region:g} mm"] = np.fmax(np.abs(true_x), np.abs(true_y)) <= region / 2
    if "plates_hit" in results:
        angles = compute_track_angle_errors(results, origin)
        cones, plates_hit = read_columns(results, "cone_deg", "plates_hit", origin=origin)
        metrics += [
            Metric("mean angle error", "deg", angles),
            Metric("median angle error", "deg", angles, "median"),
            *build_region_metrics("cone", "deg", angles, cones),
        ]
        groupings["plates_hit"] = group_by_value(plates_hit)
    # The mean error from Poisson noise alone, at the true position.
    counting_floor = 100 * np.sqrt(2 / np.pi / np.maximum(photoelectrons, 1))
    metrics += [
        *_build_energy_metrics(results, origin, "deposit", "mev", true_deposit),
        Metric("deposit counting floor", "%", np.where(np.isfinite(true_deposit), counting_floor, np.nan)),
        *_build_energy_metrics(results, origin, "LET", "mev_per_mm", compute_true_let(results, origin)),
        *build_status_metrics(results),
    ]
    return build_metric_table([metric for metric in metrics if np.isfinite(metric.values).any()], groupings)


def compute_track_angle_errors(results: pd.DataFrame, origin: str = DEFAULT_ORIGIN) -> np.ndarray:
    """The angle between the fitted and the true line, in degrees. The sense of travel is not observable."""
    angles = compute_direction_errors(results, origin)
    return np.minimum(angles, 180 - angles)


def _build_energy_metrics(
    results: pd.DataFrame, origin: str, label: str, unit: str, truth: np.ndarray
) -> Iterator[Metric]:
    value, low, high = (
        read_optional_column(results, f"{label.lower()}{end}_{unit}", origin) for end in ("", "_low", "_high")
    )
    truth = np.where(truth > 0, truth, np.nan)
    errors = 100 * (value / truth - 1)
    yield Metric(f"{label} mean error", "%", np.abs(errors))
    yield Metric(f"{label} median error", "%", np.abs(errors), "median")
    yield Metric(f"{label} median bias", "%", errors, "median")
    # A lower limit has an empty upper end.
    yield Metric(f"{label} coverage", "%", find_covered(truth, low, np.nan_to_num(high, nan=np.inf)), "fraction")
