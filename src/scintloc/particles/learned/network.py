"""A small dense network for a plate, which predicts a hit and its errors from the logarithms of the photons."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from scintloc.detector.plate import Plate, PlateDetector
from scintloc.estimators.base import Training
from scintloc.estimators.registry import register_estimator
from scintloc.learning.conformal import COVERAGE, INTERVAL_LEVELS
from scintloc.learning.gaussian_mixture import fit_whitening
from scintloc.learning.network import Network
from scintloc.learning.serialisation import serialisable
from scintloc.learning.settings import POSITIVE, check_settings
from scintloc.learning.torch_backend import TrainingExamples, import_torch, train_network
from scintloc.learning.trainer import Schedule
from scintloc.options.train import PlateTrainingOptions
from scintloc.particles.learned.data import LabelledHits
from scintloc.particles.learned.hit_model import (
    DEPOSIT,
    IS_ENERGY_OUTPUT,
    LOG_OUTPUT_COUNT,
    RADIUS,
    VARIANCES,
    Folding,
    HitModel,
    HitTrainingSet,
    compute_log_photons,
)
from scintloc.particles.learned.model import PlateModel
from scintloc.particles.prior import EventPrior

_BATCH_SIZE = 1024
_MAX_EPOCHS = 100
_MIN_STEPS = 1500
_LEARNING_RATE = 0.015
_MAX_COMPONENTS = 8  # few are needed, since the network predicts its own errors
# The losses' weights, relative to the position's squared error, which is normalised by its running mean.
_VARIANCE_WEIGHT = 0.03
_QUANTILE_WEIGHTS = (0.15, *[0.6] * 3, *[0.2] * 3)


@serialisable("PlateNetwork", "network")
@dataclass(frozen=True, eq=False)
class NetworkRegressor:
    """The network's outputs are x, y and the logarithmic outputs, with the energies as ratios to the total light."""

    network: Network

    def __call__(self, plate: Plate, photons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self.network(compute_log_photons(photons))
        log_light = compute_log_photons(photons.sum(axis=-1, keepdims=True))
        return outputs[..., :2], outputs[..., 2:] + log_light * IS_ENERGY_OUTPUT

    @classmethod
    def fit(cls, hits: LabelledHits, training: Training) -> Self:
        settings, features = training.settings, compute_log_photons(hits.photons)
        centre, matrix = fit_whitening(features)
        energies = np.column_stack([hits.deposit, hits.let])
        log_light = compute_log_photons(hits.photons.sum(axis=1, keepdims=True))
        ratios = np.log(np.where(energies > 0, energies, np.nan)) - log_light
        xy_mean, xy_scale = hits.xy.mean(axis=0, dtype=float), max(float(hits.xy.std(axis=0, dtype=float).max()), 1e-3)
        medians = np.nanmedian(ratios, axis=0)
        targets = np.column_stack(
            [(hits.xy - xy_mean) / xy_scale, np.nan_to_num(ratios - medians), np.isfinite(ratios)]
        )
        examples = TrainingExamples(((features - centre) @ matrix).astype(np.float32), targets.astype(np.float32))
        batch_size = int(np.clip(len(examples) // 20, 32, _BATCH_SIZE))
        step_count = min(settings["steps"], max(_MIN_STEPS, _MAX_EPOCHS * len(examples) // batch_size))
        network = train_network(
            [settings["width"]] * settings["layers"] + [2 + LOG_OUTPUT_COUNT],
            examples.iterate_epochs(training.seed),
            _Loss(),
            Schedule(step_count, _LEARNING_RATE),
            batch_size,
            training.seed,
        )
        scales = np.array([xy_scale, xy_scale, 1, 2, 2, *[1] * 6])
        shifts = np.array([*xy_mean, np.log(xy_scale), *[2 * np.log(xy_scale)] * 2, *np.repeat(medians, 3)])
        return cls(network.with_input_transform(centre, matrix).with_output_transform(scales, shifts))


class _Loss:
    """Squared error for the position, a Gaussian likelihood for ln σ of x and y, and a pinball loss per quantile."""

    def __init__(self) -> None:
        self.torch = import_torch()
        self.running_mean_square: Any = 1.0
        self.constants = self.torch.tensor([(COVERAGE, *INTERVAL_LEVELS, *INTERVAL_LEVELS), _QUANTILE_WEIGHTS])

    def __call__(self, outputs: Any, targets: Any) -> Any:
        torch, logs = self.torch, outputs[:, 2:]
        levels, weights = self.constants = self.constants.to(outputs.device)
        squares = (outputs[:, :2] - targets[:, :2]).square()
        mean_square = squares.mean()
        self.running_mean_square = 0.99 * self.running_mean_square + 0.01 * mean_square.detach()
        log_sigma = logs[:, VARIANCES].clamp(min=-8.0)
        gaussian = (2 * log_sigma + squares * (-2 * log_sigma).exp()).mean()
        log_error = (squares.detach().sum(dim=1, keepdim=True) + 1e-12).log() / 2
        truth = torch.cat([log_error, targets[:, 2:4].repeat_interleave(3, dim=1)], dim=1)
        has_label = torch.cat([torch.ones_like(log_error), targets[:, 4:].repeat_interleave(3, dim=1)], dim=1)
        residual = truth - torch.cat([logs[:, RADIUS, None], logs[:, DEPOSIT.start :]], dim=1)
        pinball = (residual * ((levels - (residual < 0).float()) * has_label * weights)).sum() / len(residual)
        return mean_square / self.running_mean_square + _VARIANCE_WEIGHT * gaussian + pinball


@register_estimator(
    "network",
    PlateDetector,
    "a small network: the most accurate and the fastest",
    train_options=PlateTrainingOptions,
    settings={"width": 24, "layers": 3, "steps": 40_000, "symmetric": "auto"},
)
class PlateNetworkModel(PlateModel):
    default_hit_count = 2_000_000

    @classmethod
    def fit(cls, setup: Training) -> Self:
        import_torch()
        check_settings(setup.settings, width=(1, 1024), layers=(1, 16), steps=POSITIVE)
        return super().fit(cls.parse_choices(setup, symmetric=("auto", "true", "false")))

    @classmethod
    def fit_hit_model(
        cls, data: HitTrainingSet, prior: EventPrior, training: Training
    ) -> tuple[HitModel, dict[str, Any]]:
        # A real instrument is never exactly symmetric.
        is_symmetric = {"auto": training.data is None, "true": True, "false": False}[training.settings["symmetric"]]
        if folding := Folding.from_plate(data.plate) if is_symmetric else None:
            data = HitTrainingSet(data.plate, folding.fold_hits(data.train), folding.fold_hits(data.validation))
        regressor = NetworkRegressor.fit(data.train, training)
        model = replace(HitModel.fit(regressor, data, _MAX_COMPONENTS, training.seed), folding=folding)
        return model, {"network's parameters": regressor.network.parameter_count}
