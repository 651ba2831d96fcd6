"""The convex outline of a plate, its sides, and the clipping of convex polygons."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from scintloc.detector.solids import CONTACT_TOLERANCE, Point, make_rectangle
from scintloc.physics.description_part import DescriptionPart, Size
from scintloc.physics.units import Length
from scintloc.runtime.errors import InputError

MAX_SIDES = 64
Polygon = tuple[Point, ...]
Box = tuple[float, float, float, float]  # lowest and highest first coordinate, then second

_DIRECTION_NAMES = ("+x", "+x+y", "+y", "-x+y", "-x", "-x-y", "-y", "+x-y")


#: Two lengths, or one that applies to both axes.
Sizes = Annotated[
    tuple[Size, Size], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value))
]


class Side(NamedTuple):
    """One side of an outline, running anticlockwise."""

    start: Point
    end: Point

    @property
    def length(self) -> float:
        return math.dist(self.start, self.end)

    @property
    def normal(self) -> Point:
        """The outward unit vector."""
        return (self.end[1] - self.start[1]) / self.length, (self.start[0] - self.end[0]) / self.length

    @property
    def direction_name(self) -> str | None:
        """`+x`, `+x+y` and so on, for a side that faces along an axis or a diagonal."""
        octant = math.atan2(self.normal[1], self.normal[0]) / (math.pi / 4)
        return _DIRECTION_NAMES[round(octant) % 8] if abs(octant - round(octant)) < 1e-6 else None

    def compute_point(self, along: float, outward: float = 0.0) -> Point:
        """Return the point `along` mm anticlockwise from the side's midpoint, and `outward` mm along its normal."""
        (nx, ny), (x0, y0), (x1, y1) = self.normal, self.start, self.end
        return (x0 + x1) / 2 - along * ny + outward * nx, (y0 + y1) / 2 + along * nx + outward * ny

    def compute_signed_distance(self, point: Point) -> float:
        """Return the signed distance of `point` from the side's line, positive outside."""
        return self.normal[0] * (point[0] - self.start[0]) + self.normal[1] * (point[1] - self.start[1])


class Shape(DescriptionPart):
    """A rectangle (`size`, perhaps with `corner_cut`), a regular polygon (`sides` and `width`), or `vertices`."""

    size: Sizes | None = None
    corner_cut: Size | None = None  # the length of the face that a 45° cut leaves at each corner
    sides: Annotated[int, Field(ge=3, le=MAX_SIDES)] | None = None
    width: Size | None = None  # twice the distance from the centre to a side
    vertices: Annotated[tuple[tuple[Length, Length], ...], Field(min_length=3, max_length=MAX_SIDES)] | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        present = {name for name in type(self).model_fields if getattr(self, name) is not None}
        if present not in ({"size"}, {"size", "corner_cut"}, {"sides", "width"}, {"vertices"}):
            raise InputError("give size (with or without corner_cut), or sides and width, or vertices")
        if self.size and self.corner_cut and self.corner_cut * math.sqrt(2) >= min(self.size) - CONTACT_TOLERANCE:
            raise InputError(f"cuts of {self.corner_cut:g} mm meet on a plate only {min(self.size):g} mm wide")
        if self.vertices:
            sides = list_sides(self.vertices)
            if min(side.length for side in sides) < CONTACT_TOLERANCE:
                raise InputError("a vertex is repeated: list each corner once")
            for side in sides:
                distances = (side.compute_signed_distance(corner) for corner in self.vertices if corner not in side)
                if any(distance > -CONTACT_TOLERANCE for distance in distances):
                    raise InputError("the vertices must run anticlockwise around a convex outline, no three collinear")
        return self

    @property
    def outline(self) -> Polygon:
        """The corners, anticlockwise. Without `vertices`, side 0 faces +x."""
        if self.vertices:
            return self.vertices
        if self.sides and self.width:
            return make_regular_polygon(self.width / 2 / math.cos(math.pi / self.sides), self.sides, -0.5)
        assert self.size
        a, b = self.size[0] / 2, self.size[1] / 2
        if not self.corner_cut:
            return (a, -b), (a, b), (-a, b), (-a, -b)
        c, d = a - self.corner_cut / math.sqrt(2), b - self.corner_cut / math.sqrt(2)
        return (a, -d), (a, d), (c, b), (-c, b), (-a, d), (-a, -d), (-c, -b), (c, -b)


def list_sides(polygon: Polygon) -> list[Side]:
    return [Side(start, end) for start, end in zip(polygon, polygon[1:] + polygon[:1], strict=True)]


def compute_area(polygon: Polygon) -> float:
    return sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in list_sides(polygon)) / 2


def compute_bounding_box(polygon: Polygon) -> Box:
    """Return the lowest x, the highest x, the lowest y and the highest y."""
    xs, ys = zip(*polygon, strict=True)
    return min(xs), max(xs), min(ys), max(ys)


def clip_polygon(polygon: Polygon, side: Side) -> Polygon:
    """Return the part of a convex polygon on the inner side of `side`. It is empty if thinner than the tolerance."""
    distances = [side.compute_signed_distance(corner) for corner in polygon]
    if not distances or min(distances) > -CONTACT_TOLERANCE:
        return ()
    corners = []
    for (start, end), start_distance, end_distance in zip(
        list_sides(polygon), distances, distances[1:] + distances[:1], strict=True
    ):
        if start_distance <= CONTACT_TOLERANCE:
            corners.append(start)
        if (
            min(start_distance, end_distance) < -CONTACT_TOLERANCE
            and max(start_distance, end_distance) > CONTACT_TOLERANCE
        ):
            fraction = start_distance / (start_distance - end_distance)
            corners.append((start[0] + fraction * (end[0] - start[0]), start[1] + fraction * (end[1] - start[1])))
    return tuple(corners)


def intersect_polygons(polygon: Polygon, other: Polygon) -> Polygon:
    for side in list_sides(other):
        polygon = clip_polygon(polygon, side)
    return polygon


def subtract_polygons(polygon: Polygon, holes: Sequence[Polygon]) -> list[Polygon]:
    """Return the difference of a convex polygon and convex `holes`, as convex pieces."""
    pieces = [polygon]
    for hole in holes:
        remaining = []
        for piece in pieces:
            if not intersect_polygons(piece, hole):
                remaining.append(piece)
                continue
            for side in list_sides(hole):
                remaining.append(clip_polygon(piece, Side(side.end, side.start)))
                piece = clip_polygon(piece, side)
        pieces = [piece for piece in remaining if piece]
    return pieces


def make_regular_polygon(radius: float, side_count: int, phase: float) -> Polygon:
    """Return a polygon with the circumradius `radius`. Its first corner is `phase` sides anticlockwise from +x."""
    angles = [(corner + phase) * (2 * math.pi / side_count) for corner in range(side_count)]
    return tuple((radius * math.cos(angle), radius * math.sin(angle)) for angle in angles)


def make_centred_rectangle(size: Point, centre: Point = (0.0, 0.0)) -> Polygon:
    (a, b), (x, y) = (size[0] / 2, size[1] / 2), centre
    return make_rectangle(x - a, x + a, y - b, y + b)
