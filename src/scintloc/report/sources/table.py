"""Located sources as text, with their strength, their shape and any upper limit."""

import numpy as np
import pandas as pd

from scintloc.report.numbers import get_number
from scintloc.report.tables import format_results

_LATEST_ROW_COUNT = 3
_SPHERICAL_COLUMNS = ["r_mm", "theta_deg", "phi_deg", "cone_deg"]


def _format_number(value: float) -> str:
    """Format `value` to three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if 100 <= value < 1e7 else f"{value:.3g}"


def format_strength(row: pd.Series, name: str, unit: str) -> str:
    """Format the columns `name`_estimate`unit` and so on, like `281,000 (238,000 to 332,000)` or `< 12,000`."""
    value, low, high, limit = (get_number(row, f"{name}_{part}{unit}") for part in ("estimate", "low", "high", "limit"))
    if np.isnan(value):
        return "" if np.isnan(limit) else f"< {_format_number(limit)}"
    return _format_number(value) + ("" if np.isnan(low) else f" ({_format_number(low)} to {_format_number(high)})")


def format_shape(row: pd.Series) -> str:
    if row["shape"] == "two points":
        position = ", ".join(f"{row[f'second_{axis}_mm']:z.0f}" for axis in "xyz")
        return f"two points: {row['second_share']:.0%} at ({position}) mm"
    if row["shape"] == "disc":
        density = get_number(row, "surface_bq_per_cm2")
        suffix = "" if np.isnan(density) else f", {_format_number(density)} Bq/cm²"
        return f"disc: radius {row['disc_radius_mm']:.0f} mm{suffix}"
    return row["shape"] if isinstance(row["shape"], str) else ""


def format_located_rows(results: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Format the first `row_count` rows. The strength is included if it was fitted, or has an upper limit."""
    head, is_survey = pd.DataFrame(results.head(row_count), copy=False), "poses" in results.columns
    if is_survey:
        head = head.drop(columns=_SPHERICAL_COLUMNS)
        if "true_x_mm" in head and "true_z_mm" not in head and head["z_mm"].nunique() <= 1:
            head = head.drop(columns="z_mm")
    view = format_results(head, row_count)
    extra_columns = {}
    has_strength = head.filter(["emitted", "activity_bq"]).notna().all().any()
    if "emitted_limit" in head and (not has_strength or head["emitted_limit"].notna().any()):
        has_activity = head.filter(regex=r"^activity_(estimate|limit)_bq$").notna().any(axis=None)
        name, unit = ("activity", "_bq") if has_activity else ("emitted", "")
        extra_columns[name + unit] = [format_strength(row, name, unit) for _, row in head.iterrows()]
    if is_survey and "shape" in head.columns[head.columns.get_loc("poses") :]:
        extra_columns["shape"] = [format_shape(row) for _, row in head.iterrows()]
    for name, cells in extra_columns.items():
        view.insert(view.shape[1] - 1, name, cells, allow_duplicates=True)
    return view


def format_latest_rows(results: pd.DataFrame) -> pd.DataFrame:
    """Format the last few rows of a table that is still growing."""
    tail = results.tail(_LATEST_ROW_COUNT)
    view = format_located_rows(tail, len(tail))
    view["row"] += len(results) - len(tail)
    if "live_time_s" in tail:
        view.insert(1, "live_time_s", tail["live_time_s"].to_numpy())
    return view


def format_detection_note(results: pd.DataFrame) -> str:
    """Explain the status `no signal` and the upper limits, if any row has them."""
    if "emitted_limit" not in results or results["emitted_limit"].isna().all():
        return ""
    settings = results.attrs["provenance"]["settings"]
    note = "Limits are at 90% confidence, for 90% of the positions within --distance."
    if settings["ideal"]:
        return note
    note = f"No signal: nothing beyond background, at a false-alarm rate of {100 * settings['false_alarm']:g}%. {note}"
    if settings["background"] is None and settings["calibration"] is None:
        note += " With no --background, a distant source is indistinguishable from a flat background."
    return note
