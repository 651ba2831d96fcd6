"""Linear algebra on small symmetric matrices, for kernels. Nothing here allocates."""

import math

import numpy as np

from scintloc.runtime.jit import device


@device
def factorise_cholesky(matrix: np.ndarray, lower: np.ndarray) -> None:
    """Fill `lower` with L, where L·Lᵀ = `matrix`. Only the lower triangles are used, and the two may be one array."""
    for i in range(len(lower)):
        for j in range(i + 1):
            value = matrix[i, j]
            for k in range(j):
                value -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(value, 1e-12 * matrix[i, i])) if i == j else value / lower[j, j]


@device
def solve_cholesky(lower: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with (L·Lᵀ)⁻¹ · `right`."""
    size = len(lower)
    for i in range(size):
        value = right[i]
        for k in range(i):
            value -= lower[i, k] * out[k]
        out[i] = value / lower[i, i]
    for i in range(size - 1, -1, -1):
        value = out[i]
        for k in range(i + 1, size):
            value -= lower[k, i] * out[k]
        out[i] = value / lower[i, i]


@device
def compute_dot_product(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@device
def add_outer_product(matrix: np.ndarray, vector: np.ndarray, scale: float) -> None:
    """Add `scale`·v·vᵀ to the lower triangle of `matrix`."""
    for i in range(len(vector)):
        for j in range(i + 1):
            matrix[i, j] += scale * vector[i] * vector[j]
