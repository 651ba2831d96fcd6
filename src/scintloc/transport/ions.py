"""Condensed-history transport of muons, protons and ions through any geometry.

A step's energy loss is that of the track's core, with straggling, plus discrete δ-rays, which `transport_electron`
transports.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scintloc.physics.materials import Material
from scintloc.physics.matter import compute_matter, integrate_cumulatively
from scintloc.physics.particles import ELECTRON_MASS, MAX_ENERGY_PER_MASS, MIN_ENERGY_PER_MASS, Species
from scintloc.physics.stopping import (
    compute_delta_ray_threshold,
    compute_landau_xi,
    compute_restricted_stopping_power,
    compute_stopping_power,
)
from scintloc.runtime.jit import device, inline
from scintloc.transport.deposits import record_deposit
from scintloc.transport.electrons import build_electron_tables, transport_electron
from scintloc.transport.interpolation import interpolate_table
from scintloc.transport.ion_laws import (
    compute_binding_term,
    compute_delta_ray_cosine,
    compute_highland_variance,
    compute_max_transfer,
    sample_energy_loss,
)
from scintloc.transport.random import sample_direction, sample_exponential, sample_poisson, sample_uniform
from scintloc.transport.scene import NO_INTERSECTION, Scene, find_next_segment, get_crystal_channel, get_material
from scintloc.transport.vectors import Vector, advance_position

TOTAL, CORE, XI, RANGE, VISIBLE_FRACTION = range(5)  # columns of IonTables.losses
THRESHOLD, EXCITATION, RADIATION_LENGTH, BIRKS = range(4)  # columns of IonTables.materials
MASS, CHARGE = range(2)  # columns of IonTables.species

_ENERGY_OVER_MASS = np.geomspace(MIN_ENERGY_PER_MASS / 10, MAX_ENERGY_PER_MASS * 1.1, 1000)
_LOG_MIN_ENERGY = math.log(_ENERGY_OVER_MASS[0])
_ROWS_PER_LOG = (len(_ENERGY_OVER_MASS) - 1) / math.log(_ENERGY_OVER_MASS[-1] / _ENERGY_OVER_MASS[0])
_MAX_LOSS_FRACTION = 0.1
_DEPOSIT_SPACING = 1.0  # mm between the points at which the core's energy is deposited
_RANGE_CUT = 0.01  # mm
_MAX_STEPS = 100_000


class IonTables(NamedTuple):
    losses: np.ndarray  # (species, materials, energies, 5)
    materials: np.ndarray  # (materials, 4)
    species: np.ndarray  # (species, 2)
    electrons: np.ndarray
    step_scale: float


@lru_cache(maxsize=16)
def build_ion_tables(
    species: tuple[Species, ...], materials: tuple[Material, ...], step_scale: float = 1.0
) -> IonTables:
    """Tables for `Geometry.materials`. `step_scale` multiplies every step length, for convergence checks."""
    return IonTables(
        np.array([[_tabulate_losses(particle, material) for material in materials] for particle in species]),
        np.array(
            [
                (
                    compute_delta_ray_threshold(m),
                    compute_matter(m).excitation,
                    compute_matter(m).radiation_length,
                    m.birks,
                )
                for m in materials
            ]
        ),
        np.array([(particle.mass, abs(particle.charge)) for particle in species]),
        build_electron_tables(materials, step_scale),
        step_scale,
    )


def _tabulate_losses(particle: Species, material: Material) -> np.ndarray:
    energy = _ENERGY_OVER_MASS * particle.mass
    total, core = (
        compute_stopping_power(particle, material, energy),
        compute_restricted_stopping_power(particle, material, energy),
    )
    visible_fraction = integrate_cumulatively(1 / (1 + material.birks * core), energy) / energy
    return np.column_stack(
        [
            total,
            core,
            compute_landau_xi(particle, material, energy),
            integrate_cumulatively(1 / total, energy),
            visible_fraction,
        ]
    )


@inline
def _get_energy_index(energy_over_mass: float) -> float:
    return max((math.log(energy_over_mass) - _LOG_MIN_ENERGY) * _ROWS_PER_LOG, 0.0)


@device
def transport_ion(
    scene: Scene,
    tables: IonTables,
    stream: np.ndarray,
    deposits: np.ndarray,
    paths: np.ndarray,
    species: int,
    position: Vector,
    direction: Vector,
    energy: float,
) -> int:
    """Write a particle's deposits and return their count. Its path length in each crystal is added to `paths`."""
    losses, mass, charge = tables.losses[species], tables.species[species, MASS], tables.species[species, CHARGE]
    count, layer, previous_solid = 0, 0.0, NO_INTERSECTION
    for _ in range(_MAX_STEPS):
        solid, boundary_distance = find_next_segment(scene, position, direction)
        if solid == NO_INTERSECTION or energy <= 0.0:
            break
        material, channel = get_material(scene, solid), get_crystal_channel(scene, solid)
        index = _get_energy_index(energy / mass)
        residual_range = interpolate_table(losses, material, index, RANGE)
        if residual_range < min(boundary_distance, _RANGE_CUT) or index == 0.0:
            step = min(residual_range, boundary_distance)
            visible = energy * interpolate_table(losses, material, index, VISIBLE_FRACTION)
            if channel >= 0:
                paths[channel] += step
            midpoint = advance_position(position, direction, step / 2)
            return record_deposit(deposits, count, channel, midpoint, energy, visible)
        if solid != previous_solid:
            layer, previous_solid = min(boundary_distance, residual_range), solid

        # Rates are evaluated at the step's midpoint, which makes the result insensitive to the step length.
        total_rate = interpolate_table(losses, material, index, TOTAL)
        step = min(boundary_distance, _MAX_LOSS_FRACTION * tables.step_scale * energy / total_rate)
        tau = (energy - total_rate * step / 2) / mass
        index, mass_ratio = _get_energy_index(tau), ELECTRON_MASS / mass
        beta_gamma_squared, gamma = tau * (tau + 2.0), tau + 1.0
        beta_squared = beta_gamma_squared / (gamma * gamma)
        max_transfer = compute_max_transfer(beta_gamma_squared, gamma, mass_ratio)
        threshold = min(tables.materials[material, THRESHOLD], max_transfer)
        core_rate = interpolate_table(losses, material, index, CORE)
        xi = interpolate_table(losses, material, index, XI) * step

        loss = core_rate * step
        # A step with ξ below the excitation energy, such as a few mm of air, has almost no collisions to sample.
        excitation = tables.materials[material, EXCITATION]
        has_collisions = xi > excitation
        if has_collisions:
            binding = compute_binding_term(excitation, beta_squared)
            loss = sample_energy_loss(stream, loss, xi, threshold, beta_squared / max_transfer, binding)
        loss = min(loss, energy)
        energy -= loss
        if channel >= 0:
            paths[channel] += step
            point_count = 1 + int(step / (_DEPOSIT_SPACING * tables.step_scale))
            deposit = loss / point_count
            visible = deposit / (1.0 + tables.materials[material, BIRKS] * core_rate)
            for point in range(point_count):
                vertex = advance_position(position, direction, (point + 0.5) * step / point_count)
                count = record_deposit(deposits, count, channel, vertex, deposit, visible)

        # δ-rays are sampled from ξ dT/T², and accepted with the probability 1 − β² T / Tmax.
        span = 1.0 / threshold - 1.0 / max_transfer
        for _ in range(sample_poisson(stream, xi * span) if span > 0.0 else 0):
            transfer = 1.0 / (1.0 / max_transfer + sample_uniform(stream) * span)
            if sample_uniform(stream) * max_transfer < beta_squared * transfer or transfer >= energy:
                continue
            energy -= transfer
            cosine = compute_delta_ray_cosine(transfer, beta_gamma_squared, gamma, mass_ratio)
            delta_direction = sample_direction(stream, direction, cosine)
            vertex = advance_position(position, direction, sample_uniform(stream) * step)
            count = transport_electron(
                scene, tables.electrons, stream, deposits, count, solid, vertex, delta_direction, transfer
            )

        position = advance_position(position, direction, step)
        if has_collisions:
            unit, momentum = tables.materials[material, RADIATION_LENGTH], mass * math.sqrt(beta_gamma_squared)
            variance = compute_highland_variance(charge, momentum, beta_squared, step / unit, layer / unit)
            cosine = max(1.0 - min(variance, 1.0) * sample_exponential(stream), -1.0)
            direction = sample_direction(stream, direction, cosine)
    return count
