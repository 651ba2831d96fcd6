"""The plate paper's protocol on one simulation: every method is fitted on 75% of it, and predicts the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from scintloc.api.simulate import simulate
from scintloc.api.train import train
from scintloc.detector.plate import Plate
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import load_model
from scintloc.io.events import Events
from scintloc.learning.boosting import PAPER_SETTINGS, PAPER_XGBOOST_TREES, Boosting
from scintloc.learning.primitives import normalise_vectors
from scintloc.particles.analytic import compute_angle_fractions
from scintloc.particles.learned.regressors import HYBRID_LEARNER_SETTINGS, AngleGrid, Hybrid, PositionExamples, Probing
from scintloc.particles.prior import EventPrior
from scintloc.particles.readings import convert_readings
from scintloc.particles.reconstructor import Reconstructor
from scintloc.particles.results import Status
from scintloc.physics.sipm import Sipms
from scintloc.runtime.errors import InputError
from scintloc.studies.plate_paper import CENTRAL, LEARNED_DEPOSIT
from scintloc.studies.study import Study, measure_cpu_time

BEAMS: dict[str, dict[str, Any]] = {
    "muons": {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"},
    "oxygen": {"particle": "O-16", "energy": "18GeV", "max_zenith": "60deg"},
}
LIBRARIES = {"lightgbm": "LightGBM", "xgboost": "XGBoost"}
FOLDS = 4
_CENTRAL_FRACTION = 50 / 70  # of the plate's longer side
_SELECTION_FRACTION = 0.1  # of the training events: they choose τ and the number of learners
_NEIGHBOURS = 2


@dataclass(frozen=True)
class ProtocolSize:
    events: int
    tree_divisor: int  # divides the tree count, and multiplies the learning rate
    learners: int
    trials: int
    effort: float  # the posterior's
    network: dict[str, Any]


_FULL_SIZE = ProtocolSize(100_000, 1, 25, 12, 1.0, {})
_QUICK_SIZE = ProtocolSize(3000, 25, 3, 1, 0.1, {"events": 10_000, "settings": {"steps": 1000}})


def compute_central_side(plate: Plate) -> float:
    return round(_CENTRAL_FRACTION * float(np.ptp(plate.outline, axis=0).max()), 1)


@dataclass(frozen=True, eq=False)
class Replica:
    """One simulation of one particle. `fold` is the index of the quarter that is the test set."""

    study: Study[Plate]
    particle: str
    replica: int
    fold: int = 0

    @property
    def plate(self) -> Plate:
        return self.study.detector

    @property
    def size(self) -> ProtocolSize:
        return _QUICK_SIZE if self.study.quick else _FULL_SIZE

    @cached_property
    def events(self) -> pd.DataFrame:
        """The events with light, which are all of them in the paper's plate."""
        options: dict[str, Any] = BEAMS[self.particle] | {"engine": self.study.engine, "workers": self.study.workers}
        options |= {"events": self.size.events, "seed": self.study.derive_seed(self.particle, self.replica)}
        table = self.study.run_step(
            f"{self.particle}-{self.replica}", lambda: simulate(self.plate, light="map", **options)
        )
        detected = table[self._compute_light(table).status < Status.NO_SIGNAL].reset_index(drop=True)
        if len(detected) < len(table) / 4:
            raise InputError(
                f"{self.plate.name} detects only {len(detected)} of {len(table)} {self.particle}: too few to study"
            )
        return detected

    @cached_property
    def _test_events(self) -> pd.DataFrame:
        return self.events[self.events.index % FOLDS == self.fold]

    @cached_property
    def _training_events(self) -> pd.DataFrame:
        return self.events.drop(self._test_events.index)

    @cached_property
    def _splits(self) -> tuple[PositionExamples, PositionExamples]:
        """The training events, split into a set for fitting and a set for model selection."""
        training = self._training_events
        selection_count = round(_SELECTION_FRACTION * len(training))
        return self._build_examples(training[selection_count:]), self._build_examples(training[:selection_count])

    @cached_property
    def _test_examples(self) -> PositionExamples:
        return self._build_examples(self._test_events)

    @cached_property
    def _grid(self) -> AngleGrid:
        return AngleGrid.from_plate(self.plate, EventPrior())

    def _get_readings(self, events: pd.DataFrame) -> np.ndarray:
        return events[list(self.plate.channel_names)].to_numpy(float)

    def _compute_light(self, events: pd.DataFrame) -> Any:
        return convert_readings(Sipms.from_electronics(self.plate.channel_electronics), self._get_readings(events))

    def _sum_photons(self, events: pd.DataFrame) -> np.ndarray:
        return self._compute_light(events).photons.sum(axis=1)

    def _build_examples(self, events: pd.DataFrame) -> PositionExamples:
        photons = self._compute_light(events).photons.astype(np.float32)
        return PositionExamples(normalise_vectors(photons), events[["true_x_mm", "true_y_mm"]].to_numpy())

    def _sum_angle_fractions(self, xy: np.ndarray) -> np.ndarray:
        return compute_angle_fractions(self.plate, xy).sum(axis=1)

    def _configure_boosting(self, library: str) -> Boosting:
        paper, divisor = PAPER_SETTINGS[library], self.size.tree_divisor
        seed = self.study.derive_seed(self.particle, self.replica, library)
        settings = {"trees": paper.trees // divisor, "learning_rate": min(paper.learning_rate * divisor, 0.3)}
        return paper.with_settings({**settings, "seed": seed, "workers": self.study.workers})

    def compute_errors(self) -> pd.DataFrame:
        """A row per method and test event, with its errors. The other folds get only the paper's two regressors."""
        name = f"{self.particle}-{self.replica}-fold{self.fold}"
        # Each is a generator, so a step that is already on disk costs nothing.
        steps = {"analytic": self._evaluate_analytic()}
        steps |= {library: self._evaluate_trees(library) for library in LIBRARIES}
        if self.fold == 0:
            steps |= {
                "hybrid": self._evaluate_hybrid(),
                "tuned": self._evaluate_tuned(),
                "deposit": self._evaluate_learned_deposit(),
                "ours": self._evaluate_scintloc_methods(),
            }
            if self.study.all_trees and self.replica == 0:
                steps["all-trees"] = self._evaluate_all_trees()
        tables = [self.study.run_step(f"{name}-{step}", partial(pd.concat, rows)) for step, rows in steps.items()]
        return pd.concat(tables, ignore_index=True).assign(particle=self.particle, replica=self.replica, fold=self.fold)

    def _tabulate_errors(
        self, method: str, xy: np.ndarray, deposit: np.ndarray | None = None, **statistics: Any
    ) -> pd.DataFrame:
        """Each test event's errors. The default `deposit` is the angle model's at `xy`, as in the paper."""
        truth, training = self._test_examples.xy, self._training_events
        if deposit is None:
            light = self._sum_photons(training) / self._sum_angle_fractions(self._build_examples(training).xy)
            scale = np.median(training["true_deposit_mev"] / light)
            deposit = scale * self._sum_photons(self._test_events) / self._sum_angle_fractions(xy)
        errors = {
            "dx": xy[:, 0] - truth[:, 0],
            "dy": xy[:, 1] - truth[:, 1],
            "let_error": deposit / self._test_events["true_deposit_mev"].where(lambda true: true > 0).to_numpy() - 1,
            "let_error_by_position": self._sum_angle_fractions(truth) / self._sum_angle_fractions(xy) - 1,
        }
        columns = {"x": truth[:, 0], "y": truth[:, 1], **errors}
        return pd.DataFrame(columns, dtype=np.float32).assign(method=method, **statistics)

    def _evaluate_regressor(
        self, method: str, regressor: Callable[[np.ndarray], np.ndarray], seconds: float, **statistics: Any
    ) -> pd.DataFrame:
        patterns = self._test_examples.patterns
        regressor(patterns[:1])  # builds its search trees, and loads its kernel
        xy, duration = measure_cpu_time(regressor, patterns)
        return self._tabulate_errors(
            method, xy, training_s=seconds, inference_us=1e6 * duration / len(patterns), **statistics
        )

    def _fit_and_evaluate(self, method: str, fit: Callable[..., Any], *args: Any) -> pd.DataFrame:
        """Evaluate the regressor `fit(*args)`. The CPU time of that call is its training time."""
        return self._evaluate_regressor(method, *measure_cpu_time(fit, *args))

    def _evaluate_analytic(self) -> Iterator[pd.DataFrame]:
        for label, region in (("", None), (CENTRAL, compute_central_side(self.plate))):
            yield self._fit_and_evaluate(
                f"Analytic{label}", AngleGrid.from_plate, self.plate, EventPrior(region=region)
            )

    def _evaluate_trees(self, library: str) -> Iterator[pd.DataFrame]:
        name, boosting, (fitting, selection_set) = LIBRARIES[library], self._configure_boosting(library), self._splits
        trees, seconds = measure_cpu_time(boosting.fit_regressor, *fitting)
        yield self._evaluate_regressor(name, trees, seconds)
        if self.fold:
            return
        test = self._test_examples

        def evaluate_probing(label: str, probing: Probing, tau: float, duration: float) -> pd.DataFrame:
            routed = probing.is_routed_to_trees(test.patterns).mean()
            return self._evaluate_regressor(
                f"Probing {name}{label}", probing, seconds + duration, tau=tau, routed=routed
            )

        (probing, tau), duration = measure_cpu_time(Probing.fit, self._grid, trees, _NEIGHBOURS, fitting, selection_set)
        yield evaluate_probing("", probing, tau, duration)
        specialised, extra_duration = measure_cpu_time(probing.refit_on_hard_events, boosting, tau, fitting)
        yield evaluate_probing(", trees for hard events", specialised, tau, duration + extra_duration)
        for other, label in LIBRARIES.items():
            (probing, tau), duration = measure_cpu_time(
                Probing.fit, self._grid, trees, self._configure_boosting(other), fitting, selection_set
            )
            yield evaluate_probing(f", {label} classifier", probing, tau, duration)
        better = test.compute_errors(trees) < test.compute_errors(self._grid)
        best = np.where(better[:, None], trees(test.patterns), self._grid(test.patterns))
        yield self._tabulate_errors(f"Probing {name}, perfect classifier", best, routed=better.mean())
        inside = (np.abs(fitting.xy) <= compute_central_side(self.plate) / 2).all(axis=1)
        if inside.any():
            yield self._fit_and_evaluate(
                name + CENTRAL, boosting.fit_regressor, fitting.patterns[inside], fitting.xy[inside]
            )

    def _evaluate_hybrid(self) -> Iterator[pd.DataFrame]:
        for library, name in LIBRARIES.items():
            learner = self._configure_boosting(library).with_settings(HYBRID_LEARNER_SETTINGS)
            (hybrid, notes), seconds = measure_cpu_time(
                Hybrid.fit, self._grid, learner, self.size.learners, *self._splits
            )
            yield self._evaluate_regressor(f"Hybrid {name}", hybrid, seconds, learners=notes["learners kept"])

    def _evaluate_learned_deposit(self) -> Iterator[pd.DataFrame]:
        """The other interpretation of the paper's LET: a third output learns the deposit per photon."""
        depositing = self._training_events[self._training_events["true_deposit_mev"] > 0]
        per_photon = np.log(depositing["true_deposit_mev"].to_numpy() / self._sum_photons(depositing))
        examples = self._build_examples(depositing)
        trees = self._configure_boosting("lightgbm").fit_regressor(
            examples.patterns, np.column_stack([examples.xy, per_photon])
        )
        outputs = trees(self._test_examples.patterns)
        yield self._tabulate_errors(
            LEARNED_DEPOSIT, outputs[:, :2], np.exp(outputs[:, 2]) * self._sum_photons(self._test_events)
        )

    def tune_settings(self) -> pd.DataFrame:
        """A row per library. The first simulation's training events choose them for all."""

        def search_settings() -> pd.DataFrame:
            first, rows = replace(self, replica=0, fold=0), []
            for library in LIBRARIES:
                tuned, seconds = measure_cpu_time(
                    first._configure_boosting(library).tune_settings, *first._splits[0], self.size.trials
                )
                rows.append({"particle": self.particle, "library": library, **tuned.settings, "search_s": seconds})
            return pd.DataFrame(rows)

        return self.study.run_step(f"{self.particle}-tuning", search_settings)

    def _evaluate_tuned(self) -> Iterator[pd.DataFrame]:
        for row in self.tune_settings().to_dict("records"):
            start = self._configure_boosting(row["library"])
            tuned = start.with_settings({name: type(default)(row[name]) for name, default in start.settings.items()})
            yield self._fit_and_evaluate(f"{LIBRARIES[row['library']]}, tuned", tuned.fit_regressor, *self._splits[0])

    def _evaluate_all_trees(self) -> Iterator[pd.DataFrame]:
        boosting = replace(self._configure_boosting("xgboost"), trees=PAPER_XGBOOST_TREES // self.size.tree_divisor**2)
        yield self._fit_and_evaluate(f"XGBoost, {boosting.trees:,} trees", boosting.fit_regressor, *self._splits[0])

    def _evaluate_scintloc_methods(self) -> Iterator[pd.DataFrame]:
        """The network and the posterior train on separate simulations, so every replica uses the same ones."""
        study, beam, path = self.study, BEAMS[self.particle], self.study.get_step_path(f"{self.particle}-network.model")

        def fit_network() -> pd.DataFrame:
            options: dict[str, Any] = (
                beam | self.size.network | {"seed": study.derive_seed(self.particle), "workers": study.workers}
            )
            return pd.DataFrame({"seconds": [measure_cpu_time(train, self.plate, out=path, **options)[1]]})

        seconds = study.run_step(f"{self.particle}-network", fit_network)["seconds"].iloc[0]
        yield self._evaluate_estimator("Network", load_model(path), training_s=seconds)
        for label, region in (("", None), (CENTRAL, f"{compute_central_side(self.plate)}mm")):
            posterior = Reconstructor(
                self.plate, **beam, region=region, effort=self.size.effort, workers=study.workers
            ).estimator
            yield self._evaluate_estimator(f"Posterior{label}", posterior)

    def _evaluate_estimator(self, method: str, estimator: Estimator[Events], **statistics: Any) -> pd.DataFrame:
        batch = Events.from_readings(self._get_readings(self._test_events))
        estimator.predict(batch, 1)
        results, duration = measure_cpu_time(estimator.predict, batch, 1)
        xy, deposit = results[["x_mm", "y_mm"]].to_numpy(float), results["deposit_mev"].to_numpy(float)
        return self._tabulate_errors(method, xy, deposit, inference_us=1e6 * duration / len(batch), **statistics)
