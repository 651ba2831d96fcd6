from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from array_toys import create_toy_array, predict_with_errors, simulate_toy_exposures
from hypothesis import given
from hypothesis import strategies as st

import scintloc
from scintloc.estimators.registry import list_methods, load_model
from scintloc.sources.learned.cnn import NUMPY_OPERATIONS, get_layer_shapes, run_forward_pass
from scintloc.sources.learned.cnn_training import (
    compute_balanced_probabilities,
    compute_joint_loss,
    create_torch_operations,
)
from scintloc.sources.learned.data import LabelledExposures
from scintloc.sources.learned.features import compute_global_features
from scintloc.sources.learned.symmetry import Symmetries

ARRAY = create_toy_array()
HITS = [f"hits_{pixel}" for pixel in range(ARRAY.channel_count)]
TRAIN, TEST = simulate_toy_exposures(ARRAY, 800), simulate_toy_exposures(ARRAY, 600, seed=1)
FOREST_SETTINGS = {"trees": 20, "max_depth": 64, "min_leaf": 1}
QUICK_SETTINGS = {
    "shape-only": {"epochs": 30},
    "network": {"width": 32},
    "random-forest": FOREST_SETTINGS,
    "extra-trees": FOREST_SETTINGS,
    "template": {},
    "centroid": {},
}


@cache
def train_model(method):
    return scintloc.train(
        ARRAY, TRAIN, method=method, settings=QUICK_SETTINGS.get(method, {"epochs": 10}), seed=1, workers=1
    )


@pytest.mark.parametrize("method", [method.name for method in list_methods(ARRAY, trained=True)])
def test_method_locates_sources_and_round_trips_through_file(method, tmp_path):
    results = predict_with_errors(train_model(method), TEST)
    assert results["phi_error"].mean() < 15
    assert (results["status"] == "ok").mean() > 0.9
    if method == "centroid":
        assert results[["r_mm", "theta_deg", "cone_deg"]].isna().all(axis=None)
    else:
        assert results["angle_error"].mean() < 15
        assert results["distance_error"].mean() < (0.35 if method == "shape-only" else 0.15)
        # 160 validation rows determine a 90% quantile to 2.4%.
        assert 0.81 < (results["angle_error"] <= results["cone_deg"]).mean() < 0.97
        assert 0.81 < results["is_covered"].mean() < 0.97
    train_model(method).save(tmp_path / "model")
    pd.testing.assert_frame_equal(predict_with_errors(load_model(tmp_path / "model", ARRAY), TEST), results)


@pytest.mark.parametrize(("spatial", "global_branch", "parameters"), [(True, True, 41_876), (True, False, 39_572)])
def test_cnn_has_paper_parameter_count(spatial, global_branch, parameters):
    assert train_model("cnn" if global_branch else "shape-only").summary["parameters"] == parameters


@pytest.mark.parametrize("grid", [(12, 12), (5, 9), (1, 4), (1, 1)])
def test_numpy_forward_pass_matches_pytorch(grid):
    generator = np.random.default_rng(0)
    shapes = get_layer_shapes(True, True)
    shapes |= {f"{name}_bias": shape[:1] for name, shape in shapes.items()}
    weights = {name: 0.15 * generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs = [generator.standard_normal(shape, np.float32) for shape in ((7, 3, *grid), (7, 6))]
    tensors = {name: torch.tensor(values) for name, values in weights.items()}
    expected = run_forward_pass(tensors, *map(torch.tensor, inputs), create_torch_operations(torch, 0.0))
    np.testing.assert_allclose(run_forward_pass(weights, *inputs, NUMPY_OPERATIONS), expected, atol=1e-4)


def test_joint_loss_matches_paper_formula():
    def create_row(theta, phi, log_distance, length=1.0):
        theta, phi = np.radians([theta, phi])
        direction = np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), -np.cos(theta)])
        return torch.tensor([[*length * direction, log_distance]])

    cosine = np.cos(np.radians(30)) * np.cos(np.radians(60))
    expected = (1 - cosine) + 1 + 0.5 * (30 / 90) ** 2 + (3 - 0.5)
    assert float(
        compute_joint_loss(torch, create_row(30, 350, 3.0, length=5), create_row(60, 80, 0.0))
    ) == pytest.approx(expected, abs=1e-5)


def test_balanced_sampling_weights_distances_equally():
    distances = np.repeat([100.0, 300.0, 1000.0], [16, 192, 16])
    assert pd.Series(compute_balanced_probabilities(np.log(distances))).groupby(
        distances
    ).sum().tolist() == pytest.approx([1 / 3] * 3)


@given(st.lists(st.integers(1, 1000), min_size=6, max_size=6))
def test_global_features_equal_pattern_moments(counts):
    coordinates = np.array(np.meshgrid([-1.0, 0.0, 1.0], [-0.5, 0.5]))
    points = coordinates.reshape(2, -1)
    covariance = np.cov(points, aweights=counts, ddof=0)
    expected = [-3, *np.average(points, axis=1, weights=counts), *np.sqrt(np.diag(covariance)), covariance[0, 1]]
    np.testing.assert_allclose(
        compute_global_features(np.array([counts]), np.array([-3.0]), coordinates)[0], expected, atol=1e-9
    )


def create_absorber(x, y, width="2 mm"):
    return {"material": "aluminium", "size": [width, "2 mm", "1 mm"], "centre": [f"{x} mm", f"{y} mm", "-10 mm"]}


@pytest.mark.parametrize(
    ("fields", "rotation_count", "symmetry_count"),
    [
        ({}, 4, 8),
        ({"rows": 4}, 2, 4),
        ({"size": ["6 mm", "5 mm"]}, 2, 4),
        ({"absorbers": [create_absorber(0, 0)]}, 4, 8),
        ({"absorbers": [create_absorber(0, 0, "9 mm")]}, 2, 4),
        ({"absorbers": [create_absorber(5, 0)]}, 1, 2),
        ({"absorbers": [create_absorber(5, 9)]}, 1, 1),
        (
            {
                "absorbers": [
                    create_absorber(5, 9),
                    create_absorber(-9, 5),
                    create_absorber(-5, -9),
                    create_absorber(9, -5),
                ]
            },
            4,
            4,
        ),
    ],
)
def test_symmetry_group_transforms_counts_and_labels_consistently(fields, rotation_count, symmetry_count):
    detector = create_toy_array(**fields)
    assert (len(Symmetries.from_detector(detector, reflections=False)), len(Symmetries.from_detector(detector))) == (
        rotation_count,
        symmetry_count,
    )

    def compute_pattern(positions):
        return 1e6 / np.sum(
            (positions[:, None, :2] - detector.pixel_centres) ** 2 + positions[:, None, 2:] ** 2, axis=2
        )

    position = np.array([[30.0, 10.0, -50.0]])
    images = LabelledExposures.from_positions(compute_pattern(position), np.ones(1), position).apply_symmetries(
        Symmetries.from_detector(detector)
    )
    np.testing.assert_allclose(images.counts, compute_pattern(images.direction * np.linalg.norm(position)), rtol=1e-5)


@pytest.mark.parametrize("method", ["network", "cnn-tta"])
def test_prediction_is_equivariant_under_rotation(method):
    rotated = TEST.copy()
    rotated[HITS] = np.rot90(TEST[HITS].to_numpy().reshape(-1, 6, 6), -1, axes=(1, 2)).reshape(len(TEST), -1)
    before, after = predict_with_errors(train_model(method), TEST), predict_with_errors(train_model(method), rotated)
    assert np.median(np.abs((after["phi_deg"] - before["phi_deg"]) % 360 - 90)) < 1e-3
    assert np.median(np.abs(after["r_mm"] / before["r_mm"] - 1)) < 1e-5


def test_templates_match_scikit_learn():
    from scipy.spatial.distance import cdist
    from sklearn.neighbors import KNeighborsRegressor

    settings = {"shape_weight": 0.8, "neighbours": 7}
    model = scintloc.train(ARRAY, TRAIN, method="template", validation=TEST, settings=settings, seed=1)

    def compute_distances(table):
        rates = [np.log(rows[HITS].sum(axis=1) / rows["emitted"]).to_numpy() for rows in (table, TRAIN)]
        return 0.8 * np.abs(cdist(table[HITS], TRAIN[HITS], "cosine")) + 0.2 * np.abs(np.subtract.outer(*rates))

    reference = KNeighborsRegressor(7, weights="distance", metric="precomputed").fit(
        compute_distances(TRAIN), np.log(TRAIN["true_r_mm"])
    )
    np.testing.assert_allclose(
        predict_with_errors(model, TEST)["r_mm"], np.exp(reference.predict(compute_distances(TEST))), rtol=1e-3
    )


@pytest.mark.parametrize("method", ["network", "cnn", "extra-trees"])
@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda t: {"hits_8": 2 * t["hits_8"]}, "unlike the training data"),
        (lambda t: {"hits_8": 0}, "unlike the training data"),
        (lambda t: {"emitted": 100 * t["emitted"]}, "at the edge of the range"),
        (lambda t: {name: 1e6 * t[name] for name in [*HITS, "emitted"]}, "count outside the training range"),
        (lambda t: dict.fromkeys(HITS, 0), "no signal"),
        (lambda t: {"emitted": np.nan}, "needs emitted"),
    ],
)
def test_out_of_distribution_input_is_flagged(method, change, status):
    results = predict_with_errors(train_model(method), TEST.assign(**change(TEST)))
    assert (results["status"] == status).mean() > 0.9
    if status in ("no signal", "needs emitted"):
        assert results[["r_mm", "theta_deg", "phi_deg", "cone_deg"]].isna().all(axis=None)


def test_network_drops_symmetry_absent_from_data():
    gains = np.random.default_rng(2).lognormal(0, 0.3, len(HITS))
    train, test = (table.assign(**(table[HITS] * gains)) for table in (TRAIN, TEST))
    model = scintloc.train(ARRAY, train, settings=QUICK_SETTINGS["network"], seed=1)
    results = predict_with_errors(model, test)
    assert model.summary["symmetries"] == 1
    assert results["angle_error"].mean() < 1.5 * predict_with_errors(train_model("network"), TEST)["angle_error"].mean()
    assert (results["status"] == "ok").mean() > 0.9


def test_model_trained_without_strengths_ignores_emitted():
    model = scintloc.train(ARRAY, TRAIN.drop(columns="emitted"), method="extra-trees", settings=FOREST_SETTINGS, seed=1)
    results = predict_with_errors(model, TEST)
    assert results["phi_error"].mean() < 15
    pd.testing.assert_frame_equal(predict_with_errors(model, TEST.assign(emitted=np.nan)), results)


def test_shape_only_reports_unconstrained_distance():
    """Omitting its worst predictions would bias the ablation's metrics."""
    far = TRAIN.assign(true_r_mm=np.geomspace(50, 5000, len(TRAIN)))
    results = predict_with_errors(scintloc.train(ARRAY, far, method="shape-only", settings={"epochs": 1}, seed=1), TEST)
    assert (results["status"] == "distance not constrained").mean() > 0.9
    assert results["r_mm"].notna().all()
