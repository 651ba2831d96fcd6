"""Column names, batch sizes, and the validation of numeric columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scintloc.runtime.errors import InputError

BATCH_CELLS = 2_000_000
DEFAULT_ORIGIN = "the table"

_STANDARD_NAME = re.compile(
    r"(hits|light|adc)_\d+|true_\w+|(detector_|pose_)\w+_(mm|deg)|(r|x|y|z|radius)(_low|_high)?_mm|(theta|phi|cone)_deg"
    r"|(deposit|let)\w*_mev\w*|emitted|(live_|real_)?time_s|activity(_sigma)?_bq|energy(_low|_high)?_kev"
    r"|yield|status|survey|detector"
)
_SEPARATORS = re.compile(r"[\s_\-()\[\]/#]+")
_PADDED_CHANNEL = re.compile(r"^(hits|light|adc)_?0*(?=\d+$)")
_MAX_LISTED_NAMES = 6


@dataclass(frozen=True)
class Channels:
    """The column names of a detector's channels, and for pixels the row count and column count."""

    names: tuple[str, ...] = ()
    grid: tuple[int, int] | None = None


def compute_batch_size(column_count: int) -> int:
    """Return the row count of a batch of a few tens of megabytes."""
    return max(1, BATCH_CELLS // max(column_count, 8))


@lru_cache(maxsize=1 << 16, typed=True)
def normalise_name(name: object) -> str:
    """Return the normalised name: `R (mm)` is r_mm, `Top Right` is top_right and `Hits007` is hits_7."""
    return _PADDED_CHANNEL.sub(r"\1_", _SEPARATORS.sub("_", str(name).lower()).strip("_"))


def standardise_names(columns: Iterable[object], channel_names: Sequence[str] = ()) -> list[str]:
    """Give the channels and the standard columns their standard spelling. Other names are only stripped."""
    channels = {normalise_name(name): name for name in channel_names}
    names = [
        channels.get(key := normalise_name(column)) or (key if _STANDARD_NAME.fullmatch(key) else str(column).strip())
        for column in columns
    ]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is called {format_names(duplicates)}")
    return names


def is_numeric_name(name: str, channel_names: Sequence[str] = ()) -> bool:
    """Whether scintloc reads the column `name` as numbers, and not as labels or as the user's own data."""
    return name in channel_names or (
        name not in ("survey", "detector", "status") and bool(_STANDARD_NAME.fullmatch(name))
    )


def format_names(names: Iterable[object]) -> str:
    """Join the first few `names` for a message."""
    texts = [str(name)[:40] for name in names]
    remainder = f" and {len(texts) - _MAX_LISTED_NAMES:,} more" if len(texts) > _MAX_LISTED_NAMES else ""
    return ", ".join(texts[:_MAX_LISTED_NAMES]) + remainder


def select_columns(frame: pd.DataFrame, names: Sequence[str], origin: str = DEFAULT_ORIGIN) -> pd.DataFrame:
    """Return `frame[names]`, in less time for a small frame. A missing column raises an `InputError`."""
    indices = {name: index for index, name in enumerate(frame.columns.tolist())}
    if missing := [name for name in names if name not in indices]:
        raise InputError(
            f"{origin} has no column {format_names(missing)}: its columns are {format_names(frame.columns)}"
        )
    return frame.take([indices[name] for name in names], axis=1)


def read_numeric_columns(
    frame: pd.DataFrame,
    names: Sequence[str],
    origin: str = DEFAULT_ORIGIN,
    *,
    allow_empty: bool = False,
    allow_negative: bool = False,
) -> np.ndarray:
    """Return the columns `names` as a new C-contiguous float64 array, with NaN for an empty cell.

    The first invalid cell raises an `InputError` with its column and its row, counted from 1 below the header.
    """
    numbers = selection = select_columns(frame, names, origin)
    is_unparsable = np.zeros(selection.shape, dtype=bool)
    if text_indices := [index for index, dtype in enumerate(selection.dtypes.tolist()) if dtype.kind not in "iufb"]:
        numbers = selection.copy(deep=False)
        for index in text_indices:
            cells = selection.iloc[:, index].astype("string").str.strip().replace("", None)
            parsed = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
            is_unparsable[:, index] = np.isnan(parsed) & cells.notna().to_numpy()
            numbers.isetitem(index, parsed)
    values = np.array(numbers.to_numpy(np.float64, na_value=np.nan), order="C")
    # NaN fails both comparisons, so valid data need only these two passes.
    if not values.size or (values.max() < np.inf and (values.min() > -np.inf if allow_negative else values.min() >= 0)):
        return values
    errors = {"is not a number": is_unparsable, "is not finite": np.isinf(values)}
    if not allow_negative:
        errors["is negative"] = values < 0
    if not allow_empty:
        errors["is missing"] = np.isnan(values)
    if (is_invalid := np.logical_or.reduce(list(errors.values()))).any():
        row, column = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
        error = next(message for message, mask in errors.items() if mask[row, column])
        cell = "the value" if error == "is missing" else repr(str(selection.iat[row, column])[:40])
        raise InputError(f"{origin}, row {_get_row_number(frame, int(row))}, column {names[column]}: {cell} {error}")
    return values


def read_column(frame: pd.DataFrame, name: str, origin: str = DEFAULT_ORIGIN, **rules: bool) -> np.ndarray:
    """`read_numeric_columns`, for one column."""
    return read_numeric_columns(frame, [name], origin, **rules)[:, 0]


def read_optional_column(
    frame: pd.DataFrame, name: str, origin: str = DEFAULT_ORIGIN, *, allow_negative: bool = False
) -> np.ndarray:
    """Return one validated column, with NaN where it is empty or absent."""
    if name not in frame.columns:
        return np.full(len(frame), np.nan)
    return read_column(frame, name, origin, allow_empty=True, allow_negative=allow_negative)


def check_rows(frame: pd.DataFrame, column: str, is_invalid: ArrayLike, message: str, origin: str) -> None:
    """Raise an `InputError` for the first invalid row. `message` is a format string for its value in `column`."""
    if np.any(is_invalid):
        row = int(np.argmax(is_invalid))
        detail = message.format(frame[column].iat[row])
        raise InputError(f"{origin}, row {_get_row_number(frame, row)}, column {column}: {detail}")


def _get_row_number(frame: pd.DataFrame, index: int) -> int:
    """Return the number in messages of a batch's row `index`: counted from 1 through the whole source."""
    return int(frame.index[index] if isinstance(frame.index, pd.RangeIndex) else index) + 1
