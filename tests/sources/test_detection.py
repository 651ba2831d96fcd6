import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from scintloc.sources.detection import PatternTest, Totals, combine_p_values, compute_amplitude_limits, detect_sources


def create_totals(observed, background, error):
    return Totals(*np.broadcast_arrays(np.atleast_1d(np.asarray(observed, float)), background, error))


@given(st.integers(5, 3000), st.floats(0.2, 20), st.floats(0, 4))
def test_total_p_value_is_mid_p_of_conditional_binomial(measured, time_ratio, sigmas):
    background = (measured + 0.5) / time_ratio
    observed = round(background + sigmas * math.sqrt(background)) + 1
    distribution = stats.binom(observed + measured, 1 / (1 + time_ratio))
    p_value = create_totals(observed, background, (measured + 0.5) ** -0.5).compute_p_values()[0]
    assert distribution.sf(observed) < p_value < distribution.sf(observed - 1)


def test_signal_limits_match_tabulated_values():
    assert create_totals([0, 1, 2], 0.0, np.inf).compute_signal_limits() == pytest.approx(
        [2.303, 3.890, 5.322], abs=1e-3
    )
    # With no counts, the Bayesian limit does not depend on the background.
    assert create_totals(0, 5.0, 1e-5).compute_signal_limits() == pytest.approx(2.303, abs=1e-3)
    assert create_totals(1e4, 1e4, 1e-5).compute_signal_limits() == pytest.approx(164.5, rel=0.02)
    assert 0 < create_totals(10, 1e6, 1e-5).compute_signal_limits()[0] < 10


def test_amplitude_limit_equals_total_limit_when_signal_pattern_equals_background():
    background = np.full(10, 1000.0)
    limit = compute_amplitude_limits(background[None] / 1e4, background, background, background, 0.01)
    assert limit == pytest.approx(create_totals(1e4, 1e4, 0.01).compute_signal_limits(), rel=0.02)


@pytest.mark.parametrize("scatter", [0.0, 0.1])
def test_pattern_p_value_includes_trials_factor(scatter):
    generator = np.random.default_rng(0)
    pattern = generator.dirichlet(np.full(40, 30.0))
    trials = 1 / (1 + (np.arange(40) - np.linspace(0, 39, 200)[:, None]) ** 2 / 6)
    counts = generator.poisson(4000 * pattern * (1 + scatter * generator.standard_normal((40_000, 40))))
    p_values = PatternTest(trials, pattern, np.full(40, scatter**2), 4000).compute_p_values(counts)
    assert [np.mean(p_values < rate) / rate for rate in (0.1, 0.01)] == pytest.approx([1, 1], abs=0.17)


def test_combined_p_value_keeps_false_alarm_rate():
    first, second = np.random.default_rng(1).random((2, 100_000))
    assert np.mean(combine_p_values(first, second) < 0.05) == pytest.approx(0.05, rel=0.05)
    assert combine_p_values(np.array([0.03]), np.array([np.nan])) == 0.03


def test_stated_strength_asserts_a_source_unless_the_background_is_measured():
    counts = np.array([[50.0, 50], [50, 50], [50, 50], [0, 0], [100, 0]])
    totals = Totals(counts.sum(axis=1), np.full(5, 100.0), np.array([np.inf, np.inf, 0.01, np.inf, np.inf]))
    test = PatternTest(np.array([[1.0, 0.0]]), np.full(2, 0.5), np.zeros(2), 100)
    detections = detect_sources(counts, totals, test, np.array([False, True, True, True, False]), 0.01)
    assert detections.no_signal.tolist() == [True, False, True, True, False]
    assert detections.detected.to_numpy(object, na_value=None).tolist() == [False, None, False, False, True]
