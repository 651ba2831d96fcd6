"""Photon interactions: Rayleigh scattering, Compton scattering, fluorescence and absorption.

`index` is the fractional index of the photon's energy in `PhotonTables.energy`. F is the atomic form factor and S the
incoherent scattering function. Both depend on the squared momentum transfer x² = (E/hc)² · (1 − cos θ)/2.
"""

import math

import numpy as np

from scintloc.physics.photons import (
    COHERENT,
    COHERENT_SUM,
    COMPTON,
    ELECTRON_MASS,
    FLUORESCENCE,
    INCOHERENT,
    PLANCK_C,
    RAYLEIGH,
    TOTAL,
    PhotonTables,
)
from scintloc.runtime.jit import device, inline
from scintloc.transport.interpolation import find_fractional_index, find_interval, interpolate_table
from scintloc.transport.random import sample_uniform
from scintloc.transport.vectors import Vector, dot, scale_vector

ABSORPTION = TOTAL


@inline
def select_process(tables: PhotonTables, material: int, index: float, variate: float) -> int:
    """The process for a `variate` that is uniform between 0 and the total attenuation coefficient."""
    process = ABSORPTION
    while process > RAYLEIGH and variate < interpolate_table(tables.mu, material, index, process - 1):
        process -= 1
    return process


@inline
def compute_compton_ratio(energy: float, cosine: float) -> float:
    """E′/E = 1 / (1 + E/mc² · (1 − cos θ))."""
    return 1.0 / (1.0 + energy / ELECTRON_MASS * (1.0 - cosine))


@device
def _compute_cross_section(tables: PhotonTables, material: int, process: int, energy: float, cosine: float) -> float:
    """dμ/dΩ, per mm.

    Rayleigh: r² · F² · (1 + cos²θ)/2.
    Compton (Klein–Nishina): r² · S · k² · (k + 1/k − sin²θ)/2, with k = E′/E.
    """
    transfer_index = find_fractional_index(tables.transfer, (energy / PLANCK_C) ** 2 * 0.5 * (1.0 - cosine))
    if process == RAYLEIGH:
        return 0.5 * (1.0 + cosine * cosine) * interpolate_table(tables.form, material, transfer_index, COHERENT)
    ratio = compute_compton_ratio(energy, cosine)
    klein_nishina = 0.5 * ratio * ratio * (ratio + 1.0 / ratio - 1.0 + cosine * cosine)
    return klein_nishina * interpolate_table(tables.form, material, transfer_index, INCOHERENT)


@inline
def compute_phase_function(
    tables: PhotonTables, material: int, process: int, energy: float, index: float, cosine: float
) -> float:
    """The probability per steradian of the outgoing direction: (dμ/dΩ) / μ."""
    if process == FLUORESCENCE:
        return 0.25 / math.pi
    mu = interpolate_table(tables.mu, material, index, process)
    if process == COMPTON:
        mu -= interpolate_table(tables.mu, material, index, RAYLEIGH)
    return _compute_cross_section(tables, material, process, energy, cosine) / mu


@inline
def _sample_compton_cosine(tables: PhotonTables, stream: np.ndarray, material: int, energy: float) -> float:
    """By rejection. The envelope is the cross section of free electrons in the forward direction."""
    envelope = tables.form[material, -1, INCOHERENT]
    while True:
        cosine = 2.0 * sample_uniform(stream) - 1.0
        if sample_uniform(stream) * envelope < _compute_cross_section(tables, material, COMPTON, energy, cosine):
            return cosine


@inline
def _sample_rayleigh_cosine(tables: PhotonTables, stream: np.ndarray, material: int, energy: float) -> float:
    """Sample x² from F² by inversion, and accept it with the probability (1 + cos²θ)/2."""
    transfer, cumulative = tables.transfer, tables.form[material, :, COHERENT_SUM]
    max_transfer = (energy / PLANCK_C) ** 2
    total = interpolate_table(tables.form, material, find_fractional_index(transfer, max_transfer), COHERENT_SUM)
    while True:
        variate = sample_uniform(stream) * total
        low = find_interval(cumulative, variate)
        fraction = (variate - cumulative[low]) / (cumulative[low + 1] - cumulative[low])
        cosine = max(-1.0, 1.0 - 2.0 * (transfer[low] + fraction * (transfer[low + 1] - transfer[low])) / max_transfer)
        if 2.0 * sample_uniform(stream) < 1.0 + cosine * cosine:
            return cosine


@device
def sample_cosine(tables: PhotonTables, stream: np.ndarray, material: int, process: int, energy: float) -> float:
    """The cosine of the angle between the incoming and the outgoing photon."""
    if process == FLUORESCENCE:
        return 2.0 * sample_uniform(stream) - 1.0
    if process == COMPTON:
        return _sample_compton_cosine(tables, stream, material, energy)
    return _sample_rayleigh_cosine(tables, stream, material, energy)


@device
def sample_outgoing_energy(
    tables: PhotonTables, stream: np.ndarray, material: int, process: int, energy: float, index: float, cosine: float
) -> float:
    """The energy of the outgoing photon, or 0 if there is none. Fluorescence samples a shell, and then a line."""
    if process == RAYLEIGH:
        return energy
    if process == COMPTON:
        return energy * compute_compton_ratio(energy, cosine)
    shell, last_shell = 0, tables.shells.shape[2] - 1
    variate = sample_uniform(stream) * interpolate_table(tables.shells, material, index, last_shell)
    while shell < last_shell and variate > interpolate_table(tables.shells, material, index, shell):
        shell += 1
    variate, lines = sample_uniform(stream), tables.lines[material, shell]
    for line in range(len(lines)):
        if variate <= lines[line, 0]:
            return lines[line, 1] if lines[line, 1] < energy else 0.0
    return 0.0


@inline
def compute_recoil_direction(energy: float, u: Vector, outgoing_energy: float, v: Vector) -> Vector:
    """The direction of a Compton electron, E·u − E′·v, for a photon that is scattered from u to v."""
    momentum = (
        energy * u[0] - outgoing_energy * v[0],
        energy * u[1] - outgoing_energy * v[1],
        energy * u[2] - outgoing_energy * v[2],
    )
    return scale_vector(1.0 / math.sqrt(dot(momentum, momentum)), momentum)


@inline
def sample_photoelectron_cosine(stream: np.ndarray, energy: float) -> float:
    """Sample sin²θ / (1 − β·cos θ)⁴, the leading term of the Sauter distribution, as a Lorentz-boosted dipole."""
    a, b, c = sample_uniform(stream), sample_uniform(stream), sample_uniform(stream)
    dipole = 2.0 * max(min(a, b), min(max(a, b), c)) - 1.0  # the median of three uniforms has the density sin²θ
    beta = math.sqrt(energy * (energy + 2.0 * ELECTRON_MASS)) / (energy + ELECTRON_MASS)
    return (dipole + beta) / (1.0 + beta * dipole)
