"""Energy loss of muons, protons and ions. Stopping powers are in MeV/mm, and `energy` is kinetic, in MeV.

The loss has two parts. δ-rays with a range above CORE_RADIUS are transported as separate particles. The rest is the
track's core, which Birks' law quenches as a whole. Geant4's default production cut is the same range, so a Birks
constant has the same meaning in both engines.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from scintloc.physics.electron_stopping import ELECTRON_ENERGIES, integrate_electron_path
from scintloc.physics.materials import Material
from scintloc.physics.matter import (
    BETHE_CONSTANT,
    FINE_STRUCTURE,
    Matter,
    compute_density_effect,
    compute_matter,
    integrate_cumulatively,
)
from scintloc.physics.particles import ELECTRON_MASS, MAX_ENERGY_PER_MASS, MIN_ENERGY_PER_MASS, Species

CORE_RADIUS = 0.7  # mm
_HELIUM_CHARGE_COEFFICIENTS = (0.2865, 0.1266, -0.001429, 0.02402, -0.01135, 0.001475)
_MIN_BETHE_BETA_GAMMA = 0.13
_MIN_DELTA_RAY_ENERGY = 0.05  # MeV, for gases: a slower electron would stop within 50 µm of entering a crystal


def compute_beta_and_gamma(particle: Species, energy: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """β and γ, with γ = 1 + E / M."""
    tau = np.asarray(energy, float) / particle.mass
    return np.sqrt(tau * (tau + 2)) / (1 + tau), 1 + tau


def compute_max_transfer(particle: Species, energy: ArrayLike) -> np.ndarray:
    """The maximum energy transfer to one electron: T_max = 2 m β²γ² / (1 + 2γ m/M + (m/M)²)."""
    (beta, gamma), ratio = compute_beta_and_gamma(particle, energy), ELECTRON_MASS / particle.mass
    return 2 * ELECTRON_MASS * (beta * gamma) ** 2 / (1 + 2 * gamma * ratio + ratio**2)


def compute_effective_charge(particle: Species, energy: ArrayLike) -> np.ndarray:
    """An ion's charge after electron capture.

    Helium uses Ziegler's fit. Heavier ions use Pierce and Blann's: z (1 − exp(−0.95 β / (α z^⅔))).
    """
    beta, z = compute_beta_and_gamma(particle, energy)[0], abs(particle.charge)
    if z == 2:
        log_kev = np.log(np.maximum(1000 * np.asarray(energy) / particle.nucleons, 1.0))
        return z * np.sqrt(-np.expm1(-np.polynomial.polynomial.polyval(log_kev, _HELIUM_CHARGE_COEFFICIENTS)))
    return np.ones_like(beta) if z == 1 else -z * np.expm1(-0.95 * beta / (FINE_STRUCTURE * z ** (2 / 3)))


def compute_landau_xi(particle: Species, material: Material, energy: ArrayLike) -> np.ndarray:
    """Landau's ξ = (K/2) nₑ z²/β², per mm. Transfers of energy T have the rate ξ (1 − β² T/T_max) dT/T²."""
    charge_over_speed = compute_effective_charge(particle, energy) / compute_beta_and_gamma(particle, energy)[0]
    return BETHE_CONSTANT / 2 * compute_matter(material).electrons * charge_over_speed**2


def compute_stopping_power(particle: Species, material: Material, energy: ArrayLike) -> np.ndarray:
    """The electronic stopping power, by Bethe's formula with the density, shell, Bloch and Mott corrections.

    S = 2ξ (ln(βγ √(2 m T_max) / I) − β² − δ/2 − C/Z + L_Bloch + L_Mott). Below 8 MeV per nucleon, where the shell
    correction's fit ends, the stopping number in brackets scales as that of a statistical atom.
    """
    matter, bethe_energy = (
        compute_matter(material),
        np.maximum(energy, particle.mass * (math.hypot(1, _MIN_BETHE_BETA_GAMMA) - 1)),
    )
    beta, gamma = compute_beta_and_gamma(particle, bethe_energy)
    transfers = np.sqrt(2 * ELECTRON_MASS * compute_max_transfer(particle, bethe_energy)) * beta * gamma
    corrections = (
        beta**2 + compute_density_effect(matter, beta * gamma) / 2 + _compute_shell_correction(matter, beta * gamma)
    )
    stopping_number = (
        np.log(transfers / matter.excitation) - corrections + _compute_bloch_mott_correction(particle, bethe_energy)
    )
    low_energy_factor = _compute_statistical_stopping_number(
        matter, compute_beta_and_gamma(particle, energy)[0]
    ) / _compute_statistical_stopping_number(matter, beta)
    return 2 * compute_landau_xi(particle, material, energy) * stopping_number * low_energy_factor


def _compute_statistical_stopping_number(matter: Matter, beta: np.ndarray) -> np.ndarray:
    """Lindhard and Scharff's 1.36 √x − 0.016 x^1.5, with x = (β/α)²/Z. Past x = 19 it rises as Bethe's does."""
    x = (beta[..., None] / FINE_STRUCTURE) ** 2 / matter.charges
    low = np.minimum(x, 19.0)
    return (np.sqrt(low) * (1.36 - 0.016 * low) + np.log(x / low)) @ (matter.atoms * matter.charges) / matter.electrons


def _compute_shell_correction(matter: Matter, beta_gamma: np.ndarray) -> np.ndarray:
    """The shell correction C/Z, by Barkas and Berger's fit."""
    x, ev = beta_gamma**-2.0, matter.excitations * 1e6
    square = x * (0.422377 + x * (0.0304043 - x * 0.00038106)) * 1e-6
    cube = x * (3.858019 + x * (-0.1667989 + x * 0.00157955)) * 1e-9
    return (square * (matter.atoms @ ev**2) + cube * (matter.atoms @ ev**3)) / matter.electrons


def _compute_bloch_mott_correction(particle: Species, energy: ArrayLike) -> np.ndarray:
    """Bloch's −y² Σ 1 / (n (n² + y²)) with y = zα/β, plus Mott's π z α β / 2.

    Both are suppressed as an ion captures electrons, since the effective charge then includes them.
    """
    beta, coupling = compute_beta_and_gamma(particle, energy)[0], FINE_STRUCTURE * particle.charge
    y2, n = (coupling / beta)[..., None] ** 2, np.arange(1, 30)
    bloch = -(y2 / (n * (n**2 + y2))).sum(axis=-1)
    stripped = np.exp(compute_effective_charge(particle, energy) - abs(particle.charge)) / (1 + y2[..., 0] ** 2)
    return (bloch + math.pi / 2 * coupling * beta) * stripped


def compute_delta_ray_threshold(material: Material) -> float:
    """The δ-ray production threshold in MeV: the energy of an electron whose range is CORE_RADIUS."""
    return max(
        float(np.interp(CORE_RADIUS, integrate_electron_path(material).length, ELECTRON_ENERGIES)),
        _MIN_DELTA_RAY_ENERGY,
    )


def compute_restricted_stopping_power(particle: Species, material: Material, energy: ArrayLike) -> np.ndarray:
    """The restricted stopping power S − ξ (−ln r − β² (1 − r)), with r = min(δ-ray threshold / T_max, 1)."""
    cut_ratio = np.minimum(compute_delta_ray_threshold(material) / compute_max_transfer(particle, energy), 1.0)
    delta_ray_loss = -np.log(cut_ratio) - compute_beta_and_gamma(particle, energy)[0] ** 2 * (1 - cut_ratio)
    return (
        compute_stopping_power(particle, material, energy)
        - compute_landau_xi(particle, material, energy) * delta_ray_loss
    )


def compute_csda_range(particle: Species, material: Material, energy: ArrayLike) -> np.ndarray:
    """The range ∫ dE / S in the continuous-slowing-down approximation, in mm."""
    energies = particle.mass * np.geomspace(MIN_ENERGY_PER_MASS / 10, MAX_ENERGY_PER_MASS, 2000)
    ranges = integrate_cumulatively(1 / compute_stopping_power(particle, material, energies), energies)
    return np.interp(np.asarray(energy, float), energies, ranges)
