"""The light that a pixel collects, by the position of the deposit in its crystal, from the optical tracer."""

from functools import lru_cache

import numpy as np

from scintloc.detector.array import PixelArray, Readout
from scintloc.runtime.cache import Tables, load_or_build_tables
from scintloc.transport.xrays.photon import PixelLight

_CELLS = (3, 3, 6)
_POINTS_PER_CELL = 200
_PHOTONS_PER_POINT = 100
_SEED = 1
_MAX_LEAKED_FRACTION, _MAX_OFFSET = 0.01, 3


@lru_cache(maxsize=8)
def load_pixel_light(detector: PixelArray) -> PixelLight:
    """Tabulate the light in the adjacent pixels or, if over 1% leaks there, within `_MAX_OFFSET` pixels."""
    table = _load_table(detector, 1)
    if get_primary_light(table).sum() < (1 - _MAX_LEAKED_FRACTION) * table.sum():
        table = _load_table(detector, _MAX_OFFSET)
    size = np.array([*detector.size, detector.thickness, *detector.spacing])
    return PixelLight(table, size, detector.columns, detector.rows)


def get_primary_light(table: np.ndarray) -> np.ndarray:
    """The part of `PixelLight.per_mev` that stays in the deposit's pixel."""
    return table[..., table.shape[3] // 2, table.shape[4] // 2]


def _load_table(detector: PixelArray, max_offset: int) -> np.ndarray:
    rows, columns = (2 * min(count - 1, max_offset) + 1 for count in (detector.rows, detector.columns))
    overrides = {"rows": rows, "columns": columns, "absorbers": (), "readout": Readout(), "default_line": None}
    subarray = detector.model_copy(update=overrides)
    return load_or_build_tables(
        "pixel-light", subarray.fingerprint, lambda: _trace_table(subarray), __name__, type(subarray).__module__
    )["per_mev"]


def _trace_table(subarray: PixelArray) -> Tables:
    from scintloc.transport.optics import trace_light

    count = int(np.prod(_CELLS))
    cells = np.repeat(np.arange(count), _POINTS_PER_CELL)
    fractions = (
        np.column_stack(np.unravel_index(cells, _CELLS)) + np.random.default_rng(_SEED).random((len(cells), 3))
    ) / _CELLS
    points = (fractions - [0, 0, 0.5]) * [subarray.size[0] / 2, subarray.size[1] / 2, subarray.thickness]
    centre = subarray.channel_count // 2
    planes = next(s for s in subarray.geometry.solids if s.role == "crystal" and s.channel == centre).planes
    inside = np.all(points @ planes[:, :3].T < planes[:, 3], axis=1)  # a cylinder does not fill its corners
    counts = trace_light(subarray.geometry, points[inside], _PHOTONS_PER_POINT, _SEED)[0]

    collected = np.zeros((count, subarray.channel_count))
    np.add.at(collected, cells[inside], counts)
    # One extra point with the crystal's mean regularises the cells that barely overlap the crystal.
    collected += counts.mean(axis=0)
    collected /= (np.bincount(cells[inside], minlength=count)[:, None] + 1) * _PHOTONS_PER_POINT
    assert subarray.scintillator.light_yield
    return {"per_mev": collected.reshape(*_CELLS, subarray.rows, subarray.columns) * subarray.scintillator.light_yield}
