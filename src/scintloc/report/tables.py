"""Format results and metrics as tables of text, for a terminal or a report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scintloc.evaluation.metrics import OVERALL
from scintloc.evaluation.source_metrics import add_spherical_columns
from scintloc.io.coordinates import compute_angle_between
from scintloc.io.provenance import PROVENANCE_KEY
from scintloc.report.numbers import choose_decimals, format_fixed, format_range, get_column

INTERVALS_NOTE = "Each interval, cone and radius holds the truth 90% of the time."

type _Column = tuple[str, list[str]]  # a heading, and the cells


def format_results(results: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Format the first `row_count` located sources, hits or tracks, each value with its interval and its truth."""
    head = results.head(row_count)
    if "r_mm" in head:
        head = head if "true_r_mm" in head else add_spherical_columns(head)
        position = _format_interval(head, "r", "mm")
    else:
        names = [name for name in ("x_mm", "y_mm", "z_mm") if name in head]
        errors = np.sqrt(sum((get_column(head, name) - get_column(head, f"true_{name}")) ** 2 for name in names))
        position = _format_region(head, names, "radius_mm", errors)
    angles = ["theta_deg", "phi_deg"]
    directions = np.radians([get_column(head, prefix + name) for prefix in ("", "true_") for name in angles])
    angle_errors = np.degrees(compute_angle_between(*directions))
    if "plates_hit" in head:  # a track's sense of travel is not observable
        angle_errors = np.minimum(angle_errors, 180 - angle_errors)
    headings, cells = zip(
        ("row", range(1, len(head) + 1)),
        *head.filter(["survey", "event", "exposure"]).to_dict("list").items(),
        *position,
        *_format_region(head, angles, "cone_deg", angle_errors),
        *_format_interval(head, "deposit", "mev"),
        *_format_interval(head, "let", "mev_per_mm"),
        *head.filter(["plates_hit", "status"]).to_dict("list").items(),
        strict=True,
    )
    return pd.DataFrame(dict(enumerate(cells))).set_axis(headings, axis=1)


def _choose_decimals(uncertainties: np.ndarray) -> int:
    usable = uncertainties[np.isfinite(uncertainties) & (uncertainties > 0)]
    return choose_decimals(np.quantile(usable, 0.1, method="lower")) if len(usable) else 2


def _format_column(table: pd.DataFrame, name: str, heading: str, decimals: int) -> Iterator[_Column]:
    """Yield the column `name`, if it exists."""
    if name in table:
        yield heading, [format_fixed(value, decimals) for value in get_column(table, name)]


def _format_interval(table: pd.DataFrame, stem: str, unit: str) -> Iterator[_Column]:
    if (name := f"{stem}_{unit}") in table:
        values, lows, highs = (get_column(table, f"{stem}{end}_{unit}") for end in ("", "_low", "_high"))
        decimals = _choose_decimals(np.fmin(highs - lows, values) / 2)
        yield from _format_column(table, name, name, decimals)
        if f"{stem}_low_{unit}" in table:
            yield "90% interval", [format_range(low, high, decimals) for low, high in zip(lows, highs, strict=True)]
        yield from _format_column(table, f"true_{name}", "true", decimals)


def _format_region(table: pd.DataFrame, names: list[str], region: str, errors: np.ndarray) -> Iterator[_Column]:
    """The coordinates `names`, the size of their 90% `region`, and their `errors`."""
    decimals = _choose_decimals(get_column(table, region))
    for name in table.filter(names).columns:
        yield from _format_column(table, name, name, decimals)
        yield from _format_column(table, f"true_{name}", "true", decimals)
    yield from _format_column(table, region, f"90% {region.partition('_')[0]}", decimals)
    if region in table and np.isfinite(errors).any():
        yield "off by", [format_fixed(error, decimals) for error in errors]


def format_status_summary(results: pd.DataFrame) -> str:
    """The row count of each status, including the rows of a long run that are no longer in memory."""
    total = results.attrs.get("rows", len(results))
    counts = results.attrs.get("status_counts") or (results["status"].value_counts() if "status" in results else {})
    breakdown = "; ".join(f"{count:,} {status}" for status, count in counts.items())
    return f"{total:,} row{'' if total == 1 else 's'}" + (f": {breakdown}" if breakdown else "")


def format_incidence_note(results: pd.DataFrame) -> str:
    """The incidence that a single plate's LET assumed, as a sentence, or an empty string."""
    incidence = (results.attrs.get(PROVENANCE_KEY) or {}).get("settings", {}).get("incidence")
    return f"LET assumes that the incidence is {incidence}." if incidence and "plates_hit" not in results else ""


def format_metrics(metrics: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a title and a table for each grouping. A grouping with only one group also gets intervals."""
    for by, rows in metrics.groupby("by", sort=False):
        half_widths = ((rows["high"] - rows["low"]) / 2).groupby(rows["metric"]).transform("median")
        precisions = [choose_decimals(half_width) for half_width in half_widths]
        values = [format_fixed(value, decimals) for value, decimals in zip(rows["value"], precisions, strict=True)]
        if rows["group"].nunique() == 1:
            table = rows[["metric"]].assign(value=values, unit=rows["unit"])
            table["90% interval"] = [
                format_range(*ends) for ends in zip(rows["low"], rows["high"], precisions, strict=True)
            ]
            table["rows"] = rows["rows"]
            if rows["empty"].any():
                table["rows with no value"] = rows["empty"]
            group = rows["group"].iloc[0]
            yield ("All rows" if by == OVERALL else group if group == by else f"At {by} {group}"), table
            continue
        labelled = rows.assign(value=values, label=rows["metric"] + " (" + rows["unit"] + ")")
        table = labelled.pivot_table("value", "label", "group", aggfunc="first", sort=False)
        table.loc["rows"] = (rows["rows"] + rows["empty"]).groupby(rows["group"]).max().astype(str)
        yield f"By {by}", table.rename_axis(index="metric", columns=None).reset_index()
