"""Gradient boosting with LightGBM or XGBoost, converted to `Trees`, and the search for its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from scintloc.learning.settings import check_settings
from scintloc.learning.trees import Trees
from scintloc.runtime.errors import InputError, import_optional
from scintloc.runtime.progress import show_progress
from scintloc.runtime.threads import get_worker_count

PAPER_XGBOOST_TREES = 100_000
_FOLD_COUNT = 3
_TUNING_ROWS = 30_000
_TUNING_TREES = 300
_LIMITS = {
    "trees": (1, 10**6),
    "depth": (1, 16),
    "learning_rate": (1e-6, 1.0),
    "leaves": (2, 2**16),
    "min_rows": (1, 10**9),
    "bins": (2, 2**14),
}


@dataclass(frozen=True)
class Boosting:
    """`trees` counts rounds, so each output has that many. `min_rows` is per leaf. Only LightGBM limits `leaves`."""

    library: str
    trees: int
    depth: int
    learning_rate: float
    leaves: int = 31
    min_rows: int = 20
    bins: int = 255
    seed: int = 0
    workers: int | None = None

    def __post_init__(self) -> None:
        check_settings(vars(self), **_LIMITS)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that `train --set` can override."""
        return {name: getattr(self, name) for name in _LIMITS if (name, self.library) != ("leaves", "xgboost")}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, **{part.name: settings[part.name] for part in fields(self) if part.name in settings})

    def fit_regressor(self, x: np.ndarray, targets: np.ndarray) -> Trees:
        """Fit by least squares, with one output for each column of `targets`."""
        with show_progress(f"Fitting trees with {self.library}", self.trees * targets.shape[1]) as advance:
            return Trees.concatenate_outputs([self._fit_output(x, column, False, advance) for column in targets.T])

    def fit_classifier(self, x: np.ndarray, labels: np.ndarray) -> Trees:
        """Fit a binary classifier, whose one output is the log odds of True."""
        return self._fit_output(x, labels, True, lambda _: None)

    def _fit_output(self, x: np.ndarray, target: np.ndarray, binary: bool, advance: Any) -> Trees:
        library = import_optional(self.library, "trees")
        x, target = np.ascontiguousarray(x, np.float32), np.array(target, np.float32)
        common = {"max_depth": self.depth, "learning_rate": self.learning_rate, "max_bin": self.bins}
        common |= {"seed": self.seed, "nthread": get_worker_count(self.workers)}
        if self.library == "lightgbm":
            specific = {"objective": "binary" if binary else "l2", "num_leaves": self.leaves, "min_data": self.min_rows}
            specific |= {"verbose": -1, "deterministic": True, "force_col_wise": True}
            data = library.Dataset(x, target)
            return Trees.from_lightgbm(
                library.train(common | specific, data, self.trees, callbacks=[lambda _: advance(1)])
            )
        specific = {"objective": "binary:logistic" if binary else "reg:squarederror", "min_child_weight": self.min_rows}
        data = library.DMatrix(x, target, nthread=common["nthread"])
        booster = library.Booster(common | specific, [data])
        for iteration in range(self.trees):
            booster.update(data, iteration)
            advance(1)
        return Trees.from_xgboost(booster)

    def tune_settings(self, x: np.ndarray, targets: np.ndarray, trials: int) -> Self:
        """Search with Optuna for the settings with the lowest cross-validated squared error. Rows must be shuffled."""
        if not 1 <= trials <= 10_000:
            raise InputError(f"tune takes from 1 to 10,000 trials, not {trials}")
        optuna = import_optional("optuna", "trees")
        x, targets = x[:_TUNING_ROWS], targets[:_TUNING_ROWS]
        folds = [np.arange(len(x)) % _FOLD_COUNT == index for index in range(_FOLD_COUNT)]
        start = replace(self, trees=min(self.trees, _TUNING_TREES))

        def compute_error(trial: Any) -> float:
            trial.suggest_float("learning_rate", 0.02, 0.3, log=True)
            trial.suggest_int("depth", 4, 10)
            trial.suggest_int("min_rows", 3, 200, log=True)
            trial.suggest_int("bins", 127, 1023, log=True)
            if self.library == "lightgbm":
                trial.suggest_int("leaves", 15, 127, log=True)
            candidate = start.with_settings(trial.params)
            total = sum(
                np.sum((candidate.fit_regressor(x[~fold], targets[~fold])(x[fold]) - targets[fold]) ** 2)
                for fold in folds
            )
            advance(1)
            return float(total)

        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with show_progress("Tuning", trials) as advance:
            study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=self.seed))
            study.optimize(compute_error, n_trials=trials)
        optuna.logging.set_verbosity(verbosity)
        return start.with_settings(study.best_params)


# The plate paper's settings, with each library's defaults for the rest. Its XGBoost has PAPER_XGBOOST_TREES.
PAPER_SETTINGS = {
    "lightgbm": Boosting("lightgbm", trees=1000, depth=7, learning_rate=0.01),
    "xgboost": Boosting("xgboost", trees=2000, depth=4, learning_rate=2**-4, min_rows=1, bins=256),
}
