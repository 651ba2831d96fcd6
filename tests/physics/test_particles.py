import pytest

from scintloc.physics.particles import parse_kinetic_energy, parse_species
from scintloc.runtime.errors import InputError


@pytest.mark.parametrize(
    ("spellings", "charge", "mass"),
    [
        (["O-16", "o16", "16O", " Oxygen "], 8, 14895.08),
        (["mu-", "μ−", "muon"], -1, 105.658),
        (["proton", "H-1"], 1, 938.272),
        (["alpha", "He4"], 2, 3727.38),
        (["Fe-56", "iron"], 26, 52089.8),
    ],
)
def test_name_spellings_parse_to_one_species(spellings, charge, mass):
    (particle,) = {parse_species(name) for name in spellings}
    assert (particle.charge, particle.mass) == (charge, pytest.approx(mass, rel=2e-3))


def test_kinetic_energy_is_total_or_per_nucleon():
    oxygen = parse_species("O-16")
    assert parse_kinetic_energy("1.125GeV/u", oxygen) == parse_kinetic_energy("18 GeV", oxygen) == pytest.approx(18_000)


@pytest.mark.parametrize(
    ("name", "energy", "message"),
    [
        ("neutron", "1GeV", "unknown particle"),
        ("Pb-208", "1GeV", "too heavy"),
        ("O-3", "1GeV", "no nucleus"),
        ("mu-", "1GeV/u", "no nucleons"),
        ("mu-", "1TeV", "out of range"),
        ("proton", "0 MeV", "out of range"),
    ],
)
def test_unsupported_particle_or_energy_raises(name, energy, message):
    with pytest.raises(InputError, match=message):
        parse_kinetic_energy(energy, parse_species(name))
