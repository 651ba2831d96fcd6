"""Arrays that have one row per example, and evaluation in blocks of rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from scintloc.runtime.threads import map_ranges

type Columns = dict[str, np.ndarray]


class Dataset:
    """The base of a dataclass whose fields are arrays of equal length. Indexing selects rows."""

    def __len__(self) -> int:
        return len(next(iter(self)))

    def __iter__(self) -> Iterator[np.ndarray]:
        """Iterate over the fields, so that a dataset can be unpacked."""
        return iter(vars(self).values())

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(values[rows] for values in self))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def subsample(self, max_rows: int) -> Self:
        """Return at most `max_rows` evenly spaced rows."""
        return self[:: math.ceil(len(self) / max_rows)]

    def split_blocks(self, block_size: int) -> Iterator[Self]:
        return (self[start : start + block_size] for start in range(0, len(self), block_size))


def compute_in_blocks(
    compute: Callable[..., Columns], inputs: Sequence[np.ndarray], block_size: int, workers: int | None
) -> Columns:
    """Evaluate `compute(*inputs)` on blocks of rows, in threads, with floating-point warnings suppressed."""

    def compute_block(start: int, stop: int) -> Columns:
        with np.errstate(all="ignore"):
            return compute(*(values[start:stop] for values in inputs))

    blocks = map_ranges(compute_block, len(inputs[0]), max(block_size, 1), workers)
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]} if blocks else {}
