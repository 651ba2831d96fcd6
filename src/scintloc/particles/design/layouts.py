"""The search space for a plate: outlines, finishes, and symmetric layouts of sensors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scintloc.detector.loading import load_kind
from scintloc.detector.outline import Polygon, Side, compute_area, list_sides
from scintloc.detector.plate import LARGE_FACES, Plate
from scintloc.detector.solids import Finish, Point
from scintloc.particles.geometry import get_bounds
from scintloc.physics.units import LENGTH
from scintloc.runtime.errors import InputError

# The reflectivities are those of commercial foil and paint.
FINISHES = {
    "black": Finish(kind="black", reflectivity=0),
    "bare": Finish(kind="bare", reflectivity=0),
    "mirror": Finish(kind="mirror", reflectivity=0.98),
    "diffuse": Finish(kind="diffuse", reflectivity=0.95),
}
SIDES = "sides"
_CORNER_COUNTS = (4, 6, 8, 12)
_ROTATION_ORDERS = (6, 4, 3, 2)
_TOLERANCE = 1e-3  # mm


def _replace_fields(plate: Plate, **changes: Any) -> Plate:
    """Return a validated copy of `plate` with `changes`. New sensors invalidate the channel map, so it is dropped."""
    exclude = {"acquisition"} if "sensors" in changes else set()
    return load_kind(plate.model_dump(mode="json", exclude_none=True, exclude=exclude) | changes, Plate, "design")


def _format_lengths(values: Point | np.ndarray) -> list[str]:
    return [LENGTH.format(round(float(value), 4) + 0.0) for value in values]


def _dump_finishes(finishes: dict[str, Finish]) -> dict[str, Any]:
    return {face: finish.model_dump(mode="json") for face, finish in finishes.items()}


def _are_same_points(first: Polygon | np.ndarray, second: Polygon | np.ndarray) -> bool:
    distances = np.linalg.norm(np.array(first)[:, None] - second, axis=2)
    return len(first) == len(second) and distances.min(axis=1).max() < _TOLERANCE


def list_alternative_outlines(outline: Polygon) -> list[Polygon]:
    """Return regular polygons with the area and centre of `outline`, stretched to its aspect ratio."""
    (low, high), polygons = get_bounds(outline), []
    for count in _CORNER_COUNTS:
        angles = (np.arange(count) - 0.5) * 2 * math.pi / count
        corners = np.column_stack([np.cos(angles), np.sin(angles)]) * (high - low)
        corners = (
            corners * math.sqrt(compute_area(outline) / compute_area(tuple(map(tuple, corners)))) + (low + high) / 2
        )
        polygons.append(tuple(map(tuple, corners.round(4).tolist())))
    return [polygon for polygon in polygons if not _are_same_points(polygon, outline)]


def replace_finishes(plate: Plate, large: Finish | None, sides: Finish | None) -> Plate:
    """Set the finish of the `large` faces and of the `sides`. None leaves those faces unchanged."""
    finishes = {face: finish for face, finish in plate.finish if face in ("all", "large", SIDES)}
    finishes |= {face: finish for face, finish in plate.finish if (large if face in LARGE_FACES else sides) is None}
    finishes |= {face: finish for face, finish in (("large", large), (SIDES, sides)) if finish is not None}
    return _replace_fields(plate, finish=_dump_finishes(finishes))


def find_symmetry_groups(outline: Polygon, sensor_count: int) -> list[np.ndarray]:
    """Return the two largest rotation or reflection groups of `outline` whose order divides `sensor_count`."""

    def create_rotations(order: int) -> np.ndarray:
        angles = 2 * math.pi * np.arange(order) / order
        return np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)

    corners = np.array(outline) - np.mean(outline, axis=0)
    reflections = np.array([np.diag([x, y]) for x in (1.0, -1.0) for y in (1.0, -1.0)])
    groups = [
        group
        for group in sorted([*map(create_rotations, _ROTATION_ORDERS), reflections], key=len, reverse=True)
        if sensor_count % len(group) == 0 and all(_are_same_points(image, corners) for image in corners @ group)
    ]
    return groups[:2] or [create_rotations(1)]


@dataclass(frozen=True, eq=False)
class LayoutFamily:
    """`plate`, reshaped to `outline`, with `count` sensors of one `size` on the sides or on one large `face`.

    Parameters in [0, 1] give the positions of `count` / |`group`| sensors. The symmetry `group` generates the rest.
    """

    plate: Plate
    outline: Polygon
    face: str
    size: Point
    count: int
    group: np.ndarray

    @property
    def dimensions(self) -> int:
        return self.count // len(self.group) * (1 if self.face == SIDES else 2)

    @cached_property
    def _usable_sides(self) -> dict[int, Side]:
        sides = enumerate(list_sides(self.outline))
        return {index: side for index, side in sides if side.length >= self.size[0] - _TOLERANCE / 2}

    @cached_property
    def _outline_fields(self) -> dict[str, Any]:
        """The fields that apply a new outline. All its sides get the most common finish of the old sides."""
        if self.outline == self.plate.outline:
            return {}
        finishes = self.plate.face_finishes
        sides = finishes[len(LARGE_FACES) :]
        by_face = {**dict(zip(LARGE_FACES, finishes, strict=False)), SIDES: max(sides, key=sides.count)}
        return {"shape": {"vertices": list(map(_format_lengths, self.outline))}, "finish": _dump_finishes(by_face)}

    def list_regular_layouts(self) -> list[np.ndarray]:
        """Return initial parameters: a grid on a large face, or equal steps along the perimeter at three phases."""
        free_count = self.count // len(self.group)
        if self.face != SIDES:
            row_size = math.ceil(math.sqrt(free_count))
            return [(np.column_stack(np.divmod(np.arange(free_count), row_size)).ravel() + 0.5) / row_size]
        lengths = np.array([side.length for side in self._usable_sides.values()])
        centres = (
            (np.cumsum(lengths) - lengths / 2 - lengths[:1] / 2) / max(lengths.sum(), _TOLERANCE) * len(self.group)
        )
        return [(phase + np.arange(free_count) / free_count) % 1 for phase in (*centres[:2], 0.5 / free_count)]

    def build_plate(self, parameters: np.ndarray) -> Plate | None:
        """Return None if sensors overlap, or extend past their face."""
        centre = np.mean(self.outline, axis=0)
        if self.face != SIDES:
            max_offset = np.max(self.outline, axis=0) - centre - np.array(self.size) / 2
            low = [0 if len(self.group) >= 4 else -1, 0 if len(self.group) >= 2 else -1]
            points = (low + parameters.reshape(-1, 2) * np.subtract(1, low)) * max_offset
        elif self._usable_sides:
            points = np.array([self._find_perimeter_point(value / len(self.group)) for value in parameters]) - centre
        else:
            return None
        points = np.concatenate(points.round(2) @ self.group)
        points = points[np.argsort(np.arctan2(points[:, 1], points[:, 0]).round(6) % (2 * math.pi), stable=True)]
        common = self.plate.sensors[0].model_dump(mode="json", include={"electronics"}, exclude_none=True)
        common["size"] = _format_lengths(self.size)
        sensors = [
            {"name": f"sensor{index}", **self._mount_sensor(point + centre), **common}
            for index, point in enumerate(points)
        ]
        try:
            return _replace_fields(self.plate, **self._outline_fields, sensors=sensors)
        except InputError:
            return None

    def _find_perimeter_point(self, fraction: float) -> Point:
        """`fraction` is of the usable sides' total length, from the centre of the first."""
        sides = list(self._usable_sides.values())
        offset = fraction * sum(side.length for side in sides)
        for side, next_side in zip(sides, sides[1:] + sides[:1], strict=True):
            if offset <= side.length / 2:
                return side.compute_point(offset)
            offset -= (side.length + next_side.length) / 2
        return sides[0].compute_point(offset)

    def _mount_sensor(self, point: np.ndarray) -> dict[str, Any]:
        """Return the `face` and `offset` fields of a sensor at `point`."""
        if self.face != SIDES:
            return {"face": self.face, "offset": _format_lengths(point)}
        index, side = max(self._usable_sides.items(), key=lambda item: item[1].compute_signed_distance(tuple(point)))
        max_offset = max(side.length - self.size[0], 0) / 2
        offset = np.clip((point - side.compute_point(0)) @ [-side.normal[1], side.normal[0]], -max_offset, max_offset)
        return {"face": side.direction_name or f"side{index}", "offset": _format_lengths((offset, 0))}


def restore_sensor_names(plate: Plate, original: Plate) -> Plate:
    """Give each sensor that has not moved its name in `original`, and so its column in existing data."""
    if plate.outline != original.outline:
        return plate
    sensors = plate.model_dump(mode="json", exclude_none=True)["sensors"]
    for sensor, (face, patch) in zip(sensors, plate.sensor_patches, strict=True):
        for name, (old_face, old_patch) in zip(original.channel_names, original.sensor_patches, strict=True):
            is_unmoved = face == old_face and _are_same_points(patch, old_patch)
            if is_unmoved and name.lower() not in [other["name"] for other in sensors]:
                sensor["name"] = name
    return _replace_fields(plate, sensors=sensors)
