"""A geometry as flat arrays, with a uniform grid over its solids for ray casting."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scintloc.detector.solids import Geometry
from scintloc.runtime.jit import device, inline
from scintloc.transport.vectors import Vector

MEDIUM = -1  # the solid index of a point outside all solids
NO_INTERSECTION = -2  # the solid index for a ray that meets no further solid
CRYSTAL, SENSOR, COATING, ABSORBER = range(4)
FIRST_FACE, END_FACE, MATERIAL, ROLE, CHANNEL = range(5)  # columns of Scene.solids
SURFACE_TOLERANCE = 1e-7  # mm: a ray has crossed a surface once it is this far beyond it
INFINITY = 1e30

_ROLES = {"crystal": CRYSTAL, "sensor": SENSOR, "coating": COATING, "absorber": ABSORBER}
_MAX_CELLS = 2_000_000


class Scene(NamedTuple):
    planes: np.ndarray  # (faces, 4): outward normal and offset, in the order of Solid.planes
    solids: np.ndarray  # (solids, 5): see the column names above. MATERIAL indexes Geometry.materials
    grid: np.ndarray  # (4, 3): low corner, high corner, cell size, cells along each axis
    cells: np.ndarray  # for cell c, the solids that overlap it are cells[cells[c] : cells[c + 1]]


@lru_cache(maxsize=8)
def build_scene(geometry: Geometry) -> Scene:
    planes = [solid.planes for solid in geometry.solids]
    ends = np.cumsum([len(faces) for faces in planes])
    material_index = {material: index for index, material in enumerate(geometry.materials)}
    rows = [
        (end - len(faces), end, material_index[solid.material], _ROLES[solid.role], solid.channel)
        for solid, faces, end in zip(geometry.solids, planes, ends, strict=True)
    ]
    return Scene(np.concatenate(planes), np.array(rows, np.int32), *_build_grid(geometry))


def _build_grid(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    low, high = geometry.bounds
    low, high = low - 100 * SURFACE_TOLERANCE, high + 100 * SURFACE_TOLERANCE
    # Near-cubic cells, a few per solid. A flat geometry gets one layer of them.
    target_cell_count = min(4 * len(geometry.solids), _MAX_CELLS)
    sides = np.geomspace((high - low).max(), (high - low).max() / _MAX_CELLS, 200)
    candidates = np.ceil((high - low) / sides[:, None])
    counts = candidates[np.searchsorted(candidates.prod(axis=1), target_cell_count, side="right") - 1]
    size = (high - low) / counts

    first = np.clip((geometry.boxes[:, :3] - SURFACE_TOLERANCE - low) // size, 0, counts - 1).astype(int)
    spans = np.clip((geometry.boxes[:, 3:] + SURFACE_TOLERANCE - low) // size, 0, counts - 1).astype(int) - first + 1
    volumes = spans.prod(axis=1)
    solid = np.repeat(np.arange(len(volumes)), volumes)
    remainder, z = np.divmod(np.arange(len(solid)) - np.repeat(np.cumsum(volumes) - volumes, volumes), spans[solid, 2])
    x, y = np.divmod(remainder, spans[solid, 1])
    cell = np.ravel_multi_index(tuple((first[solid] + np.column_stack([x, y, z])).T), tuple(counts.astype(int)))

    total = int(counts.prod())
    starts = total + 1 + np.concatenate([[0], np.cumsum(np.bincount(cell, minlength=total))])
    cells = np.concatenate([starts, solid[np.argsort(cell, kind="stable")]]).astype(np.int32)
    return np.array([low, high, size, counts]), cells


@inline
def intersect_solid(
    scene: Scene, solid: int, x: float, y: float, z: float, ux: float, uy: float, uz: float
) -> tuple[float, float, int, int]:
    """Where the line p + t·u enters and leaves a solid, and by which rows of `planes`. A miss has enter > leave."""
    enter, leave, face_in, face_out = -INFINITY, INFINITY, -1, -1
    planes = scene.planes
    for face in range(scene.solids[solid, FIRST_FACE], scene.solids[solid, END_FACE]):
        slope = planes[face, 0] * ux + planes[face, 1] * uy + planes[face, 2] * uz
        margin = planes[face, 3] - planes[face, 0] * x - planes[face, 1] * y - planes[face, 2] * z
        if slope > 0.0:
            if margin < leave * slope:
                leave, face_out = margin / slope, face
        elif slope < 0.0:
            if margin < enter * slope:
                enter, face_in = margin / slope, face
        elif margin < 0.0:
            return INFINITY, -INFINITY, -1, -1
    return enter, leave, face_in, face_out


@inline
def intersect_slab(low: float, high: float, start: float, slope: float) -> tuple[float, float]:
    """The range of t for which start + t·speed lies between low and high."""
    if slope == 0.0:
        return (-INFINITY, INFINITY) if low <= start <= high else (INFINITY, -INFINITY)
    a, b = (low - start) / slope, (high - start) / slope
    return min(a, b), max(a, b)


@inline
def _start_traversal(grid: np.ndarray, axis: int, start: float, slope: float, t: float) -> tuple[int, float, float]:
    """Along one axis: the cell that holds the ray at t, the t at which it leaves, and the increment of t per cell."""
    index = min(max(int((start + t * slope - grid[0, axis]) / grid[2, axis]), 0), int(grid[3, axis]) - 1)
    if slope == 0.0:
        return index, INFINITY, INFINITY
    wall = grid[0, axis] + (index + (1 if slope > 0.0 else 0)) * grid[2, axis]
    return index, (wall - start) / slope, grid[2, axis] / abs(slope)


@device
def find_next_solid(
    scene: Scene, x: float, y: float, z: float, ux: float, uy: float, uz: float, t: float
) -> tuple[int, float, float, int]:
    """The first solid that the ray p + t·u is in, or meets, from t on.

    Returns the solid, the t at which the ray enters (t itself if it is already inside) and leaves it, and the face
    by which it enters. If there is none, the solid is MEDIUM and both distances are INFINITY.
    """
    grid, cells = scene.grid, scene.cells
    x0, x1 = intersect_slab(grid[0, 0], grid[1, 0], x, ux)
    y0, y1 = intersect_slab(grid[0, 1], grid[1, 1], y, uy)
    z0, z1 = intersect_slab(grid[0, 2], grid[1, 2], z, uz)
    begin, end = max(max(t, x0), max(y0, z0)), min(x1, min(y1, z1))
    best, best_enter, best_leave, best_face = MEDIUM, INFINITY, INFINITY, -1
    if begin >= end:
        return best, best_enter, best_leave, best_face

    i, wall_x, step_x = _start_traversal(grid, 0, x, ux, begin)
    j, wall_y, step_y = _start_traversal(grid, 1, y, uy, begin)
    k, wall_z, step_z = _start_traversal(grid, 2, z, uz, begin)
    nx, ny, nz = int(grid[3, 0]), int(grid[3, 1]), int(grid[3, 2])
    while 0 <= i < nx and 0 <= j < ny and 0 <= k < nz:
        cell = (i * ny + j) * nz + k
        for entry in range(cells[cell], cells[cell + 1]):
            enter, leave, face, _ = intersect_solid(scene, cells[entry], x, y, z, ux, uy, uz)
            enter = max(enter, t)
            if leave > enter + SURFACE_TOLERANCE and enter < best_enter:
                best, best_enter, best_leave, best_face = int(cells[entry]), enter, leave, face
                if enter <= t + SURFACE_TOLERANCE:
                    return best, best_enter, best_leave, best_face
        wall = min(wall_x, min(wall_y, wall_z))
        if best_enter <= wall:
            break
        if wall == wall_x:
            i, wall_x = i + int(math.copysign(1.0, ux)), wall_x + step_x
        elif wall == wall_y:
            j, wall_y = j + int(math.copysign(1.0, uy)), wall_y + step_y
        else:
            k, wall_z = k + int(math.copysign(1.0, uz)), wall_z + step_z
    return best, best_enter, best_leave, best_face


@inline
def find_next_segment(scene: Scene, position: Vector, direction: Vector) -> tuple[int, float]:
    """The region that a ray crosses next (a solid, MEDIUM or NO_INTERSECTION), and the ray's length within it."""
    (x, y, z), (ux, uy, uz) = position, direction
    solid, enter, leave, _ = find_next_solid(scene, x, y, z, ux, uy, uz, 0.0)
    if solid == MEDIUM:
        return NO_INTERSECTION, 0.0
    return (MEDIUM, enter) if enter > SURFACE_TOLERANCE else (solid, leave)


@inline
def compute_safety(scene: Scene, solid: int, position: Vector) -> float:
    """The distance from `position` to the nearest face of `solid`, or 0 in the medium."""
    if solid == MEDIUM:
        return 0.0
    planes, nearest, (x, y, z) = scene.planes, INFINITY, position
    for face in range(np.uint32(scene.solids[solid, FIRST_FACE]), np.uint32(scene.solids[solid, END_FACE])):
        margin = planes[face, 3] - planes[face, 0] * x - planes[face, 1] * y - planes[face, 2] * z
        nearest = margin if margin < nearest else nearest
    return max(nearest, 0.0)


@inline
def get_crystal_channel(scene: Scene, solid: int) -> int:
    """The channel of a crystal, or −1 for any other region."""
    return int(scene.solids[solid, CHANNEL]) if solid != MEDIUM and scene.solids[solid, ROLE] == CRYSTAL else -1


@inline
def get_material(scene: Scene, solid: int) -> int:
    return 0 if solid == MEDIUM else int(scene.solids[solid, MATERIAL])
