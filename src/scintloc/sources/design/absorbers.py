"""The types that masks and fins have in common: the volume that they may occupy, and the result of a search."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from scintloc.detector.array import Absorber, PixelArray
from scintloc.detector.outline import Polygon
from scintloc.options.design import DesignOptions
from scintloc.options.parsing import parse_positive
from scintloc.physics.materials import Material
from scintloc.physics.units import LENGTH
from scintloc.runtime.errors import InputError
from scintloc.sources.limits.field_of_view import Box, create_field_of_view

DECIMALS = 4  # of lengths in mm
_DEPTH_IN_PITCHES, _MAX_CODED_ANGLE = 1.7, math.radians(65)
_MIN_FEATURE, _MAX_LENGTH = 0.01, 1e4  # mm


@dataclass(frozen=True)
class Envelope:
    """Absorbers lie within `depth` of the array's face, in a square of side `width`.

    `feature` is the narrowest bar or hole that can be cut. All are in mm.
    """

    depth: float
    width: float
    feature: float

    @classmethod
    def from_options(cls, detector: PixelArray, options: DesignOptions) -> Self:
        """By default a mask is 1.7 pitches from the face, and wide enough to cover the array up to 65°."""
        depth, width, feature = (
            parse_positive(getattr(options, name), LENGTH, name, _MAX_LENGTH) for name in ("depth", "width", "feature")
        )
        depth = depth or round(_DEPTH_IN_PITCHES * min(detector.spacing), 1)
        feature = feature or float(f"{min(detector.spacing) / 13:.1g}")
        if feature < _MIN_FEATURE:
            raise InputError(f"the smallest feature must be at least {_MIN_FEATURE:g} mm, not {feature:g} mm")
        max_angle = min(create_field_of_view(detector, options).max_polar, _MAX_CODED_ANGLE)
        array_width = max(detector.columns * detector.spacing[0], detector.rows * detector.spacing[1])
        overhang = max(depth * math.tan(max_angle), *detector.spacing)
        return cls(depth, width or math.ceil(array_width + 2 * overhang), feature)

    def compute_box(self, detector: PixelArray) -> Box:
        half, face = self.width / 2, compute_face_z(detector)
        return np.array([-half, -half, face - self.depth]), np.array([half, half, face])


@dataclass(frozen=True, eq=False)
class Cutout:
    """Parts cut from one sheet: `boxes` (low and high corners) when assembled, and `outlines` when flat."""

    label: str
    score: float
    material: Material
    thickness: float
    boxes: np.ndarray
    outlines: list[Polygon]

    def add_to(self, detector: PixelArray, shift: tuple[float, float, float] = (0.0, 0.0, 0.0)) -> PixelArray:
        """Return `detector` with these parts, displaced by `shift` mm, added to its absorbers."""
        low, high = (self.boxes.reshape(-1, 2, 3).round(DECIMALS) + shift).transpose(1, 0, 2)
        sizes, centres = (high - low).round(DECIMALS), ((high + low) / 2).round(DECIMALS + 1) + 0.0
        absorbers = tuple(
            Absorber.model_construct(material=self.material, size=tuple(size), centre=tuple(centre))
            for size, centre in zip(sizes.tolist(), centres.tolist(), strict=True)
        )
        return detector.model_copy(update={"absorbers": detector.absorbers + absorbers})

    @property
    def mass_grams(self) -> float:
        return float(np.prod(self.boxes[:, 3:] - self.boxes[:, :3], axis=1).sum()) * self.material.density / 1000


def compute_face_z(detector: PixelArray) -> float:
    """Return the z of the array's front surface, including its window."""
    return -detector.thickness / 2 - sum(layer.thickness for layer in detector.window)


def compute_pixel_edges(detector: PixelArray, axis: int) -> np.ndarray:
    """Return (2, pixels along `axis`): the low and the high edge of each crystal."""
    return np.unique(detector.pixel_centres[:, axis]) + np.array([[-0.5], [0.5]]) * detector.size[axis]
