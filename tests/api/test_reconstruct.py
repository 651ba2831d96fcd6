from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plates import block
from typer.testing import CliRunner

import scintloc
from scintloc.cli.main import app
from scintloc.particles.geometry import create_grid
from scintloc.particles.posterior.samples import simulate_readings
from scintloc.response.light_map import light_map
from scintloc.response.plate_calibration import PlateCalibration

MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]
reconstruct = partial(scintloc.reconstruct, effort=0.1, workers=1)
simulate = partial(scintloc.simulate, seed=1, workers=1)


def compute_metrics(results):
    return scintloc.evaluate(results).query("by == 'all'").set_index("metric")["value"]


@pytest.fixture(scope="module")
def muons(examples):
    return pd.read_csv(examples / "geant4" / "plate-muons.csv")


@pytest.fixture(scope="module")
def tracks():
    return simulate("sspd-stack", events=3000, **MUONS)


def test_posterior_has_lower_rmse_than_angle_model_on_geant4_muons(muons):
    metrics = compute_metrics(reconstruct("sspd", muons, **MUONS))
    assert (
        metrics["radial RMSE"]
        < 5.7
        < 7.5
        < compute_metrics(reconstruct("sspd", muons, method="analytic"))["radial RMSE"]
        < 8
    )
    assert metrics.filter(like="coverage").tolist() == pytest.approx([90] * 3, abs=2.5)


def test_posterior_mean_matches_exact_multinomial_posterior():
    # Slow protons produce no δ-rays, and with a wide energy range only the ratios matter: a multinomial likelihood.
    prior = {"particle": "proton", "energy": "50MeV:200MeV", "max_zenith": "0deg"}
    plate, counts = (
        scintloc.load_detector("sspd"),
        simulate("sspd", events=300, **prior | {"energy": "100MeV"})[SENSORS],
    )
    grid = create_grid(plate.outline, 20_000)
    probabilities = light_map(plate).at(np.insert(grid, 2, 0, axis=1))
    logs = counts.to_numpy() @ np.log(probabilities / probabilities.sum(axis=1, keepdims=True)).T
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    exact = weights @ grid
    spread = np.sqrt(weights @ np.sum(grid**2, axis=1) - np.sum(exact**2, axis=1))
    estimates = reconstruct("sspd", counts, effort=0.2, **prior)[["x_mm", "y_mm"]].to_numpy()
    assert np.median(np.hypot(*(estimates - exact).T) / spread) < 0.15


def test_results_keep_input_columns_and_are_independent_of_order_truth_and_workers(muons, tmp_path):
    expected = reconstruct("sspd", muons[SENSORS].to_numpy(), **MUONS)
    shuffled = muons.iloc[:, ::-1].assign(true_x_mm=0.0, note="a").rename(columns={"top_left": "Top Left"})
    repeated = reconstruct("sspd", pd.concat([shuffled] * 5), out=tmp_path / "hits.parquet", workers=2, **MUONS)
    assert repeated.index.tolist() == muons.index.tolist() * 5
    assert repeated.reset_index(drop=True).equals(pd.read_parquet(tmp_path / "hits.parquet"))
    assert {"note", "true_x_mm"} <= set(repeated) and not set(SENSORS) & set(repeated)
    pd.testing.assert_frame_equal(
        repeated.tail(len(expected)).reset_index()[expected.columns], expected, atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("method", ["posterior", "analytic", "centroid"])
def test_light_in_one_corner_gives_position_in_that_corner(method):
    hit = reconstruct("sspd", dict(zip(SENSORS, ([230], [520], [270], [190]), strict=True)), method=method, **MUONS)
    assert hit.at[0, "x_mm"] < hit.at[0, "y_mm"] * -1 < 0


@pytest.mark.parametrize(
    ("readings", "status"),
    [
        ([0, 0, 0, 0], "no signal"),
        ([np.nan, 300, 300, 300], "unread"),
        ([900, 200, 900, 200], "poor fit"),
        ([400, 400, 400, 0], "poor fit"),
        ([3e4, 3e4, 3e4, 3e4], "unexpected light"),
    ],
)
def test_anomalous_events_get_a_status(readings, status):
    hit = reconstruct("sspd", np.array([readings]), **MUONS).iloc[0]
    assert hit["status"] == status
    assert np.isnan(hit["x_mm"]) == np.isnan(hit["deposit_mev"]) == (status in ("no signal", "unread"))


@given(st.lists(st.one_of(st.floats(0, 1e300), st.integers(0, 3000)), min_size=4, max_size=4))
@pytest.mark.filterwarnings("error")
def test_any_readings_give_position_on_plate_and_ordered_intervals(readings):
    hit = reconstruct("sspd", np.array([readings], float), **MUONS).iloc[0]
    if hit["status"] != "no signal":
        assert max(abs(hit["x_mm"]), abs(hit["y_mm"])) < 35.01 and 0 < hit["radius_mm"] < 100
        assert 0 <= hit["deposit_low_mev"] <= hit["deposit_mev"] <= hit["deposit_high_mev"] < np.inf


def test_wrong_particle_is_flagged_and_solved_without_prior(examples):
    results = reconstruct("sspd", examples / "geant4" / "plate-oxygen.csv", **MUONS)
    assert (results["status"] != "ok").all()
    assert compute_metrics(results)["deposit median error"] < 5


def test_region_is_a_prior_and_not_a_cut():
    results = reconstruct("sspd", simulate("sspd", events=2000, **MUONS), region="20mm", **MUONS)
    true_offset = results[["true_x_mm", "true_y_mm"]].abs().max(axis=1)
    assert (results["status"][true_offset < 10] == "ok").mean() > 0.97
    assert (results["status"][true_offset > 22] != "ok").mean() > 0.9
    assert results[["x_mm", "y_mm"]].abs().max(axis=1)[true_offset > 22].median() > 20


@pytest.mark.parametrize(
    ("particle", "energy", "bounded"),
    [("proton", "1GeV", True), ("O-16", "18GeV", False), ("Fe-56", "300MeV/u", False)],
)
def test_intervals_cover_quenched_light_from_unspecified_particle(examples, particle, energy, bounded):
    plate = examples / "sspd-realistic.yaml"
    results = reconstruct(plate, simulate(plate, particle=particle, energy=energy, events=1000))
    assert compute_metrics(results)[["deposit coverage", "LET coverage"]].min() >= 87
    assert results["status"].mode()[0] == ("ok" if bounded else "lower limit")
    assert (results["deposit_high_mev"].isna() == (not bounded)).mean() > 0.98


def test_realistic_sensors_report_no_signal_and_saturation(examples):
    readings = np.array([[101, 99, 102, 100], [16383, 4000, 3000, 4000], [16383] * 4])
    results = reconstruct(examples / "sspd-realistic.yaml", readings)
    assert results["status"].tolist() == ["no signal", "saturated", "saturated"]
    assert results.at[1, "x_mm"] > 20 and results.at[2, "radius_mm"] > 15
    assert results.at[2, "deposit_low_mev"] > 500 and np.isnan(results.at[2, "deposit_high_mev"])


def test_offset_bar_resolves_x_and_reports_prior_width_in_y():
    corners = [[f"{x} mm", f"{y} mm"] for x, y in ((0, -5), (100, -5), (100, 5), (0, 5))]
    sensors = [{"name": "near", "face": "-x"}, {"name": "far", "face": "+x"}]
    bar = block(shape={"vertices": corners}, sensors=sensors, finish={"all": "mirror"}, absorption=150)
    metrics = compute_metrics(reconstruct(bar, simulate(bar, events=2000, **MUONS), **MUONS))
    assert metrics["x RMSE"] < 3 and metrics["y RMSE"] == pytest.approx(10 / 12**0.5, rel=0.1)
    assert metrics["radius coverage"] == pytest.approx(90, abs=3)


def test_calibration_supplies_gains_uncertainty_and_mask(muons):
    nominal = PlateCalibration.from_description(scintloc.load_detector("sspd"))
    sipms = nominal.sipms._replace(gain=np.array([1, 2, 0.5, 1.0]), pedestal=np.full(4, 50.0))
    calibration = replace(
        nominal, sipms=sipms, masked=np.arange(4) == 3, spread=np.full(4, 0.1), scale_error=np.array([0.1])
    )
    data = simulate("sspd", events=3000, **MUONS)
    data[SENSORS] = simulate_readings(calibration, data[SENSORS].to_numpy(float), 99) * ~calibration.masked
    metrics = compute_metrics(reconstruct("sspd", data, calibration=calibration, **MUONS))
    assert metrics.filter(like="coverage").tolist() == pytest.approx([90] * 3, abs=3)
    assert metrics["radial RMSE"] < 14 < compute_metrics(reconstruct("sspd", data, **MUONS))["radial RMSE"]


def test_joint_fit_has_lower_angle_error_than_line_through_hits(tracks):
    joint = reconstruct("sspd-stack", tracks, **MUONS)
    lines = reconstruct("sspd-stack", tracks, method="analytic")
    crossed = (tracks.filter(regex=r"plate\d_path") > 0).sum(axis=1)
    assert (
        compute_metrics(joint[crossed == 5])["mean angle error"]
        < 0.7 * compute_metrics(lines[crossed == 5])["mean angle error"]
    )
    assert compute_metrics(joint).filter(like="coverage").tolist() == pytest.approx([90] * 4, abs=3)
    assert (joint["plates_hit"] == crossed).mean() > 0.97
    hit = joint[joint["plate0_let_mev_per_mm"].notna()]
    truth = hit["true_plate0_deposit_mev"] / hit["true_plate0_path_mm"]
    inside = truth.between(hit["plate0_let_low_mev_per_mm"], hit["plate0_let_high_mev_per_mm"])
    assert inside.mean() == pytest.approx(0.9, abs=0.04)


def test_unread_plate_differs_from_dark_plate(tracks):
    full_tracks = tracks[(tracks.filter(regex=r"plate\d_path") > 6).all(axis=1)]
    middle = [f"plate2_{name}" for name in SENSORS]
    unread, dark = (
        reconstruct("sspd-stack", full_tracks.assign(**dict.fromkeys(middle, v)), **MUONS) for v in (np.nan, 0)
    )
    assert (unread["status"] == "ok").mean() > 0.97 and compute_metrics(unread)["cone coverage"] > 85
    assert unread[["plate2_let_mev_per_mm", "deposit_mev"]].isna().all(axis=None)
    assert (dark["status"] == "no single track").mean() > 0.9


def test_two_tracks_no_light_and_one_plate_get_a_status(tracks):
    readings = tracks.filter(regex="^plate").to_numpy(float)
    pairs = reconstruct("sspd-stack", readings[:500] + readings[500:1000], **MUONS)
    assert (pairs["status"] == "no single track").mean() > 0.55
    single_plate = readings[(readings.reshape(-1, 5, 4).sum(axis=2) > 0).sum(axis=1) == 1]
    results = reconstruct("sspd-stack", np.vstack([np.zeros(20), np.full(20, np.nan), single_plate]), **MUONS)
    assert [*results["status"][:2], results["status"].mode()[0]] == ["no signal", "unread", "one plate"]
    assert results["theta_deg"].isna().all() and results["plates_hit"][:3].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda t: t.drop(columns="top_left"), {}, "no column for sspd's sensors top_left"),
        (lambda t: t.rename(columns={"top_left": "top_lft"}), {}, "Is top_lft meant to be top_left"),
        (lambda t: t.assign(top_left=-1), {}, "row 1, column top_left: '-1' is negative"),
        (lambda t: t, {"energy": "4GeV"}, "needs a particle"),
        (lambda t: t, {"particle": "quark"}, "unknown particle"),
        (lambda t: t, {"max_zenith": "100deg"}, "0 to 90"),
        (lambda t: t, {"method": "guess"}, "unknown method"),
        (lambda t: t, {"method": "network"}, "Train it first"),
        (lambda t: t, {"effort": 0}, "effort"),
        (lambda t: t, {"report": "hits.pdf"}, "must end in .html"),
    ],
)
def test_invalid_input_raises_error_with_cause(muons, change, options, cause):
    with pytest.raises(scintloc.InputError, match=cause):
        reconstruct("sspd", change(muons), **options)


def test_table_with_extra_plates_is_rejected(tracks):
    with pytest.raises(scintloc.InputError, match="lacks: plate5_top_left"):
        reconstruct("sspd-stack", tracks.assign(plate5_top_left=0))


def test_command_writes_hits_and_report(examples, tmp_path):
    flags = ["--particle", "mu-", "--energy", "4GeV", "--max-zenith", "60deg", "--effort", "0.1"]
    outputs = ["--out", str(tmp_path / "hits.csv"), "--report", str(tmp_path / "hits.html")]
    run = CliRunner().invoke(app, ["reconstruct", "sspd", str(examples / "geant4/plate-muons.csv"), *flags, *outputs])
    assert "up to 60° from the normal" in run.output
    page = (tmp_path / "hits.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Summed posteriors", "LET spectrum", "Row 1: ok", "Mean error, to scale"))
    assert "Central 50 mm" in CliRunner().invoke(app, ["evaluate", outputs[1], "--region", "50mm"]).output


def test_report_is_written_for_tracks_and_for_no_signal(tracks, tmp_path):
    reconstruct("sspd-stack", tracks.filter(regex="^plate").head(50), report=tmp_path / "tracks.html", **MUONS)
    assert "Event display" in (tmp_path / "tracks.html").read_text(encoding="utf-8")
    reconstruct("sspd", np.zeros((2, 4)), report=tmp_path / "dark.html", **MUONS)
    assert "2 no signal" in (tmp_path / "dark.html").read_text(encoding="utf-8")
