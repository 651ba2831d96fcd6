"""Binary search, and linear interpolation at a fractional index: a row number plus the fraction to the next row."""

import numpy as np

from scintloc.runtime.jit import device, inline


@inline
def find_interval(nodes: np.ndarray, value: float) -> int:
    """The last i for which nodes[i] ≤ value, clipped to the range 0 to len(nodes) − 2. `nodes` is sorted."""
    low, high = 0, len(nodes) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if nodes[middle] <= value:
            low = middle
        else:
            high = middle
    return low


@device
def find_fractional_index(nodes: np.ndarray, value: float) -> float:
    """The fractional index of `value` in the increasing `nodes`. It is always below len(nodes) − 1."""
    low = find_interval(nodes, value)
    return low + min((value - nodes[low]) / (nodes[low + 1] - nodes[low]), 1.0 - 1e-9)


@inline
def interpolate_table(table: np.ndarray, material: int, index: float, column: int) -> float:
    """table[material, :, column] at a fractional index."""
    row = int(index)
    low = table[material, row, column]
    return low + (index - row) * (table[material, row + 1, column] - low)
