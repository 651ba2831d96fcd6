import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from scintloc import load_detector
from scintloc.inference.position_mixture import (
    COMPONENT_COUNT,
    OUTPUT_COUNT,
    PositionMixture,
    compute_mixture_gradient,
    compute_student_density,
)
from scintloc.inference.sampler import create_sampler
from scintloc.learning.network import Network
from scintloc.learning.numpy_backend import run_network
from scintloc.learning.quantile_network import FlagTarget, QuantileTarget, fit_quantile_network
from scintloc.particles.analytic import Analytic, compute_angle_fractions
from scintloc.particles.posterior import track_sampler
from scintloc.particles.posterior.features import create_encoder
from scintloc.particles.posterior.track_fit import create_track_model
from scintloc.particles.prior import parse_event_prior
from scintloc.response.plate_calibration import PlateCalibration

seeds = st.integers(0, 2**31)


@pytest.fixture(scope="module")
def sspd():
    return PlateCalibration.from_description(load_detector("sspd"))


def compute_scipy_density(mixture, points):
    return sum(
        weight * stats.multivariate_t([x, y], [[xx, xy], [xy, yy]], df=6).pdf(points)
        for weight, x, y, xx, xy, yy in np.reshape(mixture, (6, -1)).T
    )


@given(seeds)
def test_mixture_gradient_matches_scipy_t_density(seed):
    rng = np.random.default_rng(seed)
    outputs, truth, step = rng.normal(size=(OUTPUT_COUNT, 1)), rng.normal(size=2), rng.normal(size=(OUTPUT_COUNT, 1))
    down, up = (
        np.log(compute_scipy_density(PositionMixture.from_outputs(outputs + size * step), truth))
        for size in (-1e-6, 1e-6)
    )
    slope = np.vdot(compute_mixture_gradient(outputs, truth[:, None], 0.0), step)
    assert slope == pytest.approx((down - up) / 2e-6, abs=1e-4)
    weight, x, y, *scale_matrix = mixture = PositionMixture.from_outputs(outputs)
    density = np.sum(weight * compute_student_density(*scale_matrix, truth[0] - x, truth[1] - y))
    assert density == pytest.approx(compute_scipy_density(mixture, truth))


def test_transformed_mixture_has_moments_of_transformed_samples():
    rng, matrix = np.random.default_rng(0), np.array([[2.0, 1.0], [-0.5, 3.0]])
    mixture = PositionMixture.from_outputs(np.repeat(0.5 * rng.normal(size=(OUTPUT_COUNT, 1)), 100_000, axis=1))
    draws = matrix @ mixture.draw_points(rng) + [[5], [7]]
    moments = np.array(mixture.transform_positions(matrix[..., None], np.array([5, 7])).compute_moments())[:, 0]
    assert moments == pytest.approx([*draws.mean(axis=1), *draws.var(axis=1)], rel=0.03)


def test_summary_network_recovers_exact_quantiles_and_false_positive_rate():
    rng = np.random.default_rng(0)
    x, faulty = rng.uniform(-1, 1, (60_000, 2)).astype(np.float32), rng.random(60_000) < 0.2
    x[:, 1] = rng.normal(3 * faulty)
    values = np.sin(3 * x[:, 0]) + np.exp(x[:, 0]) * rng.normal(size=len(x))
    held_out = ~faulty & (np.arange(len(x)) > 40_000)
    outputs = run_network(
        fit_quantile_network(x, [QuantileTarget(values, 0.9)], [FlagTarget(faulty, 0.005)], held_out, 300), x
    )
    exact = np.sin(3 * x[:, 0]) + np.exp(x[:, 0]) * stats.norm.ppf(0.9)
    assert np.abs(outputs[0] - exact).mean() < 0.08
    assert np.mean(outputs[1][~faulty] > 0) == pytest.approx(0.005, abs=0.002)
    assert np.mean(outputs[1][faulty] > 0) == pytest.approx(stats.norm.sf(stats.norm.isf(0.005) - 3), abs=0.06)


@given(st.floats(-30, 30), st.floats(-30, 30))
def test_symmetric_hits_have_equal_features(sspd, x, y):
    encoder = create_encoder(sspd, 0, sspd.detector.outline)
    images = np.array([(a * u, b * v) for u, v in ((x, y), (y, x)) for a in (1, -1) for b in (1, -1)])
    features = encoder.extract_features(1e4 * sspd.maps[0].at(np.insert(images, 2, 0, axis=1)))
    assert np.ptp(features.values, axis=0).max() < 1e-3
    assert np.ptp(encoder.encode_positions(images, features.symmetry), axis=1).max() < 1e-2


def test_angle_model_matches_plane_geometry_and_is_inverted(sspd):
    plate, points = sspd.detector, np.array([[0.0, 0.0], [12.0, -7.0], [-20.0, 3.0]])
    fractions = compute_angle_fractions(plate, points)
    assert fractions[0] == pytest.approx(np.arctan(3.35 / (35 * 2**0.5 - 3.35)) / np.pi)
    assert Analytic(plate).estimate_positions(1234 * fractions) == pytest.approx(points, abs=0.5)


def test_track_sampler_matches_brute_force():
    stack, rng = load_detector("sspd-stack"), np.random.default_rng(0)
    model, z = (
        create_track_model(PlateCalibration.from_description(stack), parse_event_prior(max_zenith="60deg")),
        np.array(stack.plate_z),
    )
    # Each plate has an elongated mode near the line, and the top plate has a more probable mode far from it.
    mixtures = np.zeros((1, 5, 6, COMPONENT_COUNT))
    mixtures[0] = np.array([0.25, 0, 0, 1.0, 0.5, 2.0])[:, None]
    mixtures[0, :, 1:3] += (np.outer(z, [0.3, -0.1]) + np.array([2, -5]) + rng.normal(size=(5, 2)))[..., None]
    mixtures[0, 0, 1, 1:] += 15
    tracks, plate_means = (
        np.zeros((1, track_sampler.TRACK_COLUMN_COUNT)),
        np.zeros((1, 5, track_sampler.PLATE_COLUMN_COUNT)),
    )
    states = np.full((1, 5), track_sampler.LIT, np.int8)
    track_sampler.sample_tracks(
        model,
        create_sampler(4, 256, track_sampler.MAX_MODES),
        states,
        mixtures,
        np.ones((1, 5)),
        np.zeros(1),
        tracks,
        plate_means,
    )

    lines = np.array([2, -5, 0.3, -0.1]) + rng.uniform(-1, 1, (150_000, 4)) * [2.5, 3.5, 0.17, 0.2]
    weights = np.prod(
        [compute_scipy_density(mixtures[0, p], lines[:, :2] + z[p] * lines[:, 2:]) for p in range(5)], axis=0
    )
    secant = np.sqrt(1 + np.sum(lines[:, 2:] ** 2, axis=1))
    weights /= secant**3
    mean = np.average(lines, axis=0, weights=weights)
    radius = np.quantile(np.hypot(*(lines - mean)[:, :2].T), 0.9, weights=weights, method="inverted_cdf")
    assert tracks[0, :2] == pytest.approx(mean[:2], abs=0.15)
    assert tracks[0, 2:4] == pytest.approx(mean[2:], abs=0.01)
    assert tracks[0, track_sampler.RADIUS] == pytest.approx(radius, rel=0.15)
    assert plate_means[0, :, track_sampler.PATH] == pytest.approx(6.7 * np.average(secant, weights=weights), rel=0.005)


@pytest.mark.parametrize("scale", [0.1, 3, 1000])
def test_compiled_network_matches_numpy_network(scale):
    rng = np.random.default_rng(0)
    weights = tuple(rng.normal(size=shape).astype(np.float32) for shape in ((3, 16), (16, 2)))
    network = Network(weights, tuple(rng.normal(size=w.shape[1]).astype(np.float32) for w in weights))
    inputs = rng.normal(0, scale, (2500, 3))
    np.testing.assert_allclose(run_network(network, inputs).T, network(inputs), atol=3e-5 * max(scale, 1))
