"""Material properties that determine the energy loss and scattering of charged particles."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import xraylib

from scintloc.physics.materials import Material

BETHE_CONSTANT = 0.0307075  # 4π N_A r_e² m_e c², in MeV/mm per mol/cm³
FINE_STRUCTURE = 1 / 137.036

# Mean excitation energies in eV, from hydrogen to californium (ICRU Report 37).
_MEAN_EXCITATION_EV = """
19.2 41.8 40 63.7 76 81 82 95 115 137 149 156 166 173 173 180 174 188 190 191 216 233 245 257 272 286 297 311 322 330
334 350 347 348 343 352 363 366 379 393 417 424 428 441 449 470 470 469 488 488 487 485 491 482 488 491 501 523 535 546
560 574 580 591 614 628 650 658 674 684 694 705 718 727 736 746 757 790 790 800 810 823 823 830 825 794 827 826 841 847
878 890 902 921 934 939 952 966
"""
_MAX_GAS_DENSITY = 0.01  # g/cm³
# Sternheimer and Peierls' x₀ and x₁ for a gas, by the highest C to which they apply.
_GAS_LIMITS = ((10, 1.6, 4), (10.5, 1.7, 4), (11, 1.8, 4), (11.5, 1.9, 4), (12.25, 2, 4), (13.804, 2, 5))


class Matter(NamedTuple):
    charges: np.ndarray  # Z of each element
    atoms: np.ndarray  # mol/cm³ of each element
    excitations: np.ndarray  # mean excitation energy of each element, in MeV
    electrons: float  # mol/cm³
    excitation: float  # mean excitation energy of the material, in MeV
    radiation_length: float  # mm
    gas: bool


@cache
def compute_matter(material: Material) -> Matter:
    """Mix the elements' properties by Bragg's additivity rule: ln I = Σ nᵢ Zᵢ ln Iᵢ / Σ nᵢ Zᵢ.

    The radiation length is Dahl's fit to Tsai's values: X₀ = 716.4 g/cm² × A / (Z (Z + 1) ln(287 / √Z)).
    """
    charges = np.array([z for z, _ in material.elements])
    atoms = np.array([material.density * fraction / xraylib.AtomicWeight(z) for z, fraction in material.elements])
    excitations = np.array(_MEAN_EXCITATION_EV.split(), float)[charges - 1] * 1e-6
    electrons = float(atoms @ charges)
    excitation = math.exp((atoms * charges) @ np.log(excitations) / electrons)
    radiation_length = 7164 / float(atoms @ (charges * (charges + 1) * np.log(287 / np.sqrt(charges))))
    return Matter(
        charges, atoms, excitations, electrons, excitation, radiation_length, material.density < _MAX_GAS_DENSITY
    )


def compute_density_effect(matter: Matter, beta_gamma: np.ndarray) -> np.ndarray:
    """The density-effect correction δ, by Sternheimer and Peierls' general formula (Phys. Rev. B 3, 3681).

    With x = log₁₀ βγ and C = 1 + 2 ln(I / ħω_p): δ = 0 below x₀, and 2 ln βγ − C + a max(x₁ − x, 0)³ above it.
    The coefficient a makes δ continuous at x₀.
    """
    plasma_energy = 28.816e-6 * math.sqrt(matter.electrons)
    c = 1 + 2 * math.log(matter.excitation / plasma_energy)
    if matter.gas:
        x0, x1 = next(((x0, x1) for limit, x0, x1 in _GAS_LIMITS if c < limit), (0.326 * c - 2.5, 5))
    elif matter.excitation < 100e-6:
        x0, x1 = max(0.2, 0.326 * c - 1.0), 2
    else:
        x0, x1 = max(0.2, 0.326 * c - 1.5), 3
    if x0 >= x1:  # a near vacuum
        return np.maximum(0.0, 2 * np.log(beta_gamma) - c)
    x = np.log10(beta_gamma)
    transition = (c - 2 * math.log(10) * x0) * (np.maximum(x1 - x, 0) / (x1 - x0)) ** 3
    return np.where(x < x0, 0.0, 2 * np.log(beta_gamma) - c + transition)


def integrate_cumulatively(values: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """∫ `values` dE from zero to each of the ascending `energies`, by the trapezoidal rule."""
    trapezoids = np.diff(energies) * (values[1:] + values[:-1]) / 2
    return values[0] * energies[0] + np.concatenate([[0.0], np.cumsum(trapezoids)])
