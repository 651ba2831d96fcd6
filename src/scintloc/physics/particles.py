"""Charged particles by name, and their energies."""

import re
from dataclasses import dataclass

import xraylib

from scintloc.physics.units import ENERGY
from scintloc.runtime.errors import InputError

ELECTRON_MASS = 0.51099895
ATOMIC_MASS = 931.49410
MAX_CHARGE = 28
# Kinetic energy over mass. Above this range a muon's radiative losses, which are not modelled, exceed a few percent.
MIN_ENERGY_PER_MASS, MAX_ENERGY_PER_MASS = 1e-5, 1e3


@dataclass(frozen=True)
class Species:
    name: str
    charge: int
    mass: float
    nucleons: int  # 0 for a muon


_MUON_MASS = 105.658376
_NAMED_SPECIES = {
    "mu-": Species("mu-", -1, _MUON_MASS, 0),
    "mu+": Species("mu+", 1, _MUON_MASS, 0),
    "proton": Species("proton", 1, 938.272089, 1),
    "deuteron": Species("deuteron", 1, 1875.61294, 2),
    "triton": Species("triton", 1, 2808.92113, 3),
    "alpha": Species("alpha", 2, 3727.37941, 4),
}
_ALIASES = {"muon": "mu-", "muon-": "mu-", "muon+": "mu+", "oxygen": "O-16", "carbon": "C-12", "iron": "Fe-56"}
_ION = re.compile(r"(?P<symbol>[a-z]{1,2})-?(?P<after>\d{1,3})|(?P<before>\d{1,3})-?(?P<trailing>[a-z]{1,2})")
_PER_NUCLEON = re.compile(r"(.*?)\s*/\s*(?:u|n|amu|nuc|nucleon)\s*", re.IGNORECASE)


def parse_species(name: str) -> Species:
    """Parse `mu-`, `mu+`, `proton`, `alpha`, or a fully stripped ion written like `O-16`, `O16` or `16O`."""
    text = "".join(str(name).lower().split()).replace("−", "-").replace("μ", "mu").replace("µ", "mu")
    text = _ALIASES.get(text, text).lower()
    if text in _NAMED_SPECIES:
        return _NAMED_SPECIES[text]
    error = InputError(f"unknown particle {str(name)[:40]!r}: use {', '.join(_NAMED_SPECIES)} or an ion like O-16")
    if not (ion := _ION.fullmatch(text)):
        raise error
    symbol, nucleons = (ion["symbol"] or ion["trailing"]).capitalize(), int(ion["after"] or ion["before"])
    try:
        charge = xraylib.SymbolToAtomicNumber(symbol)
    except ValueError:
        raise error from None
    if not nucleons:
        raise error
    return get_species(charge, nucleons)


def get_species(charge: float, nucleons: float) -> Species:
    """The species with this charge and mass number. A muon has 0 nucleons."""
    for named in _NAMED_SPECIES.values():
        if (named.charge, named.nucleons) == (charge, nucleons):
            return named
    if charge > MAX_CHARGE:
        raise InputError(
            f"an ion of charge {charge:g} is too heavy: the heaviest supported is nickel, with charge {MAX_CHARGE}"
        )
    if charge % 1 or nucleons % 1 or not 1 <= charge <= nucleons <= 3 * charge + 2:
        raise InputError(f"no nucleus has a charge of {charge:g} and {nucleons:g} nucleons: O-16 has 8 and 16")
    z, a = int(charge), int(nucleons)
    # The binding energy changes the mass by a few parts in a thousand at most.
    return Species(f"{xraylib.AtomicNumberToSymbol(z)}-{a}", z, a * ATOMIC_MASS - z * ELECTRON_MASS, a)


def parse_kinetic_energy(text: str, particle: Species) -> float:
    """Parse `4GeV` or, per nucleon, `1.125GeV/u` as the total kinetic energy in MeV."""
    per_nucleon = _PER_NUCLEON.fullmatch(str(text))
    if per_nucleon and not particle.nucleons:
        raise InputError(f"{particle.name} has no nucleons: give its energy without /u, like 4GeV")
    energy = ENERGY.parse(per_nucleon[1]) * particle.nucleons if per_nucleon else ENERGY.parse(text)
    check_energy(energy, particle)
    return energy


def check_energy(energy: float, particle: Species) -> None:
    if not MIN_ENERGY_PER_MASS * particle.mass <= energy <= MAX_ENERGY_PER_MASS * particle.mass:
        raise InputError(
            f"{particle.name} at {energy:.4g} MeV is out of range: its kinetic energy must be from "
            f"{MIN_ENERGY_PER_MASS * particle.mass:.3g} MeV to {MAX_ENERGY_PER_MASS * particle.mass / 1000:.3g} GeV"
        )
