"""Format numbers and table cells as text, to their significant digits."""

import math
import re

import numpy as np
import pandas as pd

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NUMBER_START = re.compile(r"(< )?[-+]?(\d|inf)")
_MAX_CHARACTERS = 300


def choose_decimals(uncertainty: float) -> int:
    """The number of decimals that gives `uncertainty` two significant digits."""
    return min(max(1 - math.floor(math.log10(uncertainty)), 0), 6) if 0 < uncertainty < math.inf else 1


def format_fixed(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else f"{value:z.{decimals}f}"


def format_range(low: float, high: float, decimals: int) -> str:
    return "" if np.isnan([low, high]).any() else f"{low:z.{decimals}f} to {high:z.{decimals}f}"


def format_cell(cell: object) -> str:
    """Format a cell on one line. Control characters, which a terminal would interpret, become spaces."""
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else f"{cell:,.0f}" if 1e4 <= abs(float(cell)) < 1e12 else f"{cell:z.4g}"
    return _CONTROL_CHARACTER.sub(" ", str(cell))[:_MAX_CHARACTERS]


def is_text_column(column: pd.Series) -> bool:
    """Whether a column has non-numeric text, and so is left-aligned."""
    return any(text and not _NUMBER_START.match(text) for text in map(format_cell, column))


def get_column(table: pd.DataFrame, name: str) -> np.ndarray:
    """The column `name` as floats, with NaN where it is absent, empty or not a number."""
    if name not in table:
        return np.full(len(table), np.nan)
    return pd.to_numeric(table[name], errors="coerce").to_numpy(np.float64, na_value=np.nan)


def get_number(row: pd.Series, name: str) -> float:
    """The cell `name` of a result row, or NaN if it is absent, empty or not a number."""
    value = pd.to_numeric(row.get(name, math.nan), errors="coerce")
    return math.nan if pd.isna(value) else float(value)
