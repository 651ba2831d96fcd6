"""Comparisons with NIST's PSTAR, ASTAR and ESTAR and the Particle Data Group's tables. Losses are in MeV cm²/g."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from quenching import visible_per_path

from scintloc.physics.electron_stopping import (
    ELECTRON_ENERGIES,
    compute_electron_stopping_power,
    integrate_electron_path,
)
from scintloc.physics.materials import get_material
from scintloc.physics.matter import compute_matter
from scintloc.physics.particles import MAX_ENERGY_PER_MASS, MIN_ENERGY_PER_MASS, parse_species
from scintloc.physics.stopping import compute_csda_range, compute_restricted_stopping_power, compute_stopping_power


def to_areal_density(name, millimetres):
    return millimetres * get_material(name).density / 10


@pytest.mark.parametrize(
    ("particle", "name", "energy", "loss"),
    [
        ("proton", "water", 10, 45.67),
        ("proton", "water", 100, 7.289),
        ("proton", "water", 1000, 2.211),
        ("proton", "Al", 10, 33.76),
        ("proton", "Al", 100, 5.678),
        ("alpha", "water", 100, 86.49),
    ],
)
def test_stopping_power(particle, name, energy, loss):
    assert compute_stopping_power(parse_species(particle), get_material(name), energy) / to_areal_density(
        name, 1
    ) == pytest.approx(loss, rel=0.02)


@pytest.mark.parametrize(
    ("name", "loss"), [("PVT", 1.956), ("Si", 1.664), ("Cu", 1.403), ("Pb", 1.122), ("air", 1.815)]
)
def test_muon_minimum_ionisation(name, loss):
    minimum = compute_stopping_power(parse_species("mu+"), get_material(name), np.geomspace(100, 1000, 50)).min()
    assert minimum / to_areal_density(name, 1) == pytest.approx(loss, rel=0.025)


@pytest.mark.parametrize(
    ("name", "energy", "depth"), [("water", 10, 0.1230), ("water", 100, 7.718), ("Al", 100, 10.01)]
)
def test_proton_csda_range(name, energy, depth):
    assert to_areal_density(
        name, compute_csda_range(parse_species("proton"), get_material(name), energy)
    ) == pytest.approx(depth, rel=0.02)


@pytest.mark.parametrize(
    ("particle", "name", "per_nucleon", "microns", "tolerance"),
    [
        ("proton", "PVT", 1, 22.85, 0.05),
        ("alpha", "PVT", 1, 24.93, 0.08),
        ("alpha", "CsI", 1, 19.81, 0.12),
        ("O-16", "PVT", 10, 339.9, 0.05),
        ("O-16", "CsI", 10, 160.4, 0.25),
        ("Fe-56", "CsI", 1, 14.27, 0.25),
    ],
)
def test_slow_ion_range_matches_geant4(particle, name, per_nucleon, microns, tolerance):
    ion = parse_species(particle)
    assert 1000 * compute_csda_range(ion, get_material(name), per_nucleon * ion.nucleons) == pytest.approx(
        microns, rel=tolerance
    )


@pytest.mark.parametrize(("energy", "loss", "depth"), [(0.1, 4.115, 0.01431), (1, 1.849, 0.4367)])
def test_electron_stopping_power_and_range_in_water(energy, loss, depth):
    water = get_material("water")
    assert 10 * compute_electron_stopping_power(water, np.array(energy)) == pytest.approx(loss, rel=0.02)
    assert np.interp(energy, ELECTRON_ENERGIES, integrate_electron_path(water).length) / 10 == pytest.approx(
        depth, rel=0.02
    )


@pytest.mark.parametrize(("name", "depth"), [("water", 36.08), ("Al", 24.01), ("Pb", 6.37)])
def test_radiation_length(name, depth):
    assert to_areal_density(name, compute_matter(get_material(name)).radiation_length) == pytest.approx(
        depth, rel=0.025
    )


@given(
    st.sampled_from(["mu-", "proton", "alpha", "O-16", "Fe-56"]),
    st.sampled_from(["PVT", "BGO", "air", "vacuum", "tungsten"]),
    st.floats(0, 1),
)
def test_restricted_and_visible_losses_are_within_the_total(name, material_name, offset):
    particle, quenched = parse_species(name), get_material(material_name).model_copy(update={"birks": 0.1})
    energy = particle.mass * np.geomspace(MIN_ENERGY_PER_MASS, MAX_ENERGY_PER_MASS, 50) ** (1 - 0.01 * offset)
    total = compute_stopping_power(particle, quenched, energy)
    for part in (
        compute_restricted_stopping_power(particle, quenched, energy),
        visible_per_path(particle, quenched, energy),
    ):
        assert np.all((part > 0) & (part <= total * (1 + 1e-9)))
