"""The direct term: photons whose first interaction is in a pixel's crystal, ray-traced deterministically.

Absorbers are handled in shadow.py. The remaining geometry is periodic and mirror-symmetric, so the rays from one
corner pixel apply to every pixel, and one quadrant of directions applies to all four.
"""

import math

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.response.xray_tables.grid import (
    build_lattice,
    build_quadrant_directions,
    compute_azimuth,
    compute_elevation,
    find_node,
)
from scintloc.runtime.jit import inline, kernel
from scintloc.runtime.threads import map_ranges
from scintloc.transport.scene import MATERIAL, MEDIUM, Scene, build_scene, find_next_solid, intersect_solid

ELEVATIONS, AZIMUTHS = 65, 10
_FRONT_RAYS, _SIDE_RAYS = 610, 144
_MIN_RAY_WEIGHT = 1e-7


@inline
def approximate_solid_angle(dx: float, dy: float, dz: float, side: float, softening: float) -> float:
    """A pixel's approximate solid angle, √(cos²θ + side) / d². Tables hold the ratio to it, which varies slowly."""
    square = dx * dx + dy * dy + dz * dz + softening
    return math.sqrt(dz * dz / square + side) / square


@kernel
def _trace_direction(
    scene: Scene,
    mu: np.ndarray,
    direction: np.ndarray,
    rays: np.ndarray,
    corner: np.ndarray,
    area: np.ndarray,
    centroid: np.ndarray,
) -> None:
    """Compute the effective `area` (lines, rows, columns) for a far source, and the mean first interaction (lines, 3).

    A ray from the corner pixel towards the source is attenuated in each cell that it crosses. The pixel with i rows
    and j columns between it and the source has the losses of all cells up to (i, j): the caller sums them.
    """
    lines, rows, columns = area.shape
    per_pixel = len(scene.solids) // (rows * columns)
    ux, uy, uz = direction[0], direction[1], direction[2]
    weight, surviving = np.empty(lines), np.empty(lines)
    depth, total = np.empty(lines), np.empty(lines)
    for line in range(lines):
        total[line] = 1e-300
    for ray in range(len(rays)):
        x, y, z = corner[0] + rays[ray, 0], corner[1] + rays[ray, 1], rays[ray, 2]
        enter, leave, _, _ = intersect_solid(scene, 0, x, y, z, ux, uy, uz)
        projected_area = rays[ray, 3] * direction[int(rays[ray, 4])]
        if leave <= enter or projected_area == 0.0:
            continue
        for line in range(lines):
            crystal_mu = mu[line, scene.solids[0, MATERIAL]]
            absorbed = -math.expm1(-crystal_mu * (leave - enter))
            weight[line] = surviving[line] = abs(projected_area) * absorbed
            depth[line] = leave - (1.0 / crystal_mu - (leave - enter) * (1.0 - absorbed) / absorbed)
            area[line, 0, 0] += weight[line]
        t, max_weight = leave, 1.0
        while max_weight > _MIN_RAY_WEIGHT:
            solid, enter, t, _ = find_next_solid(scene, x, y, z, ux, uy, uz, t)
            if solid == MEDIUM:
                break
            row, column = solid // per_pixel // columns, solid // per_pixel % columns
            max_weight = 0.0
            for line in range(lines):
                lost = -weight[line] * math.expm1(-mu[line, scene.solids[solid, MATERIAL]] * (t - enter))
                weight[line] -= lost
                area[line, row, column] -= lost
                surviving[line] -= lost * (rows - row) * (columns - column) / (rows * columns)
                max_weight = max(max_weight, weight[line])
        for line in range(lines):
            total[line] += max(surviving[line], 0.0)
            for axis in range(3):
                centroid[line, axis] += max(surviving[line], 0.0) * (rays[ray, axis] + depth[line] * direction[axis])
    for line in range(lines):
        for axis in range(3):
            centroid[line, axis] /= total[line]


def _build_face_rays(detector: PixelArray, z_sign: float) -> np.ndarray:
    """Points on the three source-side faces of a crystal's bounding box: x, y, z, area and normal axis."""
    low, high = detector.geometry.boxes[0].reshape(2, 3)
    size = high - low
    faces = []
    for axis, count in enumerate((_SIDE_RAYS, _SIDE_RAYS, _FRONT_RAYS)):
        # A many-sided prism does not fill its bounding box, so every face needs more rays.
        count = count if detector.shape == "box" else 2584
        points = np.insert(build_lattice(count)[:, :2] - 0.5, axis, 0.5 * (z_sign if axis == 2 else 1), axis=1) * size
        faces.append(np.column_stack([points, np.full(count, size.prod() / size[axis] / count), np.full(count, axis)]))
    return np.concatenate(faces)


def compute_effective_areas(detector: PixelArray, mu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Areas (elevations, azimuths, lines, pixels) in mm², and centroids (elevations, azimuths, lines, 3)."""
    scene = build_scene(detector.geometry)
    directions = build_quadrant_directions(ELEVATIONS, AZIMUTHS)
    rays = {sign: _build_face_rays(detector, sign) for sign in (-1.0, 1.0)}
    corner = detector.pixel_centres[0]
    areas = np.empty((ELEVATIONS, AZIMUTHS, len(mu), detector.channel_count), np.float32)
    centroids = np.zeros((ELEVATIONS, AZIMUTHS, len(mu), 3))

    def trace(elevation_index: int, _: int) -> None:
        for node, direction in enumerate(directions[elevation_index]):
            losses = np.zeros((len(mu), detector.rows, detector.columns))
            _trace_direction(
                scene,
                mu,
                direction,
                rays[math.copysign(1, direction[2])],
                corner,
                losses,
                centroids[elevation_index, node],
            )
            areas[elevation_index, node] = np.maximum(losses.cumsum(1).cumsum(2)[:, ::-1, ::-1], 0).reshape(len(mu), -1)

    map_ranges(trace, ELEVATIONS, 1, label="Tracing the direct beam")
    return areas, centroids


@inline
def _interpolate_bilinear(
    table: np.ndarray, i: int, j: int, di: float, dj: float, line: int, column_index: int
) -> float:
    below = (1.0 - dj) * table[i, j, line, column_index] + dj * table[i, j + 1, line, column_index]
    above = (1.0 - dj) * table[i + 1, j, line, column_index] + dj * table[i + 1, j + 1, line, column_index]
    return below + di * (above - below)


@inline
def _find_nodes(x: float, y: float, z: float) -> tuple[int, int, float, float]:
    i, di = find_node(compute_elevation(x, y, z) * (ELEVATIONS - 1), ELEVATIONS)
    j, dj = find_node(compute_azimuth(x, y) * (AZIMUTHS - 1), AZIMUTHS)
    return i, j, di, dj


@inline
def interpolate_centroid(centroids: np.ndarray, u: np.ndarray, axis: int) -> float:
    """The `axis` coordinate of the first line's mean first interaction, for a far source in the direction `u`."""
    i, j, di, dj = _find_nodes(abs(u[0]), abs(u[1]), u[2])
    return _interpolate_bilinear(centroids, i, j, di, dj, 0, axis) * (math.copysign(1.0, u[axis]) if axis < 2 else 1.0)


@kernel
def fill_direct_table(
    ratios: np.ndarray,
    centroids: np.ndarray,
    strengths: np.ndarray,
    medium_mu: np.ndarray,
    centres: np.ndarray,
    columns: int,
    size: tuple[float, float],
    side: float,
    softening: float,
    sources: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the direct term over the solid angle to out[source, pixel]. `ratios` are areas over √(cos²θ + side).

    `strengths` already include each line's attenuation between the source and the origin.
    """
    rows = len(centres) // columns
    pixel_size = max(size[0], size[1])
    for source in range(len(sources)):
        sx, sy, sz = sources[source, 0], sources[source, 1], sources[source, 2]
        distance = math.sqrt(sx * sx + sy * sy + sz * sz)
        for pixel in range(len(centres)):
            dx, dy = sx - centres[pixel, 0], sy - centres[pixel, 1]
            row, column = pixel // columns, pixel % columns
            mirrored = (row if dy >= 0.0 else rows - 1 - row) * columns + (
                column if dx >= 0.0 else columns - 1 - column
            )
            dx, dy = abs(dx), abs(dy)
            i, j, di, dj = _find_nodes(dx, dy, sz)
            # At short range the pixel's width matters: use two-point Gauss quadrature along each side.
            points = 4 if dx * dx + dy * dy + sz * sz < (40.0 * pixel_size) ** 2 else 1
            spread = 0.0 if points == 1 else 0.5 / math.sqrt(3.0)
            value = 0.0
            for line in range(len(strengths)):
                cx = dx - _interpolate_bilinear(centroids, i, j, di, dj, line, 0)
                cy = dy - _interpolate_bilinear(centroids, i, j, di, dj, line, 1)
                cz = sz - _interpolate_bilinear(centroids, i, j, di, dj, line, 2)
                shape = 0.0
                for point in range(points):
                    px, py = cx + spread * size[0] * (2 * (point & 1) - 1), cy + spread * size[1] * ((point & 2) - 1)
                    shape += approximate_solid_angle(px, py, cz, side, 1e-4 * pixel_size * pixel_size)
                a, b, da, db = _find_nodes(cx, cy, cz)
                extra_path = math.sqrt(cx * cx + cy * cy + cz * cz) - distance
                arriving = strengths[line] * math.exp(min(-medium_mu[line] * extra_path, 50.0))
                value += arriving * shape / points * _interpolate_bilinear(ratios, a, b, da, db, line, mirrored)
            out[source, pixel] = value / approximate_solid_angle(dx, dy, sz, side, softening)
