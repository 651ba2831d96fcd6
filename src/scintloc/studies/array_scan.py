"""The array paper's source positions, and the photons emitted at each."""

import math
from collections.abc import Iterable
from itertools import product

import pandas as pd

FIXED_DISTANCE = 300
FAR_NEAR_AXIS = (925, 25)  # R and θ of the six positions whose exposure is increased
MULTI_DISTANCE_SCAN, FIXED_DISTANCE_SCAN = "multi-distance", "fixed distance"
_TRAINING_POLAR, _VALIDATION_POLAR, _TEST_POLAR = range(10, 81, 10), (15, 35, 55, 75), (25, 45, 65)


def count_primaries(distance: float) -> int:
    """N(R): a million at 300 mm, rising as R², rounded up to 0.1 million, and at least 0.2 million."""
    return 100_000 * max(2, math.ceil(10 * distance**2 / FIXED_DISTANCE**2))


def build_scan_positions() -> pd.DataFrame:
    """The 458 positions. The paper does not give the azimuths of multi-distance training, nor those of validation and
    diagnostics at the fixed distance. Here they are evenly spaced, and staggered against the others."""
    test_azimuths = range(10, 360, 60)
    grids: list[tuple[str, str, Iterable[float], Iterable[float], Iterable[float]]] = [  # scan, split, R, θ, φ
        *(
            (MULTI_DISTANCE_SCAN, "train", [distance], _TRAINING_POLAR, (36 * step, 36 * step + 180))
            for step, distance in enumerate((100, 200, 450, 700, 1000))
        ),
        (MULTI_DISTANCE_SCAN, "validation", (150, 375, 850), _VALIDATION_POLAR, range(5, 360, 60)),
        (MULTI_DISTANCE_SCAN, "test", (125, 250, 575, 925), _TEST_POLAR, test_azimuths),
        (FIXED_DISTANCE_SCAN, "train", [FIXED_DISTANCE], _TRAINING_POLAR, range(0, 360, 15)),
        (FIXED_DISTANCE_SCAN, "validation", [FIXED_DISTANCE], _VALIDATION_POLAR, [37.5 + 60 * k for k in range(6)]),
        (FIXED_DISTANCE_SCAN, "diagnostic", [FIXED_DISTANCE], _TEST_POLAR, test_azimuths),
    ]
    rows = [
        (scan, split, r, theta, phi, count_primaries(r))
        for scan, split, *axes in grids
        for r, theta, phi in product(*axes)
    ]
    return pd.DataFrame(rows, columns=["scan", "split", "r_mm", "theta_deg", "phi_deg", "emitted"])
