"""Quasi-random points."""

import math

import numpy as np


def generate_quasi_random_points(count: int, dimensions: int) -> np.ndarray:
    """The first `count` points of Roberts' low-discrepancy sequence in the unit cube."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return (0.5 + np.outer(np.arange(1, count + 1), ratio ** -np.arange(1.0, dimensions + 1))) % 1


def generate_normal_points(count: int, dimensions: int) -> np.ndarray:
    """Quasi-random standard normal points (count, dimensions), by the Box–Muller transform."""
    cube = generate_quasi_random_points(count, 2 * ((dimensions + 1) // 2))
    lengths, angles = np.sqrt(-2 * np.log(cube[:, ::2])), 2 * math.pi * cube[:, 1::2]
    return np.hstack([lengths * np.cos(angles), lengths * np.sin(angles)])[:, :dimensions]


def map_to_unit_vectors(uniform: np.ndarray) -> np.ndarray:
    """Map one or two columns of `uniform` numbers in [0, 1] to uniform points on the circle or the sphere."""
    azimuth = 2 * math.pi * uniform[:, :1]
    circle = np.hstack([np.cos(azimuth), np.sin(azimuth)])
    if uniform.shape[1] == 1:
        return circle
    cosine = 2 * uniform[:, 1:] - 1
    return np.hstack([circle * np.sqrt(1 - cosine**2), cosine])
