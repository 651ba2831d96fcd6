"""The fraction of the direct beam that absorbers transmit to each pixel, interpolated from a table.

The table's axes are the direction from the pixel's centre, and the height ratio. The direction coordinate is
(x, y) / (|z| + FLATNESS), so that equal steps move a mask's shadow nearly equally far. The height ratio is the
absorbers' height over the source's, which sets the magnification of a mask's shadow.
"""

import math

import numpy as np

from scintloc.response.xray_tables.grid import find_node
from scintloc.runtime.jit import inline

FLATNESS = 0.2
LEVELS = 65535
RATIO_NODES = 4
RATIO_1, RATIO_2, RATIO_3 = 0.15, 0.4, 0.8  # the nodes after 0
MIN_HEIGHT = 0.05  # of the source's distance, so that the height ratio is finite in the array's plane


@inline
def interpolate_transmission(shadow: np.ndarray, height: float, pixel: int, dx: float, dy: float, dz: float) -> float:
    """The transmission, in 1/LEVELS of the table's maximum, for a source at (dx, dy, dz) from the pixel's centre."""
    nodes = shadow.shape[2]
    distance = math.sqrt(dx * dx + dy * dy + dz * dz) + 1e-9
    stretch = 0.5 * (nodes - 1) * FLATNESS / (abs(dz) + FLATNESS * distance)
    i, di = find_node(0.5 * (nodes - 1) + dx * stretch, nodes)
    j, dj = find_node(0.5 * (nodes - 1) + dy * stretch, nodes)
    ratio = height / (abs(dz) + MIN_HEIGHT * distance)
    upper_position = min(1.0 + (ratio - RATIO_1) / (RATIO_2 - RATIO_1), 2.0 + (ratio - RATIO_2) / (RATIO_3 - RATIO_2))
    k, dk = find_node(min(ratio / RATIO_1, upper_position), RATIO_NODES)
    side = 1 if dz > 0.0 else 0
    value = 0.0
    for a in range(2):
        for b in range(2):
            far, near = float(shadow[pixel, side, i + a, j + b, k]), float(shadow[pixel, side, i + a, j + b, k + 1])
            value += (di if a else 1.0 - di) * (dj if b else 1.0 - dj) * (far + dk * (near - far))
    return value
