"""The list of energy deposits that charged particles leave in crystals."""

import numpy as np

from scintloc.runtime.jit import inline
from scintloc.transport.vectors import Vector

X, Y, Z, CHANNEL, DEPOSIT, VISIBLE = range(6)  # VISIBLE is the energy that produces light, after Birks quenching
COLUMN_COUNT = 6


@inline
def record_deposit(
    deposits: np.ndarray, count: int, channel: int, position: Vector, energy: float, visible: float
) -> int:
    """Append a row unless `channel` is negative, and return the new count. Rows that do not fit are only counted."""
    if channel < 0:
        return count
    if count < len(deposits):
        row = np.uint64(count)
        deposits[row, X], deposits[row, Y], deposits[row, Z] = position
        deposits[row, CHANNEL], deposits[row, DEPOSIT], deposits[row, VISIBLE] = channel, energy, visible
    return count + 1
