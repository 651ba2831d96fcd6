"""The solids built from a description: the only geometry that the engines and the drawings read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from scintloc.physics.description_part import DescriptionPart, Probability
from scintloc.physics.materials import Material
from scintloc.runtime.errors import InputError

Point = tuple[float, float]
Role = Literal["crystal", "sensor", "coating", "absorber"]

CONTACT_TOLERANCE = 1e-6  # mm: solids that overlap by less than this only touch


class Finish(DescriptionPart):
    """The optical surface of a solid. It is written as its `kind` alone, or as a mapping.

    `bare` is no finish: light crosses by Fresnel's laws. With `air_gap`, light must first cross into a film of air.
    """

    kind: Literal["bare", "black", "mirror", "diffuse"]
    reflectivity: Probability
    air_gap: bool = False

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {"kind": value}
        if not isinstance(value, dict):
            return value
        kind = str(value.get("kind", "")).lower()
        return {"reflectivity": 1.0 if kind in ("mirror", "diffuse") else 0.0, **value, "kind": kind}

    @model_validator(mode="after")
    def _validate_fields(self) -> Finish:
        if self.kind in ("bare", "black") and self.reflectivity > 0:
            raise InputError(f"a {self.kind} finish takes no reflectivity: use mirror or diffuse")
        return self

    def format_summary(self) -> str:
        """Return text like `mirror 98% behind an air gap`."""
        reflectivity = f" {100 * self.reflectivity:g}%" if self.reflectivity else ""
        return f"{self.kind}{reflectivity}{' behind an air gap' if self.air_gap else ''}"


BARE = Finish.model_validate("bare")
BLACK = Finish.model_validate("black")


@dataclass(frozen=True)
class Solid:
    """A convex prism along z.

    `outline` runs anticlockwise. A crystal's `channel` is its pixel or plate, and a sensor's is its column in the
    data. `finish` applies to light that arrives at this solid from any other, or from the medium.
    """

    name: str
    role: Role
    outline: tuple[Point, ...]
    z_low: float
    z_high: float
    material: Material
    finish: Finish = BARE
    channel: int = -1

    @property
    def bounds(self) -> tuple[float, float, float, float, float, float]:
        """Lowest x, y, z, then highest."""
        xs, ys = zip(*self.outline, strict=True)
        return min(xs), min(ys), self.z_low, max(xs), max(ys), self.z_high

    @property
    def planes(self) -> np.ndarray:
        """A row (nx, ny, nz, d) per face, with n·p ≤ d inside: the −z face, the +z face, then a side per edge."""
        rows = [(0.0, 0.0, -1.0, -self.z_low), (0.0, 0.0, 1.0, self.z_high)]
        for (x0, y0), (x1, y1) in zip(self.outline, self.outline[1:] + self.outline[:1], strict=True):
            length = ((x1 - x0) ** 2 + (y1 - y0) ** 2) ** 0.5
            nx, ny = (y1 - y0) / length, (x0 - x1) / length
            rows.append((nx, ny, 0.0, nx * x0 + ny * y0))
        return np.array(rows)


def make_rectangle(x_low: float, x_high: float, y_low: float, y_high: float) -> tuple[Point, ...]:
    return (x_low, y_low), (x_high, y_low), (x_high, y_high), (x_low, y_high)


@dataclass(frozen=True, eq=False)
class Geometry:
    """Solids that do not overlap, in an unbounded medium."""

    solids: tuple[Solid, ...]
    medium: Material

    @cached_property
    def materials(self) -> tuple[Material, ...]:
        """Each material once, the medium first."""
        by_identity = {id(solid.material): solid.material for solid in self.solids}
        return tuple(dict.fromkeys([self.medium, *by_identity.values()]))

    @cached_property
    def boxes(self) -> np.ndarray:
        """Every solid's `bounds`, a row each."""
        return np.array([solid.bounds for solid in self.solids])

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest corner of the box that holds all the solids."""
        return self.boxes[:, :3].min(axis=0), self.boxes[:, 3:].max(axis=0)

    def find_solid(self, point: np.ndarray) -> Solid | None:
        """Return the solid that contains `point`, including its surface."""
        is_candidate = np.all(
            (self.boxes[:, :3] - CONTACT_TOLERANCE <= point) & (point <= self.boxes[:, 3:] + CONTACT_TOLERANCE), axis=1
        )
        for solid in (self.solids[index] for index in np.flatnonzero(is_candidate)):
            if np.all(solid.planes[:, :3] @ point <= solid.planes[:, 3] + CONTACT_TOLERANCE):
                return solid
        return None

    def check_overlaps(self, *roles: Role) -> None:
        """Raise an `InputError` if a solid with one of `roles` overlaps any other solid."""
        low, high = self.boxes[:, :3], self.boxes[:, 3:]
        for index, solid in enumerate(self.solids):
            if solid.role not in roles:
                continue
            is_candidate = np.all(
                (low < high[index] - CONTACT_TOLERANCE) & (low[index] + CONTACT_TOLERANCE < high), axis=1
            )
            is_candidate[index] = False
            for other in (self.solids[candidate] for candidate in np.flatnonzero(is_candidate)):
                if not (_has_separating_side(solid, other) or _has_separating_side(other, solid)):
                    raise InputError(f"{solid.name} overlaps {other.name}: solids may touch, but not intersect")


def _has_separating_side(solid: Solid, other: Solid) -> bool:
    """Whether the plane of a side of `solid` separates it from `other`."""
    sides = solid.planes[2:]
    return bool(np.any(np.min(np.array(other.outline) @ sides[:, :2].T, axis=0) >= sides[:, 3] - CONTACT_TOLERANCE))
