"""Tables stored as named arrays: in memory, or in NPY, NPZ, HDF5 or ROOT files."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scintloc.io.columns import Channels, compute_batch_size, format_names, normalise_name
from scintloc.io.hits.lists import find_hit_columns
from scintloc.runtime.errors import InputError

QUANTITIES = ("hits", "light", "adc")


def read_arrays(
    arrays: Mapping[str, Any], channels: Channels, origin: str, *, has_row_axis: bool = False
) -> Iterator[pd.DataFrame]:
    """Yield data frames from `arrays`, which are sliced along their first axis.

    A 1-D array is a column, and a scalar fills one. An array with more axes is a column per cell: it holds the counts
    if its key is hits, light or adc, or if it is the only one. Without `has_row_axis`, counts whose shape is the
    detector's are a single row.
    """
    arrays = _split_structured_arrays(arrays)
    count_keys = [key for key in arrays if not key or normalise_name(key) in QUANTITIES]
    if find_hit_columns(key for key, array in arrays.items() if len(array.shape) == 1):
        # In a hit list, an array with more axes is a waveform.
        arrays, channels = {key: array for key, array in arrays.items() if len(array.shape) < 2}, Channels()
    if not count_keys and set(map(normalise_name, arrays)).isdisjoint(map(normalise_name, channels.names)):
        count_keys = [key for key, array in arrays.items() if len(array.shape) > 1 or len(arrays) == 1]
        if len(count_keys) > 1 and channels.names:
            raise InputError(
                f"{origin}: any of {format_names(count_keys)} could hold the counts: name one hits or light"
            )
    names: dict[str, Sequence[str]] = {}
    for key, array in arrays.items():
        shape = tuple(array.shape)
        if key in count_keys and channels.names:
            if not has_row_axis and _is_row_shape(shape, channels) and (len(shape) == 1 or shape[0] > 1):
                arrays[key], shape = np.asarray(array[:])[np.newaxis], (1, *shape)
            names[key] = _name_cells(key, shape[1:] or (shape if len(channels.names) > 1 else ()), channels, origin)
        else:
            names[key] = _name_cells(key, shape[1:], Channels(), origin) if shape[1:] else [key or "0"]
    lengths = {key: array.shape[0] for key, array in arrays.items() if array.shape}
    if len(set(lengths.values())) > 1:
        listing = format_names(f"{key} {length}" for key, length in lengths.items())
        raise InputError(f"{origin}: the columns differ in length: {listing}")
    total = max(lengths.values(), default=1 if arrays else 0)
    step = compute_batch_size(sum(map(len, names.values())))
    for start in range(0, total, step):
        size = min(step, total - start)
        frames = [
            _build_frame(array[start : start + size] if array.shape else np.full(size, array[()]), names[key])
            for key, array in arrays.items()
        ]
        yield pd.concat(frames, axis=1) if len(frames) > 1 else frames[0]


def _is_row_shape(shape: tuple[int, ...], channels: Channels) -> bool:
    return shape in ((len(channels.names),), channels.grid)


def _name_cells(key: str, row_shape: tuple[int, ...], channels: Channels, origin: str) -> Sequence[str]:
    """Return the column names of the array `key`."""
    names, grid = channels.names, channels.grid
    if names and not _is_row_shape(row_shape, channels) and (row_shape or len(names) > 1):
        raise InputError(
            f"{origin} has {' × '.join(map(str, row_shape)) or 1} values to a row, "
            f"but the detector has {len(names)} channels" + (f" in {grid[0]} rows of {grid[1]}" if grid else "")
        )
    if normalise_name(key) in QUANTITIES and (grid or not names):
        key, names = normalise_name(key), ()
    return names or [f"{key}_{cell}" if key else str(cell) for cell in range(math.prod(row_shape))]


def _split_structured_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each structured array by its fields. HDF5 datasets and memory maps are not loaded."""
    result = {}
    for key, value in arrays.items():
        if np.ma.is_masked(value) and value.dtype.kind in "iuf":
            value = value.astype(float).filled(np.nan)
        try:
            array = value if isinstance(value, np.ndarray) or hasattr(value, "file") else np.asarray(value)
        except ValueError:
            raise InputError(f"the rows of {key or 'the counts'} differ in length") from None
        for field in array.dtype.names or ():
            result[field] = array.fields(field) if hasattr(array, "fields") else array[field]
        if not array.dtype.names:
            result[str(key)] = array
    return result


def _build_frame(values: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return pd.DataFrame(values.reshape(len(values), -1), columns=list(names))
