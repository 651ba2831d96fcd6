import numpy as np
import pandas as pd
import pytest
from field_runs import (
    NAI,
    NETWORK,
    PIXEL_COUNT,
    POSITION_COLUMNS,
    build_surveys,
    build_truth_columns,
    get_response,
    simulate_network,
)
from html_reports import assert_figures, parse_tables
from hypothesis import given, settings
from hypothesis import strategies as st

from scintloc import InputError, Locator, evaluate, locate, simulate
from scintloc.evaluation.survey_metrics import compute_position_errors

GRID = np.array([[x, y, 150.0] for x in (-200, 0, 200) for y in (-200, 0, 200)])
LINE = "11.6keV:0.1"


def simulate_grid_survey(points, generator, activity=1e5, background=5.0, count=1, **columns):
    """Ten seconds at each pose of GRID, with the activity divided equally among the points."""
    means = get_response().expected(np.asarray(points, float)[:, None] - GRID).mean(axis=0) * activity + background
    return build_surveys(generator.poisson(means, (count, *means.shape)), GRID, live_time_s=10, **columns)


def build_rotation(axis, degrees):
    cos, sin, (i, j) = (
        np.cos(np.radians(degrees)),
        np.sin(np.radians(degrees)),
        {"z": (0, 1), "y": (2, 0), "x": (1, 2)}[axis],
    )
    matrix = np.eye(3)
    matrix[i, i], matrix[i, j], matrix[j, i], matrix[j, j] = cos, -sin, sin, cos
    return matrix


def test_rotated_poses_recover_position_and_activity_of_transported_source():
    source = np.array([60.0, -110, 35])
    positions = np.array([[220.0, -60, 90], [20, 70, 0], [0, -150, -140]])
    angles = np.array([[25.0, 70, 10], [40, 20, -80], [110, 15, 160]])
    local_positions = [
        (build_rotation("z", a) @ build_rotation("y", b) @ build_rotation("x", c)).T @ (source - position)
        for position, (a, b, c) in zip(positions, angles, strict=True)
    ]
    hits = simulate(
        "yso-array", pd.DataFrame(local_positions, columns=POSITION_COLUMNS).assign(emitted=3e6), seed=1
    ).filter(like="hits_")
    results = locate(
        "yso-array", build_surveys(hits.to_numpy()[None], positions, angles, live_time_s=100), line=LINE, ideal=True
    ).iloc[0]
    assert results["status"] == "ok"
    assert np.linalg.norm(results[POSITION_COLUMNS].to_numpy(float) - source) < 1.5 * results["radius_mm"] < 15
    assert results["activity_estimate_bq"] == pytest.approx(3e5, rel=0.04)


def test_the_posterior_agrees_with_brute_force_on_a_grid():
    runs = simulate_grid_survey([[50, -30, 0]], np.random.default_rng(1), activity=1e4, background=0)
    results = locate("yso-array", runs, plane="z=0mm", shape="point", ideal=True).iloc[0]
    points = np.stack(np.meshgrid(np.arange(-10.0, 110, 3), np.arange(-90.0, 30, 3), 0), axis=-1).reshape(-1, 3)
    means = get_response().expected(points[:, None] - GRID).reshape(len(points), -1)
    log_likelihoods = np.log(means / means.sum(axis=1, keepdims=True)) @ runs.filter(like="hits_").to_numpy().ravel()
    weights = np.exp(log_likelihoods - log_likelihoods.max()) / np.exp(log_likelihoods - log_likelihoods.max()).sum()
    assert results[POSITION_COLUMNS].to_numpy(float) == pytest.approx(weights @ points, abs=0.1 * results["radius_mm"])
    inside = np.linalg.norm(points - results[POSITION_COLUMNS].to_numpy(float), axis=1) <= results["radius_mm"]
    assert weights @ inside == pytest.approx(0.9, abs=0.04)


def test_network_radius_has_90_percent_coverage():
    generator = np.random.default_rng(2)
    sources = generator.uniform([-3000, -2000, 0], [3000, 2000, 0], (150, 3))
    # Uncalibrated detectors are assumed to differ by 10%.
    runs = simulate_network(sources, generator, efficiency=generator.normal(1, 0.1, (150, len(NETWORK))))
    results = locate(NAI, runs.sample(frac=1, random_state=0), plane="z=0mm", shape="point")
    metrics = evaluate(results).set_index("metric")["value"]
    assert len(results) == 150
    assert metrics["radius coverage"] == pytest.approx(90, abs=7)
    assert metrics["median position error"] < 200


def test_pose_uncertainty_restores_coverage():
    generator, source = np.random.default_rng(3), np.array([40.0, 20, 0])
    positions = GRID[[0, 2, 7]]
    means = get_response().expected(source - positions - generator.normal(0, 10, (60, 3, 3))) * 1e7
    runs = build_surveys(generator.poisson(means), positions, live_time_s=1, **build_truth_columns(source))
    exact, with_sigma = (locate("yso-array", r, ideal=True) for r in (runs.head(30), runs.assign(pose_sigma_mm=10)))
    assert np.mean(compute_position_errors(exact) <= exact["radius_mm"]) < 0.6
    assert (with_sigma["status"] == "ok").mean() > 0.95
    assert np.mean(compute_position_errors(with_sigma) <= with_sigma["radius_mm"]) == pytest.approx(0.9, abs=0.1)


@settings(max_examples=5)
@given(st.tuples(*[st.floats(-1e8, 1e8)] * 3), st.integers(1, 3))
def test_result_is_invariant_to_origin_and_to_split_exposures(shift, split_count):
    runs = simulate_grid_survey([[50, -30, 0]], np.random.default_rng(4)).head(4)
    shifted_runs = pd.concat([runs] * split_count).astype(float)
    shifted_runs[[f"detector_{name}" for name in POSITION_COLUMNS]] += np.array(shift)
    shifted_runs[[*runs.filter(like="hits_"), "live_time_s"]] /= split_count
    original, shifted = (locate("yso-array", r).iloc[0] for r in (runs, shifted_runs))
    assert shifted[POSITION_COLUMNS].to_numpy(float) - shift == pytest.approx(
        original[POSITION_COLUMNS].to_numpy(float), abs=0.15 * original["radius_mm"]
    )


def test_evidence_selects_the_true_shape(tmp_path):
    generator = np.random.default_rng(5)
    spiral = np.arange(300) + 0.5
    disc = [30, 0, 0] + 120 * np.sqrt(spiral / 300)[:, None] * np.column_stack(
        [np.cos(2.4 * spiral), np.sin(2.4 * spiral), 0 * spiral]
    )
    shapes = {"<b>": [[30, 0, 0]], "$two$": [[-90, 0, 0], [-90, 0, 0], [100, 60, 0]], "patch": disc}
    runs = pd.concat(
        [simulate_grid_survey(points, generator, 1e6, survey=name) for name, points in shapes.items()]
        + [simulate_grid_survey(disc, generator, 0, survey="none")]
    )
    results = locate("yso-array", runs, line=LINE, plane="Z = 0 cm", scale_error=0, report=tmp_path / "map.html")
    one, two, patch, none = (row for _, row in results.iterrows())
    assert results["shape"].tolist()[:3] == ["point", "two points", "disc"]
    assert results["status"].tolist() == ["ok", "ok", "ok", "no signal"]
    assert max(one["two_points_log_evidence"], one["disc_log_evidence"]) < 1
    assert two[["x_mm", "y_mm", "second_x_mm", "second_y_mm"]].tolist() == pytest.approx([-90, 0, 100, 60], abs=12)
    assert two["second_share"] == pytest.approx(1 / 3, abs=0.05)
    assert patch["disc_radius_mm"] == pytest.approx(120, rel=0.08)
    assert patch["surface_bq_per_cm2"] == pytest.approx(1e6 / (np.pi * 12**2), rel=0.15)
    assert np.isnan(none["x_mm"]) and none["activity_limit_bq"] > 0
    page = (tmp_path / "map.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert_figures(page, ["Overview.*X-rays counted"] * 3 + ["Upper limit.*X-rays counted"])
    summary = parse_tables(page)[0]
    for column in ("survey", "status"):
        assert summary[column].tolist() == results[column].tolist()


def test_stated_activity_narrows_interval_and_wrong_activity_is_flagged():
    runs, options = (
        simulate_grid_survey([[50, -30, 0]], np.random.default_rng(6), 1e6),
        {"line": LINE, "scale_error": "1%"},
    )
    activity_columns = [{"activity_bq": 1e6}, {"activity_bq": 2e6}, {"activity_bq": 2e6, "activity_sigma_bq": 1e6}]
    correct, wrong, uncertain = (
        locate("yso-array", runs.assign(**columns), **options).iloc[0] for columns in activity_columns
    )
    assert (correct["status"], wrong["status"], uncertain["status"]) == ("ok", "poor fit", "ok")
    assert (
        correct["activity_high_bq"] - correct["activity_low_bq"]
        < uncertain["activity_high_bq"] - uncertain["activity_low_bq"]
    )
    assert uncertain["z_mm"] == pytest.approx(0, abs=1.5 * uncertain["radius_mm"])


def test_one_exposure_on_a_plane_gives_distance_and_activity():
    counts = np.random.default_rng(7).poisson(get_response().expected(np.array([[60.0, -40, -200]] * 2)) * 3e6)
    runs = pd.DataFrame(counts).add_prefix("hits_").assign(live_time_s=10, note=["a", "b"])
    results = locate("yso-array", runs, line=LINE, plane="z=-200mm", ideal=True)
    assert results["note"].tolist() == ["a", "b"]
    assert results["activity_estimate_bq"].tolist() == pytest.approx([3e6] * 2, rel=0.06)


def test_failed_detector_is_excluded_and_reported():
    runs = simulate_network([[600, 300, 0]], np.random.default_rng(8))
    runs.loc[runs["detector"] == "d4", "hits_0"] = 0
    results = locate(NAI, runs, plane="z=0mm")
    assert results.at[0, "status"] == "one pose left out" and "d4" in results.at[0, "left_out"]
    masked = locate(NAI, runs, plane="z=0mm", mask="d4")
    assert masked.at[0, "status"] == "ok"
    assert compute_position_errors(masked)[0] < masked.at[0, "radius_mm"]


def test_unconstrained_or_out_of_range_position_is_flagged():
    # Collinear crystals cannot determine the azimuth about their line.
    runs = simulate_network([[500, 1500, 0]], np.random.default_rng(9), 2e4).query("detector_y_mm == 0")
    results = locate(NAI, runs)
    assert results.at[0, "status"] == "position not constrained"
    assert compute_position_errors(results)[0] < 1.2 * results.at[0, "radius_mm"]
    beyond = locate(
        "yso-array", simulate_grid_survey([[0, 0, -300]], np.random.default_rng(9), 1e7), distance="50mm:300mm"
    )
    assert beyond.at[0, "status"] in ("at the edge of the range", "poor fit")


def test_upper_limit_covers_undetected_source():
    generator = np.random.default_rng(10)
    background = pd.DataFrame(generator.poisson(5000, (1, PIXEL_COUNT))).add_prefix("hits_").assign(live_time_s=1e4)
    runs = simulate_grid_survey([[0, 0, 0]], generator, 3e3, count=20)
    results = locate(
        "yso-array", runs, line=LINE, plane="z=0mm", distance="150mm:200mm", background=background, false_alarm=1e-6
    )
    assert (results["status"] == "no signal").all()
    assert (results["activity_limit_bq"] > 3e3).mean() >= 0.85
    assert results["activity_limit_bq"].median() < 2e4


@pytest.mark.parametrize(
    ("modify", "options", "message"),
    [
        (lambda runs: runs.drop(columns=runs.filter(like="_deg")), {}, "which way it faced"),
        (lambda runs: runs.drop(columns="detector_z_mm"), {}, "no column detector_z_mm"),
        (lambda runs: runs.assign(survey=[None, *"aaaaaaaa"]), {}, "row 1, column survey"),
        (lambda runs: runs.assign(live_time_s=[1, None, *[1] * 7]), {}, "row 2: live_time_s is missing"),
        (lambda runs: runs.assign(activity_bq=1e5), {}, "no yield per decay"),
        (lambda runs: runs, {"plane": "0mm"}, "like z=0mm"),
        (lambda runs: runs, {"plane": "z=9m", "distance": "0.1m:1m"}, "outside the range"),
        (lambda runs: runs, {"shape": "disc"}, "needs a plane"),
    ],
)
def test_invalid_surveys_raise_input_error(modify, options, message):
    with pytest.raises(InputError, match=message):
        locate("yso-array", modify(simulate_grid_survey([[0, 0, 0]], np.random.default_rng(0))), **options)


def test_result_columns_are_derived_from_the_posterior():
    runs = simulate_grid_survey([[50, -30, 0]], np.random.default_rng(11), 1e6)
    locator = Locator("yso-array", line=LINE, plane="z=0mm", shape="point")
    result, posterior = locator.predict(runs).iloc[0], locator.compute_posterior(runs)
    assert posterior.parameters == [*POSITION_COLUMNS, "emitted", "activity_bq", "background_fraction"]
    assert np.isfinite(posterior.log_evidence)
    interval = result[["activity_low_bq", "activity_high_bq"]].tolist()
    assert posterior.compute_interval("activity_bq") == pytest.approx(interval, rel=0.03)
    distances = np.linalg.norm(posterior.samples[POSITION_COLUMNS] - result[POSITION_COLUMNS].to_numpy(float), axis=1)
    assert posterior.weights @ (distances <= result["radius_mm"]) == pytest.approx(0.9, abs=0.03)
