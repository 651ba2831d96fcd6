"""The emission spectrum of a source: one line, a list of lines, or a nuclide."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xraylib

from scintloc.physics.units import ENERGY, KEV
from scintloc.runtime.errors import InputError

MIN_LINE_ENERGY, MAX_LINE_ENERGY = 3 * KEV, 800 * KEV  # the cross sections end at 800 keV
MAX_LINES = 2000
_MIN_LINE_FRACTION = 1e-5  # a nuclide's lines below this fraction of its photons are omitted
# With no semicolons, a comma between two digits is a decimal mark, unless a whole energy with its unit follows a yield.
_LINE = re.compile(r"\s*(\d[\d.,]*(?:[eE][-+]?\d+)?\s*[a-zA-Z]*)\s*(?::\s*(\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*(%?))?\s*")
_LINE_SEPARATOR = re.compile(r",(?!\d)|(?<=[a-zA-Z%]),|,(?=[\d.]+\s*[kKmM]?[eE][vV]\s*:)")


@dataclass(frozen=True)
class Spectrum:
    """Lines as (energy, weight). With `per_decay`, the weights are photons per decay."""

    name: str
    lines: tuple[tuple[float, float], ...]
    per_decay: bool = False

    @property
    def energies(self) -> np.ndarray:
        return np.array([energy for energy, _ in self.lines])

    @property
    def fractions(self) -> np.ndarray:
        """Each line's fraction of the emitted photons."""
        weights = np.array([weight for _, weight in self.lines])
        return weights / weights.sum()

    def get_photons_per_decay(self) -> float:
        if not self.per_decay:
            raise InputError(
                f"activity_bq counts decays, but {self.name} has no yield per decay: "
                "give a nuclide, or lines with yields like 11.6keV:0.0026"
            )
        return sum(weight for _, weight in self.lines)

    def to_options(self) -> dict[str, Any]:
        """The `line` option that reproduces this spectrum."""
        parts = (f"{energy / KEV!r}keV" + (f":{weight!r}" if self.per_decay else "") for energy, weight in self.lines)
        return {"line": ";".join(parts)}


def from_lines(lines: Iterable[tuple[float, float | None]]) -> Spectrum:
    """Build a spectrum from (energy in MeV, yield per decay) pairs. With no yields, the weights are equal."""
    entries = list(lines)
    if not 1 <= len(entries) <= MAX_LINES:
        raise InputError(f"a spectrum has from 1 to {MAX_LINES} lines, not {len(entries)}")
    per_decay = entries[0][1] is not None
    for energy, weight in entries:
        if not MIN_LINE_ENERGY * (1 - 1e-9) <= energy <= MAX_LINE_ENERGY * (1 + 1e-9):
            raise InputError(f"a line at {ENERGY.format(energy)} is outside the range of 3 to 800 keV")
        if (weight is not None) != per_decay:
            raise InputError("give a yield for every line, or for none")
        if weight is not None and not 0 < weight <= 10:
            raise InputError(f"the line at {ENERGY.format(energy)} has a yield of {weight:g}: give photons per decay")
    name = ENERGY.format(entries[0][0]) if len(entries) == 1 else f"a list of {len(entries)} lines"
    return Spectrum(name, tuple(sorted((energy, weight or 1.0) for energy, weight in entries)), per_decay)


def parse_lines(text: str) -> Spectrum:
    """Parse `11.6keV`, or `13.6keV:0.04, 17.2keV:5%`."""
    lines = []
    for part in text.split(";") if ";" in text or text.lower().count("ev") < 2 else _LINE_SEPARATOR.split(text):
        match = _LINE.fullmatch(part)
        if not match:
            raise InputError(f"cannot read the line {part[:40]!r}: write 11.6keV, or 11.6keV:0.0026 with its yield")
        energy, weight, percent = match.groups()
        lines.append(
            (ENERGY.parse(energy), float(weight.replace(",", ".")) / (100 if percent else 1) if weight else None)
        )
    return from_lines(lines)


def from_nuclide(name: str) -> Spectrum:
    """Look up a nuclide's X-ray and γ-ray lines from 3 to 800 keV in xraylib.

    Parameters
    ----------
    name : str
        The nuclide, written like `Pu-238`, `pu238` or `238Pu`.

    Returns
    -------
    Spectrum
        Energies in MeV, with yields in photons per decay.
    """
    xraylib_names = {re.sub(r"(\d+)(\D+)", r"\2-\1", entry): entry for entry in xraylib.GetRadioNuclideDataList()}
    normalised = "".join(re.findall(r"[a-zA-Z]", name)).capitalize() + "-" + "".join(re.findall(r"\d", name))
    if normalised not in xraylib_names:
        raise InputError(f"unknown nuclide {name!r}: use one of {', '.join(xraylib_names)}, or give its lines")
    data = xraylib.GetRadioNuclideDataByName(xraylib_names[normalised])
    x_rays = [xraylib.LineEnergy(data["Z_xray"], line) for line in data["XrayLines"]]
    energies = np.array([*x_rays, *data["GammaEnergies"]]) * KEV
    yields = np.array([*data["XrayIntensities"], *data["GammaIntensities"]])
    selected = (
        (energies >= MIN_LINE_ENERGY) & (energies <= MAX_LINE_ENERGY) & (yields > _MIN_LINE_FRACTION * yields.sum())
    )
    return Spectrum(
        normalised, tuple(sorted(zip(energies[selected].tolist(), yields[selected].tolist(), strict=True))), True
    )
