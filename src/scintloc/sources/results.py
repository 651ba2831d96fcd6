"""The result columns and the statuses that exposures and surveys have in common. Values are arrays or scalars."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scintloc.io.coordinates import to_spherical

POOR_FIT_P_VALUE = 1e-3  # below this, the status is "poor fit"
MIN_EFFECTIVE_SIZE = 20  # below this, the status is "not converged"


def build_position_columns(r: Any, ux: Any, uy: Any, uz: Any) -> dict[str, Any]:
    """The spherical and Cartesian coordinates of a source at distance `r` (mm) along the unit vector u."""
    theta, phi = np.degrees(to_spherical(ux, uy, uz)[1:])
    return {"r_mm": r, "theta_deg": theta, "phi_deg": phi, "x_mm": r * ux, "y_mm": r * uy, "z_mm": r * uz}


def build_region_columns(r_low: Any, r_high: Any, cone: Any) -> dict[str, Any]:
    """The 90% interval of the distance (mm), and the 90% cone of the direction. `cone` is its half-angle in rad."""
    return {"r_low_mm": r_low, "r_high_mm": r_high, "cone_deg": np.degrees(cone)}


def build_activity_columns(columns: Mapping[str, Any], activity_per_photon: Any) -> dict[str, Any]:
    """The column `activity_NAME_bq` for each `emitted_NAME` in `columns`."""
    return {
        f"{name.replace('emitted', 'activity')}_bq": values * activity_per_photon
        for name, values in columns.items()
        if name.startswith("emitted_")
    }


def select_status(conditions: Mapping[str, Any]) -> np.ndarray:
    """For each row, the first status whose condition is true, or "ok"."""
    return np.select(list(conditions.values()), list(conditions), "ok")
