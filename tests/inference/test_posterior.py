import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats

from scintloc.inference.coverage import check_calibration, check_coverage
from scintloc.inference.posterior import Posterior
from scintloc.inference.quantiles import bisect_weighted_quantile, compute_weighted_quantiles, find_weighted_range
from scintloc.runtime.errors import InputError

GRID = np.linspace(-8, 10, 3601)


def create_normal_posterior(mean=1.0, sigma=2.0):
    return Posterior(pd.DataFrame({"x": GRID, "fixed": 3.0, "weight": stats.norm.pdf(GRID, mean, sigma)}), -4.5)


@given(
    st.lists(st.tuples(st.integers(-99, 99), st.integers(1, 5)), min_size=1), st.sampled_from([0.0511, 0.5003, 0.9007])
)
def test_weighted_quantiles_match_those_of_repeated_values(pairs, probability):
    values, repeats = np.transpose([*pairs, (1000, 0)])
    expected = np.quantile(np.repeat(values, repeats), probability, method="inverted_cdf")
    assert compute_weighted_quantiles(values, repeats, probability) == expected
    weights = repeats / repeats.sum()
    quantile = bisect_weighted_quantile(values, weights, probability, *find_weighted_range(values, weights), 16)
    assert expected <= quantile <= expected + 198 / 2**16


def test_extreme_quantiles_ignore_zero_weights():
    assert compute_weighted_quantiles([3, 1, 4, 2], [1, 0, 0, 1], [0, 0.5, 1]).tolist() == [2, 2, 3]


def test_summary_matches_normal_distribution():
    posterior = create_normal_posterior()
    assert posterior.weights.sum() == pytest.approx(1)
    assert posterior.summarise().loc["x"].tolist() == pytest.approx(
        [1, 2, 1, *stats.norm.interval(0.9, 1, 2)], abs=0.01
    )
    assert posterior.effective_sample_size == pytest.approx(2 * np.sqrt(np.pi) * 2 / 0.005, rel=1e-3)
    assert "log evidence -4.50" in repr(posterior)
    assert "<table" in posterior._repr_html_()


def test_drawn_samples_follow_the_weights():
    samples = create_normal_posterior().draw_samples(2000, seed=0)
    assert list(samples) == ["x", "fixed"]
    assert stats.kstest(samples["x"], stats.norm(1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize(("parameters", "axes_count"), [(None, 1), (["x", "fixed"], 3)])
def test_plot_has_an_axes_per_pair_of_parameters(parameters, axes_count):
    figure = create_normal_posterior().plot(parameters)
    figure.canvas.draw()
    assert len(figure.axes) == axes_count
    pyplot.close(figure)


@pytest.mark.parametrize("columns", [{}, {"weight": 0.0}, {"weight": [2.0, -1.0]}, {"weight": [1.0, np.nan]}])
def test_invalid_weights_are_rejected(columns):
    with pytest.raises(InputError, match="weight"):
        Posterior(pd.DataFrame({"x": [0.0, 1.0], **columns}))


def test_unknown_parameter_and_invalid_level_are_rejected():
    with pytest.raises(InputError, match="use one of x, fixed"):
        create_normal_posterior().compute_interval("y")
    with pytest.raises(InputError, match="probabilities"):
        create_normal_posterior().compute_quantiles("x", [5, 95])
    with pytest.raises(InputError, match="level"):
        create_normal_posterior().compute_interval("x", 90)


def test_coverage_matches_scipy_and_skips_nan():
    coverage, expected = check_coverage([*range(100), np.nan], 0, 79.5), stats.binomtest(80, 100, 0.9)
    assert coverage == pytest.approx((0.8, *expected.proportion_ci(method="wilson"), 100, expected.pvalue))
    with pytest.raises(InputError, match="no case"):
        check_coverage([np.nan], 0, 1)


@pytest.mark.parametrize(("width_factor", "is_calibrated"), [(1.0, True), (0.5, False)])
def test_calibration_check_detects_overconfidence(width_factor, is_calibrated):
    truth, noise = np.random.default_rng(0).standard_normal((2, 300))
    posteriors = (create_normal_posterior(observed / 2, width_factor * 0.5**0.5) for observed in truth + noise)
    result = check_calibration(posteriors, pd.DataFrame({"x": truth})).loc["x"]
    assert (result["p_value"] > 0.01, result["uniformity_p_value"] > 0.01) == (is_calibrated, is_calibrated)
