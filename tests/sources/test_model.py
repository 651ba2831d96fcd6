"""`Response` and `Model` against exact results, and the surveys' and the kernel's likelihoods against the Model's."""

import math
from dataclasses import replace

import numpy as np
import pytest
from field_runs import POSITION_COLUMNS, get_response
from scipy import special, stats
from scipy.spatial.transform import Rotation

from scintloc.inference.poisson import compute_saturated_log_likelihood
from scintloc.io.coordinates import to_cartesian
from scintloc.io.exposures import read_exposures
from scintloc.io.surveys import Poses
from scintloc.response.base import Response, ScaledResponse
from scintloc.response.posed import PosedResponse
from scintloc.sources.exposure.estimator import ExposureEstimator
from scintloc.sources.model import Model
from scintloc.sources.prior import SourcePrior
from scintloc.sources.survey.data import Survey
from scintloc.sources.survey.likelihood import SurveyLikelihood

CHANNELS = np.array([[-20.0, 0, 0], [20, 5, 0], [0, 30, 10]])
BIN_FRACTIONS = np.array([0.25, 0.75])
SOURCES = np.array([[30.0, -10, -100], [-50, 40, -150]])


class InverseSquareResponse(Response):
    """Three point channels with two energy bins."""

    def compute_counts(self, positions):
        return 1e6 / np.sum((positions[..., None, :] - CHANNELS) ** 2, axis=-1)[..., None] * BIN_FRACTIONS


RESPONSE = InverseSquareResponse()


def test_expected_sums_the_energy_bins():
    assert RESPONSE.expected(SOURCES[0]) == pytest.approx(1e6 / np.sum((SOURCES[0] - CHANNELS) ** 2, axis=1))


def test_derivatives_match_the_analytic_gradient():
    offsets = SOURCES[:, None] - CHANNELS
    gradient = (-2e6 * offsets / np.sum(offsets**2, axis=2, keepdims=True) ** 2).mT[..., None] * BIN_FRACTIONS
    assert RESPONSE.compute_derivatives(SOURCES) == pytest.approx(gradient, rel=1e-3)
    by_log_distance = RESPONSE.compute_derivatives(SOURCES, SOURCES[:, None], 1e-4)[:, 0]
    assert by_log_distance == pytest.approx(np.einsum("ni,nikb->nkb", SOURCES, gradient))


def test_posed_and_scaled_responses_compose():
    origins, rotations = np.array([[10.0, 0, 0], [0, -20, 5]]), Rotation.from_euler("z", [[90], [30]], degrees=True)
    factors = np.arange(6.0).reshape(2, 3)
    posed = PosedResponse(RESPONSE, Poses(origins, rotations.as_matrix(), np.zeros((2, 2))))
    expected = np.array([RESPONSE.compute_counts(rotations.inv().apply(source - origins)) for source in SOURCES])
    assert ScaledResponse(posed, factors).compute_counts(SOURCES) == pytest.approx(expected * factors[..., None])
    assert posed.compute_paired_counts(SOURCES) == pytest.approx(expected[[0, 1], [0, 1]].sum(axis=-1))


def test_crystal_without_orientation_matches_paired_counts_far_from_the_origin():
    generator, shift = np.random.default_rng(0), [5e8, 4e9, 0]
    origins, sources = generator.normal(shift, 500, (7, 3)), generator.normal(shift, 500, (900, 2, 3))
    posed = PosedResponse(RESPONSE, Poses(origins, None, np.zeros((7, 2))))
    assert posed.expected(sources) == pytest.approx(posed.compute_paired_counts(sources[..., None, :]), rel=1e-9)


def test_mean_is_the_sum_over_sources_with_the_nuisance_parameters():
    model = Model(RESPONSE, background=np.arange(6.0), gain=2.0, pedestal=100.0)
    first, second = RESPONSE.compute_counts(SOURCES).reshape(2, 6)
    mean = model.compute_mean(model.compute_signal(SOURCES, np.array([3.0, 0.5])), scale=0.9, level=4.0)
    assert mean == pytest.approx(100 + 2 * (0.9 * (3 * first + 0.5 * second) + 4 * np.arange(6)))


@pytest.mark.parametrize(("gain", "pedestal", "dispersion"), [(1.0, 0.0, 1.0), (0.25, 500.0, 150.0)])
def test_log_likelihood_matches_scipy(gain, pedestal, dispersion):
    counts, means = np.array([0, 1, 7, 300]), np.array([0.3, 2.0, 7.5, 280.0])
    model = Model(RESPONSE, gain=gain, pedestal=pedestal, dispersion=dispersion)
    actual = model.compute_log_likelihood(*(pedestal + gain * dispersion * values for values in (counts, means)))
    assert actual == pytest.approx(stats.poisson.logpmf(counts, means) - stats.poisson.logpmf(counts, counts))


def test_information_is_the_curvature_of_the_log_likelihood():
    model = Model(RESPONSE, background=20.0, gain=0.5, pedestal=10.0, dispersion=3.0, read_variance=40.0)
    information = model.compute_information(SOURCES, step=0.01)[0]
    readings = model.compute_mean(model.compute_signal(SOURCES[0]))
    for step in np.random.default_rng(0).normal(0, [0.05, 0.05, 0.05, 1e-3, 1e-3], (20, 5)):
        mean = model.compute_mean(model.compute_signal(SOURCES[0] + step[:3]), *np.exp(step[3:]))
        actual = model.compute_log_likelihood(readings, mean).sum()
        assert actual == pytest.approx(-0.5 * step @ information @ step, rel=0.02)


def test_calibration_gradient_is_that_of_the_log_likelihood():
    model = Model(RESPONSE, gain=0.5, pedestal=10.0, dispersion=3.0, read_variance=40.0)
    readings, mean = np.array([8.0, 30.0, 500.0]), np.array([12.0, 25.0, 520.0])
    forward, backward = (model.compute_log_likelihood(readings, mean + step) for step in (1e-4, -1e-4))
    assert (forward - backward) / 2e-4 == pytest.approx((readings - mean) / model.compute_variance(mean), rel=1e-5)


def test_survey_residuals_without_systematic_errors_give_the_model_log_likelihood():
    poses = Poses(CHANNELS * 5, np.tile(np.eye(3), (3, 1, 1)), np.zeros((3, 2)))
    ones, covariance = np.ones((3, 144)), np.zeros((3, 144, 3))
    survey = Survey(get_response(), poses, np.arange(3), ones, 1e5 * ones, ones / 432, covariance, *[math.inf] * 5)
    means = survey.model.compute_mean(survey.model.compute_signal(SOURCES), level=300.0)
    survey = replace(survey, counts=np.random.default_rng(1).poisson(means[0]).astype(float))
    residuals = SurveyLikelihood(survey, ones).compute_residuals(means)
    expected = survey.model.compute_log_likelihood(survey.counts, means).sum(axis=(1, 2))
    assert -0.5 * np.sum(residuals**2, axis=(1, 2)) == pytest.approx(expected)


def test_exposure_kernel_evidence_and_mean_match_integration_of_the_model():
    response = replace(get_response(), dispersion=1.0, pixel_dispersion=1.0, pattern_error=1e-6)
    model, prior, emitted = Model(response), SourcePrior(60.0, 200.0, math.radians(50)), 4000.0
    counts = np.random.default_rng(0).poisson(model.compute_mean(model.compute_signal(SOURCES[0]), emitted))
    batch = next(read_exposures({"hits": counts[None], "emitted": [emitted]}, response.detector))
    posterior = ExposureEstimator(response, prior, ideal=True).compute_posterior(batch)

    cube = stats.qmc.Sobol(3, rng=0).random(8192)
    distances = prior.nearest * (prior.furthest / prior.nearest) ** cube[:, 0]
    theta = np.arccos(1 - cube[:, 1] * (1 - math.cos(prior.max_polar)))
    positions = np.column_stack(to_cartesian(distances, theta, 2 * math.pi * cube[:, 2]))
    means = model.compute_mean(model.compute_signal(positions), emitted)
    log_likelihoods = np.sum(model.compute_log_likelihood(counts, means) + compute_saturated_log_likelihood(counts), 1)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_likelihoods) - math.log(len(cube)), abs=0.06)
    mean_position = posterior.weights @ posterior.samples[POSITION_COLUMNS].to_numpy()
    assert mean_position == pytest.approx(special.softmax(log_likelihoods) @ positions, abs=3)
