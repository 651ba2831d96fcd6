"""The species in a beam, and their energy spectra."""

import math
import re
from typing import NamedTuple

import numpy as np

from scintloc.physics.particles import Species, parse_kinetic_energy, parse_species
from scintloc.runtime.errors import InputError

_QUANTILES = 2048
_MAX_SPECIES = 64
# Approximate abundances of galactic cosmic rays: nuclei per thousand at one energy per nucleon, without modulation.
_ORBIT_ABUNDANCES = {
    "proton": 943,
    "alpha": 53,
    "C-12": 1.4,
    "N-14": 0.35,
    "O-16": 1.4,
    "Ne-20": 0.22,
    "Mg-24": 0.28,
    "Si-28": 0.22,
    "Fe-56": 0.16,
}
_ORBIT_ENERGIES = (10.0, 1e5)  # MeV per nucleon
_SOLAR_POTENTIAL = 600.0  # MV
_SPECTRAL_INDEX = 2.7


class ParticleMix(NamedTuple):
    species: tuple[Species, ...]
    fractions: np.ndarray  # the fraction of each species
    energies: np.ndarray  # (species, quantiles): evenly spaced quantiles of each species' kinetic energy

    def draw(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A species and an energy for each pair (n, 2) of uniform numbers."""
        species_index = np.searchsorted(np.cumsum(self.fractions)[:-1], uniforms[:, 0])
        index = uniforms[:, 1] * (self.energies.shape[1] - 1)
        row = index.astype(int)
        low, high = self.energies[species_index, row], self.energies[species_index, row + 1]
        return species_index, low + (index - row) * (high - low)

    @property
    def is_variable(self) -> bool:
        """Whether particles differ in species or energy."""
        return len(self.species) > 1 or self.energies[0, 0] != self.energies[0, -1]


def parse_particle_mix(particle: str, energy: str | None) -> ParticleMix:
    """From `O-16`, `proton:9,alpha:1` or `orbit`; and `4GeV`, `1GeV/u` or the log-uniform `10MeV:1GeV`."""
    if particle.strip().lower() == "orbit":
        if energy is not None:
            raise InputError("the orbit mix has its own spectra: give no energy")
        return _build_orbit_mix()
    if energy is None:
        raise InputError(f"give the kinetic energy of {particle}, like 4GeV or 1GeV/u")
    parts = [part.partition(":") for part in re.split("[,;]", particle)]
    if len(parts) > _MAX_SPECIES:
        raise InputError(f"a mix holds at most {_MAX_SPECIES} species")
    particles = tuple(parse_species(name) for name, _, _ in parts)
    weights = np.array([_parse_fraction(text) for _, _, text in parts])
    quantiles = np.array([_compute_energy_quantiles(energy, kind) for kind in particles])
    return ParticleMix(particles, weights / weights.sum(), quantiles)


def _parse_fraction(text: str) -> float:
    try:
        fraction = float(text.strip().removesuffix("%") or 1)
    except ValueError:
        fraction = math.nan
    if not 0 < fraction < math.inf:
        raise InputError(f"{text[:40]!r} is not a valid fraction of a mix: write it like proton:9,alpha:1")
    return fraction


def _compute_energy_quantiles(text: str, particle: Species) -> np.ndarray:
    limits = [parse_kinetic_energy(limit, particle) for limit in str(text).split(":", 1)]
    if limits[0] > limits[-1]:
        raise InputError(f"the energy range {text!r} is reversed: write it like 10MeV:1GeV")
    return limits[0] * (limits[-1] / limits[0]) ** np.linspace(0, 1, _QUANTILES)


def _build_orbit_mix() -> ParticleMix:
    """A power law in total energy, with solar modulation by Gleeson and Axford's force-field model."""
    particles, fluxes, quantiles = tuple(parse_species(name) for name in _ORBIT_ABUNDANCES), [], []
    energy = np.geomspace(*_ORBIT_ENERGIES, 2000)
    for particle, abundance in zip(particles, _ORBIT_ABUNDANCES.values(), strict=True):
        mass = particle.mass / particle.nucleons
        interstellar = energy + _SOLAR_POTENTIAL * particle.charge / particle.nucleons
        power_law = (interstellar + mass) ** -_SPECTRAL_INDEX
        flux = power_law * energy * (energy + 2 * mass) / (interstellar * (interstellar + 2 * mass))
        cumulative = np.cumsum(flux * energy)
        cumulative -= cumulative[0]
        fluxes.append(abundance * cumulative[-1])
        quantiles.append(particle.nucleons * np.interp(np.linspace(0, cumulative[-1], _QUANTILES), cumulative, energy))
    return ParticleMix(particles, np.array(fluxes) / sum(fluxes), np.array(quantiles))
