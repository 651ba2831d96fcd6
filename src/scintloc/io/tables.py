"""The one function that reads every table, and the one that writes every table.

Reading goes one way: source → a format's reader or `read_arrays` → `group_hit_lists`, for hits → named batches.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from scintloc.detector.description import Description
from scintloc.io.arrays import read_arrays
from scintloc.io.columns import DEFAULT_ORIGIN, Channels, compute_batch_size, normalise_name, standardise_names
from scintloc.io.hits.grouping import group_hit_lists
from scintloc.io.hits.lists import find_hit_columns
from scintloc.io.input_file import InputFile, WaitCallback
from scintloc.io.paths import check_outputs, match_input_files
from scintloc.io.provenance import PROVENANCE_KEY
from scintloc.io.registry import read_file
from scintloc.io.writing import write_csv, write_parquet
from scintloc.runtime.errors import InputError

type TableLike = str | Path | pd.DataFrame | Mapping[str, Any] | np.ndarray

PREVIEW_ROWS = 1000
_SAMPLE_BYTES = 1 << 20


def get_source_name(source: object) -> str:
    """Return the name of a table in messages."""
    return str(source) if isinstance(source, str | Path) else DEFAULT_ORIGIN


def read_batches(
    source: TableLike,
    max_rows: int | None = None,
    *,
    detector: Description | None = None,
    channels: Sequence[str] = (),
    wait: WaitCallback = None,
) -> Iterator[pd.DataFrame]:
    """Read a table in batches of bounded size.

    Parameters
    ----------
    source : TableLike
        A path or glob pattern in any registered format, a data frame, a mapping of arrays, or an array.
    max_rows : int, optional
        The largest row count of a batch. Default: set by the column count.
    detector : Description, optional
        With it, a hit list is grouped into the detector's events or exposures.
    channels : sequence of str, optional
        The channels' columns, which are matched in any spelling and name the cells of an unnamed array.
        Default: the detector's `channel_names`.
    wait : callable, optional
        For a growing file: it is called at the end of the file, and reading continues until it returns False.

    Yields
    ------
    pandas.DataFrame
        A batch with standard column names. Its index counts rows from the start of the table.
    """
    names = tuple(channels or (detector.channel_names if detector else ()))
    layout = Channels(names, detector.channel_grid if detector else None)
    start = 0
    original_columns = standard_columns = pd.Index([])
    for frame in _read_frames(source, layout, detector, wait):
        if not original_columns.equals(frame.columns):
            original_columns = frame.columns
            standard_columns = pd.Index(standardise_names(original_columns.tolist(), names))
        step = min(max_rows or len(frame) or 1, 2 * compute_batch_size(frame.shape[1]))
        for offset in range(0, len(frame), step):
            batch = frame.iloc[offset : offset + step]
            batch.columns, batch.index, batch.attrs = standard_columns, pd.RangeIndex(start, start + len(batch)), {}
            start += len(batch)
            yield batch
    if not start:
        raise InputError(f"{get_source_name(source)} has no rows")


def _read_frames(
    source: TableLike, channels: Channels, detector: Description | None, wait: WaitCallback
) -> Iterator[pd.DataFrame]:
    """Return the rows of `source`, or if they are hits and there is a detector, its events or exposures."""
    origin = get_source_name(source)
    if isinstance(source, list) and source and isinstance(source[0], Mapping):
        source = pd.DataFrame(source)
    if isinstance(source, str | Path):
        paths, member = match_input_files(source)
        if wait and len(paths) > 1:
            raise InputError(f"{source} matches {len(paths)} files, and only one can be followed")
        readers = {str(path): read_file(InputFile(path, member, channels, detector, wait)) for path in paths}
    elif isinstance(source, pd.DataFrame) and not isinstance(source.columns, pd.RangeIndex):
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        readers = {origin: iter([source.copy().reset_index(levels) if levels else source])}
    else:
        readers = {origin: read_arrays(source if isinstance(source, Mapping) else {"": source}, channels, origin)}
    streams: dict[str, Iterator[pd.DataFrame]] = {}
    hit_list_count = 0
    for name, reader in readers.items():
        if (first := next(reader, None)) is not None:
            streams[name] = chain([first], reader)
            hit_list_count += _is_hit_list(first.columns.tolist(), channels)
    if len(streams) > max(hit_list_count, 1):
        raise InputError(f"{origin} matches {len(streams)} files, and only lists of hits can be read together")
    if detector and hit_list_count:
        return group_hit_lists(streams, detector, origin, is_growing=wait is not None)
    return chain.from_iterable(streams.values())


def _is_hit_list(columns: list[object], channels: Channels) -> bool:
    has_channels = bool(channels.names) and normalise_name(channels.names[0]) in map(normalise_name, columns)
    return not has_channels and bool(find_hit_columns(columns))


def read_table(source: TableLike, *, detector: Description | None = None, channels: Sequence[str] = ()) -> pd.DataFrame:
    """Read all the batches of `read_batches` into one data frame."""
    return pd.concat(read_batches(source, detector=detector, channels=channels), ignore_index=True)


def restore_index(results: pd.DataFrame, source: object) -> pd.DataFrame:
    """Give `results` the index of `source`, if that is a data frame with one row per result.

    The index loses its names, because `read_batches` copies each named level to a column.
    """
    if isinstance(source, pd.DataFrame) and len(source) == len(results) and not find_hit_columns(source.columns):
        results.index = source.index.set_names([None] * source.index.nlevels)
    return results


def estimate_row_count(source: TableLike) -> int | None:
    """Estimate the row count for a progress bar. It is None if that would need the whole table to be read."""
    if isinstance(source, Mapping):
        return max((len(column) for column in source.values() if np.ndim(column)), default=None)
    if not isinstance(source, str | Path):
        return len(source) if np.ndim(source) else None
    path = Path(source)
    try:
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            metadata = parquet.read_metadata(path)
            return None if find_hit_columns(metadata.schema.names) else metadata.num_rows
        if path.suffix.lower() == ".csv":
            with path.open("rb") as stream:
                head = stream.read(_SAMPLE_BYTES)
            lines = head[: 1 << 12].decode(errors="replace").splitlines()[:20]
            if head and not any(find_hit_columns(re.split("[,;]", line)) for line in lines):
                return round(head.count(b"\n") * path.stat().st_size / len(head) - 1) or None
    except OSError, pa.ArrowException:
        pass  # the reader reports the error
    return None


def write_batches(
    batches: Iterable[pd.DataFrame], out: str | Path | None, provenance: dict[str, Any] | None, keep: bool = True
) -> pd.DataFrame:
    """Write `batches` atomically as one table, and return it.

    Parameters
    ----------
    batches : iterable of pandas.DataFrame
        They all have the same columns.
    out : str, Path or None
        A .csv or .parquet file. With None, nothing is written.
    provenance : dict or None
        It is written last, so that `batches` may add to it while they are produced.
    keep : bool, default True
        With False, only the first 1,000 rows are held in memory and returned.

    Returns
    -------
    pandas.DataFrame
        Its attrs have `rows` (the total row count), `provenance`, and with a `status` column `status_counts`.
    """
    check_outputs(table=out)
    retained: list[pd.DataFrame] = []
    status_counts: Counter[str] = Counter()
    total = 0

    def count_batches() -> Iterator[pd.DataFrame]:
        nonlocal total
        for batch in batches:
            if keep or total < PREVIEW_ROWS:
                retained.append(batch if keep else batch.head(PREVIEW_ROWS - total).copy())
            if "status" in batch.columns:
                counts = batch["status"].value_counts()
                status_counts.update({str(status): int(count) for status, count in counts.items() if count})
            total += len(batch)
            yield batch

    if out is None:
        deque(count_batches(), maxlen=0)
    else:
        write = write_csv if Path(out).suffix.lower() == ".csv" else write_parquet
        write(count_batches(), Path(out), provenance)
    table = pd.concat(retained, ignore_index=True) if retained else pd.DataFrame()
    table.attrs = {PROVENANCE_KEY: provenance, "rows": total}
    if "status" in table.columns:
        table.attrs["status_counts"] = dict(status_counts.most_common())
    return table
