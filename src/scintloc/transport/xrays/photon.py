"""Transport one X-ray and its secondary electrons, and tally their energy and light by pixel."""

from typing import NamedTuple

import numpy as np

from scintloc.physics.photons import COMPTON, MIN_PHOTON_ENERGY, TOTAL, PhotonTables
from scintloc.runtime.jit import device, inline
from scintloc.transport import deposits
from scintloc.transport.electrons import transport_electron
from scintloc.transport.interpolation import find_fractional_index, interpolate_table
from scintloc.transport.random import sample_direction, sample_exponential, sample_uniform
from scintloc.transport.scene import (
    ABSORBER,
    MATERIAL,
    MEDIUM,
    ROLE,
    Scene,
    find_next_solid,
    get_crystal_channel,
    intersect_slab,
)
from scintloc.transport.vectors import Vector, advance_position, get_vector
from scintloc.transport.xrays.laws import (
    ABSORPTION,
    compute_recoil_direction,
    sample_cosine,
    sample_outgoing_energy,
    sample_photoelectron_cosine,
    select_process,
)

PIXEL, DEPOSIT, MEAN_LIGHT = range(3)  # columns of an event's tally
BUFFER_ROWS = 256
NO_PIXEL, PASSIVE_PIXEL_OFFSET = -1, -2
_ELECTRON_CUT = 0.03  # MeV: outside a crystal, an electron with less energy travels microns and is not transported
_ESCAPED = -1  # replaces the material's index


class PixelLight(NamedTuple):
    """The light that a deposit sends to the coupling of its own pixel and to those of its neighbours."""

    per_mev: np.ndarray  # (|x| cells, |y| cells, z cells, rows, columns): for a deposit at +x, +y in the middle pixel
    size: np.ndarray  # the crystal's x, y and z, then the pitch in x and y
    columns: int
    rows: int


class World(NamedTuple):
    """The geometry and the tables, inside a cube of the medium."""

    scene: Scene
    photon_tables: PhotonTables
    electron_tables: np.ndarray
    light: PixelLight
    half_size: float


class Workspace(NamedTuple):
    """One thread's mutable state."""

    stream: np.ndarray
    tally: np.ndarray  # (BUFFER_ROWS, 3): the pixels of one event
    deposits: np.ndarray  # (BUFFER_ROWS, deposits.COLUMN_COUNT): the deposits of one electron


@inline
def _add_to_tally(tally: np.ndarray, row_count: int, pixel: int, deposit: float, light: float) -> int:
    row = 0
    while row < row_count and tally[row, PIXEL] != pixel:
        row += 1
    if row == len(tally):
        return row_count
    if row == row_count:
        tally[row, PIXEL], tally[row, DEPOSIT], tally[row, MEAN_LIGHT] = pixel, 0.0, 0.0
    tally[row, DEPOSIT] += deposit
    tally[row, MEAN_LIGHT] += light
    return max(row_count, row + 1)


@inline
def _get_cell_index(fraction: float, cell_count: int) -> int:
    return min(max(int(fraction * cell_count), 0), cell_count - 1)


@inline
def _find_nearest_pixel(light: PixelLight, position: Vector) -> int:
    row = _get_cell_index(position[1] / (light.rows * light.size[4]) + 0.5, light.rows)
    return row * light.columns + _get_cell_index(position[0] / (light.columns * light.size[3]) + 0.5, light.columns)


@device
def _score_deposit(light: PixelLight, tally: np.ndarray, row_count: int, steps: np.ndarray, step: int) -> int:
    """Add the deposit `steps[step]` and its light to the tally. Returns the tally's new row count."""
    pixel, energy = int(steps[step, deposits.CHANNEL]), steps[step, deposits.DEPOSIT]
    x, y, z = get_vector(steps, step)
    row, column = pixel // light.columns, pixel % light.columns
    x -= (column - 0.5 * (light.columns - 1)) * light.size[3]
    y -= (row - 0.5 * (light.rows - 1)) * light.size[4]
    i = _get_cell_index(2.0 * abs(x) / light.size[0], light.per_mev.shape[0])
    j = _get_cell_index(2.0 * abs(y) / light.size[1], light.per_mev.shape[1])
    k = _get_cell_index(z / light.size[2] + 0.5, light.per_mev.shape[2])
    row_radius, column_radius = light.per_mev.shape[3] // 2, light.per_mev.shape[4] // 2
    for row_offset in range(-row_radius, row_radius + 1):
        for column_offset in range(-column_radius, column_radius + 1):
            per_mev = light.per_mev[i, j, k, row_radius + row_offset, column_radius + column_offset]
            is_own_pixel = row_offset == 0 and column_offset == 0
            target_row = row + (row_offset if y >= 0.0 else -row_offset)
            target_column = column + (column_offset if x >= 0.0 else -column_offset)
            if (per_mev > 0.0 or is_own_pixel) and 0 <= target_row < light.rows and 0 <= target_column < light.columns:
                target, photons = target_row * light.columns + target_column, per_mev * steps[step, deposits.VISIBLE]
                row_count = _add_to_tally(tally, row_count, target, energy if is_own_pixel else 0.0, photons)
    return row_count


@inline
def _find_interaction(
    world: World, position: Vector, direction: Vector, index: float, depth: float
) -> tuple[int, int, float, float]:
    """Solve ∫ μ dt = `depth` along a ray. Returns the solid, the material (or _ESCAPED), μ and the distance."""
    (x, y, z), (ux, uy, uz), attenuation, half = position, direction, world.photon_tables.mu, world.half_size
    t, medium_mu = 0.0, interpolate_table(attenuation, 0, index, TOTAL)
    while True:
        solid, enter, leave, _ = find_next_solid(world.scene, x, y, z, ux, uy, uz, t)
        if solid == MEDIUM:
            enter = min(intersect_slab(-half, half, y, uy)[1], intersect_slab(-half, half, z, uz)[1])
            enter = min(intersect_slab(-half, half, x, ux)[1], enter)
        if depth < medium_mu * (enter - t):
            solid, material, mu = MEDIUM, 0, medium_mu
            break
        if solid == MEDIUM:
            return MEDIUM, _ESCAPED, 0.0, 0.0
        depth -= medium_mu * (enter - t)
        t, material = enter, int(world.scene.solids[solid, MATERIAL])
        mu = interpolate_table(attenuation, material, index, TOTAL)
        if depth < mu * (leave - enter):
            break
        depth -= mu * (leave - enter)
        t = leave
    return solid, material, mu, t + depth / mu


@inline  # passing `world` in a call makes transport 60% slower
def transport_photon(
    world: World, workspace: Workspace, position: Vector, direction: Vector, energy: float, index: float
) -> tuple[int, int]:
    """Transport a photon until it is absorbed or leaves the world. `index` is the fractional index of its energy.

    Returns the number of rows written to the tally, and the location of the first interaction: the pixel for a
    crystal, PASSIVE_PIXEL_OFFSET − pixel for its wrapping, window or coupling, and NO_PIXEL for any other location.
    """
    (scene, tables, electrons, light, _), (stream, tally, steps) = world, workspace
    row_count, first_pixel, is_uncollided = 0, NO_PIXEL, True
    while True:
        solid, material, mu, distance = _find_interaction(world, position, direction, index, sample_exponential(stream))
        if material == _ESCAPED:
            return row_count, first_pixel
        position = advance_position(position, direction, distance)

        process = select_process(tables, material, index, sample_uniform(stream) * mu)
        outgoing_energy, cosine = 0.0, 1.0
        if process != ABSORPTION:
            cosine = sample_cosine(tables, stream, material, process, energy)
            outgoing_energy = sample_outgoing_energy(tables, stream, material, process, energy, index, cosine)
            if outgoing_energy < MIN_PHOTON_ENERGY:
                outgoing_energy = 0.0
        outgoing_direction = sample_direction(stream, direction, cosine) if outgoing_energy > 0.0 else direction
        pixel, transfer = get_crystal_channel(scene, solid), energy - outgoing_energy
        if is_uncollided and solid != MEDIUM and scene.solids[solid, ROLE] != ABSORBER:
            first_pixel = pixel if pixel != NO_PIXEL else PASSIVE_PIXEL_OFFSET - _find_nearest_pixel(light, position)
        if transfer > (0.0 if pixel != NO_PIXEL else _ELECTRON_CUT):
            if process == COMPTON:
                recoil = compute_recoil_direction(energy, direction, outgoing_energy, outgoing_direction)
            else:
                recoil = sample_direction(stream, direction, sample_photoelectron_cosine(stream, transfer))
            step_count = transport_electron(scene, electrons, stream, steps, 0, solid, position, recoil, transfer)
            for step in range(min(step_count, len(steps))):
                row_count = _score_deposit(light, tally, row_count, steps, step)
        if outgoing_energy == 0.0:
            return row_count, first_pixel
        if outgoing_energy < energy:
            energy, index = outgoing_energy, find_fractional_index(tables.energy, outgoing_energy)
        direction, is_uncollided = outgoing_direction, False
