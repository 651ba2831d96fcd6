"""Points in a plate's plane: grids, random positions, containment tests and sensor centres. Lengths are in mm."""

import math
from collections.abc import Sequence

import numpy as np

from scintloc.detector.outline import Polygon, compute_area, compute_bounding_box, list_sides
from scintloc.detector.plate import Plate
from scintloc.response.plate_symmetry import Symmetry, compute_patch_corners


def get_bounds(polygon: Polygon) -> np.ndarray:
    """The bounding box as (2, 2): the lowest x and y, then the highest."""
    return np.reshape(compute_bounding_box(polygon), (2, 2)).T


def is_inside(polygon: Polygon, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Whether each of `points` (n, 2) is inside a convex polygon whose sides are moved outwards by `margin`."""
    return np.all([(points - side.start) @ side.normal < margin for side in list_sides(polygon)], axis=0)


def build_side_planes(polygons: Sequence[Polygon]) -> np.ndarray:
    """(polygons, sides, 3): each side's outward normal and offset. A polygon with fewer sides repeats its own."""
    planes = [[(*side.normal, np.dot(side.normal, side.start)) for side in list_sides(p)] for p in polygons]
    return np.array([np.resize(sides, (max(map(len, polygons)), 3)) for sides in planes])


def create_cell_centres(polygon: Polygon, counts: np.ndarray) -> np.ndarray:
    """The centres (n, 2) of the cells that divide the bounding box into `counts` (2,). y varies fastest."""
    low, high = get_bounds(polygon)
    return low + (np.indices(counts.astype(int).tolist()).reshape(2, -1).T + 0.5) * ((high - low) / counts)


def create_grid(polygon: Polygon, node_count: int) -> np.ndarray:
    """The centres (n, 2) of about `node_count` square cells inside a convex polygon."""
    points = create_cell_centres(
        polygon, np.ceil(np.ptp(polygon, axis=0) / math.sqrt(compute_area(polygon) / node_count))
    )
    return points[is_inside(polygon, points)]


def draw_points(polygon: Polygon, count: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform points (count, 2) in a convex polygon, by fan triangulation from its first vertex."""
    triangles = np.array([(polygon[0], *side) for side in list_sides(polygon)[1:-1]])
    areas = np.abs(np.linalg.det(triangles[:, 1:] - triangles[:, :1]))
    selected = triangles[rng.choice(len(areas), count, p=areas / areas.sum())]
    return np.einsum("nk,nka->na", rng.dirichlet(np.ones(3), count), selected)


def get_sensor_centres(plate: Plate) -> np.ndarray:
    """Each sensor's x and y, as (sensors, 2)."""
    return np.array([corners.mean(axis=0)[:2] for corners in compute_patch_corners(plate)])


def build_xy_matrix(symmetry: Symmetry) -> np.ndarray:
    """The matrix (2, 2) with which `symmetry` maps a position about the plate's centre to xy @ matrix."""
    flip = np.diag([-1.0 if axis in symmetry.flipped else 1.0 for axis in (0, 1)])
    return flip[:, ::-1] if symmetry.swapped else flip


def add_z(points: np.ndarray, z: float = 0.0) -> np.ndarray:
    """Convert `points` (n, 2) to (n, 3), at height `z`."""
    return np.insert(points, 2, z, axis=1)
