"""Detection of a delimited file's delimiter, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scintloc.io.columns import is_numeric_name, normalise_name, standardise_names
from scintloc.io.text.numerals import EMPTY_CELLS, detect_decimal_mark, is_number
from scintloc.runtime.errors import InputError

COMMENT_PREFIXES = ("#", "//", "```")
UNNAMED_PREFIX = "\0"
_SIMPLE_HEADER = re.compile(r"[A-Za-z]\w*(,[A-Za-z]\w*)+\n")
_UNITS = ("um", "mm", "cm", "m", "in", "deg", "rad", "ms", "s", "min", "h", "bq", "kbq", "mbq", "ev", "kev", "mev")
_NUMERIC_LABEL = re.compile(r"0\d+|\d{16,}|0[xX]\w+")
_MAX_HEADER_ROW = 60


@dataclass
class Layout:
    """How a file's rows are parsed. The parser adds to `decimal_mark` and `text_columns` as it reads."""

    delimiter: str
    names: list[str]  # "0", "1" and so on without a header
    header_cells: list[str]
    header_line: str
    first_data_line: int
    decimal_mark: str | None
    text_columns: list[int]


def split_lines(lines: Sequence[str], delimiter: str) -> csv._reader:  # type: ignore[name-defined]
    if delimiter == " ":
        lines = [line.strip().removeprefix("# ") for line in lines]
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _detect_delimiter(lines: list[str]) -> str:
    if lines and _SIMPLE_HEADER.fullmatch(lines[0]) and lines[0].count(",") == "".join(lines[1:2]).count(","):
        return ","
    import clevercsv

    body = [line for line in lines if line.strip() and not line.startswith(COMMENT_PREFIXES)]
    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in body[:40]).replace("\0", "")
    # A space is the delimiter only if no other character is.
    for choices in (";\t|", ",", " "):
        if frequent := [mark for mark in choices if 2 * sum(mark in line.strip(" ") for line in body) > len(body)]:
            dialect = clevercsv.Detector().detect(sample, delimiters=[*frequent, ","], skip=False)
            return dialect.delimiter if dialect and dialect.delimiter else frequent[0]
    return ","


def detect_layout(lines: list[str], channel_names: Sequence[str], origin: str) -> Layout:
    """Return the layout of the file that starts with `lines`."""
    delimiter = _detect_delimiter(lines)
    reader = split_lines(lines, delimiter)
    rows, starts, ends = [], [], [0]
    for cells in reader:
        if any(cell.strip() for cell in cells):
            rows.append([cell.strip() for cell in cells])
            starts.append(ends[-1])
        ends.append(reader.line_num)
    if not rows:
        raise InputError(f"{origin} is empty")
    # Titles and comments have few cells. The header is the row with the most names, preferably with numbers below it.
    candidates = rows[:_MAX_HEADER_ROW]
    name_counts = [len({cell for cell in row if not is_number(cell)} - set(EMPTY_CELLS)) for row in candidates]
    has_number = [any(map(is_number, row)) for row in rows[: _MAX_HEADER_ROW + 1]] + [False]
    widths = Counter(sum(map(bool, row)) for row, is_data in zip(rows, has_number, strict=False) if is_data)
    data_width = max(widths, key=lambda width: (widths[width] * width, width), default=1)
    is_standard = [
        sum(is_numeric_name(normalise_name(cell), channel_names) for cell in row[:50]) > 1 for row in candidates
    ]
    top = max(range(len(candidates)), key=lambda row: (is_standard[row], name_counts[row], has_number[row + 1], -row))
    if 2 * name_counts[top] > data_width:
        header, body = rows[top], rows[top + 1 :]
        first_data_line = ends[ends.index(starts[top]) + 1]
        header_line = "".join(lines[starts[top] : first_data_line])
        names = _name_columns(header, channel_names)
        if len(body) > 1 and not has_number[top + 1] and _is_unit_row(body[0], names, origin):
            first_data_line, body = starts[top + 2], body[1:]
    else:
        last = top + 20
        top = next(row for row, cells in enumerate(rows) if 2 * sum(map(is_number, cells)) > data_width or row == last)
        header, header_line, body, first_data_line = [], "", rows[top:], starts[top]
        names = list(map(str, range(max(map(len, body)))))
    text_columns = [
        index
        for index in range(len(header))
        if not is_numeric_name(names[index], channel_names)
        and any(_NUMERIC_LABEL.fullmatch(row[index]) for row in body if index < len(row))
    ]
    decimal_mark = detect_decimal_mark((cell for row in body for cell in row), origin, is_european=delimiter == ";")
    return Layout(delimiter, names, header, header_line, first_data_line, decimal_mark, text_columns)


def _is_unit_row(cells: list[str], names: list[str], origin: str) -> bool:
    """Whether `cells`, which has no numbers, is a row of units. One that contradicts its column's name is an error."""
    if not any(map(is_numeric_name, names)) or all(cell in EMPTY_CELLS for cell in cells):
        return False
    for name, cell in zip(names, cells, strict=False):
        expected, unit = name.rpartition("_")[2], normalise_name(cell).replace("°", "deg")
        if is_numeric_name(name) and expected in _UNITS and unit in _UNITS and unit != expected:
            raise InputError(f"{origin}: the row of units has {cell!r} under {name}. Convert the column to {expected}")
    return True


def _name_columns(header: list[str], channel_names: Sequence[str]) -> list[str]:
    """Mark the unnamed columns: pandas writes its index in one, and spreadsheets leave empty ones at the sides."""
    names = [
        cell if cell and not cell.startswith("Unnamed: ") else f"{UNNAMED_PREFIX}{index}"
        for index, cell in enumerate(header)
    ]
    return standardise_names(names, channel_names)
