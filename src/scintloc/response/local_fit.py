"""Local quadratic regression from noisy Monte Carlo tallies in cells to values at the cells' corners.

Each corner takes its value from a quadratic fitted to the surrounding cells, which has no bias at a boundary. Fits of
several widths are blended: detail is retained only where it is significant against the noise.
"""

from functools import cache
from itertools import product

import numpy as np

_WIDTHS = (8.0, 4.0, 2.0, 1.0, 0.55)  # Gaussian σ, in cells
_RIDGE = 1e-6
_BATCH_SIZE = 2000
_SIGNIFICANCE = 3.0  # detail is dropped where its power is less than this many times the noise's

Powers = tuple[int, ...]


def fit_corners(halves: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Fit a density (fields, *corners) to `halves` (2, fields, *cells), two independent estimates of its integrals.

    `volumes` is the used volume of each cell. An axis of one cell keeps one node. Corners that touch no used cell
    take the nearest value.
    """
    from scipy import ndimage

    used = volumes > 0
    for axis in np.flatnonzero(np.array(volumes.shape) > 1):
        padded = np.moveaxis(used, axis, 0)
        used = np.moveaxis(np.concatenate([padded[:1], padded[1:] | padded[:-1], padded[-1:]]), 0, axis)

    fitted, *finer = (_fit_quadratic(halves, volumes, used, width) for width in _WIDTHS)
    result = fitted.mean(axis=0)
    for fine, width in zip(finer, _WIDTHS[:-1], strict=True):
        first, second = fine - fitted
        detail, noise = (first + second) / 2, (first - second) / 2
        powers = ndimage.gaussian_filter(np.stack([detail, noise]) ** 2, 0.5 * width + 1, axes=range(-3, 0), truncate=3)
        result += detail * np.maximum(0.0, 1 - _SIGNIFICANCE * powers[1] / np.maximum(powers[0], 1e-300))
        fitted = fine
    nearest = ndimage.distance_transform_edt(~used, return_distances=False, return_indices=True)
    return result[:, *nearest]


def _fit_quadratic(tallies: np.ndarray, volumes: np.ndarray, used: np.ndarray, width: float) -> np.ndarray:
    degrees = [range(min(cells, 3)) for cells in volumes.shape]
    terms = [powers for powers in product(*degrees) if sum(powers) <= 2]
    pairs = [tuple(a + b for a, b in zip(row, column, strict=True)) for row in terms for column in terms]
    moments = {powers: value[used] for powers, value in _compute_moments(volumes, set(pairs), width).items()}
    slopes, solved = np.arange(1, len(terms)), []
    for start in range(0, used.sum(), _BATCH_SIZE):
        normal = np.stack([moments[powers][start : start + _BATCH_SIZE] for powers in pairs], axis=-1)
        normal = normal.reshape(-1, len(terms), len(terms))
        normal[:, slopes, slopes] += _RIDGE * normal[:, :1, 0]
        solved.append(np.linalg.solve(normal, np.eye(len(terms))[0]))
    weights = np.zeros((*used.shape, len(terms)))
    weights[used] = np.concatenate(solved)
    sums = _compute_moments(tallies, set(terms), width)
    return np.sum([weights[..., term] * sums[powers] for term, powers in enumerate(terms)], axis=0)


def _compute_moments(values: np.ndarray, exponents: set[Powers], width: float) -> dict[Powers, np.ndarray]:
    """At every corner, Σ over cells of value × Gaussian × offset^powers, one axis at a time."""
    partial_sums: dict[Powers, np.ndarray] = {(): values}
    for axis in range(3):
        # Each product moves its axis to the end, so after three they are back in order.
        partial_sums = {
            start: np.tensordot(
                partial_sums[start[:-1]], _compute_window(values.shape[axis - 3], width, start[-1]), (-3, 0)
            )
            for start in {powers[: axis + 1] for powers in exponents}
        }
    return partial_sums


@cache
def _compute_window(cells: int, width: float, power: int) -> np.ndarray:
    """Gaussian × offset^power along one axis, as (cells, corners)."""
    corners = np.arange(cells + 1) if cells > 1 else np.array([0.5])
    offset = (np.arange(cells)[:, None] + 0.5 - corners) / width
    return np.where(np.abs(offset) < 6, np.exp(-0.5 * offset**2) * offset**power, 0.0)
