"""A Gaussian mixture of the training data, which detects outliers and groups cases for conformal calibration.

It has hard assignments, and is evaluated with array operations that `export` can trace.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from scintloc.learning.conformal import compute_conformal_quantile
from scintloc.learning.serialisation import serialisable

OUTLIER_FRACTION = 0.002  # of data from the training distribution
_MAX_ROWS = 40_000
_ITERATIONS = 8


def fit_whitening(features: np.ndarray, variance_floor: float = 1e-8) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the matrix for which (features − centre) @ matrix has the identity covariance."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T)))
    return features.mean(axis=0, dtype=float), axes / np.sqrt(np.maximum(variances, 0.0) + variance_floor)


@serialisable("Neighbourhoods", "weights biases constants")
@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """Component k's cost is |x @ W_k + b_k|² + c_k, which is −2 ln of its weighted density up to a constant."""

    weights: np.ndarray  # (features, components × features)
    biases: np.ndarray
    constants: np.ndarray  # (components,), offset so that an outlier's lowest cost is positive

    def __len__(self) -> int:
        return len(self.constants)

    def _compute_costs(self, features: np.ndarray) -> np.ndarray:
        whitened = (features @ self.weights + self.biases).reshape(*features.shape[:-1], len(self), -1)
        return (whitened * whitened) @ np.ones(features.shape[-1], np.float32) + self.constants

    def assign_components(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of each row's most probable component, and whether the row is an outlier."""
        costs = self._compute_costs(features)
        return costs.argmin(axis=-1), ~(costs.min(axis=-1) <= 0)

    @classmethod
    def fit(cls, features: np.ndarray, held_out: np.ndarray, max_components: int, seed: int) -> Self:
        """Run hard EM from a k-means initialisation. `held_out` sets the outlier threshold."""
        from scipy.cluster.vq import kmeans2

        features = features[:_MAX_ROWS].astype(float)
        min_size = 5 * features.shape[1]
        count = max(1, min(max_components, len(features) // (4 * min_size)))
        with warnings.catch_warnings(action="ignore"):  # an empty cluster is dropped below
            labels = kmeans2(features, count, minit="points", seed=seed)[1]
        for _ in range(_ITERATIONS):
            groups = [group for k in range(count) if len(group := features[labels == k]) >= min_size] or [features]
            centres, matrices = zip(*(fit_whitening(group, 1e-6) for group in groups), strict=True)
            constants = -2 * (np.linalg.slogdet(matrices)[1] + np.log([len(group) for group in groups]))
            biases = [-centre @ matrix for centre, matrix in zip(centres, matrices, strict=True)]
            fitted = cls(np.hstack(matrices), np.concatenate(biases), constants)
            labels = fitted.assign_components(features)[0]
        costs = fitted._compute_costs(held_out[:_MAX_ROWS]).min(axis=-1)
        threshold = compute_conformal_quantile(costs, 1 - OUTLIER_FRACTION)
        return cls(*(part.astype(np.float32) for part in (fitted.weights, fitted.biases, constants - threshold)))
