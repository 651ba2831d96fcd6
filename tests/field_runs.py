"""Exposures, surveys and networks sampled from the response, for the tests of calibration and of field use."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from scintloc import load_detector
from scintloc.io.spectra import resolve_spectrum
from scintloc.io.surveys import DETECTOR_POSITION_COLUMNS, ORIENTATION_COLUMNS
from scintloc.response.xray import xray_response

NAI = Path(__file__).parents[1] / "examples" / "nai-2x2.yaml"
PIXEL_COUNT = 144
POSITION_COLUMNS = ["x_mm", "y_mm", "z_mm"]
NETWORK = np.array([[x, y, 0.0] for x in (-3000, -1000, 1000, 3000) for y in (-2000, 0, 2000)])


@cache
def get_response(detector="yso-array", quantity="hits"):
    description = load_detector(detector)
    return xray_response(description, resolve_spectrum(description), quantity)


def build_table(counts, quantity="hits", **columns):
    counts = pd.DataFrame(counts).add_prefix(f"{quantity}_")
    return pd.concat([pd.DataFrame(columns, index=counts.index), counts], axis=1)


def build_truth_columns(sources):
    coordinates = np.moveaxis(np.asarray(sources, float), -1, 0)
    return {f"true_{name}": values for name, values in zip(POSITION_COLUMNS, coordinates, strict=True)}


def draw_front_sources(count, generator, min_distance=120, max_distance=300):
    directions = np.column_stack([generator.uniform(-0.8, 0.8, (count, 2)), -np.ones(count)])
    distances = generator.uniform(min_distance, max_distance, count)
    return directions * (distances / np.linalg.norm(directions, axis=1))[:, None]


def build_surveys(counts, positions, angles=(0, 0, 0), **columns):
    """`counts` is (surveys, poses, channels). Other columns broadcast to (surveys, poses)."""
    columns = {
        "survey": np.arange(len(counts))[:, None],
        **dict(zip(DETECTOR_POSITION_COLUMNS, np.transpose(positions), strict=True)),
    } | columns
    if angles is not None:
        columns |= dict(zip(ORIENTATION_COLUMNS, np.transpose(angles), strict=True))
    flat = {name: np.broadcast_to(values, counts.shape[:2]).ravel() for name, values in columns.items()}
    return build_table(counts.reshape(-1, counts.shape[2]), **flat)


def simulate_network(sources, generator, counts_at_1m=1500.0, efficiency=1.0, background=300.0):
    """100 s runs of single crystals, from the inverse-square law alone."""
    sources = np.asarray(sources, float)[:, None]
    means = efficiency * (counts_at_1m * 1e6 / np.sum((sources - NETWORK) ** 2, axis=2) + background)
    labels = [f"d{index}" for index in range(len(NETWORK))]
    counts = generator.poisson(means)[..., None]
    return build_surveys(counts, NETWORK, None, detector=labels, live_time_s=100, **build_truth_columns(sources))
