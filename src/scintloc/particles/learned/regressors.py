"""The plate paper's position regressors: the angle model on a grid, boosted trees, and two combinations of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from scintloc.detector.plate import Plate
from scintloc.learning.boosting import Boosting
from scintloc.learning.primitives import Points, find_nearest, lookup_rows, normalise_vectors
from scintloc.learning.serialisation import serialisable
from scintloc.learning.settings import check_settings
from scintloc.learning.trees import Trees
from scintloc.particles.analytic import GRID_NODE_COUNT, compute_angle_fractions, create_analytic_grid
from scintloc.particles.prior import EventPrior
from scintloc.runtime.progress import show_progress

MAX_NEIGHBOURS = 100
# Each hybrid learner is small, so that 25 of them have as many trees as the paper's LightGBM.
HYBRID_LEARNER_SETTINGS = {"trees": 40, "learning_rate": 0.1}
_CLASSIFIER_SETTINGS = {"trees": 60, "depth": 6, "learning_rate": 0.2, "min_rows": 5}
_TAU_LEVELS = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)  # the candidates for τ, as quantiles of the grid's error

#: Maps the unit vector of the sensors' photons (..., sensors) to x and y (..., 2), in mm.
type PositionRegressor = Callable[[np.ndarray], np.ndarray]


class PositionExamples(NamedTuple):
    patterns: np.ndarray
    xy: np.ndarray

    def compute_errors(self, regressor: PositionRegressor) -> np.ndarray:
        """Return the distance from each predicted position to the true one."""
        return np.linalg.norm(regressor(self.patterns) - self.xy, axis=1)


@serialisable("AngleGrid", "nodes patterns")
@dataclass(frozen=True, eq=False)
class AngleGrid:
    """Predicts the grid node whose unit vector of subtended angles is nearest."""

    nodes: np.ndarray
    patterns: np.ndarray

    @classmethod
    def from_plate(cls, plate: Plate, prior: EventPrior, node_count: int = GRID_NODE_COUNT) -> Self:
        check_settings({"nodes": node_count}, nodes=(10, 10**6))
        nodes = create_analytic_grid(prior.get_region_on(plate), node_count)
        return cls(
            nodes.astype(np.float32), normalise_vectors(compute_angle_fractions(plate, nodes)).astype(np.float32)
        )

    @cached_property
    def _points(self) -> Points:
        return Points(self.patterns)

    def __call__(self, patterns: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        return lookup_rows(self.nodes, find_nearest(self._points, patterns, mask)[..., 0])


@serialisable("Hybrid", "grid trees")
@dataclass(frozen=True, eq=False)
class Hybrid:
    """The grid's position plus Σ β Γ, where each learner Γ fits the remaining residual. The leaves include β."""

    grid: AngleGrid
    trees: Trees

    def __call__(self, patterns: np.ndarray) -> np.ndarray:
        return self.grid(patterns) + self.trees(patterns)

    @classmethod
    def fit(
        cls,
        grid: AngleGrid,
        boosting: Boosting,
        max_learners: int,
        train: PositionExamples,
        validation: PositionExamples,
    ) -> tuple[Self, dict[str, Any]]:
        """Each β is the least-squares value for its step. The validation error selects the number of learners."""
        check_settings({"learners": max_learners}, learners=(1, 1000))
        residual, validation_residual = (xy - grid(patterns) for patterns, xy in (train, validation))
        learners, betas, errors = [], [], []
        with show_progress("Fitting residuals", max_learners) as advance:
            for _ in range(max_learners):
                learner = boosting.fit_regressor(train.patterns, residual)
                outputs = learner(train.patterns)
                # The libraries fit the mean without shrinkage, so β applies to the centred outputs.
                centred = outputs - outputs.mean(axis=0)
                betas.append(beta := float(np.sum(centred * residual) / max(np.sum(centred**2), 1e-30)))
                learner, residual = learner.scale_outputs(beta), residual - beta * outputs
                shift = residual.mean(axis=0)
                learners.append(replace(learner, base=(learner.base + shift).astype(np.float32)))
                residual = residual - shift
                validation_residual = validation_residual - learners[-1](validation.patterns)
                errors.append(np.sum(validation_residual**2))
                advance(1)
        count = int(np.argmin(errors)) + 1
        statistics = {"learners kept": count, "β": ", ".join(f"{beta:.2f}" for beta in betas[:count])}
        return cls(grid, Trees.sum_ensembles(learners[:count])), statistics


@serialisable("Vote", "points labels neighbours")
@dataclass(frozen=True, eq=False)
class KnnClassifier:
    """The output is positive if a strict majority of the nearest training events, in the L1 norm, have the label."""

    points: np.ndarray
    labels: np.ndarray
    neighbours: int

    @cached_property
    def _points(self) -> Points:
        check_settings(vars(self), neighbours=(1, min(MAX_NEIGHBOURS, len(self.points))))
        return Points(self.points, int(self.neighbours), power=1)

    def __call__(self, patterns: np.ndarray) -> np.ndarray:
        return lookup_rows(self.labels, find_nearest(self._points, patterns)).mean(axis=-1, keepdims=True) - 0.5


@serialisable("Probing", "grid trees classifier")
@dataclass(frozen=True, eq=False)
class Probing:
    """The grid's position where a classifier predicts that its error is below τ, and the trees' position elsewhere."""

    grid: AngleGrid
    trees: Trees
    classifier: KnnClassifier | Trees

    def is_routed_to_trees(self, patterns: np.ndarray) -> np.ndarray:
        """Return whether each event is routed to the trees."""
        return self.classifier(patterns)[..., 0] <= 0

    def __call__(self, patterns: np.ndarray) -> np.ndarray:
        mask = self.is_routed_to_trees(patterns)
        return np.where(mask[..., None], self.trees(patterns, mask), self.grid(patterns, ~mask))

    @classmethod
    def fit(
        cls,
        grid: AngleGrid,
        trees: Trees,
        classifier: Boosting | int,
        train: PositionExamples,
        validation: PositionExamples,
    ) -> tuple[Self, float]:
        """Return the model and the τ with the lowest validation error. An integer `classifier` is the k of a kNN."""
        errors = train.compute_errors(grid)
        grid_penalty = validation.compute_errors(grid) ** 2 - validation.compute_errors(trees) ** 2
        candidates = []
        for tau in np.quantile(errors, _TAU_LEVELS):
            fitted = (
                classifier.with_settings(_CLASSIFIER_SETTINGS).fit_classifier(train.patterns, errors < tau)
                if isinstance(classifier, Boosting)
                else KnnClassifier(train.patterns, errors < tau, classifier)
            )
            model = cls(grid, trees, fitted)
            candidates.append((grid_penalty[~model.is_routed_to_trees(validation.patterns)].sum(), model, float(tau)))
        return min(candidates, key=lambda candidate: candidate[0])[1:]

    def refit_on_hard_events(self, boosting: Boosting, tau: float, train: PositionExamples) -> Self:
        """Return the model with its trees refitted to the events whose grid error is at least τ."""
        is_hard = train.compute_errors(self.grid) >= tau
        return replace(self, trees=boosting.fit_regressor(train.patterns[is_hard], train.xy[is_hard]))
