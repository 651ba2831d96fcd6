import math

import numpy as np
import pytest
from scipy import optimize, stats

from scintloc.inference.gauss_newton import find_modes, sample_posterior


class Target:
    def __init__(self, residual_function, dimensions, low=-5.0):
        self.residual_function, self.low, self.high = (
            residual_function,
            np.full(dimensions, low),
            np.full(dimensions, 5.0),
        )
        self.prior_precision, self.is_squared = np.full(dimensions, 0.5), np.zeros(dimensions, bool)

    def compute_residuals(self, points):
        return self.residual_function(points), np.zeros(len(points))

    def compute_log_density(self, points):
        return -0.5 * np.sum(self.residual_function(points) ** 2, axis=1)


@pytest.mark.parametrize("dimensions", [3, 4, 5, 7])
def test_gaussian_evidence_and_covariance_match_closed_form(dimensions):
    root = np.random.default_rng(dimensions).normal(0, 10, (dimensions, dimensions)) + 40 * np.eye(dimensions)
    target = Target(lambda points: (points - 0.3) @ root, dimensions)
    samples = sample_posterior(target, find_modes(target, np.zeros((2, dimensions))), 2000)
    expected = dimensions / 2 * math.log(2 * math.pi) - np.linalg.slogdet(root)[1]
    assert samples.log_evidence == pytest.approx(expected, abs=0.05)
    assert np.cov((samples.points @ root).T, aweights=samples.weights) == pytest.approx(np.eye(dimensions), abs=0.1)


def test_ring_is_sampled_at_all_angles():
    target = Target(lambda p: np.column_stack([np.hypot(p[:, 0], p[:, 1]) - 1, p[:, 2]]) / 0.05, 3)
    samples = sample_posterior(target, find_modes(target, np.random.default_rng(0).normal(size=(8, 3))), 400)
    assert samples.log_evidence == pytest.approx(math.log((2 * math.pi * 0.05) ** 2), abs=0.1)
    assert samples.weights @ samples.points == pytest.approx([0, 0, 0], abs=0.1)


def test_two_modes_get_weights_in_proportion_to_their_widths():
    def compute_residuals(points):
        x = points[:, 0]
        return np.column_stack([np.where(x > 0, (x - 2) / 0.3, (x + 2) / 0.1), points[:, 1] / 0.1])

    target = Target(compute_residuals, 2)
    modes = find_modes(target, np.array([[1.0, 1.0], [3.0, -1.0], [-1.0, 0.5], [-2.5, 0.0]]), 1e-3)
    assert sorted(modes.points[:, 0]) == pytest.approx([-2, 2], abs=0.02)
    samples = sample_posterior(target, modes, 1000)
    assert samples.weights @ (samples.points[:, 0] > 0) == pytest.approx(0.75, abs=0.01)
    assert samples.log_evidence == pytest.approx(math.log(2 * math.pi * 0.1 * 0.4), abs=0.02)


def test_bounded_mode_matches_scipy():
    matrix, observed = np.array([[20.0, 12.0], [3.0, 15.0], [-4.0, 6.0]]), np.array([10.0, -12.0, -9.0])
    target = Target(lambda points: points @ matrix.T - observed, 2, low=0.0)
    expected = optimize.lsq_linear(matrix, observed, (0, 5)).x
    assert expected[1] == pytest.approx(0, abs=1e-9)
    assert find_modes(target, np.array([[3.0, 3.0]]), 1e-6).points[0] == pytest.approx(expected, abs=1e-3)


def test_truncated_gaussian_matches_closed_form():
    target = Target(lambda points: (points - [-0.1, 2.0]) / 0.1, 2, low=0.0)
    samples = sample_posterior(target, find_modes(target, np.ones((1, 2))), 2000)
    assert samples.log_evidence == pytest.approx(math.log(2 * math.pi * 0.01 * stats.norm.sf(1)), abs=0.05)
    assert samples.weights @ samples.points[:, 0] == pytest.approx(stats.truncnorm.mean(1, np.inf, -0.1, 0.1), rel=0.05)
