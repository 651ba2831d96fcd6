import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scintloc
from scintloc.evaluation.bootstrap import estimate_statistic
from scintloc.evaluation.metrics import group_by_value

HITS = pd.DataFrame(
    {
        "true_x_mm": [0, 10, 30, 0],
        "true_y_mm": [0, 0, 0, 0],
        "x_mm": [3, 10, 30, np.nan],
        "y_mm": [4, 1, -1, np.nan],
        "radius_mm": [4.9, 2, 2, np.nan],
        "true_deposit_mev": [2, 2, 2, 2],
        "true_path_mm": [10, 10, 10, 10],
        "deposit_mev": [2.2, 1.6, np.nan, np.nan],
        "deposit_low_mev": [1.9, 1.5, 1, np.nan],
        "deposit_high_mev": [2.5, 1.7, np.nan, np.nan],
        "let_mev_per_mm": [0.2, 0.3, np.nan, np.nan],
        "photoelectrons": [1400] * 4,
        "status": ["ok", "ok", "lower limit", "no signal"],
    }
)


def get_values(metrics, group="all"):
    return metrics[metrics["group"] == group].set_index("metric")["value"]


@pytest.mark.parametrize(
    ("name", "statistic"), [("mean", np.mean), ("median", np.median), ("rms", lambda x: np.sqrt(np.mean(x**2)))]
)
def test_intervals_match_scipy_bootstrap(name, statistic):
    sample = np.random.default_rng(0).exponential(size=3000)
    reference = stats.bootstrap(
        (sample,), statistic, n_resamples=1000, confidence_level=0.9, method="percentile", random_state=0
    ).confidence_interval
    value, *ends = estimate_statistic(sample, name)
    assert value == pytest.approx(statistic(sample))
    assert ends == pytest.approx(reference, abs=0.1 * (reference.high - reference.low))


@pytest.mark.parametrize("inside", [0, 17, 20])
def test_fraction_has_wilson_interval(inside):
    reference = stats.binomtest(inside, 20).proportion_ci(0.9, "wilson")
    assert estimate_statistic(np.arange(20) < inside, "fraction")[1:] == pytest.approx(reference)


def test_grouping_by_distinct_values_or_equal_count_bins():
    assert list(group_by_value(np.array([125.0, 250.0001, 250])).categories) == ["125", "250"]
    assert np.ptp(np.bincount(group_by_value(np.linspace(0, 100, 1000)).codes)) <= 2


def test_hit_metrics_match_exact_values():
    metrics = scintloc.evaluate(HITS, region="5cm")
    expected = {
        "radial RMSE": 3,
        "x RMSE": 3**0.5,
        "y RMSE": 6**0.5,
        "mean error": 7 / 3,
        "median error": 1,
        "radius coverage": 200 / 3,
        "deposit mean error": 15,
        "deposit coverage": 200 / 3,  # the lower limit holds
        "deposit counting floor": 2.132,
        "LET mean error": 25,
        "status ok": 50,
    }
    assert get_values(metrics)[list(expected)].to_dict() == pytest.approx(expected, rel=1e-3)
    assert get_values(metrics, "Central 50 mm")["radial RMSE"] == pytest.approx(13**0.5)
    assert metrics.iloc[0][["rows", "empty"]].tolist() == [3, 1]


def test_bar_with_only_true_x_is_scored_and_drawn(tmp_path):
    metrics = get_values(scintloc.evaluate(HITS.drop(columns="true_y_mm"), report=tmp_path / "bar.html"))
    assert metrics["x RMSE"] == pytest.approx(3**0.5)
    assert "radial RMSE" not in metrics and metrics["radius coverage in x"] == 100
    assert "Error in x" in (tmp_path / "bar.html").read_text(encoding="utf-8")


def test_track_angle_ignores_the_sense_of_travel():
    tracks = {"theta_deg": [10, 30], "phi_deg": [0, 20], "true_theta_deg": [10, 150], "true_phi_deg": [180, 200]}
    metrics = scintloc.evaluate(tracks | {"cone_deg": [19, 1], "plates_hit": [3, 5]})
    assert get_values(metrics, "3")["mean angle error"] == pytest.approx(20)
    assert get_values(metrics, "5")["mean angle error"] == pytest.approx(0, abs=1e-9)
    assert get_values(metrics)["cone coverage"] == 50


def test_source_metrics_match_exact_values():
    estimates = {"r_mm": [110, 190], "theta_deg": [90, 40], "phi_deg": [359, 0], "r_low_mm": [105, 150]}
    truth = {"true_r_mm": [100, 200], "true_theta_deg": [90, 44], "true_phi_deg": [1, 0]}
    metrics = get_values(scintloc.evaluate(estimates | truth | {"r_high_mm": [115, np.inf]}))
    assert metrics[["direction MAE", "distance MAPE", "distance coverage"]].tolist() == pytest.approx([3, 7.5, 50])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (HITS[["x_mm", "y_mm"]], {}, "no truth"),
        (HITS[["true_x_mm"]], {}, "no estimates"),
        (HITS, {"region": "0mm"}, "above 0"),
        ({"r_mm": [1], "true_r_mm": [1]}, {"region": "5mm"}, "applies to hits"),
    ],
)
def test_invalid_table_or_region_raises(table, options, message):
    with pytest.raises(scintloc.InputError, match=message):
        scintloc.evaluate(table, **options)


def test_survey_metrics_match_exact_values():
    estimates = {"x_mm": [3, 0], "y_mm": [4, 1], "z_mm": [7, 7], "radius_mm": [4, 2], "poses": [3, 3]}
    truth = {"true_x_mm": [0, 0], "true_y_mm": [0, 0], "status": ["ok", "poor fit"]}
    metrics = get_values(scintloc.evaluate(estimates | truth))
    assert metrics[["position MAE", "radius coverage", "median radius", "status ok"]].tolist() == [3, 50, 3, 50]


def test_results_with_only_an_azimuth_are_scored():
    truth = {"true_r_mm": [100, 200], "true_theta_deg": [30, 40], "true_phi_deg": [1, 90]}
    metrics = get_values(scintloc.evaluate({"phi_deg": [359, 94]} | truth))
    assert metrics.dropna().to_dict() == {"phi MAE": 3}
