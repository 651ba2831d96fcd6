import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scintloc
from scintloc import InputError, evaluate, load_detector, locate, simulate
from scintloc.io.coordinates import compute_angle_between, to_cartesian
from scintloc.physics.spectrum import parse_lines
from scintloc.response.xray import xray_response

PAPER_OPTIONS = {"ideal": True, "distance": "100mm:1m", "max_polar": "80deg"}


@pytest.fixture(scope="module")
def geant4(examples):
    return pd.read_csv(examples / "geant4/array-11.6keV.csv")


def simulate_prior_exposures(count, hits, seed, detector="yso-array", near=100, far=1000):
    """Simulate sources from the prior. The strength is constant, so it carries no information on the distance."""
    uniform = np.random.default_rng(seed).random((3, count))
    theta = np.degrees(np.arccos(1 - uniform[1] * (1 - np.cos(np.radians(80)))))
    positions = {
        "r_mm": near * (far / near) ** uniform[0],
        "theta_deg": theta,
        "phi_deg": 360 * uniform[2],
        "emitted": 400 * hits,
    }
    return simulate(detector, pd.DataFrame(positions), seed=seed)


def compute_direction_errors(results):
    return np.degrees(
        compute_angle_between(*np.radians(results[["theta_deg", "phi_deg", "true_theta_deg", "true_phi_deg"]]).T.values)
    )


def compute_coverage(results):
    inside = results["true_r_mm"].between(results["r_low_mm"], results["r_high_mm"].fillna(np.inf))
    return np.mean(compute_direction_errors(results) <= results["cone_deg"]), inside.mean()


@pytest.mark.parametrize("quantity", ["hits", "light"])
def test_error_bars_have_90_percent_coverage(quantity):
    results = locate("yso-array", simulate_prior_exposures(1500, 1000, 1), quantity=quantity, **PAPER_OPTIONS)
    assert compute_coverage(results) == pytest.approx((0.9, 0.9), abs=0.025)
    assert (results["status"] == "ok").mean() > 0.93


def test_default_coverage_is_robust_to_background_and_efficiency_error():
    exposures = simulate_prior_exposures(400, 2000, 2).filter(regex="^(true|hits|emitted)")
    hits = exposures.filter(regex="^hits")
    exposures[hits.columns] += np.random.default_rng(2).poisson(hits.mean(axis=1).to_numpy()[:, None], hits.shape)
    exposures["emitted"] *= 1.05
    assert min(compute_coverage(locate("yso-array", exposures))) > 0.85


def test_posterior_matches_grid_integration(geant4):
    row = geant4.iloc[[15]]
    result = locate("yso-array", row, **PAPER_OPTIONS).iloc[0]
    axes = np.geomspace(300, 460, 90), np.arccos(np.linspace(0.45, 0.999, 70)), np.radians(np.linspace(0, 140, 40))
    r, theta, phi = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    response = xray_response(load_detector("yso-array"), parse_lines("11.6keV"))
    means = response.expected(np.column_stack(to_cartesian(r, theta, phi))) * row["emitted"].item()
    log_likelihood = np.log(means) @ row.filter(regex="^hits").to_numpy()[0] - means.sum(axis=1)
    weights = np.exp(log_likelihood - log_likelihood.max())
    angles = np.degrees(compute_angle_between(theta, phi, *np.radians([result["theta_deg"], result["phi_deg"]])))
    assert np.average(angles <= result["cone_deg"], weights=weights) == pytest.approx(0.9, abs=0.04)
    assert np.average((r > result["r_low_mm"]) & (r < result["r_high_mm"]), weights=weights) == pytest.approx(
        0.9, abs=0.04
    )


def test_results_are_independent_of_column_order(geant4, tmp_path):
    geant4[geant4.columns[::-1]].to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    results = locate("yso-array", tmp_path / "in.csv", ideal=True, out=tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["true_phi_deg"].tolist() == geant4["true_phi_deg"].tolist()
    assert compute_direction_errors(results)[:12].max() < 8
    assert stats.binom.cdf(round(28 * min(compute_coverage(results))), 28, 0.9) > 0.01
    metrics = evaluate(tmp_path / "out.parquet")
    assert metrics.loc[metrics["metric"] == "direction MAE", "value"].iloc[0] == pytest.approx(
        compute_direction_errors(results).mean()
    )


def test_truth_columns_are_not_read(geant4):
    unlabelled = geant4.drop(columns=geant4.filter(regex="^true_").columns)
    assert locate("yso-array", unlabelled, **PAPER_OPTIONS)["r_mm"].equals(
        locate("yso-array", geant4, **PAPER_OPTIONS)["r_mm"]
    )


def test_unknown_strength_gives_distance_only_in_near_field():
    positions = pd.DataFrame({"r_mm": [40, 2000], "theta_deg": 30, "phi_deg": 50, "emitted": [2e5, 3e7]})
    near, far = locate("yso-array", simulate("yso-array", positions, seed=3).drop(columns="emitted"), ideal=True).iloc
    assert near["r_mm"] == pytest.approx(40, rel=0.05)
    assert near["emitted_estimate"] == pytest.approx(2e5, rel=0.1)
    assert np.isnan(far["r_mm"])
    assert far["status"] == "distance not constrained"


def test_narrow_posterior_converges():
    positions = pd.DataFrame({"r_mm": [60], "theta_deg": 40, "phi_deg": 200, "emitted": 1e7})
    result = locate("yso-array", simulate("yso-array", positions, seed=4), ideal=True)
    assert compute_direction_errors(result)[0] < 2 * result["cone_deg"].item() < 0.8
    assert result["status"].item() == "ok"


def test_single_pixel_row_keeps_both_modes():
    """A row along x is symmetric in y, so the cone must contain both modes."""
    row = {"base": "yso-array", "rows": 1}
    results = locate(
        row, simulate_prior_exposures(300, 1000, 5, row, 30, 60), ideal=True, distance="30mm:60mm", max_polar="80deg"
    )
    assert compute_coverage(results) == pytest.approx((0.9, 0.9), abs=0.06)


def test_strength_options_match_strength_columns(geant4):
    row = geant4.head(1)
    counts, emitted = row.filter(regex="^hits").to_numpy(), row["emitted"].iloc[0]
    expected = locate("yso-array", row, ideal=True)["r_mm"].tolist()
    assert locate("yso-array", counts, emitted=emitted, ideal=True)["r_mm"].tolist() == expected
    decays = {"line": "11.6keV:0.5", "activity": f"{emitted / 30} Bq", "live_time": "1 min"}
    assert locate("yso-array", counts, **decays, ideal=True)["r_mm"].tolist() == pytest.approx(expected, rel=1e-4)
    with pytest.raises(InputError, match="has its own emitted"):
        locate("yso-array", row, emitted=1e6)


def test_degenerate_rows_get_status_without_failing_batch(geant4):
    rows = geant4.iloc[[0, 1, 2, 26]].filter(regex="^(hits|emitted)").reset_index(drop=True)
    rows.loc[1, rows.filter(regex="^hits").columns] = 0
    rows.loc[2, "hits_70"] += 400
    results = locate("yso-array", rows, ideal=True, distance="100mm:300mm")
    assert results["status"].tolist() == ["ok", "no signal", "poor fit", "at the edge of the range"]
    assert results.loc[1, ["r_mm", "theta_deg", "cone_deg"]].isna().all()


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (lambda t: t.drop(columns=["hits_143", "light_143"]), {}, "144"),
        (lambda t: t.assign(hits_5=-1), {}, "hits_5.*negative|negative.*hits_5"),
        (lambda t: t.assign(hits_5=t["hits_5"].where(t.index != 3)), {}, "hits_5"),
        (lambda t: t.rename(columns={"emitted": "activity_bq", "true_r_mm": "live_time_s"}), {}, "no yield per decay"),
        (lambda t: t, {"distance": "1furlong:2m"}, "unknown unit"),
        (lambda t: t, {"distance": "1m:10cm"}, "must rise"),
    ],
)
def test_invalid_input_raises_specific_error(geant4, modify, options, message):
    with pytest.raises(InputError, match=message):
        locate("yso-array", modify(geant4), **options)


def test_input_is_not_overwritten(geant4, tmp_path):
    geant4.to_csv(tmp_path / "in.csv", index=False)
    with pytest.raises(InputError, match=r"would overwrite .*in\.csv"):
        locate("yso-array", tmp_path / "in.csv", out=tmp_path / "in.csv")
    assert pd.read_csv(tmp_path / "in.csv").equals(geant4)


def test_report_escapes_user_text(geant4, tmp_path):
    detector = scintloc.load_detector({"base": "yso-array", "name": "<script>alert(1)</script> $x_$"})
    locate(detector, geant4.head(1), ideal=True, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert "&lt;script&gt;" in page
    assert "data:image/" in page
