"""Transport of one optical photon through any geometry: flights, and the surface interactions between them."""

import math

import numpy as np
from numpy import floor

from scintloc.runtime.jit import device, inline
from scintloc.transport.optical.surfaces import (
    BARE,
    BLACK,
    DIFFUSE,
    UNPOLARISED,
    compute_circle_point,
    compute_lambertian_direction,
    redirect_ray,
    sample_interface,
    transport_in_air_gap,
)
from scintloc.transport.optical.tables import (
    AIR_GAP,
    ATTENUATION,
    FINISH,
    FOLD_COSINE,
    LOSS,
    LOSS_HIGH,
    LOSS_LOW,
    MULTIPLE_SOLIDS,
    REFRACTIVE_INDEX,
    SENSOR_CHANNEL,
    Optics,
)
from scintloc.transport.random import compute_stream_key, sample_exponential, sample_uniform
from scintloc.transport.scene import END_FACE, FIRST_FACE, MEDIUM, SURFACE_TOLERANCE, Scene, find_next_solid
from scintloc.transport.vectors import Vector, advance_position, dot, get_vector, scale_vector

# A fate is a channel or one of these, so that every final fate is an index into one row of counts.
IN_FLIGHT, ABSORBED, ESCAPED, CAPPED = -4, -3, -2, -1
LOSS_FATE_COUNT = 3
MAX_FLIGHTS = 10_000
FIRST_SIDE = 2  # a prism's faces are −z, +z, then the sides
MIN_CLOSING_RATE = 1e-12
_PHOTON_PART_OFFSET = 1 << 40  # above the stream parts that other kernels use for the same item

Prism = tuple[float, float, float, Vector]  # lowest and highest z, attenuation, and FOLD_COSINE, LOSS_LOW and LOSS_HIGH
# The flight count, the optical depth that remains until absorption (sampled on first use), and the polarisation.
History = tuple[int, float, float, int]
INITIAL_HISTORY = (0, 0.0, UNPOLARISED, 0)


@inline
def compute_photon_key(seed: int, item: int, photon: int) -> np.uint64:
    return compute_stream_key(seed, item, _PHOTON_PART_OFFSET + photon)


@inline
def compute_emission_direction(key: np.uint64) -> Vector:
    """An isotropic direction from the 64 bits that start a photon's stream."""
    a, b = compute_circle_point((float(np.int32(key >> np.uint64(33))) + 0.5) * 2.0**-31)
    uz = (float(np.int32(key & np.uint64(0x7FFFFFFF))) + 0.5) * 2.0**-30 - 1.0
    sine = math.sqrt(1.0 - uz * uz)
    return a * sine, b * sine, uz


@inline
def find_containing_solid(scene: Scene, position: Vector) -> int:
    """The solid that contains `position`, or MEDIUM."""
    grid, cells, planes, (x, y, z) = scene.grid, scene.cells, scene.planes, position
    i, j, k = (x - grid[0, 0]) / grid[2, 0], (y - grid[0, 1]) / grid[2, 1], (z - grid[0, 2]) / grid[2, 2]
    if not (0.0 <= i < grid[3, 0] and 0.0 <= j < grid[3, 1] and 0.0 <= k < grid[3, 2]):
        return MEDIUM
    cell = (int(i) * int(grid[3, 1]) + int(j)) * int(grid[3, 2]) + int(k)
    for entry in range(np.uint32(cells[np.uint32(cell)]), np.uint32(cells[np.uint32(cell + 1)])):
        solid = np.uint32(cells[entry])
        first, end = np.uint32(scene.solids[solid, FIRST_FACE]), np.uint32(scene.solids[solid, END_FACE])
        if z > planes[np.uint32(first + 1), 3] or -z > planes[first, 3]:
            continue
        outside = False
        for side in range(np.uint32(first + FIRST_SIDE), end):
            outside |= planes[side, 0] * x + planes[side, 1] * y > planes[side, 3]
        if not outside:
            return int(cells[entry])
    return MEDIUM


@inline
def compute_closing_rate(nx: float, ny: float, offset: float, x: float, y: float, ux: float, uy: float) -> float:
    """The reciprocal of the distance to a side: negative if the ray recedes, and largest for the nearest side."""
    return (nx * ux + ny * uy) / max(offset - nx * x - ny * y, 1e-30)


@inline
def fold_height(height: float, thickness: float) -> tuple[float, float, bool]:
    """Fold the height of a straight ray back between two mirrors. Also returns the bounce count, and if it is odd."""
    layer = floor(height / thickness)
    remainder, odd = height - layer * thickness, layer > 2.0 * floor(0.5 * layer)
    return thickness - remainder if odd else remainder, abs(layer), odd


@inline
def get_prism(optics: Optics, solid: int) -> Prism:
    regions, planes, first = optics.regions, optics.scene.planes, optics.scene.solids[solid, FIRST_FACE]
    mirrors = regions[solid, FOLD_COSINE], regions[solid, LOSS_LOW], regions[solid, LOSS_HIGH]
    return -planes[first, 3], planes[first + 1, 3], regions[solid, ATTENUATION], mirrors


@inline
def end_flight(
    prism: Prism, position: Vector, direction: Vector, side: int, rate: float
) -> tuple[Vector, Vector, float, float, int]:
    """Move to the nearest `side`, at the distance 1/`rate`, unless the ray first meets a z face that is not folded.

    Returns the final position and direction, the flight's length and loss, and the face's index within the solid.
    """
    (x, y, z), (ux, uy, uz), (low, high, attenuation, (fold_cosine, loss_low, loss_high)) = position, direction, prism
    length, loss, face = 1.0 / rate, 0.0, side
    z_end = z + length * uz
    if abs(uz) < fold_cosine:
        height, bounces, odd = fold_height(z_end - low, high - low)
        high_bounces = floor(0.5 * bounces + (0.5 if uz > 0.0 else 0.0))
        loss = high_bounces * loss_high + (bounces - high_bounces) * loss_low
        z_end, uz = low + height, -uz if odd else uz
    elif z_end < low or z_end > high:
        face, z_end = (1, high) if uz > 0.0 else (0, low)
        length = (z_end - z) / uz
    return (x + length * ux, y + length * uy, z_end), (ux, uy, uz), length, loss + length * attenuation, face


@inline
def find_neighbour(optics: Optics, face: int, position: Vector) -> int:
    """The solid on the outer side of `face` at `position`, or MEDIUM."""
    row = np.uint32(face)
    if optics.neighbours[row] != MULTIPLE_SOLIDS:
        return int(optics.neighbours[row])
    normal = get_vector(optics.scene.planes, row)
    return find_containing_solid(optics.scene, advance_position(position, normal, SURFACE_TOLERANCE))


@inline
def propagate_photon(
    optics: Optics, solid: int, position: Vector, direction: Vector
) -> tuple[Vector, Vector, float, float, int, int]:
    """Move to the next surface that is not folded.

    Returns the final position and direction, the flight's length and loss, the face, and the solid on its other side.
    The face is −1 if the ray meets no solid.
    """
    (x, y, z), (ux, uy, uz) = position, direction
    scene, planes = optics.scene, optics.scene.planes
    if solid == MEDIUM:
        neighbour, length, _, face = find_next_solid(scene, x, y, z, ux, uy, uz, 0.0)
        loss = length * optics.regions[solid, ATTENUATION] if face >= 0 else 0.0
        return advance_position(position, direction, length), direction, length, loss, face, neighbour

    first = scene.solids[solid, FIRST_FACE]
    nearest, rate = FIRST_SIDE, MIN_CLOSING_RATE
    for side in range(FIRST_SIDE, scene.solids[solid, END_FACE] - first):
        row = np.uint32(first + side)
        closing = compute_closing_rate(planes[row, 0], planes[row, 1], planes[row, 3], x, y, ux, uy)
        nearest, rate = (side, closing) if closing > rate else (nearest, rate)
    position, direction, length, loss, face = end_flight(get_prism(optics, solid), position, direction, nearest, rate)
    return position, direction, length, loss, first + face, find_neighbour(optics, first + face, position)


@inline
def interact_at_surface(
    optics: Optics,
    stream: np.ndarray,
    solid: int,
    face: int,
    neighbour: int,
    direction: Vector,
    s_fraction: float,
    polarising_face: int,
) -> tuple[int, Vector, float, float, int]:
    """Reflect or refract a photon. Returns its new solid, its direction, the loss, `s_fraction` and `polarising_face`.

    `s_fraction` is valid at faces parallel to `polarising_face`, which have the same plane of incidence. At any other
    face, the photon is treated as unpolarised.
    """
    regions, planes = optics.regions, optics.scene.planes
    normal = scale_vector(-1.0 if solid == MEDIUM else 1.0, get_vector(planes, face))
    cosine, finish, loss = dot(normal, direction), int(regions[neighbour, FINISH]), regions[neighbour, LOSS]
    if finish == BARE or regions[neighbour, AIR_GAP]:
        ratio = regions[solid, REFRACTIVE_INDEX] / (regions[neighbour, REFRACTIVE_INDEX] if finish == BARE else 1.0)
        if ratio * ratio * (1.0 - cosine * cosine) < 1.0:
            is_parallel = abs(dot(normal, get_vector(planes, polarising_face))) > 0.999
            refracted, s_fraction = sample_interface(stream, cosine, ratio, s_fraction if is_parallel else UNPOLARISED)
            if refracted > 0.0:
                direction = redirect_ray(normal, direction, ratio, refracted)
                if finish == BARE:
                    return neighbour, direction, 0.0, s_fraction, face
                if finish != BLACK:
                    direction, s_fraction, loss = transport_in_air_gap(
                        stream, finish, loss, ratio, normal, direction, s_fraction
                    )
                return solid, direction, loss, s_fraction, face
            polarising_face = face
        loss = 0.0
    elif finish == DIFFUSE:
        direction = compute_lambertian_direction(
            scale_vector(-1.0, normal), sample_uniform(stream), sample_uniform(stream)
        )
        return solid, direction, loss, UNPOLARISED, polarising_face
    return solid, redirect_ray(normal, direction, 1.0, -cosine), loss, s_fraction, polarising_face


@inline
def complete_step(
    optics: Optics,
    stream: np.ndarray,
    solid: int,
    face: int,
    neighbour: int,
    direction: Vector,
    loss: float,
    history: History,
) -> tuple[int, int, Vector, History]:
    """Apply a flight's `loss` and the surface. Returns the fate or IN_FLIGHT, and the solid, direction and history."""
    regions, (flights, remaining_depth, s_fraction, polarising_face) = optics.regions, history
    if regions[neighbour, FINISH] == BLACK and not regions[neighbour, AIR_GAP]:
        return ABSORBED, solid, direction, history
    if flights == 0:
        remaining_depth = sample_exponential(stream)
    solid, direction, surface_loss, s_fraction, polarising_face = interact_at_surface(
        optics, stream, solid, face, neighbour, direction, s_fraction, polarising_face
    )
    remaining_depth -= loss + surface_loss
    fate = int(regions[solid, SENSOR_CHANNEL])
    if remaining_depth < 0.0:
        fate = ABSORBED
    elif fate < 0:
        fate = IN_FLIGHT if flights + 1 < MAX_FLIGHTS else CAPPED
    return fate, solid, direction, (flights + 1, remaining_depth, s_fraction, polarising_face)


@device
def transport_optical_photon(
    optics: Optics, stream: np.ndarray, solid: int, position: Vector, direction: Vector, history: History
) -> int:
    """Transport a photon until it has a final fate."""
    fate = IN_FLIGHT
    while fate == IN_FLIGHT:
        position, direction, _, loss, face, neighbour = propagate_photon(optics, solid, position, direction)
        if face < 0:
            return ESCAPED
        fate, solid, direction, history = complete_step(
            optics, stream, solid, face, neighbour, direction, loss, history
        )
    return fate


@inline
def trace_photon(
    optics: Optics, stream: np.ndarray, solid: int, position: Vector, seed: int, item: int, photon: int
) -> int:
    """The fate of the photon with the index `photon`, which the work item `item` emits at `position` in `solid`."""
    stream[0] = compute_photon_key(seed, item, photon)
    return transport_optical_photon(
        optics, stream, solid, position, compute_emission_direction(stream[0]), INITIAL_HISTORY
    )
