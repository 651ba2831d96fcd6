"""The table that every evaluation returns, with a row per metric and group of cases, and the metrics in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from scintloc.evaluation.bootstrap import Statistic, estimate_statistic
from scintloc.inference.coverage import find_covered
from scintloc.io.columns import read_optional_column
from scintloc.io.coordinates import compute_angle_between

COLUMNS = ["by", "group", "metric", "unit", "value", "low", "high", "rows", "empty"]
OVERALL = "all"
DEFAULT_ORIGIN = "the results"
_MAX_DISTINCT_VALUES = 16
_BIN_COUNT = 5


@dataclass(frozen=True, eq=False)
class Metric:
    """A statistic of one value per row. NaN marks a row with no value. A `fraction` is reported in per cent."""

    name: str
    unit: str
    values: np.ndarray
    statistic: Statistic = "mean"


def read_columns(results: pd.DataFrame, *names: str, origin: str = DEFAULT_ORIGIN) -> np.ndarray:
    """The numeric columns `names`, as (names, rows), with NaN where one is empty or absent."""
    return np.array([read_optional_column(results, name, origin, allow_negative=True) for name in names])


def compute_direction_errors(results: pd.DataFrame, origin: str = DEFAULT_ORIGIN) -> np.ndarray:
    """The angle between each estimated and true direction, in degrees."""
    angles = read_columns(results, "theta_deg", "phi_deg", "true_theta_deg", "true_phi_deg", origin=origin)
    return np.degrees(compute_angle_between(*np.radians(angles)))


def build_region_metrics(region: str, unit: str, errors: np.ndarray, sizes: np.ndarray) -> list[Metric]:
    """The coverage and the median size of a `region`, which is "radius" or "cone"."""
    return [
        Metric(f"{region} coverage", "%", find_covered(errors, 0, sizes), "fraction"),
        Metric(f"median {region}", unit, sizes, "median"),
    ]


def build_status_metrics(results: pd.DataFrame) -> list[Metric]:
    """The fraction of `ok` rows, if there is a `status` column."""
    if "status" not in results:
        return []
    return [Metric("status ok", "%", results["status"].isin(["ok"]).to_numpy(), "fraction")]


def group_by_value(values: np.ndarray) -> pd.Categorical:
    """One group per value if there are few distinct `values`, and otherwise bins of about equal counts."""
    finite = np.isfinite(values)
    # Positions converted from x, y, z have rounding errors.
    rounded = np.round(values, 2)
    distinct = np.unique(rounded[finite])
    if len(distinct) <= _MAX_DISTINCT_VALUES:
        codes, labels = np.searchsorted(distinct, rounded), [f"{value:.10g}" for value in distinct]
    else:
        inner = [float(f"{edge:.3g}") for edge in np.quantile(values[finite], np.arange(1, _BIN_COUNT) / _BIN_COUNT)]
        edges = np.unique([distinct[0], *np.clip(inner, distinct[0], distinct[-1]), distinct[-1]])
        codes = np.searchsorted(edges[1:-1], values, side="right")
        labels = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    return pd.Categorical.from_codes(np.where(finite, codes, -1), labels)


def build_metric_table(
    metrics: Sequence[Metric], groupings: Mapping[str, pd.Categorical | np.ndarray] | None = None
) -> pd.DataFrame:
    """Compute each metric over all rows, then over each group. A boolean mask as a grouping selects one subset.

    `low` and `high` bound a 90% interval. `rows` counts the values used, and `empty` the rows that had none.
    """
    subsets: list[tuple[str, str, np.ndarray | slice]] = [(OVERALL, OVERALL, slice(None))]
    for by, grouping in (groupings or {}).items():
        if isinstance(grouping, np.ndarray):
            subsets.append((by, by, np.flatnonzero(grouping)))
        else:
            labels = grouping.remove_unused_categories().categories
            subsets += [(by, label, np.flatnonzero(grouping == label)) for label in labels]
    rows = []
    for by, group, selection in subsets:
        for metric in metrics:
            values = metric.values[selection]
            finite = values[np.isfinite(values)]
            scale = 100 if metric.statistic == "fraction" else 1
            statistics = np.multiply(estimate_statistic(finite, metric.statistic), scale)
            rows.append((by, group, metric.name, metric.unit, *statistics, len(finite), len(values) - len(finite)))
    return pd.DataFrame(rows, columns=COLUMNS)
