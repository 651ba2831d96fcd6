"""A coded mask: a sheet of square cells, each open or closed, in front of an array.

Every second line between cells is a rib across the whole sheet. Each cell touches two ribs, so any pattern is
connected. The search relaxes a cell's opening to [0, 1], which makes the shadow linear in the cells.
"""

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.optimize import minimize

from scintloc.detector.outline import Polygon
from scintloc.physics.materials import Material
from scintloc.sources.design.absorbers import DECIMALS, Cutout, Envelope, compute_face_z, compute_pixel_edges
from scintloc.sources.design.shadow_score import ShadowScore

MAX_CELLS = 128  # along a side
# Every binary pattern is a local minimum, so the penalty on partly open cells starts negative and rises gradually.
_PENALTY_SCHEDULE = (-16.0, -8.0, -4.0, -2.0, -1.0, 1.0)
_RELAXED_WEAK_FRACTION = 0.5  # with fewer counts, all relaxed patterns are equally ambiguous and the gradient vanishes
_CORNER_PATH_FRACTIONS = np.arange(0.125, 1, 0.25)  # of the full path through the sheet


def count_cells(envelope: Envelope, cell_size: float) -> int:
    """Return the even number of cells that fit across the sheet, inside a frame two features wide."""
    return 2 * int((envelope.width - 3 * envelope.feature) / cell_size / 2 + 1e-9)


def compute_strip_edges(cell_count: int, cell_size: float, feature: float) -> np.ndarray:
    """Return the edges of the 2·`cell_count` + 1 strips across a sheet, which alternate between lines and cells."""
    lines = (np.arange(cell_count + 1) - cell_count / 2) * cell_size
    edges = (lines[:, None] + np.array([-0.5, 0.5]) * feature).ravel()
    edges[[0, -1]] += -feature, feature
    return edges.round(DECIMALS)


def compute_solid_strips(closed: np.ndarray) -> np.ndarray:
    """Return whether each (y strip, x strip) is metal. A line beside a closed cell is, so no parts meet at a point."""
    solid = np.zeros(2 * np.array(closed.shape) + 1, bool)
    solid[1::2, 1::2] = closed
    solid = binary_dilation(solid, np.ones((3, 3)))
    solid[::4] = solid[:, ::4] = True
    return solid


class MaskShadow:
    """The transmission of a sheet, for each source and pixel.

    A pixel projects onto the sheet as a rectangle, so the transmission is (y overlaps) · (open cells) · (x overlaps)ᵀ.
    """

    def __init__(
        self, score: ShadowScore, material: Material, thickness: float, depth: float, edges: np.ndarray
    ) -> None:
        sources = score.sources.reshape(-1, 3)
        sheet_z = compute_face_z(score.detector) - depth + thickness / 2
        ray_fractions = np.clip((sheet_z - score.plane) / (sources[:, 2] - score.plane), 0, 0.99)[:, None]
        path_lengths = thickness * np.linalg.norm(sources, axis=1) / np.abs(sources[:, 2])
        self._absorption = 1 - score.compute_transmission(material, path_lengths)[:, None, None]
        # For an oblique beam the thickness widens every line, in proportion to the opacity of its corners.
        corner_transmission = score.compute_transmission(material, np.outer(path_lengths, _CORNER_PATH_FRACTIONS))
        opacity = np.maximum(1 - 2 * corner_transmission.mean(axis=1), 0)
        self._overlaps = []
        for axis in (1, 0):
            start, end = (
                (side + ray_fractions * (sources[:, axis, None] - side))[..., None].astype(np.float32)
                for side in compute_pixel_edges(score.detector, axis)
            )
            widening = np.minimum(np.abs(sources[:, axis] / sources[:, 2]) * thickness * opacity, edges[2] - edges[1])
            apparent_edges = (edges + np.outer(widening, np.resize([-0.5, 0.5], len(edges)))).astype(np.float32)
            self._overlaps.append(np.diff(np.clip(apparent_edges[:, None], start, end)) / (end - start))
        self._shape = (*score.sources.shape[:2], -1)
        # A cell includes half of the line between it and its neighbour. Ribs belong to no cell.
        cells = np.arange(len(edges) // 2 - 1)
        membership = np.zeros((len(edges) - 1, len(cells)), np.float32)
        membership[2 * cells + 1, cells] = 1
        membership[cells // 2 * 4 + 2, cells] = 0.5
        self._rows, self._columns = (overlaps @ membership for overlaps in self._overlaps)
        self._closed_transmission = self.compute_transmission(np.ones((len(membership),) * 2, bool))

    def compute_transmission(self, solid: np.ndarray) -> np.ndarray:
        """`solid` is a binary sheet, from `compute_solid_strips`."""
        rows, columns = self._overlaps
        return (1 - self._absorption * (rows @ solid.astype(np.float32) @ columns.mT)).reshape(self._shape)

    def compute_relaxed_transmission(self, openings: np.ndarray) -> np.ndarray:
        """`openings` is (cells, cells), from 0 for closed to 1 for open."""
        by_row = (self._rows.reshape(-1, len(openings)) @ openings.astype(np.float32)).reshape(self._rows.shape)
        return self._closed_transmission + (self._absorption * (by_row @ self._columns.mT)).reshape(self._shape)

    def backpropagate_gradient(self, d_transmission: np.ndarray) -> np.ndarray:
        """Convert a gradient by the relaxed transmission to one by the openings."""
        source_count, row_count, cell_count = self._rows.shape
        by_row = (d_transmission.reshape(source_count, row_count, -1) * self._absorption) @ self._columns
        return self._rows.reshape(-1, cell_count).T @ by_row.reshape(-1, cell_count)


def search_mask(
    score: ShadowScore,
    envelope: Envelope,
    material: Material,
    thickness: float,
    weak_fraction: float,
    steps: int,
    seed: int,
    cell_size: float,
) -> Cutout:
    """Run L-BFGS-B from a random relaxed pattern. Then flip single cells of the binary sheet, greedily."""
    cell_count = count_cells(envelope, cell_size)
    edges = compute_strip_edges(cell_count, cell_size, envelope.feature)
    shadow = MaskShadow(score, material, thickness, envelope.depth, edges)

    def compute_objective(openings: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        transmission = shadow.compute_relaxed_transmission(openings.reshape(cell_count, cell_count))
        value, d_transmission = score(transmission, _RELAXED_WEAK_FRACTION)
        # The scale makes a cell's gradient about 1, as the optimiser's first step assumes.
        gradient = shadow.backpropagate_gradient(d_transmission).ravel() * openings.size + penalty * (1 - 2 * openings)
        return value * openings.size + penalty * float(openings @ (1 - openings)), gradient

    def score_pattern(closed: np.ndarray) -> float:
        return score(shadow.compute_transmission(compute_solid_strips(closed)), weak_fraction)[0]

    generator = np.random.default_rng(seed)
    openings, bounds = generator.uniform(0.1, 0.9, cell_count**2), [(0, 1)] * cell_count**2
    options = {"maxfun": steps // len(_PENALTY_SCHEDULE), "ftol": 1e-5}
    for penalty in _PENALTY_SCHEDULE:
        openings = minimize(compute_objective, openings, (penalty,), "L-BFGS-B", True, bounds=bounds, options=options).x
    closed = openings.reshape(cell_count, cell_count) < 0.5
    best = score_pattern(closed)
    for index in np.resize(generator.permutation(closed.size), 2 * min(steps, closed.size)):
        closed.flat[index] ^= True
        value = score_pattern(closed)
        closed.flat[index] ^= value >= best
        best = min(best, value)
    solid, front = compute_solid_strips(closed), compute_face_z(score.detector) - envelope.depth
    boxes = [(x0, y0, front, x1, y1, front + thickness) for x0, y0, x1, y1 in split_into_rectangles(solid, edges)]
    label = f"mask of {cell_size:g} mm cells in {thickness:g} mm {material.name}"
    return Cutout(label, best, material, thickness, np.array(boxes), trace_outlines(solid, edges))


def split_into_rectangles(solid: np.ndarray, edges: np.ndarray) -> list[tuple[float, float, float, float]]:
    """Cover the metal with disjoint rectangles (x0, y0, x1, y1). Each is extended greedily in x, and then in y."""
    remaining, rectangles = np.pad(solid, (0, 1)), []
    for row, column in np.argwhere(solid):
        if remaining[row, column]:
            right = column + np.argmin(remaining[row, column:])
            top = row + np.argmin(remaining[row:, column:right].all(axis=1))
            remaining[row:top, column:right] = False
            rectangles.append((edges[column], edges[row], edges[right], edges[top]))
    return rectangles


def trace_outlines(solid: np.ndarray, edges: np.ndarray) -> list[Polygon]:
    """Return the closed cutting paths, with the metal on their left: the holes first, and the sheet's edge last."""
    padded, successors = np.pad(solid, 1), {}
    for roll, start, end in (
        ((1, 0), (0, 0), (1, 0)),
        ((0, -1), (1, 0), (1, 1)),
        ((-1, 0), (1, 1), (0, 1)),
        ((0, 1), (0, 1), (0, 0)),
    ):
        for row, column in np.argwhere(solid & ~np.roll(padded, roll, (0, 1))[1:-1, 1:-1]).tolist():
            successors[column + start[0], row + start[1]] = column + end[0], row + end[1]
    loops = []
    while successors:
        path = [next(iter(successors))]
        while (vertex := successors.pop(path[-1])) != path[0]:
            path.append(vertex)
        points = np.array(path)
        corners = points[np.all(np.roll(points, 1, axis=0) != np.roll(points, -1, axis=0), axis=1)]
        loops.append(tuple(map(tuple, edges[corners].tolist())))
    return loops[::-1]
