"""Spherical coordinates about the detector's face, in radians unless a name says degrees.

The detector faces −z, so θ is measured from −z: x = R sin θ cos φ, y = R sin θ sin φ, z = −R cos θ.
"""

import numpy as np
from numpy.typing import ArrayLike

Triple = tuple[np.ndarray, np.ndarray, np.ndarray]


def to_cartesian(r: ArrayLike, theta: ArrayLike, phi: ArrayLike) -> Triple:
    """Return x, y and z, in the unit of `r`."""
    r, theta, phi = np.broadcast_arrays(r, theta, phi)
    rho = r * np.sin(theta)
    return rho * np.cos(phi), rho * np.sin(phi), -(r * np.cos(theta))


def degrees_to_cartesian(r: ArrayLike, theta_deg: ArrayLike, phi_deg: ArrayLike) -> np.ndarray:
    """Return points (..., 3), in the unit of `r`."""
    return np.stack(to_cartesian(r, np.radians(theta_deg), np.radians(phi_deg)), axis=-1)


def to_spherical(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Triple:
    """Return R, θ from 0 to π, and φ from 0 to 2π."""
    x, y, z = np.broadcast_arrays(x, y, z)
    rho = np.hypot(x, y)
    return np.hypot(rho, z), np.arctan2(rho, -z), np.arctan2(y, x) % (2 * np.pi)


def compute_angle_between(theta: ArrayLike, phi: ArrayLike, other_theta: ArrayLike, other_phi: ArrayLike) -> np.ndarray:
    """Return the angle between two directions. Unlike an arccosine, the chord formula is accurate near 0 and π."""
    x, y, z = to_cartesian(1.0, theta, phi)
    u, v, w = to_cartesian(1.0, other_theta, other_phi)
    squared_difference = (x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2
    squared_sum = (x + u) ** 2 + (y + v) ** 2 + (z + w) ** 2
    return 2 * np.arctan2(np.sqrt(squared_difference), np.sqrt(squared_sum))
