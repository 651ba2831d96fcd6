"""The spill of a first interaction's signal into other pixels, in arrays thick enough to absorb much of their scatter.

A kernel gives the signal at each offset from the first pixel. It is fitted to Monte Carlo events as a quadratic in the
source's direction, and blurs a far source's direct beam. The table holds the blurred beam over the unblurred one, so
that it also applies at short range. SPILL_FLOOR of the mean is added to the unblurred beam, since a fully shielded
pixel can have no direct beam.
"""

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.response.xray_tables.grid import build_quadrant_directions

MAX_OFFSET = 6  # pixels in each direction
KERNEL_WIDTH = 2 * MAX_OFFSET + 1
SPILL_FLOOR = 0.2


def tally_offsets(detector: PixelArray, first: np.ndarray, pixel: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Sum `signal` by the row and column offset of `pixel` from `first`, as (KERNEL_WIDTH, KERNEL_WIDTH)."""
    rows, columns = np.subtract(np.divmod(pixel, detector.columns), np.divmod(first, detector.columns)) + MAX_OFFSET
    inside = (rows >= 0) & (rows < KERNEL_WIDTH) & (columns >= 0) & (columns < KERNEL_WIDTH)
    return np.bincount((rows * KERNEL_WIDTH + columns)[inside], signal[inside], KERNEL_WIDTH**2).reshape(
        KERNEL_WIDTH, KERNEL_WIDTH
    )


def _compute_quadratic_terms(directions: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.stack([np.ones_like(x), x, y, z, x * x, y * y, x * y, x * z, y * z], axis=-1)


def _get_offset_slices(count: int, offset: int) -> tuple[slice, slice]:
    """Along one axis, the pixels that have another at this offset, and those others."""
    return slice(max(-offset, 0), count - max(offset, 0)), slice(max(offset, 0), count + min(offset, 0))


def build_spread_table(
    detector: PixelArray, direct: np.ndarray, sources: np.ndarray, beams: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """The table for `direct` (elevations, azimuths, pixels). Blurring preserves the sum.

    For each of `sources`, `beams` is the direct beam in each pixel and `offsets` is from `tally_offsets`.
    """
    shape = detector.rows, detector.columns
    # The array's two mirror planes give three more samples for each source.
    units, beams = sources / np.linalg.norm(sources, axis=1, keepdims=True), beams.reshape(-1, *shape)
    for axis, flip in ((2, [-1, 1, 1]), (1, [1, -1, 1])):
        units = np.concatenate([units, units * flip])
        beams, offsets = (np.concatenate([values, np.flip(values, axis)]) for values in (beams, offsets))

    source_terms, grid_terms = (
        _compute_quadratic_terms(units),
        _compute_quadratic_terms(build_quadrant_directions(*direct.shape[:2])),
    )
    unblurred = direct.reshape(*direct.shape[:2], *shape)
    blurred = np.full_like(unblurred, 1e-30)
    for row, column in np.argwhere(offsets.any(axis=0)):
        (from_y, to_y), (from_x, to_x) = (
            _get_offset_slices(shape[0], row - MAX_OFFSET),
            _get_offset_slices(shape[1], column - MAX_OFFSET),
        )
        root_weights = np.sqrt(beams[:, from_y, from_x].sum(axis=(1, 2)) + 1e-30)
        kernel = (
            grid_terms
            @ np.linalg.lstsq(source_terms * root_weights[:, None], offsets[:, row, column] / root_weights)[0]
        )
        blurred[..., to_y, to_x] += np.maximum(kernel, 0)[..., None, None] * unblurred[..., from_y, from_x]
    blurred = blurred.reshape(direct.shape)
    mean = direct.mean(axis=2, keepdims=True) + 1e-30
    return blurred / blurred.mean(axis=2, keepdims=True) / (direct / mean + SPILL_FLOOR)
