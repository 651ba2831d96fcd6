"""The expected signal in every pixel, per photon emitted, interpolated from an array's tables.

    signal = efficiency · (primary · direct · shadow + spill · spread · mean shadow + ambient / d²)

`direct` and `shadow` are ray-traced. The other three are smooth factors, measured by Monte Carlo: `primary` is the
signal of a first interaction in its own pixel, `spill` is the signal that it, or one in the wrapping, produces in other
pixels, and `ambient` is that of photons that first interact in the medium or an absorber. The last two also have a
profile over the pixels. `spread` is `direct`, blurred as spill.py describes if the spill is significant.
"""

import math
from typing import NamedTuple

import numpy as np

from scintloc.response.xray_tables.grid import compute_azimuth, compute_elevation, compute_tilt, find_node
from scintloc.response.xray_tables.shadow import interpolate_transmission
from scintloc.response.xray_tables.spill import SPILL_FLOOR
from scintloc.runtime.jit import device, inline, kernel

X, Y, SPILL_PROFILE, AMBIENT_PROFILE, EFFICIENCY = range(5)  # rows of Lookup.pixels
PRIMARY, SPILL, AMBIENT, SCALE_ERROR = range(4)  # last axis of Lookup.factors
SIDE, SOFTENING, HEIGHT, SHADOW_UNIT = range(4)  # entries of Lookup.constants
MIN_TABLE_DISTANCE, MAX_TABLE_DISTANCE = 2.0, 1e5  # mm: the ends of the tables, evenly spaced in ln R
_LOG_NEAREST, _LOG_SPAN = math.log(MIN_TABLE_DISTANCE), math.log(MAX_TABLE_DISTANCE / MIN_TABLE_DISTANCE)
_F32 = np.float32


class Lookup(NamedTuple):
    direct: np.ndarray  # (distances, elevations, azimuths, pixels), over solid angle and attenuation, for x, y ≥ 0
    mirrors: np.ndarray  # (4, pixels): each pixel's mirror image, for the other quadrants
    pixels: np.ndarray  # (5, pixels)
    log_attenuation: np.ndarray  # by the medium, between the source and the origin
    shadow: np.ndarray  # see shadow.py. Empty with no absorbers
    spill: np.ndarray  # (elevations, azimuths, pixels): see spill.py. Empty where `spread` equals `direct`
    factor_distances: np.ndarray
    factors: np.ndarray  # (distances, tilts, azimuths over the full circle, 4)
    constants: np.ndarray


@inline
def _interpolate_factors(
    lookup: Lookup, x: float, y: float, z: float, distance: float
) -> tuple[float, float, float, float]:
    nodes, factors = lookup.factor_distances, lookup.factors
    i = 0
    while i < len(nodes) - 2 and distance > nodes[i + 1]:
        i += 1
    di = min(max((distance - nodes[i]) / (nodes[i + 1] - nodes[i]), 0.0), 1.0)
    j, dj = find_node((0.5 + 0.5 * compute_tilt(x, y, z)) * (factors.shape[1] - 1), factors.shape[1])
    azimuth_count = factors.shape[2]
    k, dk = 0, 0.0
    if azimuth_count > 1:
        k, dk = find_node((math.atan2(y, x) / (2.0 * math.pi) + 1.0) * azimuth_count, 2 * azimuth_count)
    primary = spill = ambient = error = 0.0
    for corner in range(8 if azimuth_count > 1 else 4):
        a, b, c = (
            i + (corner & 1),
            j + (corner >> 1 & 1),
            (k + (corner >> 2)) % azimuth_count if azimuth_count > 1 else 0,
        )
        weight = (di if corner & 1 else 1.0 - di) * (dj if corner & 2 else 1.0 - dj) * (dk if corner & 4 else 1.0 - dk)
        primary += weight * factors[a, b, c, PRIMARY]
        spill += weight * factors[a, b, c, SPILL]
        ambient += weight * factors[a, b, c, AMBIENT]
        error += weight * factors[a, b, c, SCALE_ERROR]
    return primary, spill, ambient, error


@device
def interpolate_pattern(lookup: Lookup, x: float, y: float, z: float, work: np.ndarray) -> tuple[float, float, float]:
    """Write the pixel pattern of a source at (x, y, z) to work[0]. `work` is float32, with shape (3, pixels).

    Returns the pattern's sum, the logarithm of the factor that converts it to signal per photon emitted, and the
    relative Monte Carlo error of that factor.
    """
    direct, pixels, constants = lookup.direct, lookup.pixels, lookup.constants
    count = direct.shape[3]
    distance = math.sqrt(x * x + y * y + z * z) + 1e-9
    log_distance = math.log(distance)
    radial = (log_distance - _LOG_NEAREST) / _LOG_SPAN
    i, di = find_node(radial * (direct.shape[0] - 1), direct.shape[0])
    j, dj = find_node(compute_elevation(x, y, z) * (direct.shape[1] - 1), direct.shape[1])
    k, dk = find_node(compute_azimuth(x, y) * (direct.shape[2] - 1), direct.shape[2])
    fi, fj, fk = _F32(di), _F32(dj), _F32(dk)
    for p in range(count):
        a = direct[i, j, k, p] + fk * (direct[i, j, k + 1, p] - direct[i, j, k, p])
        b = direct[i, j + 1, k, p] + fk * (direct[i, j + 1, k + 1, p] - direct[i, j + 1, k, p])
        c = direct[i + 1, j, k, p] + fk * (direct[i + 1, j, k + 1, p] - direct[i + 1, j, k, p])
        d = direct[i + 1, j + 1, k, p] + fk * (direct[i + 1, j + 1, k + 1, p] - direct[i + 1, j + 1, k, p])
        a, c = a + fj * (b - a), c + fj * (d - c)
        work[1, p] = a + fi * (c - a)
    quadrant = (1 if x < 0.0 else 0) + (2 if y < 0.0 else 0)
    for p in range(count):
        work[0, p] = work[2, p] = work[1, lookup.mirrors[quadrant, p]]
    spread = lookup.spill
    if spread.size:
        floor = _F32(0.0)
        for p in range(count):
            floor += work[1, p]
        floor *= _F32(SPILL_FLOOR / count)
        for p in range(count):
            a = spread[j, k, p] + fk * (spread[j, k + 1, p] - spread[j, k, p])
            b = spread[j + 1, k, p] + fk * (spread[j + 1, k + 1, p] - spread[j + 1, k, p])
            work[0, lookup.mirrors[quadrant, p]] = (a + fj * (b - a)) * (work[1, p] + floor)

    primary, spill, ambient, error = _interpolate_factors(lookup, x, y, z, distance)
    if lookup.shadow.size:
        unshadowed = transmitted = 1e-30
        for p in range(count):
            level = interpolate_transmission(lookup.shadow, constants[HEIGHT], p, x - pixels[X, p], y - pixels[Y, p], z)
            work[1, p] = level * constants[SHADOW_UNIT]
            unshadowed += work[2, p]
            transmitted += work[2, p] * work[1, p]
        spill *= transmitted / unshadowed
    else:
        for p in range(count):
            work[1, p] = 1.0

    # The solid-angle approximation of direct.py, in float32 and in units of the distance, so that it vectorises.
    inverse_distance = _F32(1.0 / distance)
    fx, fy, fz2 = _F32(x), _F32(y), _F32((z / distance) ** 2)
    side, offset = _F32(constants[SIDE]), fz2 + _F32(constants[SOFTENING] / distance**2)
    f_primary, f_spill, f_ambient, total = _F32(primary), _F32(spill), _F32(ambient), _F32(0.0)
    for p in range(count):
        dx, dy = (fx - pixels[X, p]) * inverse_distance, (fy - pixels[Y, p]) * inverse_distance
        inverse = _F32(1.0) / (dx * dx + dy * dy + offset)
        beam = f_primary * work[2, p] * work[1, p] + f_spill * work[0, p] * pixels[SPILL_PROFILE, p]
        beam *= math.sqrt(fz2 * inverse + side)
        value = pixels[EFFICIENCY, p] * inverse * (beam + f_ambient * pixels[AMBIENT_PROFILE, p])
        work[0, p] = value
        total += value

    table = lookup.log_attenuation
    n, dn = find_node(radial * (len(table) - 1), len(table))
    return float(total), table[n] + dn * (table[n + 1] - table[n]) - 2.0 * log_distance, error


@kernel
def fill_signal(lookup: Lookup, sources: np.ndarray, out: np.ndarray) -> None:
    work = np.empty((3, out.shape[1]), _F32)
    for row in range(len(sources)):
        scale = math.exp(interpolate_pattern(lookup, sources[row, 0], sources[row, 1], sources[row, 2], work)[1])
        for pixel in range(out.shape[1]):
            out[row, pixel] = work[0, pixel] * scale


def interpolate_signal(lookup: Lookup, sources: np.ndarray) -> np.ndarray:
    """Signal per photon emitted, as (..., pixels), for sources (..., 3) in the detector's frame."""
    positions = np.array(sources, float, order="C").reshape(-1, 3)
    out = np.empty((len(positions), lookup.direct.shape[3]))
    fill_signal(lookup, positions, out)
    return out.reshape(*np.shape(sources)[:-1], -1)
