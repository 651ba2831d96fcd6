"""The array paper's baselines: the centroid, two forests, and nearest templates. Validation selects their settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Training
from scintloc.estimators.registry import register_estimator
from scintloc.learning.primitives import normalise_vectors
from scintloc.learning.serialisation import serialisable
from scintloc.learning.settings import check_settings
from scintloc.learning.trees import Trees
from scintloc.options.train import ArrayTrainingOptions
from scintloc.runtime.errors import InputError, import_optional
from scintloc.runtime.progress import show_progress
from scintloc.runtime.threads import get_worker_count
from scintloc.sources.learned.data import LabelledExposures, TrainingSet
from scintloc.sources.learned.features import (
    compute_centroid_azimuth,
    compute_global_features,
    compute_pixel_coordinates,
    fill_missing_rates,
)
from scintloc.sources.learned.model import ArrayModel
from scintloc.sources.learned.regressor import Prediction, SourceRegressor

FOREST_GRID = {"trees": (100, 300), "max_depth": (8, 64), "min_leaf": (1, 2, 4), "max_features": (3, 6)}
TEMPLATE_GRID = {"shape_weight": (0.2, 0.5, 0.8, 0.9, 0.95, 0.99), "neighbours": (1, 3, 5, 7, 9, 15)}
MAX_TREES = 10_000
MAX_TEMPLATES = 20_000
_MAX_SEARCH_ROWS = 2000
_LEAVES_PER_TREE = 10_000

_register_method = partial(register_estimator, detector_class=PixelArray, train_options=ArrayTrainingOptions)


def _restrict_grid(grid: Mapping[str, tuple], settings: Mapping[str, Any]) -> dict[str, tuple]:
    """A setting of 0 is searched over the grid's values, and any other is fixed."""
    return {name: (settings[name],) if settings[name] else values for name, values in grid.items()}


def _decode_outputs(outputs: np.ndarray) -> Prediction:
    return Prediction(normalise_vectors(outputs[:, :3]), outputs[:, 3])


@serialisable("Centroid", "coordinates")
@dataclass(frozen=True, eq=False)
class Centroid(SourceRegressor):
    """The source's azimuth is that of the counts' centroid."""

    coordinates: np.ndarray

    azimuth_only = True
    uses_rate = False

    def __call__(self, counts: np.ndarray, log_rate: np.ndarray) -> Prediction:
        azimuth = compute_centroid_azimuth(counts, self.coordinates)
        return Prediction(np.concatenate([azimuth, 0 * azimuth[:, :1]], axis=1), 0 * azimuth[:, 0])


@_register_method("centroid", description="the azimuth alone, from the centroid of the counts")
class CentroidModel(ArrayModel):
    allows_missing_rates = True

    @classmethod
    def fit_regressor(cls, data: TrainingSet, training: Training) -> tuple[Centroid, dict[str, Any]]:
        return Centroid(compute_pixel_coordinates(data.detector)), {}


@serialisable("Forest", "coordinates trees")
@dataclass(frozen=True, eq=False)
class Forest(SourceRegressor):
    """Maps the six global features to the direction's three components and ln R."""

    coordinates: np.ndarray
    trees: Trees

    def __call__(self, counts: np.ndarray, log_rate: np.ndarray) -> Prediction:
        return _decode_outputs(self.trees(compute_global_features(counts, log_rate, self.coordinates)))


_register_forest = partial(_register_method, settings=dict.fromkeys(FOREST_GRID, 0))


@_register_forest("random-forest", description="a random forest on the six global features")
@_register_forest("extra-trees", description="extremely randomised trees on the six global features")
class ForestModel(ArrayModel):
    @classmethod
    def fit_regressor(cls, data: TrainingSet, training: Training) -> tuple[Forest, dict[str, Any]]:
        library = import_optional("sklearn.ensemble", "trees")
        forest_class = (
            library.ExtraTreesRegressor if training.method == "extra-trees" else library.RandomForestRegressor
        )
        check_settings(training.settings, trees=(0, MAX_TREES), max_features=(0, 6))
        grid, coordinates = _restrict_grid(FOREST_GRID, training.settings), compute_pixel_coordinates(data.detector)

        def fit_forest(rows: LabelledExposures, trees: int, max_depth: int, min_leaf: int, max_features: int) -> Any:
            shape = {"max_depth": max_depth, "min_samples_leaf": min_leaf, "max_features": max_features}
            forest = forest_class(trees, **shape, random_state=training.seed, n_jobs=get_worker_count(training.workers))
            return forest.fit(compute_global_features(rows.counts, rows.log_rate, coordinates), rows.targets)

        validation = data.validation.subsample(_MAX_SEARCH_ROWS)
        features = compute_global_features(validation.counts, validation.log_rate, coordinates).astype(np.float32)
        sizes, *shape_grid = grid.values()
        scores: dict[tuple, float] = {}
        with show_progress("Selecting a forest", math.prod(map(len, shape_grid))) as advance:
            for shape in product(*shape_grid):
                # A smaller forest is a prefix of the largest one.
                forest = fit_forest(data.train.subsample(_MAX_SEARCH_ROWS), max(sizes), *shape)
                outputs = np.array([tree.predict(features, check_input=False) for tree in forest.estimators_])
                for size in sizes:
                    scores[size, *shape] = _decode_outputs(outputs[:size].mean(axis=0)).compute_score(validation)
                advance(1)
        best = dict(zip(grid, min(scores, key=scores.__getitem__), strict=True))
        if not training.settings["min_leaf"]:
            best["min_leaf"] *= math.ceil(len(data.train) / _LEAVES_PER_TREE)  # bounds the model's size
        return Forest(coordinates, Trees.from_sklearn(fit_forest(data.train, **best))), best


@serialisable("Templates", "patterns log_rates targets shape_weight neighbours")
@dataclass(frozen=True, eq=False)
class Templates(SourceRegressor):
    """The mean of the nearest training exposures, weighted by 1/D, where D = α·(cosine distance of the patterns) +
    (1 − α)·|difference in ln(total / emitted)| and α is `shape_weight`."""

    patterns: np.ndarray  # of unit length
    log_rates: np.ndarray
    targets: np.ndarray
    shape_weight: float = 1.0
    neighbours: int = 1

    def __call__(self, counts: np.ndarray, log_rate: np.ndarray) -> Prediction:
        if not isinstance(counts, np.ndarray):
            raise InputError("a template model is its training data, and is not exported: train a network or a forest")
        # The cosines of similar patterns differ only in digits that float32 would lose.
        cosines = normalise_vectors(counts.astype(float)) @ self.patterns.T
        rate_differences = np.abs(fill_missing_rates(log_rate)[:, None] - self.log_rates)
        distances = self.shape_weight * (1 - cosines) + (1 - self.shape_weight) * rate_differences
        indices = np.argpartition(distances, self.neighbours - 1, axis=1)[:, : self.neighbours]
        weights = 1 / np.maximum(np.take_along_axis(distances, indices, axis=1), 1e-12)
        weights /= weights.sum(axis=1, keepdims=True)
        return _decode_outputs(np.einsum("nk,nkt->nt", weights, self.targets[indices]))


@_register_method(
    "template",
    description="the nearest training exposures (kNN), by shape and rate",
    settings={"shape_weight": 0.0, "neighbours": 0},
)
class TemplateModel(ArrayModel):
    @classmethod
    def fit_regressor(cls, data: TrainingSet, training: Training) -> tuple[Templates, dict[str, Any]]:
        check_settings(training.settings, shape_weight=(0, 1))
        train, validation = data.train.subsample(MAX_TEMPLATES), data.validation.subsample(_MAX_SEARCH_ROWS // 4)
        base = Templates(
            normalise_vectors(train.counts.astype(float)), fill_missing_rates(train.log_rate), train.targets
        )
        grid = product(*_restrict_grid(TEMPLATE_GRID, training.settings).values())
        candidates = (replace(base, shape_weight=weight, neighbours=min(count, len(train))) for weight, count in grid)
        best = min(candidates, key=lambda candidate: candidate.compute_score(validation))
        return best, {"templates": len(train), "shape_weight": best.shape_weight, "neighbours": best.neighbours}
