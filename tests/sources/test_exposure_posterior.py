"""The exposure estimator's posterior and evidence, against integration on a grid with SciPy's distributions."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import scintloc
from scintloc.inference.coverage import check_calibration
from scintloc.inference.quantiles import compute_weighted_quantiles
from scintloc.io.coordinates import to_cartesian
from scintloc.io.exposures import read_exposures
from scintloc.physics.spectrum import parse_lines
from scintloc.response.array_calibration import create_nominal_calibration
from scintloc.response.xray import xray_response
from scintloc.runtime.errors import InputError
from scintloc.sources.exposure.estimator import ExposureEstimator
from scintloc.sources.prior import SourcePrior

PRIOR = SourcePrior(60.0, 200.0, math.radians(50))
EMITTED, SCALE_ERROR = 4000.0, 0.3


@pytest.fixture(scope="module")
def response():
    """With exactly Poisson counts."""
    response = xray_response(scintloc.load_detector("yso-array"), parse_lines("11.6keV"))
    return replace(response, dispersion=1.0, pixel_dispersion=1.0, pattern_error=1e-6)


def create_batch(response, counts, **columns):
    table = pd.DataFrame(np.atleast_2d(counts), columns=list(response.detector.channel_names)).assign(**columns)
    return next(read_exposures(table, response.detector, "hits"))


def simulate_counts(response, background=0.0):
    return np.random.default_rng(0).poisson(EMITTED * response.expected(np.array([30.0, 20.0, -95.0])) + background)


@pytest.fixture(scope="module")
def grid(response):
    """The distance and the counts per photon at points that each have the same prior probability."""
    cube = stats.qmc.Sobol(3, rng=0).random(4096)
    distances = PRIOR.nearest * (PRIOR.furthest / PRIOR.nearest) ** cube[:, 0]
    theta = np.arccos(1 - cube[:, 1] * (1 - math.cos(PRIOR.max_polar)))
    return distances, response.expected(np.column_stack(to_cartesian(distances, theta, 2 * math.pi * cube[:, 2])))


def sum_log_pmf(counts, means):
    return np.log(means) @ counts - means.sum(axis=1) - special.gammaln(counts + 1).sum()


def compute_midpoint_quantiles(distribution, count):
    return distribution.ppf((np.arange(count) + 0.5) / count)


def test_known_strength_with_measured_background_matches_integration(response, grid):
    distances, rates = grid
    counts, nominal = simulate_counts(response, 0.5), create_nominal_calibration(response.detector, "hits")
    calibration = replace(nominal, background=np.full_like(nominal.background, 0.5), level_error=0.2)
    estimator = ExposureEstimator(response, PRIOR, calibration=calibration, scale_error=SCALE_ERROR)
    posterior = estimator.compute_posterior(create_batch(response, counts, emitted=EMITTED, live_time_s=1.0))
    strengths = compute_midpoint_quantiles(stats.gamma(SCALE_ERROR**-2, scale=EMITTED * SCALE_ERROR**2), 12)
    levels = compute_midpoint_quantiles(stats.gamma(25, scale=0.5 / 25), 10)
    logs = np.array([sum_log_pmf(counts, strength * rates + level) for strength in strengths for level in levels])
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) - math.log(logs.size), abs=0.06)
    expected = compute_weighted_quantiles(distances, special.softmax(logs).sum(axis=0), [0.05, 0.5, 0.95])
    assert posterior.compute_quantiles("r_mm", [0.05, 0.5, 0.95]) == pytest.approx(expected, rel=0.03)
    assert posterior.parameters == ["r_mm", "theta_deg", "phi_deg", "x_mm", "y_mm", "z_mm", "background_fraction"]
    assert posterior.expected.sum() == pytest.approx(counts.sum(), rel=1e-4)


def test_unknown_strength_matches_integration(response, grid):
    """The flat prior on the signal integrates out exactly, which leaves a multinomial."""
    counts, totals = simulate_counts(response), grid[1].sum(axis=1)
    posterior = ExposureEstimator(response, PRIOR, ideal=True).compute_posterior(create_batch(response, counts))
    logs = stats.multinomial.logpmf(counts, counts.sum(), grid[1] / totals[:, None])
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) - math.log(logs.size), abs=0.03)
    expected_mean = special.softmax(logs) @ ((counts.sum() + 1) / totals)
    assert posterior.summarise().loc["emitted", "mean"] == pytest.approx(expected_mean, rel=0.02)


def test_posteriors_of_sources_from_the_prior_are_calibrated(response):
    generator = np.random.default_rng(1)
    sources = PRIOR.draw_sources(100, generator)
    batch = create_batch(response, generator.poisson(1e5 * response.expected(sources)), emitted=1e5)
    estimator = ExposureEstimator(response, PRIOR, ideal=True)
    posteriors = (estimator.compute_posterior(batch, row) for row in range(len(batch)))
    result = check_calibration(posteriors, pd.DataFrame(sources, columns=["x_mm", "y_mm", "z_mm"]))
    assert (result[["p_value", "uniformity_p_value"]] > 0.005).all(axis=None)


def test_exposure_without_counts_has_no_posterior(response):
    with pytest.raises(InputError, match="no counts"):
        ExposureEstimator(response, PRIOR).compute_posterior(create_batch(response, np.zeros(144)))
