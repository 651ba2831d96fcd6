"""Photon cross sections, from xraylib, as the flat tables that kernels read."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import xraylib

from scintloc.physics.materials import Material
from scintloc.physics.spectrum import MAX_LINE_ENERGY
from scintloc.physics.units import KEV

MIN_PHOTON_ENERGY = 1.0 * KEV  # photons of lower energy are absorbed where they are emitted
ELECTRON_MASS = 0.51099895
PLANCK_C = 12.398420 * KEV  # in MeV·Å
_ELECTRON_RADIUS_CM = 2.8179403e-13
_AVOGADRO = 6.02214076e23

# Columns of PhotonTables.mu. They are cumulative, so one random number selects a process.
RAYLEIGH, COMPTON, FLUORESCENCE, TOTAL = range(4)
# Columns of PhotonTables.form.
COHERENT, COHERENT_SUM, INCOHERENT = range(3)

_SHELLS = {"K": xraylib.K_SHELL, "L1": xraylib.L1_SHELL, "L2": xraylib.L2_SHELL, "L3": xraylib.L3_SHELL}
_M_SHELLS = (xraylib.M1_SHELL, xraylib.M2_SHELL, xraylib.M3_SHELL, xraylib.M4_SHELL, xraylib.M5_SHELL)
_OUTER_SHELLS = ["L2", "L3", "M1", "M2", "M3", "M4", "M5", "N1", "N2", "N3", "N4", "N5", "O4", "O5"]


class PhotonTables(NamedTuple):
    energy: np.ndarray  # (nodes,), with a node either side of every absorption edge
    mu: np.ndarray  # (materials, nodes, 4), per mm
    shells: np.ndarray  # (materials, nodes, shells): fluorescence per mm, cumulative over the shells
    lines: np.ndarray  # (materials, shells, lines, 2): cumulative probability and energy
    transfer: np.ndarray  # (points,): x² = (sin(θ/2) / λ)², per Å²
    form: np.ndarray  # (materials, points, 3): n·r²·F², its integral over x², and n·r²·S, per mm


def _call_or_zero(function: Callable[..., float], *arguments: float) -> float:
    """Return 0 where xraylib raises: the shell or line does not exist, or cannot be excited."""
    try:
        return function(*arguments)
    except ValueError:
        return 0.0


@cache
def _list_shell_lines(z: int, shell: str) -> tuple[tuple[float, float], ...]:
    """(rate, energy) of the lines that fill a vacancy."""
    names = (getattr(xraylib, f"{shell}{outer}_LINE", None) for outer in _OUTER_SHELLS)
    lines = (
        (_call_or_zero(xraylib.RadRate, z, n), _call_or_zero(xraylib.LineEnergy, z, n) * KEV)
        for n in names
        if n is not None
    )
    return tuple((rate, energy) for rate, energy in lines if rate > 0 and energy > MIN_PHOTON_ENERGY)


def _build_energy_grid(elements: set[int]) -> np.ndarray:
    edges = np.array(
        [_call_or_zero(xraylib.EdgeEnergy, z, s) for z in elements for s in (*_SHELLS.values(), *_M_SHELLS)]
    )
    edges = edges[edges * KEV > MIN_PHOTON_ENERGY * 1.01] * KEV
    # The cross sections' own edges lie up to a few eV from EdgeEnergy's.
    edge_nodes = np.outer(edges, [0.9992, 0.9998, 1.0002, 1.0008]).ravel()
    return np.unique(np.concatenate([np.geomspace(MIN_PHOTON_ENERGY, MAX_LINE_ENERGY, 500), edge_nodes]))


def _build_element_tables(
    z: int, kev: list[float], x: list[float]
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Per gram: cross sections in cm², fluorescence by shell, and r²·F² and r²·S."""
    processes = (xraylib.CS_Rayl, xraylib.CS_Compt, xraylib.CS_Photo)
    cross_sections = np.array([[process(z, energy) for process in processes] for energy in kev])
    fluorescence = {}
    for name, shell in _SHELLS.items():
        if _list_shell_lines(z, name):
            # At most one photon is emitted per absorption, so L lines that follow a K line are omitted.
            emission_cross_section = xraylib.CS_FluorShell_Kissel_Nonradiative_Cascade
            fraction = np.array(
                [
                    _call_or_zero(emission_cross_section, z, shell, e)
                    / (_call_or_zero(xraylib.CS_Photo_Total, z, e) or 1)
                    for e in kev
                ]
            )
            fluorescence[name] = np.minimum(fraction, 1) * cross_sections[:, 2]
    factors = np.array([[xraylib.FF_Rayl(z, q) ** 2, _call_or_zero(xraylib.SF_Compt, z, q)] for q in x])
    return cross_sections, fluorescence, factors * _AVOGADRO / xraylib.AtomicWeight(z) * _ELECTRON_RADIUS_CM**2


@lru_cache(maxsize=8)
def build_photon_tables(materials: tuple[Material, ...]) -> PhotonTables:
    """Tabulate μ = ρ Σ wᵢ σᵢ for each process, with the mass fractions wᵢ and xraylib's cross sections σᵢ."""
    elements = {z for material in materials for z, _ in material.elements}
    energy = _build_energy_grid(elements)
    x = np.concatenate([[0], np.geomspace(0.005, 1.001 * MAX_LINE_ENERGY / PLANCK_C, 300)])
    by_element = {z: _build_element_tables(z, (energy / KEV).tolist(), x.tolist()) for z in elements}
    max_shell_count = max(1, *(sum(len(by_element[z][1]) for z, _ in material.elements) for material in materials))

    mu = np.zeros((len(materials), len(energy), 4))
    shells = np.zeros((len(materials), len(energy), max_shell_count))
    lines = np.zeros((len(materials), max_shell_count, len(_OUTER_SHELLS), 2))
    form = np.zeros((len(materials), len(x), 3))
    for index, material in enumerate(materials):
        shell_index = 0
        for z, fraction in material.elements:
            cross_sections, fluorescence, factors = by_element[z]
            per_mm = fraction * material.density / 10
            mu[index][:, [RAYLEIGH, COMPTON, TOTAL]] += per_mm * cross_sections
            form[index][:, [COHERENT, INCOHERENT]] += per_mm * factors
            for name, cross_section in fluorescence.items():
                rates, energies = np.array(_list_shell_lines(z, name)).T
                shells[index, :, shell_index] = per_mm * cross_section
                lines[index, shell_index, : len(rates)] = np.column_stack([np.cumsum(rates) / rates.sum(), energies])
                shell_index += 1
    shells = np.cumsum(shells, axis=2)
    mu[..., FLUORESCENCE] = np.minimum(shells[..., -1], mu[..., TOTAL])
    mu[..., TOTAL] -= mu[..., FLUORESCENCE]
    coherent = form[..., COHERENT]
    form[:, 1:, COHERENT_SUM] = np.cumsum((coherent[:, 1:] + coherent[:, :-1]) / 2 * np.diff(x**2), axis=1)
    return PhotonTables(energy, np.cumsum(mu, axis=2), shells, lines, x**2, form)


def compute_attenuation(materials: tuple[Material, ...], energies: np.ndarray) -> np.ndarray:
    """The total linear attenuation coefficient per mm, as (energies, materials)."""
    tables = build_photon_tables(materials)
    return np.column_stack([np.interp(energies, tables.energy, mu[:, TOTAL]) for mu in tables.mu])
