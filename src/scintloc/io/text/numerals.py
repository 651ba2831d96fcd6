"""Numbers with a locale's decimal mark, digit grouping and minus sign: 1,5 and 1.234,5 and 1 234.5 and −3."""

import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa

from scintloc.runtime.errors import InputError

EMPTY_CELLS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None", "<NA>", "-", "–", "—"]
_GROUP_SEPARATORS = " '’\u00a0\u202f\u2009"


def _compile_number_pattern(decimal_mark: str) -> re.Pattern[str]:
    separators = (f"[{_GROUP_SEPARATORS}]", "," if decimal_mark == "." else "[.]")
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{separator}\d\d)*(?:{separator}\d{{3}})+" for separator in separators)
    return re.compile(rf"[-+−]?(?:(?:\d+|{grouped})(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][-+−]?\d+)?")


_NUMBER_PATTERNS = {mark: _compile_number_pattern(mark) for mark in ".,"}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell.strip()) for pattern in _NUMBER_PATTERNS.values())


def detect_decimal_mark(cells: Iterable[str], origin: str, *, is_european: bool = False) -> str | None:
    """Return the decimal mark of most `cells`, or None if none has one.

    If only ambiguous cells have one, that is an error. 1,234 is ambiguous, and with `is_european` so is 1.234.
    """
    counts: Counter[str] = Counter()
    ambiguous_cells = []
    for cell in (cell.strip() for cell in set(cells) if "." in cell or "," in cell):
        marks = [mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            counts[marks[0]] += 1
        elif marks and ("," in cell or is_european):
            ambiguous_cells.append(cell)
    if counts:
        return max(".,", key=counts.__getitem__)
    if cell := min(ambiguous_cells, default=""):
        raise InputError(
            f"{origin}: the {'comma' if ',' in cell else 'point'} in {cell!r} could mark thousands or decimals. "
            "Save the file with commas between cells, decimal points and no thousands separators"
        )
    return None


def parse_numbers(column: pa.ChunkedArray, decimal_mark: str) -> pa.ChunkedArray:
    """Convert a text column to integers or floats, if every cell is a number or is empty."""
    from pyarrow import compute

    trimmed = compute.utf8_trim_whitespace(column)
    text = compute.if_else(compute.is_in(trimmed, pa.array(EMPTY_CELLS)), None, trimmed)
    is_numeric = compute.match_substring_regex(text, f"^{_NUMBER_PATTERNS[decimal_mark].pattern}$")
    separators = _GROUP_SEPARATORS + ("," if decimal_mark == "." else ".")
    normalised = compute.replace_substring_regex(text, f"[{separators}]|^\\+", "")
    normalised = compute.replace_substring(compute.replace_substring(normalised, decimal_mark, "."), "−", "-")
    if compute.all(is_numeric).as_py() is False:
        # In a mostly numeric column the valid cells are normalised, so that a later error names an invalid one.
        return compute.if_else(is_numeric, normalised, text) if compute.mean(is_numeric).as_py() >= 0.5 else trimmed
    is_integer = compute.all(compute.match_substring_regex(normalised, r"^-?\d{1,18}$")).as_py()
    return normalised.cast(pa.int64() if is_integer else pa.float64())
