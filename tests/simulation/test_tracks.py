"""Charged particles and their δ-rays, against closed forms and the stopping-power tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plates import block
from quenching import visible_per_path

import scintloc
from scintloc.detector.loading import load_detector
from scintloc.physics.particles import parse_species
from scintloc.physics.stopping import compute_csda_range, compute_stopping_power
from scintloc.runtime.errors import InputError
from scintloc.simulation.tracks import create_tracks, list_deposits, transport_tracks
from scintloc.transport.deposits import CHANNEL, DEPOSIT, X, Y

BIRKS = 0.126
UP = (0, 0, 1)  # enters a block through the face that has no sensor window


def build_tracks(detector, energy, events, point=(0, 0, 0), direction=(0, 0, -1)):
    points, directions = (np.tile(np.array(vector, float), (events, 1)) for vector in (point, direction))
    return create_tracks(detector, np.zeros(events), np.full(events, energy), points, directions)


def transport_beam(detector, name, energy, events=2000, step_scale=1.0, **line):
    tracks = build_tracks(detector, energy, events, **line)
    return transport_tracks(detector, [parse_species(name)], tracks, seed=1, step_scale=step_scale)


def test_muon_most_probable_loss_matches_landau():
    """ξ [ln(2mc²ξ/(ħω)²) + 0.2], for a fast particle in 10 mm of polyvinyl-toluene, where ħω is 21.54 eV."""
    xi = 0.1535 * 0.54141 * 1.032
    deposit = transport_beam(block(100, 10), "mu-", 50_000, 60_000).deposit[:, 0]
    counts, edges = np.histogram(deposit, 20, (1.55, 1.85))
    a, b, _ = np.polyfit((edges[1:] + edges[:-1]) / 2, np.log(counts), 2, w=np.sqrt(counts))
    assert -b / (2 * a) == pytest.approx(xi * (np.log(1.022 * xi / 21.54e-6**2) + 0.2), rel=0.03)


def test_slow_ion_straggling_matches_bohr():
    deposit = transport_beam(block(100, 1), "C-12", 1200, 10_000).deposit[:, 0]
    beta_squared = 1 - (1 + 1200 / 11175) ** -2
    assert deposit.var() == pytest.approx(
        0.1569 * 36 * 0.54141 * 0.1032 * (1 - beta_squared / 2) / (1 - beta_squared), rel=0.08
    )


@pytest.mark.parametrize(("name", "energy"), [("proton", 60), ("alpha", 5), ("O-16", 1600), ("Fe-56", 11_200)])
def test_stopping_particle_deposits_its_energy_over_csda_range(name, energy):
    plate = block(200, 80, medium="vacuum")
    result = transport_beam(plate, name, energy, 100, direction=UP)
    assert result.deposit.mean() == pytest.approx(energy, rel=1e-3) and result.deposit.max() < energy * (1 + 1e-9)
    assert result.path.mean() == pytest.approx(
        compute_csda_range(parse_species(name), plate.scintillator, energy), rel=0.01
    )


def test_delta_rays_carry_energy_out_of_a_thin_plate_and_away_from_the_track():
    plate, oxygen = block(100, 2), parse_species("O-16")
    result, deposits, counts = list_deposits(plate, [oxygen], build_tracks(plate, 18_000, 500), seed=1)
    assert 0.85 < result.deposit.mean() / (2 * compute_stopping_power(oxygen, plate.scintillator, 18_000)) < 0.97
    assert 0.002 < np.average(np.hypot(deposits[:, X], deposits[:, Y]) > 0.5, weights=deposits[:, DEPOSIT]) < 0.1
    assert np.bincount(np.repeat(np.arange(500), counts), deposits[:, DEPOSIT]) == pytest.approx(result.deposit[:, 0])


def test_path_length_at_edge():
    plate, slant = block(20, 10), (np.sqrt(0.5), 0, -np.sqrt(0.5))
    clipped = transport_beam(plate, "mu-", 4000, 10, point=(10, 0, 4), direction=slant)
    assert clipped.path == pytest.approx(np.sqrt(2), rel=1e-3)
    assert not transport_beam(plate, "mu-", 4000, 10, point=(11, 0, 0)).path.any()


def test_multiple_scattering_matches_highland():
    """300 MeV protons have pβc = 527.3 MeV and β = 0.6526. The plastic's radiation length is 425.4 mm."""
    layers = [{"z": "0 mm", "plate": block(200, 10)}, {"z": "-1005 mm", "plate": block(200, 0.1)}]
    stack = load_detector({"kind": "stack", "name": "pair", "layers": layers, "medium": "vacuum"})
    _, deposits, _ = list_deposits(stack, [parse_species("proton")], build_tracks(stack, 300, 4000), seed=1)
    width = np.percentile(np.abs(deposits[deposits[:, CHANNEL] == 1, X]), 68.27) / 1000
    assert width == pytest.approx(
        13.6 / 527.3 * np.sqrt(10 / 425.4) * (1 + 0.038 * np.log(10 / 425.4 / 0.6526**2)), rel=0.08
    )


def test_slow_proton_quenching_matches_birks():
    result = transport_beam(block(100, 0.2, birks=BIRKS), "proton", 30)
    assert result.visible.sum() / result.deposit.sum() == pytest.approx(
        1 / (1 + BIRKS * result.deposit.mean() / 0.2), rel=0.005
    )


def test_visible_energy_formula_matches_transport():
    plate = block(100, 10, birks=BIRKS)
    expected = 10 * visible_per_path(parse_species("O-16"), plate.scintillator, 6400 - 100)
    assert transport_beam(plate, "O-16", 6400, 500).visible.mean() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("name", "energy"), [("proton", 20), ("alpha", 5), ("O-16", 18_000), ("Fe-56", 5600)])
def test_halving_the_step_leaves_the_light_unchanged(name, energy):
    plate = block(70, 6.7, birks=BIRKS)
    coarse, fine = (transport_beam(plate, name, energy, 3000, step_scale, direction=UP) for step_scale in (1, 0.5))
    assert coarse.visible.mean() < 0.7 * coarse.deposit.mean()
    assert fine.visible.mean() == pytest.approx(coarse.visible.mean(), rel=0.005)


@pytest.mark.parametrize("birks", ["0.126 MeV/mm", 0.126, "0.126"])
def test_birks_constant_rejects_missing_or_inverted_unit(birks):
    with pytest.raises(InputError, match="birks"):
        block(scintillator={"name": "PVT", "birks": birks})


def test_show_reports_quenching(examples):
    assert "0.126 mm/MeV" in str(scintloc.show(examples / "sspd-realistic.yaml"))
    assert "quenching" in str(scintloc.show("sspd")).lower()


@given(st.sampled_from(["mu-", "proton", "alpha", "Si-28", "Ni-58"]), st.floats(-5, 3), st.floats(0, np.pi))
def test_deposit_never_exceeds_kinetic_energy(name, log_energy, theta):
    stack, energy = load_detector("sspd-stack"), parse_species(name).mass * 10**log_energy
    result = transport_beam(stack, name, energy, 3, point=(20, 3, 1), direction=(np.sin(theta), 0, -np.cos(theta)))
    assert np.all(result.deposit >= 0) and np.all(result.deposit.sum(axis=1) <= energy * (1 + 1e-9))
    assert result.visible == pytest.approx(result.deposit)
