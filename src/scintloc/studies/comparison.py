"""Compare values from independent simulations with a paper's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t as student

from scintloc.report.numbers import choose_decimals, format_fixed

LEVEL = 0.95
TABLE_LEGEND = (
    "Each cell is our mean ± the standard deviation over independent simulations, then the paper's value in brackets "
    f"where its text gives one. A star marks a value of the paper outside the range in which {LEVEL:.0%} of further "
    "simulations would fall, and a note under the table explains it. Everything here is simulated."
)
_VALUE_COLUMNS = ("paper", "ours", "spread", "replicas", "differs", "note")


def stack_metrics(values: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Convert a column per metric, indexed by `keys` and `replica`, to the input of `compare_with_paper`."""
    stacked = values.rename_axis(columns="metric").stack().dropna().rename("value").reset_index()
    return stacked[[*keys, "metric", "replica", "value"]].astype(dict.fromkeys(keys, str) | {"value": float})


def compare_with_paper(
    ours: pd.DataFrame, paper: Mapping[tuple, float], explain: Callable[[Mapping[str, Any]], str]
) -> pd.DataFrame:
    """A row per value: its keys, then paper, ours, spread, replicas, differs and note.

    `ours` has the columns `replica` and `value`, and keys that end with `metric`. Rows with equal keys, such as a
    network's seeds, are averaged first. `paper` maps keys to its values. `explain` receives each row that differs.
    """
    keys = [name for name in ours.columns if name not in ("replica", "value")]
    by_replica = ours.groupby([*keys, "replica"], sort=False)["value"].mean()
    table = by_replica.groupby(keys, sort=False).agg(ours="mean", spread="std", replicas="count").reset_index()
    paper_values = [paper.get(key, np.nan) for key in table[keys].itertuples(index=False, name=None)]
    table.insert(len(keys), "paper", np.array(paper_values, float))
    # The paper's value is one more draw, so the range is a prediction interval.
    count = table["replicas"].where(table["replicas"] > 1)
    half_width = student.ppf(0.5 + LEVEL / 2, count - 1) * np.sqrt(1 + 1 / count) * table["spread"]
    table["differs"] = (table["paper"] - table["ours"]).abs() > half_width
    table["note"] = [explain(row) if row["differs"] else "" for row in table.to_dict("records")]
    return table


def format_comparison(table: pd.DataFrame) -> list[str | pd.DataFrame]:
    """Format a comparison for the report, with a column per value of the last key, followed by the notes."""
    *row_keys, column_key = keys = [name for name in table.columns if name not in _VALUE_COLUMNS]
    markers = {note: f"*{number}" for number, note in enumerate(table["note"][table["differs"]].unique(), 1)}
    cells = table[keys].assign(
        cell=[_format_cell(row) + markers.get(row["note"], "") for row in table.to_dict("records")]
    )
    view = cells.pivot_table("cell", row_keys, column_key, aggfunc="first", sort=False, fill_value="")
    view = view.reindex(cells.set_index(row_keys).index.unique()).rename_axis(columns=None).reset_index()
    return [view, *(f"{marker} {note}" for note, marker in markers.items())]


def _format_cell(row: Mapping[str, Any]) -> str:
    scale = row["spread"] if row["spread"] > 0 else abs(row["ours"]) / 10
    decimals = choose_decimals(scale)
    text = format_fixed(row["ours"], decimals) + (
        f" ± {format_fixed(row['spread'], decimals)}" if row["spread"] > 0 else ""
    )
    return text if np.isnan(row["paper"]) else f"{text} [{row['paper']:g}]"
