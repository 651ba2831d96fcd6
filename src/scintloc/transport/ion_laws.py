"""Laws for a heavy charged particle: energy-loss straggling, δ-ray kinematics and multiple scattering.

ξ is Landau's width of a step, T the energy transferred to an electron, and m the electron's mass.
"""

import math

import numpy as np

from scintloc.physics.particles import ELECTRON_MASS
from scintloc.runtime.jit import inline
from scintloc.transport.random import sample_normal, sample_poisson, sample_uniform

_DISCRETE_COLLISIONS = 5.0  # the mean number of the core's hardest collisions that are sampled individually in a step
_GAUSSIAN_LIMIT = 20.0  # the value of ξ / max_transfer above which the loss is Gaussian


@inline
def compute_max_transfer(beta_gamma_squared: float, gamma: float, mass_ratio: float) -> float:
    """Tmax = 2mβ²γ² / (1 + 2γ·m/M + (m/M)²), where `mass_ratio` is m/M."""
    return 2.0 * ELECTRON_MASS * beta_gamma_squared / (1.0 + mass_ratio * (2.0 * gamma + mass_ratio))


@inline
def compute_delta_ray_cosine(transfer: float, beta_gamma_squared: float, gamma: float, mass_ratio: float) -> float:
    """cos θ = √(T / (T + 2m)) · (γ + m/M) / βγ."""
    return min(math.sqrt(transfer / (transfer + 2.0 * ELECTRON_MASS) / beta_gamma_squared) * (gamma + mass_ratio), 1.0)


@inline
def compute_binding_term(excitation: float, beta_squared: float) -> float:
    """8/3 · I · ln(1 + 2mβ²/I): the variance per unit ξ that electron binding adds (Livingston and Bethe)."""
    return 8 / 3 * excitation * math.log(1.0 + 2.0 * ELECTRON_MASS * beta_squared / excitation)


@inline
def sample_energy_loss(
    stream: np.ndarray, mean: float, xi: float, max_transfer: float, slope: float, binding: float
) -> float:
    """A loss with the expectation `mean`, from collisions at the rate ξ (1 − slope · T) dT/T², for T ≤ `max_transfer`.

    That law is for free electrons. Their binding adds the variance ξ · `binding`, which matters in a thin layer.
    Collisions below a cutoff are summed as a Gaussian, and those above it are sampled individually.
    """
    loss, cutoff = mean, max_transfer
    if xi < _GAUSSIAN_LIMIT * max_transfer:
        cutoff = 1.0 / (_DISCRETE_COLLISIONS / xi + 1.0 / max_transfer)
        loss -= xi * (math.log(max_transfer / cutoff) - slope * (max_transfer - cutoff))
        for _ in range(sample_poisson(stream, _DISCRETE_COLLISIONS)):
            transfer = 1.0 / (1.0 / max_transfer + sample_uniform(stream) * _DISCRETE_COLLISIONS / xi)
            loss += transfer if sample_uniform(stream) > slope * transfer else 0.0
    return max(loss + sample_normal(stream) * math.sqrt(xi * (cutoff * (1.0 - slope * cutoff / 2) + binding)), 0.0)


@inline
def compute_highland_variance(charge: float, momentum: float, beta_squared: float, step: float, layer: float) -> float:
    """θ₀² = (13.6 MeV · z / βp)² · step · (1 + 0.038 ln(layer · z² / β²))², by Highland's formula.

    `step` and `layer` are in radiation lengths. The logarithm takes the whole layer, so that the steps' variances add.
    """
    factor = 13.6 * charge / momentum * max(1.0 + 0.038 * math.log(layer * charge * charge / beta_squared), 0.25)
    return factor * factor * step / beta_squared
