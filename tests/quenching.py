"""Quenched light by quadrature, as a reference for the transport."""

import numpy as np

from scintloc.physics.electron_stopping import ELECTRON_ENERGIES, integrate_electron_path
from scintloc.physics.stopping import (
    compute_beta_and_gamma,
    compute_delta_ray_threshold,
    compute_max_transfer,
    compute_restricted_stopping_power,
    compute_stopping_power,
)


def visible_per_path(particle, material, energy):
    """The part of the stopping power that produces light: the core and each δ-ray, quenched by their own dE/dx."""
    core, highest = (
        compute_restricted_stopping_power(particle, material, energy),
        compute_max_transfer(particle, energy),
    )
    lowest = np.minimum(compute_delta_ray_threshold(material), highest)
    transfers = np.geomspace(lowest, highest, 32)
    weights = 1 - compute_beta_and_gamma(particle, energy)[0] ** 2 * transfers / highest + 1e-12
    visible_fraction = np.average(
        np.interp(transfers, ELECTRON_ENERGIES, integrate_electron_path(material).visible / ELECTRON_ENERGIES),
        0,
        weights,
    )
    return core / (1 + material.birks * core) + visible_fraction * (
        compute_stopping_power(particle, material, energy) - core
    )
