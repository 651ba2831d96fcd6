"""The learned methods for plates and stacks, on small samples."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plate_models import predict_events, simulate_muons, train_plate_model

import scintloc
from scintloc import InputError
from scintloc.estimators.registry import load_model
from scintloc.evaluation.event_metrics import compute_event_metrics
from scintloc.io.stored import read_stored_file
from scintloc.learning.boosting import PAPER_SETTINGS
from scintloc.learning.primitives import normalise_vectors
from scintloc.particles.analytic import Analytic, compute_angle_fractions
from scintloc.particles.learned.hit_model import Folding
from scintloc.particles.learned.regressors import AngleGrid, Hybrid, PositionExamples, Probing
from scintloc.particles.prior import EventPrior

SSPD = scintloc.load_detector("sspd")
SENSORS = list(SSPD.channel_names)


@pytest.fixture(scope="module")
def geant4(examples):
    return pd.read_csv(examples / "geant4/plate-muons.csv")


def compute_metrics(model, events):
    table = compute_event_metrics(pd.concat([events, predict_events(model, events)], axis=1))
    return table[table["by"] == "all"].set_index("metric")["value"]


@pytest.mark.parametrize(
    ("method", "max_rmse"),
    [("network", 5.8), ("analytic", 8.0), ("lightgbm", 6.6), ("xgboost", 6.6), ("hybrid", 7.4), ("probing", 6.8)],
)
def test_method_reconstructs_geant4_muons_with_nominal_coverage(geant4, method, max_rmse):
    results = compute_metrics(train_plate_model("sspd", method), geant4)
    assert 5.2 < results["radial RMSE"] < max_rmse
    assert results["deposit median error"] < 5
    assert results["status ok"] > 98.5
    for name in ("radius", "deposit", "LET"):
        assert 86 < results[f"{name} coverage"] < 94


@pytest.mark.parametrize(("detector", "method"), [("sspd", "hybrid"), ("sspd", "probing"), ("sspd-stack", "network")])
def test_saved_model_predicts_without_training_libraries(tmp_path, monkeypatch, detector, method):
    model, events = train_plate_model(detector, method), simulate_muons(detector)
    model.save(tmp_path / "model")
    for library in ("torch", "lightgbm", "xgboost", "sklearn"):
        monkeypatch.setitem(sys.modules, library, None)
    pd.testing.assert_frame_equal(predict_events(load_model(tmp_path / "model"), events), predict_events(model, events))
    with pytest.raises(InputError, match=r'pip install ".\[(cnn|trees)\]"'):
        scintloc.train(detector, method=method)


def test_model_with_missing_or_truncated_array_is_rejected(tmp_path):
    train_plate_model("sspd-stack", "network").save(tmp_path / "model")
    stored = read_stored_file(tmp_path / "model", "model")
    for name in ("bars.kind", "plate0.offsets", "plate0.folding.orders", "plate0.guesser.network.weight.3"):
        remaining = {key: array for key, array in stored.arrays.items() if key != name}
        for arrays in (
            [remaining, remaining | {name: stored.arrays[name][..., :-1]}] if stored.arrays[name].ndim else [remaining]
        ):
            replace(stored, arrays=arrays).save(tmp_path / "input.model")
            with pytest.raises(InputError, match="is damaged"):
                load_model(tmp_path / "input.model")


def test_out_of_distribution_input_is_flagged_without_error_bars(examples, geant4):
    model = train_plate_model("sspd", "network")
    oxygen = pd.read_csv(examples / "geant4/plate-oxygen.csv")
    for outliers in (oxygen, geant4.assign(top_left=0), geant4.assign(top_left=5 * geant4.top_left, top_right=30)):
        results = predict_events(model, outliers)
        flagged = results["status"] == "unexpected light"
        assert flagged.mean() > 0.95
        assert results["radius_mm"][flagged].isna().all()
    empty = predict_events(model, pd.DataFrame([[0, 0, 0, 0], [400, np.nan, 300, 200]], columns=SENSORS))
    assert empty["status"].tolist() == ["no signal", "unread"]
    assert empty.drop(columns="status").isna().all(axis=None)


@given(st.floats(-30, 30), st.floats(-30, 30))
def test_folding_maps_position_and_light_to_one_sector(x, y):
    light, matrices = Folding.from_plate(SSPD).fold_photons(compute_angle_fractions(SSPD, np.array([[x, y]])))
    folded = np.array([x, y]) @ matrices
    np.testing.assert_allclose(light, compute_angle_fractions(SSPD, folded), rtol=1e-6)
    assert folded[0, 0] >= folded[0, 1] - 0.1 >= -0.2


def test_unequal_electronics_reduce_symmetry_group():
    sensors = SSPD.model_dump(mode="json", exclude_none=True)["sensors"]
    sensors[0]["electronics"] = {"efficiency": 0.5}
    assert len(Folding.from_plate(scintloc.load_detector({"base": "sspd", "sensors": sensors})).permutations) == 2


def test_trained_analytic_model_matches_untrained_positions(geant4):
    results = predict_events(train_plate_model("sspd", "analytic"), geant4)[["x_mm", "y_mm"]].to_numpy()
    expected = Analytic(SSPD).estimate_positions(geant4[SENSORS].to_numpy(float), 1)
    assert np.isclose(results, expected, atol=1e-4).all(axis=1).mean() > 0.98  # symmetric counts tie


def create_toy_examples(rows, seed):
    """Noiseless angles, with labels that the angle model misses by 5 mm where x > 0."""
    xy = np.random.default_rng(seed).uniform(-20, 20, (rows, 2))
    return PositionExamples(normalise_vectors(compute_angle_fractions(SSPD, xy)), xy + np.outer(xy[:, 0] > 0, (0, 5)))


def test_probing_and_hybrid_correct_analytic_errors():
    grid, training, test = (
        AngleGrid.from_plate(SSPD, EventPrior()),
        create_toy_examples(3000, 0),
        create_toy_examples(1000, 1),
    )
    boosting = replace(PAPER_SETTINGS["lightgbm"], trees=10, learning_rate=0.4, workers=1)
    trees = replace(boosting, trees=4).fit_regressor(*training)
    for classifier in (2, boosting):
        probing, tau = Probing.fit(grid, trees, classifier, training, create_toy_examples(1000, 2))
        assert tau < 5
        assert probing.is_routed_to_trees(test.patterns)[test.compute_errors(grid) > 4].mean() > 0.9
        assert test.compute_errors(probing).mean() < 0.8 * min(
            test.compute_errors(grid).mean(), test.compute_errors(trees).mean()
        )
    hybrid, _ = Hybrid.fit(grid, replace(boosting, learning_rate=0.02), 3, training, create_toy_examples(1000, 2))
    # Each learner removes less than a fifth of the residual, so the fit depends on β.
    assert test.compute_errors(hybrid).mean() < 0.3 * test.compute_errors(grid).mean()


def test_tuning_improves_on_poor_settings():
    untuned, training, test = (
        replace(PAPER_SETTINGS["lightgbm"], trees=15, workers=1),
        create_toy_examples(600, 0),
        create_toy_examples(600, 1),
    )
    tuned = untuned.tune_settings(*training, trials=4)
    assert (
        test.compute_errors(tuned.fit_regressor(*training)).mean()
        < 0.6 * test.compute_errors(untuned.fit_regressor(*training)).mean()
    )


def test_stack_model_has_nominal_coverage_and_flags_inconsistent_hits():
    model, events = train_plate_model("sspd-stack", "network"), simulate_muons("sspd-stack")
    results = compute_metrics(model, events)
    line = scintloc.reconstruct("sspd-stack", events, method="analytic", workers=1)
    assert (
        results["mean angle error"]
        < 0.8 * compute_event_metrics(line).set_index("metric")["value"]["mean angle error"].iloc[0]
    )
    for name in ("radius", "cone", "deposit", "LET"):
        assert 86 < results[f"{name} coverage"] < 94
    full_tracks = events[(predict_events(model, events)["plates_hit"] == 5) & (events["true_x_mm"].abs() > 20)]
    mirrored = full_tracks.rename(
        columns={f"plate2_{a}": f"plate2_{b}" for a, b in zip(SENSORS, SENSORS[2:] + SENSORS[:2], strict=True)}
    )
    assert (predict_events(model, mirrored)["status"] == "no single track").mean() > 0.9
    unread = predict_events(model, full_tracks.assign(plate1_top_left=np.nan))
    assert (unread["plates_hit"] == 4).all()
    assert unread["plate1_let_mev_per_mm"].isna().all()
    assert np.median(
        unread["let_mev_per_mm"] * (full_tracks.true_path_mm / full_tracks.true_deposit_mev).to_numpy()
    ) == pytest.approx(1, 0.05)


def test_labels_on_one_axis_predict_only_that_axis(geant4):
    labelled = geant4[["true_x_mm", *SENSORS]]
    model = scintloc.train(
        "sspd", labelled[:3000], method="lightgbm", settings={"trees": 40, "learning_rate": 0.1}, seed=0, workers=1
    )
    results = predict_events(model, test := geant4[3000:].reset_index())
    assert (results["x_mm"] - test["true_x_mm"]).std() < 5
    assert results[["y_mm", "deposit_low_mev", "let_high_mev_per_mm"]].isna().all(axis=None)
    assert np.median(results["deposit_mev"] / test["true_deposit_mev"]) == pytest.approx(1, 0.05)


def test_model_trained_on_perturbed_data_keeps_coverage(geant4):
    options = {
        "gain_spread": "10%",
        "background": "5%",
        "dead_channels": "20%",
        "events": 8000,
        "seed": 0,
        "workers": 1,
    }
    model = scintloc.train("sspd", method="lightgbm", settings={"trees": 40, "learning_rate": 0.1}, **options)
    perturbed = geant4.copy()
    perturbed[SENSORS] = perturbed[SENSORS] * np.random.default_rng(0).lognormal(0, 0.1, (len(perturbed), 4))
    assert compute_metrics(train_plate_model("sspd", "lightgbm"), perturbed)["radius coverage"] < 83
    assert compute_metrics(model, perturbed)["radius coverage"] > 85
    assert compute_metrics(model, perturbed.assign(top_left=np.nan))["status ok"] > 90


@pytest.mark.parametrize(
    ("columns", "rows", "options", "message"),
    [
        (SENSORS, 500, {}, "no labels"),
        (None, 30, {}, "too few labelled events"),
        (None, 500, {"events": 100}, "takes no --events"),
        (None, 500, {"settings": {"trees": 0}}, "trees must be from 1"),
        (None, 500, {"settings": {"classifier": "svm"}}, "one of knn"),
        (None, 500, {"settings": {"neighbours": 0, "trees": 1}}, "neighbours must be"),
    ],
)
def test_invalid_training_input_raises_input_error(geant4, columns, rows, options, message):
    with pytest.raises(InputError, match=message):
        scintloc.train("sspd", geant4[columns or geant4.columns][:rows], method="probing", workers=1, **options)
