"""Energy loss, elastic scattering and light yield of electrons. Bremsstrahlung is not modelled."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from scintloc.physics.materials import Material
from scintloc.physics.matter import (
    BETHE_CONSTANT,
    FINE_STRUCTURE,
    compute_density_effect,
    compute_matter,
    integrate_cumulatively,
)
from scintloc.physics.particles import ELECTRON_MASS

ELECTRON_ENERGIES = np.geomspace(1e-4, 1e6, 1201)  # MeV


class ElectronPath(NamedTuple):
    """Integrals over the whole track of an electron, for each initial energy in `ELECTRON_ENERGIES`."""

    length: np.ndarray  # the CSDA range, in mm
    visible: np.ndarray  # the visible energy after Birks quenching, in MeV
    transport_paths: np.ndarray  # the length in transport mean free paths


def compute_electron_stopping_power(material: Material, energy: np.ndarray) -> np.ndarray:
    """The collision stopping power in MeV/mm, by Berger and Seltzer's formula (ICRU Report 37).

    S = K nₑ / β² × ln y, with y = (E / I) √(1 + τ/2) exp((F⁻ − δ) / 2), τ = E / mc² and the Møller term F⁻.
    ln y is computed as ln(1 + y^1.5) / 1.5. That stays positive for slow electrons, whose stopping power then rises
    with speed as in Lindhard's theory.
    """
    matter, tau = compute_matter(material), energy / ELECTRON_MASS
    beta2 = tau * (tau + 2) / (tau + 1) ** 2
    moller = 1 - beta2 + (tau**2 / 8 - (2 * tau + 1) * math.log(2)) / (tau + 1) ** 2
    correction = (moller - compute_density_effect(matter, np.sqrt(tau * (tau + 2)))) / 2
    argument = energy / matter.excitation * np.sqrt(1 + tau / 2) * np.exp(correction)
    return BETHE_CONSTANT * matter.electrons / beta2 * (np.log1p(argument**1.5) / 1.5)


def compute_inverse_transport_length(material: Material, energy: np.ndarray) -> np.ndarray:
    """1/λ₁ per mm, where λ₁ is the transport mean free path: ⟨cos θ⟩ = exp(−s / λ₁) after a path s.

    The Rutherford cross section, with Molière's screening and McKinley and Feshbach's spin terms.
    """
    matter, tau = compute_matter(material), energy[:, None] / ELECTRON_MASS
    momentum2, z = tau * (tau + 2), matter.charges
    beta2 = momentum2 / (tau + 1) ** 2
    coupling = FINE_STRUCTURE * z
    screening = (FINE_STRUCTURE * np.cbrt(z) / 1.77) ** 2 / momentum2 * (1.13 + 3.76 * coupling**2 / beta2)
    logarithm = np.log1p(1 / screening) - 1 / (1 + screening) - beta2 + math.pi * coupling * np.sqrt(beta2)
    return BETHE_CONSTANT / (2 * ELECTRON_MASS) * (logarithm / (momentum2 * beta2)) @ (matter.atoms * z * (z + 1))


@cache
def integrate_electron_path(material: Material) -> ElectronPath:
    """Integrate 1 / S, Birks' law 1 / (1 + kB S) and 1 / (λ₁ S) over energy, for the stopping power S."""
    stopping = compute_electron_stopping_power(material, ELECTRON_ENERGIES)
    rates = (
        1 / stopping,
        1 / (1 + material.birks * stopping),
        compute_inverse_transport_length(material, ELECTRON_ENERGIES) / stopping,
    )
    return ElectronPath(*(integrate_cumulatively(rate, ELECTRON_ENERGIES) for rate in rates))
