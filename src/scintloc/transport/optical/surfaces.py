"""Optical surfaces: Fresnel's equations, mirrors and Lambertian reflectors, with or without an air gap.

A loss is returned as an optical depth, −ln(survival probability), so that a caller may kill or weight the photon.
Polarisation is carried as `s_fraction`, the probability of polarisation normal to the plane of incidence.
"""

import math

import numpy as np

from scintloc.runtime.jit import device, inline
from scintloc.transport.random import sample_uniform
from scintloc.transport.scene import INFINITY
from scintloc.transport.vectors import Vector, advance_position, dot, scale_vector

BARE, BLACK, MIRROR, DIFFUSE = range(4)
UNPOLARISED = 0.5

_MAX_GAP_BOUNCES = 1000


@inline
def compute_circle_point(azimuth: float) -> tuple[float, float]:
    """The cosine and sine of 2π·(azimuth − ½), to 1e-9, with no branch or call, so that loops over it vectorise."""
    a = 0.5 * math.pi * (azimuth - 0.5)
    q = a * a
    s = a * (1.0 + q * (-1 / 6 + q * (1 / 120 + q * (-1 / 5040 + q * (1 / 362880 - q / 39916800)))))
    c = 1.0 + q * (-1 / 2 + q * (1 / 24 + q * (-1 / 720 + q * (1 / 40320 - q / 3628800))))
    c, s = c * c - s * s, 2.0 * s * c
    return c * c - s * s, 2.0 * s * c


@inline
def compute_lambertian_direction(normal: Vector, azimuth: float, sine_squared: float) -> Vector:
    """A direction about a prism face's normal: cosine-weighted for uniform `azimuth` and `sine_squared`."""
    (nx, ny, nz), (a, b) = normal, compute_circle_point(azimuth)
    sine, cosine = math.sqrt(sine_squared), math.sqrt(1.0 - sine_squared)
    a, b = a * sine, b * sine
    tx, ty = abs(nz) - ny, nx  # a prism's normal lies along z or across it
    return cosine * nx + a * tx - b * nz * ty, cosine * ny + a * ty + b * nz * tx, cosine * nz + b * (nx * ty - ny * tx)


@inline
def compute_fresnel(cosine: float, ratio: float) -> tuple[float, float, float]:
    """cos t, R_s and R_p, for `cosine` = cos i and `ratio` = n₁/n₂. Total internal reflection gives (0, 1, 1).

    R_s = ((n₁ cos i − n₂ cos t) / (n₁ cos i + n₂ cos t))², and R_p = ((n₂ cos i − n₁ cos t) / (n₂ cos i + n₁ cos t))².
    """
    refracted_squared = 1.0 - ratio * ratio * (1.0 - cosine * cosine)
    if refracted_squared <= 0.0:
        return 0.0, 1.0, 1.0
    refracted = math.sqrt(refracted_squared)
    s = (ratio * cosine - refracted) / (ratio * cosine + refracted)
    p = (cosine - ratio * refracted) / (cosine + ratio * refracted)
    return refracted, s * s, p * p


@inline
def sample_interface(stream: np.ndarray, cosine: float, ratio: float, s_fraction: float) -> tuple[float, float]:
    """The refracted ray's cosine, or 0 if the photon is reflected, and its `s_fraction` afterwards."""
    refracted, s, p = compute_fresnel(cosine, ratio)
    if refracted == 0.0:
        return 0.0, s_fraction
    reflectance = s_fraction * s + (1.0 - s_fraction) * p
    if sample_uniform(stream) < reflectance:
        return 0.0, s_fraction * s / reflectance
    return refracted, s_fraction * (1.0 - s) / (1.0 - reflectance)


@inline
def redirect_ray(normal: Vector, direction: Vector, ratio: float, cosine: float) -> Vector:
    """Snell's law, or reflection: scale the tangential component by `ratio`, and set the normal one to `cosine`."""
    return advance_position(scale_vector(ratio, direction), normal, cosine - ratio * dot(normal, direction))


@device
def transport_in_air_gap(
    stream: np.ndarray,
    finish: int,
    loss: float,
    refractive_index: float,
    normal: Vector,
    direction: Vector,
    s_fraction: float,
) -> tuple[Vector, float, float]:
    """Reflect a photon inside an air gap until it re-enters the solid. Returns its direction, `s_fraction` and loss."""
    for reflections in range(1, _MAX_GAP_BOUNCES):
        if finish == DIFFUSE:
            direction = compute_lambertian_direction(normal, sample_uniform(stream), sample_uniform(stream))
            s_fraction = UNPOLARISED
        refracted, s_fraction = sample_interface(stream, dot(normal, direction), 1.0 / refractive_index, s_fraction)
        if refracted > 0.0:
            return redirect_ray(normal, direction, 1.0 / refractive_index, -refracted), s_fraction, reflections * loss
    return direction, s_fraction, INFINITY
