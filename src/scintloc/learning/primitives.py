"""Array operations that models use and NumPy lacks.

A model computes with NumPy and with these, on arrays whose first axis is the event. `export` runs the same code on an
array that records each operation, so Python, ONNX and C cannot diverge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def traceable[Function: Callable[..., Any]](function: Function) -> Function:
    """Dispatch calls through `__array_function__`, as NumPy's own functions do, so that `export` can record them."""

    @wraps(function)
    def dispatch_call(*args: Any, **kwargs: Any) -> Any:
        for argument in args:
            if hasattr(argument, "__array_function__") and not isinstance(argument, np.ndarray):
                return argument.__array_function__(dispatch_call, (type(argument),), args, kwargs)
        return function(*args, **kwargs)

    return cast(Function, dispatch_call)


def normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale to unit length along the last axis. A zero vector stays zero."""
    return vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-20)


@traceable
def lookup_rows(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`table[index]`, for a fixed table. An out-of-range index is clipped, and NaN selects the first row."""
    if index.dtype.kind == "f":
        index = np.fmin(np.fmax(index, 0), len(table))
    return table.take(index.astype(np.intp, copy=False), axis=0, mode="clip")


@dataclass(frozen=True, eq=False)
class Points:
    """The points of a k-nearest-neighbour search, with k = `neighbours`. `power` is 1 for the L1 norm, 2 for L2."""

    values: np.ndarray
    neighbours: int = 1
    power: int = 2

    @cached_property
    def tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.values)


@traceable
def find_nearest(points: Points, x: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Return the indices (..., neighbours) of the points nearest to each x (..., features), in order of distance.

    Rows where `mask` is False are skipped, and their result is undefined.
    """
    selected = np.isfinite(x).all(axis=-1) & (True if mask is None else mask)
    indices = np.zeros((*x.shape[:-1], points.neighbours), np.intp)
    indices[selected] = points.tree.query(x[selected], range(1, points.neighbours + 1), p=points.power)[1]
    return indices


@traceable
def conv2d(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Correlate zero-padded images (n, in, rows, columns) with odd-sized kernels (out, in, height, width)."""
    height, width = weight.shape[2:]
    padded = np.pad(x.transpose(0, 2, 3, 1), ((0, 0), (height // 2,) * 2, (width // 2,) * 2, (0, 0)))
    # With channels last, each row of a window is contiguous in memory.
    windows = sliding_window_view(padded, (height, width), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
    kernels = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))
    result = windows.reshape(-1, len(kernels)) @ kernels + bias
    return result.reshape(len(x), *x.shape[2:], len(weight)).transpose(0, 3, 1, 2)
