"""The source spectrum from the options `line` and `nuclide`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.physics.spectrum import (
    MAX_LINE_ENERGY,
    MAX_LINES,
    MIN_LINE_ENERGY,
    Spectrum,
    from_lines,
    from_nuclide,
    parse_lines,
)
from scintloc.physics.units import KEV
from scintloc.runtime.errors import InputError

_WEIGHT_COLUMNS = ("yield", "photons", "counts", "intensity", "weight")
_BAND_COUNT = 140  # each 4% wide


def resolve_spectrum(detector: PixelArray, line: Any = None, nuclide: str | None = None) -> Spectrum:
    """Return the spectrum of `line` (text like 11.6keV, a list of those, or a table), `nuclide` or `default_line`."""
    if line is not None and nuclide is not None:
        raise InputError("give a line or a nuclide, not both")
    if nuclide is not None:
        return from_nuclide(nuclide)
    if line is None:
        if detector.default_line is None:
            raise InputError(f"{detector.name} has no default_line: give a line, like 11.6keV, or a nuclide")
        return from_lines([(detector.default_line, None)])
    if isinstance(line, Spectrum):
        return line
    if isinstance(line, list | tuple):
        return parse_lines(";".join(map(str, line)))
    if isinstance(line, str | int | float) and not Path(str(line)).suffix[1:].isalpha():
        return parse_lines(str(line))
    return _read_spectrum(line)


def _read_spectrum(source: Any) -> Spectrum:
    """Read a table of lines or of bins. A `yield` is per decay, and any other weight is relative."""
    from scintloc.io.columns import normalise_name, read_numeric_columns
    from scintloc.io.tables import get_source_name, read_table

    origin, table = get_source_name(source), read_table(source).rename(columns=normalise_name)
    energy_columns = ["energy_low_kev", "energy_high_kev"] if "energy_low_kev" in table.columns else ["energy_kev"]
    weight_column = next((name for name in _WEIGHT_COLUMNS if name in table.columns), None)
    if weight_column is None or not set(energy_columns) <= set(table.columns):
        raise InputError(
            f"{origin} is not a spectrum: it needs energy_kev for lines, or energy_low_kev and energy_high_kev for "
            f"bins, and then yield (photons per decay) or one of {', '.join(_WEIGHT_COLUMNS[1:])} (relative)"
        )
    *bounds, weights = read_numeric_columns(table, [*energy_columns, weight_column], origin).T
    low, high = bounds[0] * KEV, bounds[-1] * KEV
    if (high < low).any():
        raise InputError(f"{origin}, row {np.argmax(high < low) + 1}: energy_high_kev is below energy_low_kev")
    if not weights.any():
        raise InputError(f"{origin} has no photons: every {weight_column} is 0")
    low, high, weights = (values[weights > 0] for values in (low, high, weights))
    energies, weights = (
        _rebin_to_lines(low, high, weights) if len(energy_columns) == 2 or len(low) > MAX_LINES else (low, weights)
    )
    if weight_column == "yield":
        return from_lines(zip(energies.tolist(), weights.tolist(), strict=True))
    relative = from_lines(zip(energies.tolist(), (weights / weights.sum()).tolist(), strict=True))
    return replace(relative, per_decay=False)


def _rebin_to_lines(low: np.ndarray, high: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rebin uniform bins into one line per narrow energy band. Photons below 3 keV are dropped."""
    if high.max() > MAX_LINE_ENERGY * (1 + 1e-9):
        raise InputError(f"the spectrum has photons up to {high.max() / KEV:g} keV, above the limit of 800 keV")
    high = np.maximum(high, low * (1 + 1e-9) + 1e-12)
    band_edges = np.geomspace(MIN_LINE_ENERGY, MAX_LINE_ENERGY * (1 + 2e-9), _BAND_COUNT + 1)
    photons, moments = np.zeros(_BAND_COUNT), np.zeros(_BAND_COUNT)
    for band in range(_BAND_COUNT):
        start, stop = (np.clip(edges, band_edges[band], band_edges[band + 1]) for edges in (low, high))
        overlap = weights * (stop - start) / (high - low)
        photons[band], moments[band] = overlap.sum(), overlap @ (start + stop) / 2
    if not photons.any():
        raise InputError("the spectrum has no photons above 3 keV")
    return np.minimum(moments[photons > 0] / photons[photons > 0], MAX_LINE_ENERGY), photons[photons > 0]
