"""The symmetry group of an array and its absorbers about the z axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.learning.dataset import Dataset
from scintloc.learning.serialisation import serialisable

_ROTATIONS = [np.linalg.matrix_power([[0, -1], [1, 0]], power) for power in range(4)]
_REFLECTIONS = [rotation @ np.diag([1, -1]) for rotation in _ROTATIONS]
_DECIMALS = 5


@serialisable("Symmetries", "matrices pixels")
@dataclass(frozen=True, eq=False)
class Symmetries(Dataset):
    """Moving a source to `position @ matrices[g]` changes its counts to `counts[pixels[g]]`. g = 0 is the identity."""

    matrices: np.ndarray  # (symmetries, 3, 3)
    pixels: np.ndarray  # (symmetries, pixels)

    @classmethod
    def from_detector(cls, detector: PixelArray, *, reflections: bool = True) -> Self:
        """A bare square array has 8 symmetries, a rectangular one 4, and a masked one may have only the identity."""
        centres = np.round(detector.pixel_centres, _DECIMALS)
        pixel_indices = {tuple(centre): pixel for pixel, centre in enumerate(centres.tolist())}
        shapes = _transform_shapes(detector, _ROTATIONS[0])
        matrices, pixels = [], []
        for matrix in _ROTATIONS + _REFLECTIONS * reflections:
            permutation = [pixel_indices.get(tuple(centre)) for centre in (centres @ matrix.T).tolist()]
            if None not in permutation and _transform_shapes(detector, matrix) == shapes:
                matrices.append([[*matrix[0], 0], [*matrix[1], 0], [0, 0, 1]])
                pixels.append(permutation)
        return cls(np.array(matrices, np.float32), np.array(pixels))


def _transform_shapes(detector: PixelArray, matrix: np.ndarray) -> set[tuple]:
    """Return a comparable form of the absorbers and of one crystal, transformed by `matrix`."""
    shapes = {tuple(np.abs(np.array(detector.size) @ matrix).tolist())}
    for solid in detector.geometry.solids:
        if solid.role == "absorber":
            corners = frozenset(map(tuple, np.round(np.array(solid.outline) @ matrix, _DECIMALS).tolist()))
            shapes.add((solid.material.name, solid.material.density, solid.z_low, solid.z_high, corners))
    return shapes
