"""The input features of the array paper's methods."""

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.learning.primitives import normalise_vectors


def compute_pixel_coordinates(detector: PixelArray) -> np.ndarray:
    """Return each pixel's x and y as (2, rows, columns), scaled so that the largest magnitude is 1."""
    centres = detector.pixel_centres
    return (centres.T / (np.abs(centres).max() or 1)).reshape(2, detector.rows, detector.columns).astype(np.float32)


def compute_count_fractions(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-6)


def fill_missing_rates(log_rate: np.ndarray) -> np.ndarray:
    """Replace NaN with 0, so that the feature is constant for a model trained without source strengths."""
    return np.where(np.isnan(log_rate), 0.0, log_rate)


def compute_global_features(counts: np.ndarray, log_rate: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return ln(total / emitted), then the pattern's centroid, standard deviations and covariance."""
    x, y = coordinates.reshape(2, -1)
    moments = compute_count_fractions(counts) @ np.column_stack([x, y, x * x, y * y, x * y])
    centroid = moments[:, :2]
    spreads = np.sqrt(np.maximum(moments[:, 2:4] - centroid * centroid, 0))
    covariance = moments[:, 4:] - centroid[:, :1] * centroid[:, 1:]
    return np.concatenate([fill_missing_rates(log_rate)[:, None], centroid, spreads, covariance], axis=1)


def compute_centroid_azimuth(counts: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return (cos φ, sin φ) of the centroid."""
    return normalise_vectors(compute_count_fractions(counts) @ coordinates.reshape(2, -1).T)
