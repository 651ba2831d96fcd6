import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.signal import correlate
from sklearn.ensemble import ExtraTreesRegressor

from scintloc import InputError
from scintloc.learning.primitives import Points, conv2d, find_nearest, lookup_rows
from scintloc.learning.serialisation import deserialise, serialise
from scintloc.learning.trees import Trees

GENERATOR = np.random.default_rng(0)
# Few distinct values, so that many fall exactly on XGBoost's thresholds.
X = (GENERATOR.integers(-20, 20, (600, 3)) / 7).astype(np.float32)
Y = np.stack([X[:, 0] * X[:, 1] + 5, np.sin(X[:, 2]) - 3], axis=1)


@pytest.fixture(scope="module")
def forest():
    return ExtraTreesRegressor(5, random_state=0).fit(X[:300], Y[:300])


def train_lightgbm(target):
    return lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, target), 20)


def test_forest_matches_scikit_learn(forest):
    np.testing.assert_allclose(Trees.from_sklearn(forest)(X), forest.predict(X), atol=1e-5)


@pytest.mark.parametrize("target", [Y[:, 0], np.full(len(X), 2.0)], ids=["varied", "a single leaf"])
def test_booster_matches_lightgbm(target):
    booster = train_lightgbm(target)
    np.testing.assert_allclose(Trees.from_lightgbm(booster)(X)[:, 0], booster.predict(X), atol=1e-5)


@pytest.mark.parametrize(("objective", "target"), [("reg:squarederror", Y), ("binary:logistic", Y[:, 0] > 6)])
def test_booster_matches_xgboost(objective, target):
    data = xgboost.DMatrix(X, target)
    booster = xgboost.train({"objective": objective, "nthread": 1}, data, 20)
    expected = booster.predict(data, output_margin=True).reshape(len(X), -1)
    np.testing.assert_allclose(Trees.from_xgboost(booster)(X), expected, atol=1e-4)


def test_ensembles_sum_scale_and_concatenate():
    first, second = (Trees.from_lightgbm(train_lightgbm(target)) for target in Y.T)
    both = Trees.concatenate_outputs([first, second])
    expected = np.hstack([first(X), second(X)])
    np.testing.assert_allclose(
        Trees.sum_ensembles([both, both.scale_outputs([2, -3])])(X), expected * [3, -2], atol=1e-4
    )
    mask = X[:, 0] > 0
    np.testing.assert_array_equal(both(X, mask)[mask], both(X)[mask])


@pytest.mark.parametrize(
    ("name", "value"), [("step", 10**6), ("step", -1), ("roots", 1), ("first_output", 1), ("feature", 3)]
)
def test_out_of_bounds_index_is_rejected(forest, name, value):
    arrays = serialise({"trees": Trees.from_sklearn(forest)})
    np.testing.assert_allclose(deserialise(arrays)["trees"](X), forest.predict(X), atol=1e-5)
    arrays[f"trees.{name}"][0] = value
    with pytest.raises(InputError, match="damaged"):
        deserialise(arrays)["trees"](X)


def test_primitives_match_their_definitions():
    points, queries = GENERATOR.normal(size=(50, 3)), GENERATOR.normal(size=(20, 3))
    ranked = np.abs(queries[:, None] - points).sum(axis=2).argsort(axis=1)
    np.testing.assert_array_equal(find_nearest(Points(points, 2, power=1), queries), ranked[:, :2])
    assert lookup_rows(np.array([4, 5, 6]), np.array([np.nan, -1, 1.5, np.inf])).tolist() == [4, 4, 5, 6]
    image, weight = GENERATOR.normal(size=(1, 2, 5, 4)), GENERATOR.normal(size=(3, 2, 3, 3))
    expected = [sum(correlate(image[0, c], kernel[c], "same") for c in range(2)) + 1 for kernel in weight]
    np.testing.assert_allclose(conv2d(image, weight, np.ones(3))[0], expected)
