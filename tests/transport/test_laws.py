"""The kinematic laws against conservation of energy and momentum."""

import numpy as np
import pytest

from scintloc.physics.particles import ELECTRON_MASS
from scintloc.transport.ion_laws import compute_delta_ray_cosine, compute_max_transfer
from scintloc.transport.xrays.laws import compute_compton_ratio, compute_recoil_direction


@pytest.mark.parametrize("gamma", [1.01, 2, 100])
def test_projectile_of_electron_mass_can_transfer_all_kinetic_energy(gamma):
    assert compute_max_transfer(gamma**2 - 1, gamma, 1.0) == pytest.approx((gamma - 1) * ELECTRON_MASS)


def test_delta_ray_angle_conserves_momentum():
    mass, gamma, transfer = 105.66, 3.0, 2.0
    initial, final = (np.sqrt(energy**2 - mass**2) for energy in (gamma * mass, gamma * mass - transfer))
    electron = np.sqrt(transfer * (transfer + 2 * ELECTRON_MASS))
    expected = (initial**2 + electron**2 - final**2) / (2 * initial * electron)
    assert compute_delta_ray_cosine(transfer, gamma**2 - 1, gamma, ELECTRON_MASS / mass) == pytest.approx(expected)


def test_compton_recoil_angle_matches_closed_form():
    """cot φ = (1 + E/mc²) · tan(θ/2), which is 2 for E = mc² and θ = 90°."""
    outgoing_energy = ELECTRON_MASS * compute_compton_ratio(ELECTRON_MASS, 0.0)
    direction = compute_recoil_direction(ELECTRON_MASS, (0, 0, 1), outgoing_energy, (1, 0, 0))
    assert direction == pytest.approx(np.array([-1, 0, 2]) / np.sqrt(5), rel=1e-5)
