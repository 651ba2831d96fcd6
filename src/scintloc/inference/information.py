"""The Cramér–Rao bound, and the mean errors that it implies."""

import math

import numpy as np
from scipy.special import ellipe

MEAN_OVER_SIGMA = math.sqrt(2 / math.pi)  # the mean absolute value of a standard normal deviate


def compute_fisher_information(jacobians: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Fᵢⱼ = Σ ∂ᵢμ·∂ⱼμ / σ², for `jacobians` (cases, parameters, channels) and `variances` (cases, channels)."""
    weights = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
    return (jacobians * weights[:, None]) @ jacobians.transpose(0, 2, 1)


def compute_covariance_bound(information: np.ndarray, prior_sigmas: np.ndarray) -> np.ndarray:
    """The inverse of the information. `prior_sigmas` are the prior's standard deviations, which keep it finite."""
    total = information + np.diag(np.asarray(prior_sigmas, float) ** -2.0)
    scale = np.sqrt(np.einsum("nii->ni", total))
    scales = scale[:, :, None] * scale[:, None, :]
    return np.linalg.inv(total / scales + 1e-12 * np.eye(total.shape[1])) / scales


def compute_mean_radius(covariance: np.ndarray) -> np.ndarray:
    """The mean length of a Gaussian error in a plane, from its covariance (cases, 2, 2): √(2/π)·σ₁·E(1 − σ₂²/σ₁²)."""
    small, large = np.linalg.eigvalsh(covariance).T
    return MEAN_OVER_SIGMA * np.sqrt(large) * ellipe(1 - np.clip(small / large, 0, 1))
