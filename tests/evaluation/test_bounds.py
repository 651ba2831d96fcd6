import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc import load_detector
from scintloc.inference.information import compute_mean_radius
from scintloc.io.coordinates import compute_angle_between, to_spherical
from scintloc.particles.limits import compute_position_information, compute_track_bounds
from scintloc.response.base import Response
from scintloc.response.light_map import light_map
from scintloc.simulation.tracks import Tracks
from scintloc.sources.limits.trials import ArrayTrials
from scintloc.sources.prior import SourcePrior

PRIOR = SourcePrior(100, 1000, math.pi)
TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / math.sqrt(3)


class DipoleResponse(Response):
    """Four channels that count (1 + ½ cos α) / 4R². The bounds on a channel's axis have a closed form."""

    dispersion = 1.0
    detector = SimpleNamespace(channel_count=4)

    def compute_counts(self, positions):
        r = np.linalg.norm(positions, axis=-1, keepdims=True)
        return ((1 + 0.5 * positions @ TETRAHEDRON.T / r) / (4 * r**2))[..., None]


DIPOLES = DipoleResponse()


@given(st.floats(0.01, 10), st.floats(0.01, 10), st.floats(-0.99, 0.99))
def test_mean_radius_matches_sampling(a, b, correlation):
    covariance = np.array([[a * a, a * b * correlation], [a * b * correlation, b * b]])
    samples = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 40_000)
    assert compute_mean_radius(covariance[None])[0] == pytest.approx(np.linalg.norm(samples, axis=1).mean(), rel=0.015)


def test_array_bound_matches_closed_form():
    source, counts = 200 * TETRAHEDRON[:1], 1e4
    direction, distance = ArrayTrials(DIPOLES, PRIOR).compute_bounds(source, counts * 200**2)
    # Three channels have cos α = −1/3, and their slopes' squares sum to 4/3 on each axis.
    per_axis = counts / 4 * 0.25 * (4 / 3) / (1 - 0.5 / 3)
    assert direction[0] == pytest.approx(math.sqrt(math.pi / 2 / per_axis), rel=1e-3)
    assert distance[0] == pytest.approx(math.sqrt(2 / math.pi) / (2 * math.sqrt(counts)), rel=1e-3)


def test_nuisance_parameters_increase_bound():
    source = 200 * TETRAHEDRON[:1]
    baseline = ArrayTrials(DIPOLES, PRIOR).compute_bounds(source, 1e9)
    free_strength = ArrayTrials(DIPOLES, PRIOR, fit_strength=True).compute_bounds(source, 1e9)
    with_background = ArrayTrials(DIPOLES, PRIOR, background=1e-5).compute_bounds(source, 1e9)
    assert free_strength[0] == pytest.approx(baseline[0], rel=1e-3) and free_strength[1] > 100
    assert with_background[0] > 1.1 * baseline[0] and with_background[1] > 1.1 * baseline[1]


def test_maximum_likelihood_reaches_plate_bound():
    plate, truth, photons = load_detector("sspd"), np.array([5.0, -8.0, 0.0]), 4e5
    offsets = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 61)] * 2, [0.0]), axis=-1).reshape(-1, 3)
    efficiencies = light_map(plate).at(truth + offsets)
    counts = np.random.default_rng(0).poisson(photons * light_map(plate).at(truth), (1500, 4))
    errors = offsets[np.argmax(counts @ np.log(efficiencies / efficiencies.sum(axis=1, keepdims=True)).T, axis=1)]
    # The second event makes the prior on the amount of light nearly flat.
    information = compute_position_information(plate, np.array([truth[:2]] * 2), np.array([photons / 1e4, 1e-3]))[0]
    assert np.trace(np.linalg.inv(information)) == pytest.approx(np.mean(np.sum(errors**2, axis=1)), rel=0.1)


def test_stack_bound_matches_line_fit():
    plates, heights, error_floor = (load_detector("sspd"),) * 3, np.array([10.0, 0.0, -10.0]), 0.3
    slopes = np.array([[0.9, 0.4], [-0.9, -0.4]])
    directions = np.column_stack([slopes, np.ones(2)])
    tracks = Tracks(None, None, 30 * directions, -directions / np.linalg.norm(directions, axis=1, keepdims=True))
    position, direction = compute_track_bounds(plates, heights, tracks, np.full((2, 3), 1e6), error_floor)
    fitted = slopes[0] + np.random.default_rng(0).normal(0, error_floor / math.sqrt(200), (20_000, 2))
    angles = compute_angle_between(*to_spherical(*fitted.T, 1.0)[1:], *to_spherical(*directions[0])[1:])
    assert position[0] == pytest.approx(error_floor * math.sqrt(2 / 3), rel=0.01)
    assert direction[0] == pytest.approx(angles.mean(), rel=0.02)
