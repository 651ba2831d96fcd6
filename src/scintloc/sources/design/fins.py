"""Fins: crossed, slotted walls on the lines between pixels. The search optimises each wall's height."""

import numpy as np
from scipy.optimize import minimize

from scintloc.detector.array import PixelArray
from scintloc.detector.outline import Polygon
from scintloc.physics.materials import Material
from scintloc.sources.design.absorbers import Cutout, Envelope, compute_face_z, compute_pixel_edges
from scintloc.sources.design.shadow_score import ShadowScore

MIN_HEIGHT_IN_FEATURES = 2  # a slot removes half of a wall's height


def _compute_wall_positions(detector: PixelArray, axis: int) -> np.ndarray:
    pixel_count = (detector.columns, detector.rows)[axis]
    return (np.arange(pixel_count + 1) - pixel_count / 2) * detector.spacing[axis]


def compute_half_span(detector: PixelArray, axis: int, thickness: float, feature: float) -> float:
    """Return half the length of a wall that is parallel to `axis`. It ends one feature past its last slot."""
    return float(_compute_wall_positions(detector, axis)[-1]) + max(thickness, feature) / 2 + feature


class WallShadow:
    """The transmission of the walls that are perpendicular to `axis`, for each source and line of pixels."""

    def __init__(self, score: ShadowScore, axis: int, material: Material, thickness: float) -> None:
        sources = score.sources.reshape(-1, 3)
        self.positions = _compute_wall_positions(score.detector, axis)
        self._pixel_edges, self._half_thickness = compute_pixel_edges(score.detector, axis), thickness / 2
        # Heights are measured from the plane on which the shadow falls.
        self._base_height = score.plane - compute_face_z(score.detector)
        self._source_heights = score.plane - sources[:, 2:]
        self._offsets = self.positions - sources[:, axis, None]
        secants = np.linalg.norm(sources, axis=1) / np.maximum(np.abs(sources[:, axis]), 1e-9)
        self._absorption = 1 - score.compute_transmission(material, thickness * secants)[:, None]

    def compute_transmission(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the transmission (sources, lines), and its Jacobian (sources, lines, walls) by `heights`."""
        clearances = np.maximum(self._source_heights - self._base_height - heights, 0.01 * self._source_heights)
        shadows = self._offsets * (self._base_height + heights) / clearances
        shadow_slopes = np.abs(self._offsets) * self._source_heights / clearances**2
        is_below = np.tri(len(heights) - 1, len(heights), dtype=bool)
        low, high = self._pixel_edges
        shaded, jacobian = 0.0, 0.0
        for sign, is_on_side, edges in ((1, is_below, low), (-1, ~is_below, high)):
            overlaps = (
                sign * (self.positions - edges[:, None]) + self._half_thickness + np.maximum(sign * shadows, 0)[:, None]
            )
            overlaps = np.where(is_on_side, overlaps, -np.inf)
            largest = overlaps.max(axis=2)
            shaded += np.maximum(largest, 0)
            is_active = (overlaps == largest[..., None]) & (overlaps > 0)
            jacobian += is_active * (shadow_slopes * (sign * shadows > 0))[:, None]
        loss_per_mm = self._absorption / (high - low)
        transmission = 1 - loss_per_mm * np.minimum(shaded, high - low)
        return transmission, -(loss_per_mm * (shaded < high - low))[..., None] * jacobian


def search_fins(
    score: ShadowScore,
    envelope: Envelope,
    material: Material,
    thickness: float,
    weak_fraction: float,
    steps: int,
    seed: int,
) -> Cutout:
    """Run L-BFGS-B from random heights. Walls that end too low to be cut are omitted."""
    x_walls, y_walls = shadows = [WallShadow(score, axis, material, thickness) for axis in range(2)]
    x_count, min_height = len(x_walls.positions), MIN_HEIGHT_IN_FEATURES * envelope.feature

    def compute_objective(relative_heights: np.ndarray) -> tuple[float, np.ndarray]:
        columns, x_jacobian = x_walls.compute_transmission(envelope.depth * relative_heights[:x_count])
        rows, y_jacobian = y_walls.compute_transmission(envelope.depth * relative_heights[x_count:])
        transmission = (rows[:, :, None] * columns[:, None]).astype(np.float32)
        value, d_transmission = score(transmission.reshape(*score.sources.shape[:2], -1), weak_fraction)
        d_transmission = d_transmission.reshape(transmission.shape)
        d_columns, d_rows = (rows[:, None] @ d_transmission)[:, 0], (d_transmission @ columns[..., None])[..., 0]
        return value, envelope.depth * np.append(np.tensordot(d_columns, x_jacobian), np.tensordot(d_rows, y_jacobian))

    start = np.random.default_rng(seed).random(x_count + len(y_walls.positions)) ** 2
    options = {"maxfun": steps // 4, "ftol": 1e-5}
    result = minimize(compute_objective, start, (), "L-BFGS-B", True, bounds=[(0, 1)] * len(start), options=options)
    all_heights, walls = np.minimum((result.x * envelope.depth).round(1), envelope.depth), []
    for shadow, heights in zip(shadows, np.split(all_heights, [x_count]), strict=True):
        # Each axis keeps at least two walls, to hold the others. `heights` is a view of `all_heights`.
        heights[np.argsort(heights)[-2:]] = np.maximum(np.sort(heights)[-2:], min_height)
        heights[heights < min_height] = 0
        walls.append(np.column_stack([shadow.positions, heights])[heights > 0])
    spans = [compute_half_span(score.detector, axis, thickness, envelope.feature) for axis in range(2)]
    return Cutout(
        f"{sum(map(len, walls))} fins of {thickness:g} mm {material.name}",
        compute_objective(all_heights / envelope.depth)[0],
        material,
        thickness,
        _build_boxes(walls, spans, thickness, compute_face_z(score.detector)),
        _build_outlines(walls, spans, max(thickness, envelope.feature)),
    )


def _build_boxes(walls: list[np.ndarray], spans: list[float], thickness: float, face_z: float) -> np.ndarray:
    """`walls` has rows of (position, height) for each axis. The walls perpendicular to x are one box each."""
    (x_walls, y_walls), half = walls, thickness / 2
    boxes = [(x - half, -spans[1], face_z - height, x + half, spans[1], face_z) for x, height in x_walls]
    segments = np.array([-spans[0], *(x_walls[:, :1] + [-half, half]).ravel(), spans[0]]).reshape(-1, 2)
    for y, height in y_walls:
        boxes += [(start, y - half, face_z - height, end, y + half, face_z) for start, end in segments]
        lower = x_walls[x_walls[:, 1] < height]
        boxes += [(x - half, y - half, face_z - height, x + half, y + half, face_z - other) for x, other in lower]
    return np.array(boxes)


def _build_outlines(walls: list[np.ndarray], spans: list[float], slot_width: float) -> list[Polygon]:
    """Lay the walls flat, in a column. Those perpendicular to x are slotted from the top, and the others from below."""
    outlines, y_offset = [], 0.0
    for axis in range(2):
        span = spans[1 - axis]
        for _, height in walls[axis]:
            edge = height if axis == 0 else 0.0
            corners = [(-span, edge)]
            for position, other in walls[1 - axis]:
                left, right, slot_end = position - slot_width / 2, position + slot_width / 2, min(height, other) / 2
                corners += [(left, edge), (left, slot_end), (right, slot_end), (right, edge)]
            corners += [(span, edge), (span, height - edge), (-span, height - edge)]
            outlines.append(tuple((float(x), float(y + y_offset)) for x, y in corners))
            y_offset += height + 4 * slot_width
    return outlines
