"""Parsing of delimited text in blocks, as programs, spreadsheets and people save it."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator
from typing import TextIO

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from scintloc.io.hits.lists import find_hit_columns
from scintloc.io.input_file import InputFile, warn_truncated
from scintloc.io.text.layout import COMMENT_PREFIXES, UNNAMED_PREFIX, Layout, detect_layout, split_lines
from scintloc.io.text.numerals import EMPTY_CELLS, detect_decimal_mark, is_number, parse_numbers
from scintloc.runtime.errors import InputError

BLOCK_CHARACTERS = 1 << 22
MAX_LINE_LENGTH = 1 << 24
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 16
_TOTAL_LABEL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def read_delimited(file: InputFile, header: str = "", transform: Callable[[str], str] = str) -> Iterator[pd.DataFrame]:
    """Yield the rows of a text file, whose delimiter, header and decimal mark are detected.

    Parameters
    ----------
    file : InputFile
        It may still be growing.
    header : str, optional
        A header line, with its line end, for a file that has none. Without either, the columns are "0", "1" and so on.
    transform : callable, optional
        Applied to each block of lines before it is parsed. It must keep the line ends.
    """
    origin = str(file)
    try:
        with file.open_text() as stream:
            lines = [header] if header else []
            while len(lines) < _SAMPLE_LINES and (len(lines) < 30 or sum(map(len, lines)) < _SAMPLE_CHARACTERS):
                lines.append(_read_line(file, stream))
                if not lines[-1].endswith("\n"):
                    break
            sample = lines[:-1] if file.wait and not lines[-1].endswith("\n") else lines
            layout = detect_layout([transform(line) for line in sample if line], file.channels.names, origin)
            row_count = 0
            for text in read_text_blocks(file, stream, "".join(lines[layout.first_data_line :])):
                table = _parse_block(_drop_truncated_line(transform(text), layout, origin), layout, row_count, origin)
                row_count += len(table)
                if len(table):
                    yield table.to_pandas(use_threads=False)
    except csv.Error as error:
        raise InputError(f"{origin} cannot be read as a table ({error}): look for an unclosed quote") from None


def read_text_blocks(file: InputFile, stream: TextIO, prefix: str = "") -> Iterator[str]:
    """Yield `prefix` and the rest of `stream` in blocks of rows. A growing file's last line is held until it ends."""

    def read_block(size: int) -> str:
        nonlocal prefix
        text, prefix = prefix + stream.read(size), ""
        text += "" if text.endswith("\n") else _read_line(file, stream)
        # With an odd number of quotes, the block may end inside a cell.
        if '"' in text and text.count('"') % 2:
            for _ in range(_SAMPLE_LINES):
                text += (line := _read_line(file, stream))
                if line.count('"') % 2:
                    break
        return text

    incomplete_line = ""
    for text in file.read_blocks(read_block, BLOCK_CHARACTERS):
        if file.wait:
            text, newline, incomplete_line = (incomplete_line + text).rpartition("\n")
            text += newline
        if text:
            yield text
    if incomplete_line.strip():
        warn_truncated(file)


def _read_line(file: InputFile, stream: TextIO) -> str:
    line = stream.readline(MAX_LINE_LENGTH)
    if len(line) == MAX_LINE_LENGTH:
        raise InputError(f"{file} has a line that exceeds the limit of {MAX_LINE_LENGTH:,} characters")
    return line


def _drop_truncated_line(text: str, layout: Layout, origin: str) -> str:
    start = text.rfind("\n") + 1
    tail = text[start:]
    if not tail.strip() or tail.startswith(COMMENT_PREFIXES):
        return text
    cells = next(split_lines([tail.rstrip("\0")], layout.delimiter)) or [""]
    # A digitiser ends every line, so without a line end, a last value shorter than those above may be truncated.
    lengths = [len(line.rpartition(layout.delimiter)[2].strip()) for line in text.rsplit("\n", 30)[1:-1]]
    is_hit_field = layout.names[-1] in find_hit_columns(layout.names).values()
    has_short_value = is_hit_field and len(cells[-1].strip()) < max(lengths, default=1)
    has_missing_cells = len(cells) < len(layout.names) and '"' not in tail and any(map(is_number, cells))
    # After a power failure, the unwritten part of a file is null bytes.
    if has_short_value or has_missing_cells or "\0" in tail:
        warn_truncated(origin)
        return text[:start]
    return text


def _parse_block(text: str, layout: Layout, row_offset: int, origin: str) -> pa.Table:
    has_comments = any(prefix[0] in text and prefix in text for prefix in COMMENT_PREFIXES)
    if layout.delimiter == " " or has_comments or (layout.header_line and layout.header_line.rstrip("\n") in text):
        text = _normalise_rows(text, layout, row_offset, origin)
    try:
        table = _parse_with_arrow(text, layout)
    except pa.ArrowInvalid:
        table = _parse_with_arrow(_normalise_rows(text, layout, row_offset, origin), layout)
    # In a column of numbers, Total marks a spreadsheet's row of sums. In a column of text, it may be a valid label.
    previous, last = ["", "", *map(str, table.column(0)[-2:].to_pylist())][-2:]
    if _TOTAL_LABEL.fullmatch(last) and is_number(previous):
        warnings.warn(f"{origin}, row {row_offset + len(table)}: the row of sums {last!r} was skipped", stacklevel=1)
        table = table[:-1]
    for index, field in enumerate(table.schema):
        if pa.types.is_string(field.type) and index not in layout.text_columns:
            column = table.column(index)
            if not layout.decimal_mark:
                layout.decimal_mark = detect_decimal_mark(column.unique().drop_null()[:5000].to_pylist(), origin)
            table = table.set_column(index, field.name, parse_numbers(column, layout.decimal_mark or "."))
    table = table.select([name for name in table.column_names if not name.startswith(UNNAMED_PREFIX)])
    if table.num_columns and all(column.null_count or pa.types.is_string(column.type) for column in table.columns):
        table = _drop_empty_rows(table)
    return table


def _parse_with_arrow(text: str, layout: Layout) -> pa.Table:
    data = text.encode() or b"\n"
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=layout.names, block_size=len(data) + 1, use_threads=False),
        arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values='"' in text),
        arrow_csv.ConvertOptions(
            column_types={layout.names[index]: pa.string() for index in layout.text_columns},
            decimal_point=layout.decimal_mark or ".",
            null_values=EMPTY_CELLS,
            true_values=[],
            false_values=[],
        ),
    )
    # Dates are the user's data, and pass through as the original text.
    if date_columns := [index for index, field in enumerate(table.schema) if pa.types.is_temporal(field.type)]:
        layout.text_columns += date_columns
        return _parse_with_arrow(text, layout)
    return table


def _normalise_rows(text: str, layout: Layout, row_offset: int, origin: str) -> str:
    """Pad every row to the full width, and remove comments, blank rows and repeated headers."""
    output, width = io.StringIO(), len(layout.names)
    writer = csv.writer(output, delimiter=layout.delimiter, lineterminator="\n")
    for cells in split_lines(io.StringIO(text).readlines(), layout.delimiter):
        while cells and not cells[-1].strip():
            cells.pop()
        if not cells or cells == layout.header_cells[: max(len(cells), width - 1)]:
            continue
        if cells[0].startswith(COMMENT_PREFIXES) and len(cells) < width and not any(map(is_number, cells[1:])):
            continue
        row_offset += 1
        if len(cells) > width:
            raise InputError(
                f"{origin}, row {row_offset}: there are {len(cells)} values for {width} columns. "
                f"Look for an extra {layout.delimiter!r}"
            )
        writer.writerow(cells + [""] * (width - len(cells)))
    return output.getvalue()


def _drop_empty_rows(table: pa.Table) -> pa.Table:
    from pyarrow import compute

    has_value = pa.repeat(False, len(table))
    for column in table.columns:
        is_filled = compute.not_equal(column, "") if pa.types.is_string(column.type) else column.is_valid()
        has_value = compute.or_kleene(has_value, is_filled)
    return table.filter(has_value)
