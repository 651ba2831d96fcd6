import math

import numpy as np
import pytest
from scipy import integrate, stats

from scintloc.inference.poisson import (
    compute_deviance_residuals,
    compute_deviance_term,
    compute_log_likelihood,
    compute_log_total_constant,
    compute_log_total_density,
    compute_saturated_log_likelihood,
    tabulate_deviance_moments,
)


def test_log_likelihood_and_residuals_match_scipy():
    counts, means = np.array([0.0, 1.0, 7.0, 1000.0]), np.array([0.3, 2.5, 3.0, 1030.0])
    terms = compute_log_likelihood(counts, means)
    assert terms + compute_saturated_log_likelihood(counts) == pytest.approx(stats.poisson.logpmf(counts, means))
    assert compute_deviance_residuals(counts, means) == pytest.approx(np.sign(counts - means) * np.sqrt(-2 * terms))


def test_deviance_moments_match_scipy():
    deviance, mean, variance = compute_deviance_term(tabulate_deviance_moments(), 3.0, 1.0)
    counts = np.arange(40)
    deviances = 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, 1))
    probabilities = stats.poisson.pmf(counts, 1)
    assert (deviance, mean) == pytest.approx((deviances[3], probabilities @ deviances))
    assert variance == pytest.approx(probabilities @ (deviances - mean) ** 2)


def test_total_density_integrates_to_the_sum_of_two_negative_binomials():
    total, signal_mean, priors = 12, 9.0, (4.0, 2.5, 0.5)

    def compute_density(fraction):
        value = compute_log_total_density(total, fraction, math.log(signal_mean), *priors)
        return math.exp(value + compute_log_total_constant(total, *priors)) / (fraction * (1 - fraction))

    signal = np.arange(total + 1)
    expected = stats.nbinom.pmf(signal, 4, 4 / (4 + signal_mean)) @ stats.nbinom.pmf(total - signal, 2.5, 0.5 / 1.5)
    assert integrate.quad(compute_density, 0, 1)[0] == pytest.approx(expected, rel=1e-6)
