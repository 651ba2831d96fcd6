"""Train the array paper's CNN and its variants by the paper's protocol."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Training
from scintloc.estimators.registry import register_estimator
from scintloc.learning.settings import LEARNING_RATE_RANGE, POSITIVE, check_settings
from scintloc.learning.torch_backend import compute_moments, create_step_function, open_torch_session
from scintloc.learning.trainer import Schedule, run_training
from scintloc.options.train import ArrayTrainingOptions
from scintloc.sources.learned.cnn import POOLED_SIZE, Cnn, Operations, get_layer_shapes, run_forward_pass
from scintloc.sources.learned.data import LabelledExposures, TrainingSet
from scintloc.sources.learned.features import compute_global_features, compute_pixel_coordinates
from scintloc.sources.learned.model import ArrayModel
from scintloc.sources.learned.symmetry import Symmetries

SETTINGS = {
    "epochs": 500,
    "patience": 100,
    "batch": 32,
    "learning_rate": 0.002,
    "weight_decay": 1e-4,
    "rotations": True,
    "balance": True,
    "max_steps": 30_000,
}
DROPOUT = 0.1
_DISTANCE_BINS = 24
_MAX_SCAN_DISTANCES = 64
_MAX_VALIDATION_ROWS = 2000
_MAX_CELLS = 30_000_000  # rows × pixels: more than the default `max_steps` can use

_register_method = partial(
    register_estimator, detector_class=PixelArray, train_options=ArrayTrainingOptions, settings=SETTINGS
)


def create_torch_operations(torch: Any, dropout: float) -> Operations:
    functions = torch.nn.functional
    return Operations(
        lambda maps, weight, bias: functions.conv2d(
            maps.contiguous(memory_format=torch.channels_last), weight, bias, 1, 1
        ),
        functions.silu,
        partial(functions.max_pool2d, kernel_size=2, ceil_mode=True),
        partial(functions.adaptive_avg_pool2d, output_size=POOLED_SIZE),
        partial(torch.cat, dim=1),
        partial(functions.dropout, p=dropout),
    )


def compute_joint_loss(torch: Any, outputs: Any, targets: Any) -> Any:
    """(1 − û·u) + (1 − cos Δφ) + smooth L1 of θ / 90° + smooth L1 of the standardised ln R."""
    functions = torch.nn.functional
    directions = torch.stack([functions.normalize(outputs[:, :3]), targets[:, :3]])
    sines = (directions[..., :2].square().sum(dim=2) + 1e-12).sqrt()
    products, theta = directions[0] * directions[1], torch.atan2(sines, -directions[..., 2]) / (math.pi / 2)
    cosines = products.sum(dim=1) + products[:, :2].sum(dim=1) / (sines[0] * sines[1])
    return (
        2 - cosines.mean() + functions.smooth_l1_loss(*theta) + functions.smooth_l1_loss(outputs[:, 3], targets[:, 3])
    )


def compute_balanced_probabilities(log_distance: np.ndarray) -> np.ndarray:
    """Return sampling probabilities that are equal for each distance of a scan, or else for each bin of ln R."""
    levels = np.round(log_distance, 3)
    if len(np.unique(levels)) > min(_MAX_SCAN_DISTANCES, len(levels) / 2):
        levels = np.digitize(levels, np.histogram_bin_edges(levels, _DISTANCE_BINS)[1:-1])
    _, level_index, level_sizes = np.unique(levels, return_inverse=True, return_counts=True)
    return 1 / (level_sizes[level_index] * len(level_sizes))


@_register_method("cnn", description="the array paper's dual-branch CNN")
@_register_method("shape-only", description="the CNN's spatial branch alone")
@_register_method(
    "global-only", description="the CNN's branch of global features alone", settings=SETTINGS | {"rotations": False}
)
@_register_method("cnn-tta", description="the CNN, averaged over the array's rotations")
@_register_method("cnn-fusion", description="the CNN, with its azimuth shifted towards the centroid's")
class CnnModel(ArrayModel):
    @classmethod
    def fit_regressor(cls, data: TrainingSet, training: Training) -> tuple[Cnn, dict[str, Any]]:
        settings, detector = training.settings, data.detector
        check_settings(settings, epochs=POSITIVE, batch=POSITIVE, max_steps=POSITIVE, learning_rate=LEARNING_RATE_RANGE)
        rotations = Symmetries.from_detector(detector, reflections=False)[: None if settings["rotations"] else 1]
        train = data.train.subsample(_MAX_CELLS // detector.channel_count).apply_symmetries(rotations)
        coordinates = compute_pixel_coordinates(detector)
        values = np.column_stack(
            [compute_global_features(train.counts, train.log_rate, coordinates), train.log_distance]
        )
        untrained = Cnn({}, coordinates, np.array(compute_moments(values), np.float32), rotations[:1])
        validation = data.validation.subsample(_MAX_VALIDATION_ROWS)
        cnn, statistics = _train_weights(untrained, train, len(rotations), validation, training)
        if training.method == "cnn-tta":
            cnn = cnn.with_test_time_augmentation(detector)
        if training.method == "cnn-fusion":
            cnn = cnn.with_centroid_fusion(data.validation)
            statistics["centroid weight"] = cnn.centroid_weight
        parameter_count = sum(array.size for array in cnn.weights.values())
        return cnn, {"parameters": parameter_count, "rotations": len(rotations), **statistics}


def _train_weights(
    cnn: Cnn, train: LabelledExposures, rotation_count: int, validation: LabelledExposures, training: Training
) -> tuple[Cnn, dict[str, Any]]:
    """Return the CNN of the epoch with the best validation score. `train` has every row under each rotation."""
    settings, generator = training.settings, np.random.default_rng(training.seed)
    row_count = len(train) // rotation_count
    probabilities = compute_balanced_probabilities(train.log_distance[:row_count])
    epoch_rows = min(row_count, settings["max_steps"] * settings["batch"])
    epoch_steps = math.ceil(epoch_rows / settings["batch"])
    schedule = Schedule(
        epoch_steps * min(settings["epochs"], math.ceil(settings["max_steps"] / epoch_steps)),
        settings["learning_rate"],
        validation_interval=epoch_steps,
        early_stopping_rounds=settings["patience"],
    )
    targets = np.column_stack([train.direction, (train.log_distance - cnn.moments[0, 6]) / cnn.moments[1, 6]])

    with open_torch_session(training.seed) as (torch, device):
        to_tensor = partial(torch.as_tensor, dtype=torch.float32, device=device)
        weights = {}
        for name, shape in get_layer_shapes(training.method != "global-only", training.method != "shape-only").items():
            bound = 1 / math.sqrt(math.prod(shape[1:]))  # the default initialisation of PyTorch's layers
            for key, size in ((name, shape), (f"{name}_bias", shape[:1])):
                weights[key] = torch.empty(size, device=device).uniform_(-bound, bound).requires_grad_()
        train_ops, validation_ops = create_torch_operations(torch, DROPOUT), create_torch_operations(torch, 0.0)
        images, features = map(to_tensor, cnn.compute_inputs(validation.counts, validation.log_rate))

        def iterate_batches() -> Iterator[tuple]:
            while True:
                if settings["balance"]:
                    rows = generator.choice(row_count, epoch_rows, p=probabilities)
                else:
                    rows = generator.permutation(epoch_rows)
                rows += row_count * generator.integers(rotation_count, size=epoch_rows)
                arrays = (*cnn.compute_inputs(train.counts[rows], train.log_rate[rows]), targets[rows])
                yield from zip(*(to_tensor(array).split(settings["batch"]) for array in arrays), strict=True)

        def compute_loss(image: Any, features: Any, truth: Any) -> Any:
            return compute_joint_loss(torch, run_forward_pass(weights, image, features, train_ops), truth)

        @torch.no_grad()
        def compute_score() -> float:
            outputs = run_forward_pass(weights, images, features, validation_ops)
            return cnn.decode_outputs(outputs.numpy(force=True)).compute_score(validation)

        def copy_cnn() -> Cnn:
            return replace(cnn, weights={name: values.numpy(force=True).copy() for name, values in weights.items()})

        optimiser = torch.optim.AdamW(weights.values(), weight_decay=settings["weight_decay"], fused=True)
        take_step, label = create_step_function(optimiser, compute_loss), f"Training {training.method}"
        best, best_step, step_count = run_training(
            iterate_batches(), take_step, copy_cnn, schedule, compute_score, label
        )
    return best, {"epochs": step_count // epoch_steps, "best epoch": best_step // epoch_steps}
