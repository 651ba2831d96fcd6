"""The plate paper's methods for `train`, each built on a `PositionRegressor`."""

from dataclasses import replace
from typing import Any, Self

from scintloc.detector.plate import PlateDetector
from scintloc.estimators.base import Training
from scintloc.estimators.registry import register_estimator
from scintloc.learning.boosting import PAPER_SETTINGS
from scintloc.learning.primitives import normalise_vectors
from scintloc.options.train import PlateTrainingOptions, TunableTrainingOptions
from scintloc.particles.analytic import GRID_NODE_COUNT
from scintloc.particles.learned.hit_model import AngleCorrectedRegressor, HitModel, HitTrainingSet
from scintloc.particles.learned.model import PlateModel
from scintloc.particles.learned.regressors import (
    HYBRID_LEARNER_SETTINGS,
    AngleGrid,
    Hybrid,
    PositionExamples,
    PositionRegressor,
    Probing,
)
from scintloc.particles.prior import EventPrior
from scintloc.runtime.errors import import_optional

_MAX_COMPONENTS = 48
_GRID_SETTINGS = {"nodes": GRID_NODE_COUNT}


class PaperPlateModel(PlateModel):
    @classmethod
    def fit(cls, setup: Training) -> Self:
        if setup.method != "analytic":
            import_optional(_get_library(setup.method), "trees")
        return super().fit(
            cls.parse_choices(setup, classifier=("knn", *PAPER_SETTINGS), regressor_sees=("all", "hard"))
        )

    @classmethod
    def fit_hit_model(
        cls, data: HitTrainingSet, prior: EventPrior, training: Training
    ) -> tuple[HitModel, dict[str, Any]]:
        position_regressor, statistics = _fit_position_regressor(data, prior, training)
        regressor = AngleCorrectedRegressor.fit(data.plate, position_regressor, data.validation)
        return HitModel.fit(regressor, data, _MAX_COMPONENTS, training.seed), statistics


def _get_library(method: str) -> str:
    return "xgboost" if method.endswith("xgboost") else "lightgbm"


def _fit_position_regressor(
    data: HitTrainingSet, prior: EventPrior, training: Training
) -> tuple[PositionRegressor, dict[str, Any]]:
    method, settings = training.method, training.settings
    train, validation = (
        PositionExamples(normalise_vectors(hits.photons), hits.xy) for hits in (data.train, data.validation)
    )
    if "nodes" in settings:
        # Away from z = 0, a stack's tracks spread beyond the prior's region.
        grid = AngleGrid.from_plate(
            data.plate, EventPrior() if training.detector.measures_tracks else prior, settings["nodes"]
        )
    if method == "analytic":
        return grid, {}
    defaults = {name: replace(b, seed=training.seed, workers=training.workers) for name, b in PAPER_SETTINGS.items()}
    boosting, statistics = defaults[_get_library(method)].with_settings(settings), {}
    if method.startswith("hybrid"):
        return Hybrid.fit(grid, boosting, settings["learners"], train, validation)
    if training.options.tune is not None:
        boosting = boosting.tune_settings(*train, training.options.tune)
        statistics["tuned settings"] = ", ".join(f"{name}={value:.4g}" for name, value in boosting.settings.items())
    trees = boosting.fit_regressor(*train)
    if not method.startswith("probing"):
        return trees, statistics
    classifier = defaults.get(settings["classifier"], settings["neighbours"])
    probing, tau = Probing.fit(grid, trees, classifier, train, validation)
    if settings["regressor_sees"] == "hard":
        probing = probing.refit_on_hard_events(boosting, tau, train)
    routed_fraction = float(probing.is_routed_to_trees(validation.patterns).mean())
    return probing, statistics | {"τ (mm)": tau, "fraction routed to the trees": routed_fraction}


def _register_method(name: str, description: str, settings: dict[str, Any], tunable: bool = False) -> None:
    options = TunableTrainingOptions if tunable else PlateTrainingOptions
    register_estimator(name, PlateDetector, description, train_options=options, settings=settings)(PaperPlateModel)


_register_method("analytic", "the angle model on a grid, with fitted error bars", _GRID_SETTINGS)
for _library, _boosting in PAPER_SETTINGS.items():
    _register_method(_library, "boosted trees on the unit vector of counts", _boosting.settings, tunable=True)
# With no suffix, the library is LightGBM.
for _suffix in ("", "-lightgbm", "-xgboost"):
    _tree_settings = PAPER_SETTINGS[_get_library(_suffix)].settings
    _register_method(
        f"hybrid{_suffix}",
        "the angle model, plus trees that fit its residuals",
        _tree_settings | HYBRID_LEARNER_SETTINGS | _GRID_SETTINGS | {"learners": 25},
    )
    _register_method(
        f"probing{_suffix}",
        "the angle model where a classifier predicts a small error, and trees elsewhere",
        _tree_settings | _GRID_SETTINGS | {"classifier": "knn", "neighbours": 2, "regressor_sees": "all"},
        tunable=True,
    )
