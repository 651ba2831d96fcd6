"""Exposures of small arrays from the inverse-square law, which need no response tables."""

import numpy as np
import pandas as pd

import scintloc
from scintloc.io.coordinates import compute_angle_between, to_cartesian
from scintloc.io.exposures import read_exposures


def create_toy_array(rows=6, columns=6, **fields):
    return scintloc.load_detector({"base": "yso-array", "rows": rows, "columns": columns, **fields})


def simulate_toy_exposures(detector, row_count, seed=0, x_rays=20_000):
    generator = np.random.default_rng(seed)
    r, theta, phi = generator.uniform([60, 10, 0], [200, 70, 360], (row_count, 3)).T
    x, y, z = (axis[:, None] for axis in to_cartesian(r, np.radians(theta), np.radians(phi)))
    pixel_x, pixel_y = detector.pixel_centres.T
    per_photon = -z * np.prod(detector.size) / (4 * np.pi * ((x - pixel_x) ** 2 + (y - pixel_y) ** 2 + z**2) ** 1.5)
    emitted = np.round(x_rays * generator.uniform(0.5, 2, row_count) / per_photon.sum(axis=1))
    hits = pd.DataFrame(generator.poisson(emitted[:, None] * per_photon)).add_prefix("hits_")
    return hits.assign(emitted=emitted, true_r_mm=r, true_theta_deg=theta, true_phi_deg=phi)


def predict_with_errors(model, table):
    """Return the model's results, with each row's errors."""
    results = pd.concat([model.predict(batch, 1) for batch in read_exposures(table, model.detector)], ignore_index=True)
    results.index = table.index
    angles = np.radians([results["theta_deg"], results["phi_deg"], table["true_theta_deg"], table["true_phi_deg"]])
    return results.assign(
        angle_error=np.degrees(compute_angle_between(*angles)),
        phi_error=((results["phi_deg"] - table["true_phi_deg"] + 180) % 360 - 180).abs(),
        distance_error=(results["r_mm"] / table["true_r_mm"] - 1).abs(),
        is_covered=table["true_r_mm"].between(results["r_low_mm"], results["r_high_mm"]),
    )
