"""Sorting hit lists in bounded memory."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from scintloc.runtime.errors import InputError

MAX_DISPLACEMENT = 500_000  # between a hit's index in its stream and its index in sorted order


def merge_sorted(streams: Sequence[Iterator[pd.DataFrame]], key: str, origin: str) -> Iterator[pd.DataFrame]:
    """Merge `streams` by the column `key`. Each is only nearly sorted, since a digitiser buffers every channel."""
    largest_keys = dict.fromkeys(range(len(streams)), -np.inf)  # of the streams that have not ended
    buffer: list[pd.DataFrame] = []
    last_yielded_key, unsorted_count = -np.inf, 0
    while largest_keys:
        index = min(largest_keys, key=largest_keys.__getitem__)
        hits = next(streams[index], None)
        if hits is None:
            del largest_keys[index]
        elif len(hits):
            if hits[key].min() < last_yielded_key:
                raise InputError(
                    f"{origin}: a hit's {key} is more than {MAX_DISPLACEMENT:,} hits out of order. "
                    "Sort the list, or keep each run and each channel in its own file"
                )
            largest_keys[index] = max(largest_keys[index], hits[key].max())
            buffer.append(hits)
            unsorted_count += len(hits)
        if buffer and (unsorted_count >= MAX_DISPLACEMENT or not largest_keys):
            merged = pd.concat(buffer, ignore_index=True).sort_values(key, kind="stable", ignore_index=True)
            stop = len(merged)
            if largest_keys:
                stop = max(merged[key].searchsorted(min(largest_keys.values())) - MAX_DISPLACEMENT, 0)
            buffer, unsorted_count = [merged.iloc[stop:]], 0
            if stop:
                last_yielded_key = merged[key].iat[stop - 1]
                yield merged.iloc[:stop]
