"""Adjoint tracing: light is traced backwards from a sensor, which gives that sensor's whole light map.

Every surface is reciprocal. If a sensor's patch of area A sends N cosine-weighted rays into the crystal, a photon that
is emitted in a volume V enters the sensor with the probability A/(4NV) × Σ weight × (length of the rays within V).
One ray contributes to every cell that it crosses, whereas a forward photon contributes to one.
"""

import math

import numpy as np

from scintloc.runtime.jit import inline, kernel
from scintloc.transport.optical.photon import MAX_FLIGHTS, fold_height, interact_at_surface, propagate_photon
from scintloc.transport.optical.surfaces import compute_fresnel, compute_lambertian_direction
from scintloc.transport.optical.tables import Optics
from scintloc.transport.random import sample_uniform, start_stream
from scintloc.transport.vectors import Vector, dot, get_vector, scale_vector

_CELLS_PER_SAMPLE = 2.0
_ROULETTE_WEIGHT = 0.1
_SAMPLES_PER_FLIGHT = 20  # the cost of a flight, in samples
# Steps of Kronecker sequences, which cover the rays' initial values more uniformly than random numbers.
_STEPS = tuple(math.sqrt(prime) % 1 for prime in (2, 3, 7, 11))
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2


@inline
def _get_kronecker_value(ray: int, step: float) -> float:
    value = (ray + 0.5) * step
    return value - math.floor(value)


@inline
def _tally_flight(
    tally: np.ndarray,
    grid: np.ndarray,
    position: Vector,
    direction: Vector,
    length: float,
    loss: float,
    weight: float,
    offset: float,
) -> int:
    """Add a flight's weighted length to the cells under evenly spaced points. Returns the number of points."""
    nx, ny, nz = tally.shape
    x, y, z = (
        (position[0] - grid[0, 0]) / grid[1, 0],
        (position[1] - grid[0, 1]) / grid[1, 1],
        (position[2] - grid[0, 2]) / grid[1, 2],
    )
    dx, dy, dz = (
        direction[0] * length / grid[1, 0],
        direction[1] * length / grid[1, 1],
        direction[2] * length / grid[1, 2],
    )
    samples = 1 + int(max(abs(dx), abs(dy), min(abs(dz), nz)) / _CELLS_PER_SAMPLE)
    dx, dy, dz, decay = dx / samples, dy / samples, dz / samples, math.exp(-loss / samples)
    x, y, z = x + offset * dx, y + offset * dy, z + offset * dz
    contribution = weight * length / samples * math.exp(-loss * offset / samples)
    for _ in range(samples):
        k = min(int(fold_height(z, float(nz))[0]), nz - 1) if nz > 1 else 0
        tally[np.uint32(min(int(x), nx - 1)), np.uint32(min(int(y), ny - 1)), np.uint32(k)] += contribution
        x, y, z, contribution = x + dx, y + dy, z + dz, contribution * decay
    return samples


@kernel
def tally_adjoint_rays(
    optics: Optics,
    crystal: int,
    face: int,
    patch: np.ndarray,
    ratio: float,
    grid: np.ndarray,
    first: int,
    stop: int,
    tally: np.ndarray,
    stream: np.ndarray,
) -> int:
    """Add rays `first` to `stop` to `tally`, and return their cost, in samples.

    `patch` holds the corners of a convex polygon on the crystal's `face`. Its last column is the cumulative area
    fraction of the fan of triangles from the first corner. `ratio` is the crystal's refractive index over the sensor's.
    `grid` is the cells' low corner and size. Folded mirrors must be lossless, as a flight's loss is spread uniformly.
    """
    sample_normal, work = scale_vector(-1.0, get_vector(optics.scene.planes, face)), 0
    for ray in range(first, stop):
        area_fraction, radial, corner = (
            _get_kronecker_value(ray, _STEPS[0]),
            math.sqrt(_get_kronecker_value(ray, _STEPS[1])),
            2,
        )
        while corner < len(patch) - 1 and patch[corner, 3] < area_fraction:
            corner += 1
        c = radial * (area_fraction - patch[corner - 1, 3]) / (patch[corner, 3] - patch[corner - 1, 3])
        a, b = 1.0 - radial, radial - c
        position = (
            a * patch[0, 0] + b * patch[corner - 1, 0] + c * patch[corner, 0],
            a * patch[0, 1] + b * patch[corner - 1, 1] + c * patch[corner, 1],
            a * patch[0, 2] + b * patch[corner - 1, 2] + c * patch[corner, 2],
        )
        direction = compute_lambertian_direction(
            sample_normal, _get_kronecker_value(ray, _GOLDEN_STEP), _get_kronecker_value(ray, _STEPS[2])
        )
        _, s, p = compute_fresnel(dot(sample_normal, direction), ratio)
        weight = 1.0 - (s + p) / 2
        if weight <= 0.0:
            continue
        s_fraction, polarising_face, offset = (1.0 - s) / (2 * weight), face, _get_kronecker_value(ray, _STEPS[3])
        start_stream(stream, face, ray, crystal)
        for _ in range(MAX_FLIGHTS):
            end, incident, length, flight_loss, hit_face, neighbour = propagate_photon(
                optics, crystal, position, direction
            )
            work += _SAMPLES_PER_FLIGHT + _tally_flight(
                tally, grid, position, direction, length, flight_loss, weight, offset
            )
            solid, direction, loss, s_fraction, polarising_face = interact_at_surface(
                optics, stream, crystal, hit_face, neighbour, incident, s_fraction, polarising_face
            )
            if solid != crystal or loss > 50.0:
                break
            weight *= math.exp(-flight_loss - loss)
            if weight < _ROULETTE_WEIGHT:
                if sample_uniform(stream) * 2 * _ROULETTE_WEIGHT > weight:
                    break
                weight = 2 * _ROULETTE_WEIGHT
            position, offset = end, sample_uniform(stream)
    return work
