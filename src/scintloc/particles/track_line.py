"""Straight tracks, as x and y at z = 0 and the slopes dx/dz and dy/dz. x and y are on the last axis.

`fit_weighted_line` and `convert_slopes` use only the array operations that `export` can trace.
"""

from typing import NamedTuple

import numpy as np

from scintloc.io.coordinates import to_spherical
from scintloc.particles.geometry import add_z


class LineFit(NamedTuple):
    """The variances are valid if the weights are inverse variances."""

    xy: np.ndarray
    slopes: np.ndarray
    xy_variances: np.ndarray
    slope_variances: np.ndarray
    residuals: np.ndarray  # (events, plates, 2)


def fit_weighted_line(z: np.ndarray, hits: np.ndarray, weights: np.ndarray) -> LineFit:
    """Fit `hits` (events, plates, 2) at the heights `z` (plates, 1) by least squares. Two `weights` must be above 0."""
    total = weights.sum(axis=1) + 1e-20
    centre, mean = ((weights * values).sum(axis=1) / total for values in (z, hits))
    dz, offsets = z - centre[:, None], hits - mean[:, None]
    moment = (weights * dz * dz).sum(axis=1) + 1e-9
    slopes = (weights * dz * offsets).sum(axis=1) / moment
    residuals = offsets - slopes[:, None] * dz
    return LineFit(mean - slopes * centre, slopes, 1 / total + centre * centre / moment, 1 / moment, residuals)


def convert_slopes(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return θ and φ in degrees, of the direction along each line that points towards −z."""
    _, theta, phi = to_spherical(-slopes[:, 0], -slopes[:, 1], -1.0)
    return np.degrees(theta), np.degrees(phi)


def compute_angle_between_lines(slopes: np.ndarray, other_slopes: np.ndarray) -> np.ndarray:
    """Return the acute angle between each pair of lines, in radians."""
    first, second = add_z(slopes, 1.0), add_z(other_slopes, 1.0)
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=1), np.abs(np.sum(first * second, axis=1)))
