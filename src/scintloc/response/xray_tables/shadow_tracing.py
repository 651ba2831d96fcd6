"""Build the table of shadow.py, by tracing rays through the absorbers from a fixed lattice of points."""

import math
from collections.abc import Callable

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.physics.materials import Material
from scintloc.response.xray_tables.direct import interpolate_centroid
from scintloc.response.xray_tables.grid import build_lattice
from scintloc.response.xray_tables.shadow import (
    FLATNESS,
    LEVELS,
    MIN_HEIGHT,
    RATIO_1,
    RATIO_2,
    RATIO_3,
    RATIO_NODES,
    interpolate_transmission,
)
from scintloc.runtime.jit import inline, kernel
from scintloc.runtime.threads import map_ranges

_PROBES, _PROBE_POINTS = 144, 987
_POINTS = 144
_ROTATION_STEP = 0.003  # rad
_MIN_SIDE_FRACTION = 0.003  # of the photons that enter by the face
_STEPS_PER_PIXEL = 10
_MAX_NODES, _MAX_ENTRIES = 401, 47_000_000
_F32 = np.float32


@inline
def _may_cross(
    boxes: np.ndarray,
    box: int,
    x: float,
    y: float,
    half_size: np.ndarray,
    row_half_width: float,
    u: np.ndarray,
    cone: float,
) -> bool:
    """Whether a ray within `cone` of `u` can meet a box, from a crystal or a row of them (`row_half_width` > 0)."""
    max_square_distance = 0.0
    for axis in range(3):
        centre = x if axis == 0 else y if axis == 1 else 0.0
        max_square_distance += max(abs(boxes[box, axis] - centre), abs(boxes[box, axis + 3] - centre)) ** 2
    enter, leave = 0.0, 1e30
    for axis in range(3):
        centre = x if axis == 0 else y if axis == 1 else 0.0
        margin = half_size[axis] * (1.0 + min(cone * math.sqrt(max_square_distance), 1.0)) + (
            row_half_width if axis == 0 else 0.0
        )
        inverse_step = 1.0 / (u[axis] + 1e-12)
        a, b = (
            (boxes[box, axis] - margin - centre) * inverse_step,
            (boxes[box, axis + 3] + margin - centre) * inverse_step,
        )
        enter, leave = max(enter, min(a, b)), min(leave, max(a, b))
    return enter < leave


@kernel
def trace_shadows(
    boxes: np.ndarray,
    mu: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    columns: int,
    half_size: np.ndarray,
    unit_points: np.ndarray,
    crystal_mu: float,
    layer_depths: np.ndarray,
    centroids: np.ndarray,
    directions: np.ndarray,
    ratios: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the transmission through `boxes` (low and high corners) to out[pixel, direction, distance].

    It is averaged over the lines, whose attenuation is mu[box, line], and over the absorption points in a crystal of
    attenuation `crystal_mu`. `ratios` are ascending height ratios, per mm of the absorbers' height. Photons enter by
    the face, and at the array's edge by a crystal's side too: `layer_depths` is the optical depth of the layers over
    each axis' faces.
    """
    count, lines = len(unit_points), len(weights)
    start, inverse_steps = np.empty((3, 3, count), _F32), np.empty((3, len(ratios), 4, count), _F32)
    path, depth = np.empty(count, _F32), np.empty((lines, count), _F32)
    in_row, in_pixel = np.empty(len(boxes), np.int64), np.empty(len(boxes), np.int64)
    inverse_distances, entering, face_weights = np.empty(len(ratios)), np.empty(3), np.empty(3)
    rows = len(centres) // columns
    for direction in range(len(directions)):
        u = directions[direction]
        for node in range(len(ratios)):
            inverse_distances[node] = ratios[node] * (abs(u[2]) + MIN_HEIGHT)
        cone = inverse_distances[-1]
        for axis in range(3):
            cosine = max(abs(u[axis]), 1e-3)
            absorbed = -math.expm1(-2.0 * half_size[axis] * crystal_mu / cosine)
            entering[axis] = cosine / half_size[axis] * absorbed * math.exp(-min(layer_depths[axis] / cosine, 30.0))
            _sample_absorption_points(
                unit_points, half_size, crystal_mu, u, axis, inverse_distances, start[axis], inverse_steps[axis]
            )
        # Photons also enter through the gaps between crystals. Shifting the points to the true mean corrects for that.
        face_weights[0], face_weights[1], face_weights[2] = entering[0] / columns, entering[1] / rows, entering[2]
        for axis in range(3):
            mean = 0.0
            for face in range(3):
                for point in range(count):
                    mean += face_weights[face] * start[face, axis, point]
            shift = interpolate_centroid(centroids, u, axis) - mean / (
                count * (face_weights[0] + face_weights[1] + face_weights[2])
            )
            for face in range(3):
                for point in range(count):
                    start[face, axis, point] += shift
        row_boxes = 0
        for pixel in range(len(centres)):
            x, y = centres[pixel, 0], centres[pixel, 1]
            if pixel % columns == 0:
                row_boxes = 0
                for box in range(len(boxes)):
                    if _may_cross(boxes, box, 0.0, y, half_size, -x, u, 1e30):
                        in_row[row_boxes] = box
                        row_boxes += 1
            pixel_boxes = 0
            for entry in range(row_boxes):
                if _may_cross(boxes, in_row[entry], x, y, half_size, 0.0, u, cone):
                    in_pixel[pixel_boxes] = in_row[entry]
                    pixel_boxes += 1
            face_weights[0] = entering[0] * (pixel % columns == (columns - 1 if u[0] > 0.0 else 0))
            face_weights[1] = entering[1] * (pixel // columns == (rows - 1 if u[1] > 0.0 else 0))
            face_weights[2] = entering[2]
            for node in range(len(inverse_distances)):
                if pixel_boxes == 0:
                    out[pixel, direction, node] = 1.0
                    continue
                end = _F32(1.0 / max(inverse_distances[node], 1e-30))
                transmitted = total_weight = 0.0
                for axis in range(3):
                    if face_weights[axis] < _MIN_SIDE_FRACTION * face_weights[2]:
                        continue
                    for line in range(lines):
                        for point in range(count):
                            depth[line, point] = 0.0
                    for entry in range(pixel_boxes):
                        box = in_pixel[entry]
                        _compute_box_paths(boxes, box, x, y, start[axis], inverse_steps[axis], node, end, path)
                        for line in range(lines):
                            rate = _F32(mu[box, line])
                            for point in range(count):
                                depth[line, point] += rate * path[point]
                    for line in range(lines):
                        transmitted += face_weights[axis] * weights[line] * _compute_mean_transmission(depth, line)
                    total_weight += face_weights[axis]
                out[pixel, direction, node] = transmitted / total_weight


@inline
def _sample_absorption_points(
    unit_points: np.ndarray,
    half_size: np.ndarray,
    crystal_mu: float,
    u: np.ndarray,
    normal_axis: int,
    inverse_distances: np.ndarray,
    start: np.ndarray,
    inverse_steps: np.ndarray,
) -> None:
    """The absorption points of photons that enter by the face normal to `normal_axis`, and their rays to the source."""
    normal_mu = crystal_mu / max(abs(u[normal_axis]), 0.2)
    for point in range(len(unit_points)):
        for other in range(2):
            axis = (normal_axis + 1 + other) % 3
            start[axis, point] = (2 * unit_points[point, other] - 1) * half_size[axis]
        below_face = (
            -math.log1p(unit_points[point, 2] * math.expm1(-2.0 * half_size[normal_axis] * normal_mu)) / normal_mu
        )
        start[normal_axis, point] = math.copysign(half_size[normal_axis], u[normal_axis]) - math.copysign(
            below_face, u[normal_axis]
        )
        for node in range(len(inverse_distances)):
            length = 0.0
            for axis in range(3):
                step = u[axis] - start[axis, point] * inverse_distances[node]
                inverse_steps[node, axis, point] = 1.0 / (step + 1e-12)
                length += step * step
            inverse_steps[node, 3, point] = math.sqrt(length)


@inline
def _minimum(a: _F32, b: _F32) -> _F32:
    return a if a < b else b


@inline
def _maximum(a: _F32, b: _F32) -> _F32:
    return a if a > b else b


@inline
def _compute_box_paths(
    boxes: np.ndarray,
    box: int,
    x: float,
    y: float,
    start: np.ndarray,
    inverse_steps: np.ndarray,
    node: int,
    end: _F32,
    path: np.ndarray,
) -> None:
    x0, y0, z0 = _F32(boxes[box, 0] - x), _F32(boxes[box, 1] - y), _F32(boxes[box, 2])
    x1, y1, z1 = _F32(boxes[box, 3] - x), _F32(boxes[box, 4] - y), _F32(boxes[box, 5])
    for point in range(len(path)):
        ax, bx = (
            (x0 - start[0, point]) * inverse_steps[node, 0, point],
            (x1 - start[0, point]) * inverse_steps[node, 0, point],
        )
        ay, by = (
            (y0 - start[1, point]) * inverse_steps[node, 1, point],
            (y1 - start[1, point]) * inverse_steps[node, 1, point],
        )
        az, bz = (
            (z0 - start[2, point]) * inverse_steps[node, 2, point],
            (z1 - start[2, point]) * inverse_steps[node, 2, point],
        )
        enter = _maximum(_maximum(_minimum(ax, bx), _minimum(ay, by)), _maximum(_minimum(az, bz), _F32(0.0)))
        leave = _minimum(_minimum(_maximum(ax, bx), _maximum(ay, by)), _minimum(_maximum(az, bz), end))
        path[point] = _maximum(leave - enter, _F32(0.0)) * inverse_steps[node, 3, point]


@inline
def _compute_mean_transmission(depth: np.ndarray, line: int) -> float:
    """The mean of exp(−depth), as (1 / Taylor series of exp(depth/16))¹⁶, which vectorises, unlike exp."""
    total = _F32(0.0)
    for point in range(depth.shape[1]):
        x = _minimum(depth[line, point], _F32(40.0)) * _F32(1 / 16)
        value = _F32(1.0) / (_F32(1.0) + x * (_F32(1.0) + x * (_F32(1 / 2) + x * (_F32(1 / 6) + x * _F32(1 / 24)))))
        value *= value
        value *= value
        value *= value
        total += value * value
    return total / depth.shape[1]


def build_shadow_table(
    detector: PixelArray, mu: dict[Material, np.ndarray], weights: np.ndarray, centroids: np.ndarray
) -> tuple[np.ndarray, float, float, tuple[float, float]]:
    """Return the shadow table, the absorbers' height, the table's maximum and its errors.

    `mu` is by line. `centroids` are the direct term's mean first interactions, averaged over the lines.
    """
    boxes = np.ascontiguousarray(detector.geometry.boxes[-len(detector.absorbers) :])
    box_mu = np.array([mu[box.material] for box in detector.absorbers])
    # A cylinder is approximated by a box of the same cross-sectional area.
    width_factor = 1.0 if detector.shape == "box" else math.sqrt(math.pi) / 2
    half_size = np.array([detector.size[0] * width_factor, detector.size[1] * width_factor, detector.thickness]) / 2
    height = max(np.abs(boxes[:, [2, 5]]).max(), half_size.max())
    ideal_nodes = 2 / FLATNESS * (1 + FLATNESS) * height * _STEPS_PER_PIXEL / min(detector.size)
    max_nodes = math.sqrt(_MAX_ENTRIES / (2 * RATIO_NODES * detector.channel_count))
    nodes = int(min(max(ideal_nodes, 101), _MAX_NODES, max_nodes)) | 1

    # Invert (x, y) / (|z| + FLATNESS). Nodes past the horizon repeat it.
    flat = np.stack(np.meshgrid(*[np.linspace(-1, 1, nodes) / FLATNESS] * 2, indexing="ij"), axis=-1)
    square = np.sum(flat**2, axis=-1, keepdims=True)
    z = (np.sqrt(np.maximum(1 + square * (1 - FLATNESS**2), 0)) - square * FLATNESS) / (1 + square)
    z = np.maximum(z, 1e-3)
    upward = np.concatenate([flat * (z + FLATNESS), z], axis=-1)
    upward /= np.linalg.norm(upward, axis=-1, keepdims=True)
    directions = np.concatenate([upward * [1, 1, -1], upward])

    ratios = np.array([0, RATIO_1, RATIO_2, RATIO_3]) / height
    crystal_mu = float(np.exp(weights @ np.log(mu[detector.scintillator])))
    table = np.empty((2 * nodes, detector.channel_count, nodes, RATIO_NODES), _F32)
    side, face = (
        -math.log(
            weights @ np.exp(-sum((mu[layer.material] * layer.thickness for layer in layers), 0 * weights)) + 1e-30
        )
        for layers in (detector.wrapping, detector.window)
    )
    layer_depths = np.array([side, side, face])

    def trace(points: int, directions: np.ndarray, ratios: np.ndarray, out: np.ndarray) -> None:
        layout = detector.pixel_centres, detector.columns, half_size
        trace_shadows(
            boxes,
            box_mu,
            weights,
            *layout,
            build_lattice(points),
            crystal_mu,
            layer_depths,
            centroids,
            directions,
            ratios,
            out,
        )

    label = "Tracing the absorbers' shadows"
    map_ranges(lambda row, _: trace(_POINTS, directions[row], ratios, table[row]), 2 * nodes, 1, label=label)
    max_value = max(float(table.max()), 1e-30)
    table *= LEVELS / max_value
    levels = np.rint(table, out=table).astype(np.uint16).transpose(1, 0, 2, 3)
    shadow = np.ascontiguousarray(levels).reshape(-1, 2, nodes, nodes, RATIO_NODES)
    return shadow, height, max_value, _estimate_table_errors(shadow, height, max_value, trace)


@kernel
def _interpolate_probes(shadow: np.ndarray, height: float, offsets: np.ndarray, out: np.ndarray) -> None:
    for pixel in range(len(out)):
        for probe in range(len(offsets)):
            x, y, z = offsets[probe, 0], offsets[probe, 1], offsets[probe, 2]
            out[pixel, probe] = interpolate_transmission(shadow, height, pixel, x, y, z)


def _estimate_table_errors(
    shadow: np.ndarray, height: float, max_value: float, trace: Callable[..., None]
) -> tuple[float, float]:
    """Compare the table with finer tracing, for sources in front.

    Returns the upper quartile of the RMS error over the mean, and the 90% quantile of the angular bias that this error
    causes in a fitted direction.
    """
    unit_points = build_lattice(_PROBES)
    cosine, angle = unit_points[:, 0], 2 * math.pi * unit_points[:, 1]
    sine = np.sqrt(1 - cosine**2)
    directions = np.column_stack([sine * np.cos(angle), sine * np.sin(angle), -cosine])
    ratios = np.array([RATIO_1 / 2 / height])
    traced = np.empty((len(shadow), _PROBES, 1), _F32)
    trace(_PROBE_POINTS, directions, ratios, traced)

    def interpolate(vectors: np.ndarray) -> np.ndarray:
        values = np.empty((len(shadow), _PROBES))
        _interpolate_probes(shadow, height, vectors / (ratios * (cosine[:, None] + MIN_HEIGHT)), values)
        return values.T * max_value / LEVELS

    table, reference = interpolate(directions), traced[..., 0].T
    errors = np.sqrt(np.mean((table - reference) ** 2, axis=1)) / (reference.mean(axis=1) + 1e-30)
    # One least-squares step gives the rotation that best explains the error.
    azimuthal = np.column_stack([-np.sin(angle), np.cos(angle), 0 * angle])
    rotations = _ROTATION_STEP * azimuthal, _ROTATION_STEP * np.cross(directions, azimuthal)
    slopes = np.stack(
        [interpolate(directions + rotation) - interpolate(directions - rotation) for rotation in rotations], axis=1
    ) / (2 * _ROTATION_STEP)
    information = slopes @ slopes.transpose(0, 2, 1) + np.eye(2)  # gives zero rotation where there is no shadow
    offsets = np.linalg.solve(information, slopes @ (reference - table)[..., None])
    return float(np.quantile(errors, 0.75)), float(np.quantile(np.linalg.norm(offsets, axis=(1, 2)), 0.9))
