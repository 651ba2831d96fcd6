"""Three-vectors as tuples, which compiled code keeps in registers."""

from typing import Any

import numpy as np

from scintloc.runtime.jit import inline

Vector = tuple[float, float, float]


@inline
def get_vector(array: np.ndarray, row: Any) -> Vector:
    """The first three columns of a row."""
    return array[row, 0], array[row, 1], array[row, 2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def scale_vector(factor: float, vector: Vector) -> Vector:
    return factor * vector[0], factor * vector[1], factor * vector[2]


@inline
def advance_position(position: Vector, direction: Vector, distance: float) -> Vector:
    """position + distance · direction."""
    (x, y, z), (ux, uy, uz) = position, direction
    return x + distance * ux, y + distance * uy, z + distance * uz
