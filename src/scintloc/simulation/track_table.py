"""A beam that is defined by the user's table of tracks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.io.columns import check_rows, normalise_name, read_column, read_numeric_columns
from scintloc.io.coordinates import degrees_to_cartesian
from scintloc.io.exposures import CARTESIAN_COLUMNS
from scintloc.io.tables import TableLike, get_source_name, read_batches
from scintloc.physics.particles import Species, check_energy, get_species, parse_kinetic_energy, parse_species
from scintloc.runtime.errors import InputError
from scintloc.simulation.beams import Beam
from scintloc.simulation.particle_mix import ParticleMix
from scintloc.simulation.tracks import Tracks, create_tracks

MAX_TRACKS = 2_000_000  # they are stored in the output's provenance
_LINE_COLUMNS = (*CARTESIAN_COLUMNS, "theta_deg", "phi_deg")
_COLUMNS = (*_LINE_COLUMNS, "energy_mev", "particle", "charge", "nucleons")
_MAX_COORDINATE = 1e6  # mm


@dataclass(frozen=True, eq=False)
class TrackTable(Beam):
    species_index: np.ndarray
    energy: np.ndarray
    lines: np.ndarray  # the columns of _LINE_COLUMNS

    def generate_tracks(self, detector: PlateDetector, seed: int, start: int, stop: int) -> Tracks:
        rows = slice(start, stop)
        direction = degrees_to_cartesian(1.0, *self.lines[rows, 3:].T)
        return create_tracks(detector, self.species_index[rows], self.energy[rows], self.lines[rows, :3], direction)

    def to_columns(self) -> dict[str, Any]:
        """A table from which `read_tracks` recreates this one, without a `particle` or `energy` argument."""
        names = np.array([particle.name for particle in self.species])[self.species_index]
        lines = dict(zip(_LINE_COLUMNS, self.lines.T.tolist(), strict=True))
        return {**lines, "energy_mev": self.energy.tolist(), "particle": names.tolist()}


def read_tracks(source: TableLike, particle: str | None, energy: str | None) -> TrackTable:
    """Each column name may have the prefix `true_`. `particle` and `energy`, if set, override the table's."""
    origin, batches, row_count = get_source_name(source), [], 0
    for batch in read_batches(source):
        row_count += len(batch)
        if row_count > MAX_TRACKS:
            raise InputError(f"{origin} exceeds the limit of {MAX_TRACKS:,} tracks: split it")
        batches.append(_select_track_columns(batch, origin))
    table = pd.concat(batches)
    lines = read_numeric_columns(table.assign(z_mm=table.get("z_mm", 0.0)), _LINE_COLUMNS, origin, allow_negative=True)
    is_invalid = (lines[:, 3] < 0) | (lines[:, 3] > 180)
    check_rows(table, "theta_deg", is_invalid, "a polar angle must be from 0 to 180, not {}", origin)
    for name, values in zip(CARTESIAN_COLUMNS, lines[:, :3].T, strict=True):
        check_rows(table, name, np.abs(values) > _MAX_COORDINATE, "{} exceeds the limit of 1 km", origin)

    particles, species_index = _read_species(table, particle, origin)
    if energy is not None:
        energies = np.array([parse_kinetic_energy(energy, kind) for kind in particles])[species_index]
    elif "energy_mev" in table:
        energies = read_column(table, "energy_mev", origin)
    else:
        raise InputError(f"{origin} has no column energy_mev, so give the energy, like 4GeV")
    ranges = pd.Series(energies).groupby(species_index).agg(["min", "max"]).to_numpy()
    for kind, limits in zip(particles, ranges, strict=True):
        for limit in limits:
            check_energy(limit, kind)
    mix = ParticleMix(particles, np.bincount(species_index) / len(table), ranges)
    return TrackTable(mix, species_index, energies, lines)


def _select_track_columns(batch: pd.DataFrame, origin: str) -> pd.DataFrame:
    """The columns of _COLUMNS, without prefixes. Where a table has both, the `true_` column is used."""
    columns = {normalise_name(name): name for name in batch.columns}
    selected = {name: columns.get(f"true_{name}", columns.get(name)) for name in _COLUMNS}
    if missing := [name for name in _LINE_COLUMNS if name != "z_mm" and selected[name] is None]:
        raise InputError(f"{origin} has no column {', '.join(missing)}, with or without true_ in front")
    return pd.DataFrame({name: batch[column] for name, column in selected.items() if column is not None})


def _read_species(table: pd.DataFrame, particle: str | None, origin: str) -> tuple[tuple[Species, ...], np.ndarray]:
    if particle is not None:
        return (parse_species(particle),), np.zeros(len(table), np.int64)
    if "particle" in table:
        labels, names = pd.factorize(table["particle"].astype("string").fillna(""))
        particles = [parse_species(name) for name in names]
    elif "charge" in table and "nucleons" in table:
        numbers = read_numeric_columns(table, ["charge", "nucleons"], origin, allow_negative=True)
        pairs, labels = np.unique(numbers, axis=0, return_inverse=True)
        particles = [get_species(charge, nucleons) for charge, nucleons in pairs]
    else:
        raise InputError(f"{origin} has no column particle, so give the particle, like mu-, proton or O-16")
    distinct = tuple(sorted(set(particles), key=lambda kind: (kind.charge, kind.nucleons)))
    return distinct, np.array([distinct.index(kind) for kind in particles])[labels]
