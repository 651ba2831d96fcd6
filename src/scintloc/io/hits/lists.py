"""Hit lists: tables with a row per hit, from any digitiser, converted to one validated set of columns."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.acquisition import MAX_ADDRESS
from scintloc.io.columns import check_rows, normalise_name, read_column
from scintloc.io.input_file import warn_truncated
from scintloc.runtime.errors import InputError

ADDRESSES_PER_BOARD = MAX_ADDRESS + 1
SATURATION_FLAGS = 0x80 | 0x400  # CoMPASS: in the gate, and at the input
_FAKE_EVENT_FLAGS = 0x8 | 0x80000 | 0x100000 | 0x200000  # CoMPASS: records that report the board's state
_MAX_INTEGER = 2.0**62

_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0, "ps": 1e-3}
_TIME_SCALES = {
    **{stem + unit: scale for stem in ("time", "timestamp", "tstamp") for unit, scale in _NANOSECONDS.items()},
    "tstamp": _NANOSECONDS["us"],  # Janus
    "timetag": _NANOSECONDS["ps"],  # CoMPASS
}
_AMPLITUDE_ALIASES = {
    "low_gain": ("phalg", "lg"),
    "high_gain": ("phahg", "hg"),
    "energy": ("energy", "amplitude", "adc"),
    "energy_short": ("energyshort",),
}
# The column names of each field, without underscores, in order of precedence.
_FIELD_ALIASES = {
    "board": ("board", "brd", "boardid"),
    "channel": ("channel", "ch", "chid"),
    "pixel": ("pixel",),
    "trigger": ("trigger", "trgid", "triggerid", "event", "eventid"),
    "counts": ("counts", "cnt"),
    "trigger_size": ("numhits", "nhits", "nchs"),
    "flags": ("flags",),
    "energy_kev": ("energykev",),
    "time": tuple(_TIME_SCALES),
    **_AMPLITUDE_ALIASES,
}


def _get_alias(name: object) -> str:
    return normalise_name(name).replace("_", "").replace("µ", "u")


def find_hit_columns(names: Iterable[object]) -> dict[str, Any]:
    """Return the column of each field of a hit list. The result is empty if `names` are not a hit list's."""
    by_alias = {_get_alias(name): name for name in names}
    columns = {
        field: by_alias[alias]
        for field, aliases in _FIELD_ALIASES.items()
        for alias in reversed(aliases)
        if alias in by_alias
    }
    if "time" not in columns and {"timestamp", "flags", "board"} <= by_alias.keys():
        columns["time"] = by_alias["timestamp"]  # a CoMPASS tree, in ps
    has_value = {"time", "trigger", "counts", *_AMPLITUDE_ALIASES} & columns.keys()
    return columns if has_value and {"channel", "pixel"} & columns.keys() else {}


def read_hits(frames: Iterable[pd.DataFrame], amplitude: str | None, origin: str) -> Iterator[pd.DataFrame]:
    """Yield validated hits: `address` or `pixel`, and any of time (ns), trigger, amplitude and the other fields."""
    row_count, incomplete = 0, None
    for frame in filter(len, frames):
        frame = frame.set_axis(pd.RangeIndex(row_count, row_count + len(frame)))
        if not row_count:
            columns = find_hit_columns(frame.columns)
            amplitude = _select_amplitude(frame, columns, amplitude, origin)
        row_count += len(frame)
        hits = _parse_fields(frame, columns, amplitude, origin)
        hits, incomplete = _split_incomplete_trigger(hits if incomplete is None else pd.concat([incomplete, hits]))
        if len(hits):
            yield hits
    if incomplete is not None:
        warn_truncated(origin)


def _select_amplitude(frame: pd.DataFrame, columns: dict[str, Any], requested: str | None, origin: str) -> str | None:
    present = [field for field in _AMPLITUDE_ALIASES if field in columns]
    recorded = [field for field in present if (_parse_amplitudes(frame, columns, field, origin) > 0).any()]
    if requested and requested not in recorded:
        alternatives = f": it has {' and '.join(recorded)}" if recorded else ""
        raise InputError(f"{origin} has no {requested} amplitudes{alternatives}")
    return requested or next(iter(recorded + present), None)


def _parse_amplitudes(frame: pd.DataFrame, columns: dict[str, Any], field: str, origin: str) -> np.ndarray:
    values = read_column(frame, columns[field], origin, allow_empty=True, allow_negative=True)
    # Janus writes −1 for a gain that it did not record.
    return np.where(values < 0, np.nan, values) if field.endswith("_gain") else values


def _parse_fields(frame: pd.DataFrame, columns: dict[str, Any], amplitude: str | None, origin: str) -> pd.DataFrame:
    hits: dict[str, np.ndarray] = {
        field: _parse_integers(frame, columns[field], _MAX_INTEGER, origin)
        for field in ("pixel", "trigger", "counts", "trigger_size", "flags")
        if field in columns
    }
    if "channel" in columns:
        board = _parse_integers(frame, columns["board"], MAX_ADDRESS, origin) if "board" in columns else 0
        hits["address"] = board * ADDRESSES_PER_BOARD + _parse_integers(frame, columns["channel"], MAX_ADDRESS, origin)
    if name := columns.get("time"):
        scale = _TIME_SCALES.get(_get_alias(name), _NANOSECONDS["ps"])
        times = read_column(frame, name, origin, allow_negative=True) * scale
        check_rows(frame, name, np.abs(times) > _MAX_INTEGER, "{} is too large for a time in this unit", origin)
        is_exact = scale == 1 and frame[name].dtype.kind in "iu"
        hits["time"] = (frame[name].to_numpy() if is_exact else np.rint(times)).astype(np.int64)
    if amplitude:
        hits["amplitude"] = _parse_amplitudes(frame, columns, amplitude, origin)
    if "energy_kev" in columns:
        hits["energy_kev"] = read_column(frame, columns["energy_kev"], origin, allow_negative=True)
    table = pd.DataFrame(hits, copy=False)
    return table[~is_fake] if "flags" in hits and (is_fake := hits["flags"] & _FAKE_EVENT_FLAGS > 0).any() else table


def _parse_integers(frame: pd.DataFrame, name: str, maximum: float, origin: str) -> np.ndarray:
    if frame[name].dtype.kind not in "iuf":
        # Flags are written like 0x4000. They have few distinct values, and each is parsed once.
        codes, cells = pd.factorize(frame[name], use_na_sentinel=False)
        frame = pd.DataFrame({name: cells.map(_parse_hexadecimal)[codes]}, frame.index)
    values = read_column(frame, name, origin)
    is_invalid = (values > maximum) | (values != np.floor(values))
    check_rows(frame, name, is_invalid, f"{{}} is not an integer from 0 to {maximum:,.0f}", origin)
    return values.astype(np.int64)


def _parse_hexadecimal(cell: object) -> object:
    try:
        return int(str(cell), 0)
    except ValueError:
        return cell


def _split_incomplete_trigger(hits: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Split off the last trigger if it has fewer hits than its `trigger_size`."""
    if "trigger_size" not in hits or "trigger" not in hits or not len(hits):
        return hits, None
    expected, triggers = int(hits["trigger_size"].iat[-1]), hits["trigger"].to_numpy()
    actual = int(np.cumprod(triggers[::-1][:expected] == triggers[-1]).sum())
    return (hits, None) if actual >= expected else (hits.iloc[:-actual], hits.iloc[-actual:])
