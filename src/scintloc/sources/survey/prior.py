"""The prior on the position of a survey's source, in world coordinates.

The prior is flat among the poses, and uniform in ln R far outside them: its density is (1 + ρ²/s²)^(−d/2) in d
dimensions, at a distance ρ from their centre, with s their spread. The fit works in q, where ρ = s·sinh|q|.
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from scintloc.inference.quasi_random import generate_quasi_random_points, map_to_unit_vectors
from scintloc.io.surveys import Poses
from scintloc.physics.units import LENGTH
from scintloc.response.posed import compute_squared_distances
from scintloc.response.xray_tables.lookup import MAX_TABLE_DISTANCE
from scintloc.runtime.errors import InputError
from scintloc.sources.prior import DEFAULT_MAX_DISTANCE

# A thin array has the same response on both sides, but a real one has its electronics behind it.
_WEIGHT_BEHIND = 0.01
_WEIGHT_BEYOND_MAX_POLAR = 1e-4
_DEFAULT_RANGE = 3.0  # in units of the survey's extent
_PLANE_PATTERN = re.compile(r"\s*([xyz])\s*=(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Plane:
    """The plane on which the coordinate `axis` (0 to 2) equals `offset`, in mm."""

    axis: int
    offset: float

    @classmethod
    def parse(cls, text: str) -> Plane:
        if not (match := _PLANE_PATTERN.fullmatch(str(text))):
            raise InputError(f"a plane is an axis and a length, like z=0mm, not {str(text)[:40]!r}")
        return cls("xyz".index(match[1].lower()), LENGTH.parse(match[2]))


@dataclass(frozen=True)
class PriorLimits:
    """The bounds of the prior. `nearest` and `furthest` are distances from the nearest pose. None selects a default."""

    nearest: float
    furthest: float | None = None
    max_polar: float | None = None
    plane: Plane | None = None


class PositionPrior:
    """`nodes` in q, with `node_weights`, are a quadrature rule for the prior. `max_q` bounds each coordinate."""

    def __init__(self, poses: Poses, limits: PriorLimits, has_front: bool, node_count: int) -> None:
        self.poses, self.limits = poses, limits
        self.axes = [0, 1, 2]
        self.centre = poses.positions.mean(axis=0)
        if limits.plane:
            self.axes.remove(limits.plane.axis)
            self.centre[limits.plane.axis] = limits.plane.offset
        self.dimensions, self.basis = len(self.axes), np.eye(3)[self.axes]
        self._offsets = poses.positions - self.centre
        squares = np.sum(self._offsets**2, axis=1)
        extent, self.spread = math.sqrt(squares.max()), max(math.sqrt(squares.mean()), limits.nearest)
        self.furthest = limits.furthest or min(max(DEFAULT_MAX_DISTANCE, _DEFAULT_RANGE * extent), MAX_TABLE_DISTANCE)
        self.max_q = math.asinh((extent + self.furthest) / self.spread)
        max_polar = limits.max_polar or (math.pi / 2 if has_front else math.pi)
        self._normals = None if poses.rotations is None or max_polar >= math.pi else -poses.rotations[:, :, 2]
        self._min_cosine = math.cos(max_polar)
        self._log_weight_outside_view = math.log(_WEIGHT_BEYOND_MAX_POLAR if limits.max_polar else _WEIGHT_BEHIND)

        # The nodes are uniform in |q| and in direction, which approximates the prior.
        cube = generate_quasi_random_points(node_count, self.dimensions)
        radii = self.max_q * cube[:, 0]
        nodes = radii[:, None] * map_to_unit_vectors(cube[:, 1:])
        self._log_volume = 0.0
        weights = np.exp(self.compute_log_density(nodes)) * radii ** (self.dimensions - 1)
        if not weights.any():
            raise InputError("the plane lies wholly outside the range of distances from the detector")
        self._log_volume = math.log(weights.mean() * self.max_q * 2 * math.pi * (self.dimensions - 1))
        self.nodes, self.node_weights = nodes[weights > 0], weights[weights > 0] / weights.sum()

    def to_positions(self, parameters: np.ndarray) -> np.ndarray:
        """The positions (..., 3) in mm, for parameter vectors that start with q."""
        q = parameters[..., : self.dimensions]
        norm = np.minimum(_compute_norms(q), 30.0)
        return self.centre + (q * (self.spread * np.sinh(norm) / norm)[..., None]) @ self.basis

    def to_parameters(self, positions: np.ndarray) -> np.ndarray:
        """The inverse of `to_positions`."""
        offsets = (positions - self.centre)[..., self.axes] / self.spread
        norm = _compute_norms(offsets)
        return offsets * (np.arcsinh(norm) / norm)[..., None]

    def compute_distances(self, positions: np.ndarray) -> np.ndarray:
        """The distances (positions, poses)."""
        return np.sqrt(compute_squared_distances(self.poses.positions, positions)).T

    def compute_clearance(self, position: np.ndarray) -> float:
        """The distance from one `position` to the nearest pose."""
        return self.compute_distances(position[None]).min()

    def is_in_view(self, positions: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Whether each position is within the maximum polar angle of any pose. `distances` are to the poses."""
        if self._normals is None:
            return np.ones(len(positions), bool)
        heights = (positions - self.centre) @ self._normals.T - np.vecdot(self._offsets, self._normals)
        return (heights >= self._min_cosine * distances).any(axis=1)

    def compute_log_density(self, q: np.ndarray, positions: np.ndarray | None = None) -> np.ndarray:
        """ln of the density in q. Pass `positions` if `to_positions(q)` is already computed."""
        positions = self.to_positions(q) if positions is None else positions
        norm, distances = _compute_norms(q), self.compute_distances(positions)
        value = (self.dimensions - 1) * np.log(np.tanh(norm) / norm) - self._log_volume
        value += self._log_weight_outside_view * ~self.is_in_view(positions, distances)
        clearance = distances.min(axis=1)
        return np.where((clearance >= self.limits.nearest) & (clearance <= self.furthest), value, -np.inf)

    def generate_near_nodes(self, pose_indices: np.ndarray, count: int) -> np.ndarray:
        """Up to `count` values of q near each of these poses, where the response varies too fast for `nodes`."""
        cube = generate_quasi_random_points(count * len(pose_indices), 3)
        nearest = self.limits.nearest
        distances = nearest * max(min(self.spread, self.furthest) / nearest, 2.0) ** cube[:, :1]
        origins = np.resize(self.poses.positions[pose_indices], cube.shape)
        q = self.to_parameters(origins + distances * map_to_unit_vectors(cube[:, 1:]))
        return q[np.isfinite(self.compute_log_density(q))]


def _compute_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors)) + 1e-12
