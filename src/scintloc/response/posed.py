"""An array's response at known poses, for source positions in world coordinates."""

import math
from functools import lru_cache

import numpy as np

from scintloc.inference.quasi_random import map_to_unit_vectors
from scintloc.io.surveys import Poses
from scintloc.response.base import Response
from scintloc.response.xray_tables.grid import build_lattice
from scintloc.response.xray_tables.lookup import MAX_TABLE_DISTANCE, MIN_TABLE_DISTANCE
from scintloc.runtime.jit import kernel

TABLE_ERROR = 0.005  # the relative error of the tables' total, between one position and another
_DIRECTION_COUNT, _DISTANCE_COUNT = 233, 128
_FAR_FIELD = 1000.0  # mm
# Values interpolated at once. The allocator returns larger temporaries to the system, so each call has page faults.
_BLOCK_SIZE = 12_000


@kernel
def compute_squared_distances(origins: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The squared distances (origins, points) between the rows of two arrays of positions."""
    squares = np.empty((len(origins), len(points)))
    for i in range(len(origins)):
        x, y, z = origins[i, 0], origins[i, 1], origins[i, 2]
        for j in range(len(points)):
            squares[i, j] = (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2 + (points[j, 2] - z) ** 2
    return squares


class IsotropicResponse(Response):
    """A single crystal's response, averaged over directions. `anisotropy` is its relative standard deviation."""

    def __init__(self, response: Response) -> None:
        directions = map_to_unit_vectors(build_lattice(_DIRECTION_COUNT)[:, [1, 0]])
        distances = np.geomspace(MIN_TABLE_DISTANCE, MAX_TABLE_DISTANCE, _DISTANCE_COUNT)
        squares = distances**2 + MIN_TABLE_DISTANCE**2
        means = response.expected(distances[:, None, None] * directions).mean(axis=(1, 2))
        self._table = np.log(squares), means * squares
        far_counts = response.expected(_FAR_FIELD * directions)
        self.anisotropy = far_counts.std() / far_counts.mean()

    def compute_counts(self, positions: np.ndarray) -> np.ndarray:
        return self.interpolate_counts(np.vecdot(positions, positions))[..., None, None]

    def interpolate_counts(self, squared_distances: np.ndarray) -> np.ndarray:
        """The counts at `squared_distances`, in mm². That array may be overwritten."""
        values = squared_distances.ravel()
        for start in range(0, len(values), _BLOCK_SIZE):
            squares = values[start : start + _BLOCK_SIZE] + MIN_TABLE_DISTANCE**2
            values[start : start + _BLOCK_SIZE] = np.interp(np.log(squares), *self._table) / squares
        return values.reshape(squared_distances.shape)


_get_isotropic_response = lru_cache(maxsize=4)(IsotropicResponse)


class PosedResponse(Response):
    """`response` at each of `poses`. Poses with no orientation use its average over directions.

    `total_error` is the relative error of the total counts that is independent between poses.
    """

    def __init__(self, response: Response, poses: Poses) -> None:
        self.response, self.poses, self.total_error = response, poses, TABLE_ERROR
        if poses.rotations is None:
            self.response = isotropic = _get_isotropic_response(response)
            self.total_error = math.hypot(isotropic.anisotropy, TABLE_ERROR)

    def compute_counts(self, positions: np.ndarray) -> np.ndarray:
        if isinstance(self.response, IsotropicResponse):
            # One pose at a time, consecutive distances are similar, which makes the search in `np.interp` fast.
            squares = compute_squared_distances(self.poses.positions, positions.reshape(-1, 3))
            return self.response.interpolate_counts(squares).T.reshape(*positions.shape[:-1], len(self.poses), 1, 1)
        return self.response.compute_counts(self.poses.to_detector_frame(positions[..., None, :]))

    def compute_paired_counts(self, positions: np.ndarray) -> np.ndarray:
        """The counts (..., poses, channels) over all bins, where each pose has its own source in (..., poses, 3)."""
        return self.response.expected(self.poses.to_detector_frame(positions))
