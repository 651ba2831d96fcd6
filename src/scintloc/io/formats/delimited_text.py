"""The fallback format: delimited text with a header, or pixel matrices with none."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd

from scintloc.io.arrays import read_arrays
from scintloc.io.columns import format_names
from scintloc.io.input_file import InputFile
from scintloc.io.registry import register_format
from scintloc.io.text.delimited import read_delimited
from scintloc.runtime.errors import InputError

_UNSUPPORTED_EXTENSIONS = {
    (".xlsx", ".xls", ".ods"): "save the sheet as CSV",
    (".gz", ".zip", ".bz2", ".xz"): "unpack it first",
    (".pkl", ".pickle"): "loading a pickle can run code. Save the table as Parquet",
}


@register_format("delimited text", can_follow=True)
def read_text(file: InputFile) -> Iterator[pd.DataFrame]:
    for extensions, advice in _UNSUPPORTED_EXTENSIONS.items():
        if file.path.suffix.lower() in extensions:
            raise InputError(f"cannot read {file}: {advice}")
    remaining = read_delimited(file)
    if (first := next(remaining, None)) is None:
        return remaining
    frames, channels = chain([first], remaining), file.channels
    if list(first.columns[:1]) != ["0"] or not channels.names:
        return frames
    if not channels.grid:
        raise InputError(f"{file} has no header. Columns are matched by name: it needs {format_names(channels.names)}")
    return _read_grids(frames, *channels.grid, file)


def _read_grids(frames: Iterable[pd.DataFrame], rows: int, columns: int, file: InputFile) -> Iterator[pd.DataFrame]:
    """Each exposure is a line of `rows` × `columns` values, or `rows` lines of `columns` values."""
    pixel_count = rows * columns
    remainder, has_labels, line_count = None, False, 0

    def create_shape_error(width: int) -> InputError:
        return InputError(
            f"{file} has no header and {line_count:,} rows of {width:,} values, but the detector has {rows} rows "
            f"of {columns} pixels. Give whole grids, or {pixel_count:,} values to a line"
        )

    for frame in frames:
        values = frame.to_numpy()
        if values.shape[1] - 1 in (columns, pixel_count) and pd.isna(values[:, -1]).all():
            values = values[:, :-1]  # each line ends with a delimiter
        if remainder is None:
            # pandas and spreadsheets number the columns, and leave the corner empty if they also number the rows.
            has_labels = bool(pd.isna(values[0, 0])) and _is_index(values[0, 1:])
            has_extra_line = values.shape[1] > columns or len(values) % rows == 1
            if has_labels or (has_extra_line and _is_index(values[0]) and values.shape[1] > 2):
                values = values[1:]
        values = values[:, 1:] if has_labels else values
        line_count += len(values)
        if values.shape[1] not in (columns, pixel_count):
            raise create_shape_error(values.shape[1])
        values = values if remainder is None else np.concatenate([remainder, values])
        complete, remainder = np.split(values, [len(values) - len(values) % (pixel_count // values.shape[1])])
        yield from read_arrays({"": complete.reshape(-1, pixel_count)}, file.channels, str(file), has_row_axis=True)
    if remainder is not None and len(remainder):
        raise create_shape_error(columns)


def _is_index(cells: np.ndarray) -> bool:
    return any(cells.tolist() == list(range(start, start + len(cells))) for start in (0, 1))
