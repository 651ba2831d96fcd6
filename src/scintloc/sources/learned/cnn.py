"""The array paper's dual-branch CNN, with its test-time augmentation and its fusion with the centroid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.learning.network import silu
from scintloc.learning.primitives import conv2d, normalise_vectors
from scintloc.learning.serialisation import serialisable
from scintloc.sources.learned.data import LabelledExposures
from scintloc.sources.learned.features import compute_centroid_azimuth, compute_count_fractions, compute_global_features
from scintloc.sources.learned.regressor import Prediction, SourceRegressor
from scintloc.sources.learned.symmetry import Symmetries

POOLED_SIZE = 3  # cells per side


def get_layer_shapes(spatial_branch: bool = True, global_branch: bool = True) -> dict[str, tuple[int, ...]]:
    """Return the shape of each layer's weights, outputs first, with the spatial branch and that of the global features.

    The head's four outputs are the direction's three components and ln R.
    """
    shapes: dict[str, tuple[int, ...]] = {}
    if spatial_branch:
        shapes |= {"conv1": (16, 3, 3, 3), "conv2": (16, 16, 3, 3), "conv3": (32, 16, 3, 3), "conv4": (32, 32, 3, 3)}
        shapes["spatial"] = (64, 32 * POOLED_SIZE**2)
    if global_branch:
        shapes |= {"global1": (24, 6), "global2": (24, 24)}
    return shapes | {"fusion": (64, 64 * spatial_branch + 24 * global_branch), "head": (4, 64)}


class Operations(NamedTuple):
    """The CNN's operations, in NumPy for prediction or in PyTorch for training."""

    conv: Callable
    silu: Callable
    max_pool: Callable
    mean_pool: Callable
    concatenate: Callable
    dropout: Callable


def run_forward_pass(weights: Mapping[str, Any], image: Any, features: Any, ops: Operations) -> Any:
    def apply_conv(name: str, values: Any) -> Any:
        return ops.silu(ops.conv(values, weights[name], weights[f"{name}_bias"]))

    def apply_linear(name: str, values: Any) -> Any:
        return values @ weights[name].T + weights[f"{name}_bias"]

    branches = []
    if "spatial" in weights:
        maps = ops.max_pool(apply_conv("conv2", apply_conv("conv1", image)))
        maps = ops.mean_pool(apply_conv("conv4", apply_conv("conv3", maps)))
        branches.append(ops.silu(apply_linear("spatial", maps.reshape(len(maps), -1))))
    if "global1" in weights:
        branches.append(ops.silu(apply_linear("global2", ops.silu(apply_linear("global1", features)))))
    return apply_linear("head", ops.dropout(ops.silu(apply_linear("fusion", ops.concatenate(branches)))))


def _apply_max_pool(maps: np.ndarray) -> np.ndarray:
    """Pool 2 × 2 cells. An odd last row or column is pooled on its own."""
    rows, columns = (np.minimum(np.arange(0, size, 2) + np.array([[0], [1]]), size - 1) for size in maps.shape[2:])
    maps = np.maximum(maps[:, :, rows[0]], maps[:, :, rows[1]])
    return np.maximum(maps[:, :, :, columns[0]], maps[:, :, :, columns[1]])


def _apply_mean_pool(maps: np.ndarray) -> np.ndarray:
    """Pool adaptively to 3 × 3 cells, which overlap if the size is not a multiple of 3."""

    def compute_weights(size: int) -> np.ndarray:
        index, cell = np.arange(size)[:, None], np.arange(POOLED_SIZE)
        inside = ((index + 1) * POOLED_SIZE > cell * size) & (index * POOLED_SIZE < (cell + 1) * size)
        return inside / inside.sum(axis=0)

    weights = np.kron(*map(compute_weights, maps.shape[2:])).astype(np.float32)
    return maps.reshape(len(maps), maps.shape[1], -1) @ weights


NUMPY_OPERATIONS = Operations(
    conv2d, silu, _apply_max_pool, _apply_mean_pool, partial(np.concatenate, axis=1), lambda values: values
)


@serialisable("Cnn", "weights coordinates standard turns centroid_weight")
@dataclass(frozen=True, eq=False)
class Cnn(SourceRegressor):
    """The prediction is the mean over `rotations`. `centroid_weight` then shifts the azimuth towards the centroid's."""

    weights: dict[str, np.ndarray]
    coordinates: np.ndarray
    moments: np.ndarray  # (2, 7): the mean and the standard deviation of the global features and of ln R
    rotations: Symmetries
    centroid_weight: float = 0.0

    block_cells = 16_000

    @property
    def uses_rate(self) -> bool:
        return "global1" in self.weights

    def compute_inputs(self, counts: np.ndarray, log_rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the image, with the channels √(pixels × count fraction), x and y, and the standardised features."""
        root = np.sqrt(counts.shape[1] * compute_count_fractions(counts))
        root = root.reshape(len(counts), 1, *self.coordinates.shape[1:])
        features = compute_global_features(counts, log_rate, self.coordinates)
        image = np.concatenate([root, 0 * root + self.coordinates], axis=1)
        return image, (features - self.moments[0, :6]) / self.moments[1, :6]

    def decode_outputs(self, outputs: np.ndarray) -> Prediction:
        return Prediction(normalise_vectors(outputs[:, :3]), self.moments[0, 6] + self.moments[1, 6] * outputs[:, 3])

    def __call__(self, counts: np.ndarray, log_rate: np.ndarray) -> Prediction:
        direction: Any = 0.0
        log_distance: Any = 0.0
        for matrix, pixels in zip(*self.rotations, strict=True):
            outputs = run_forward_pass(
                self.weights, *self.compute_inputs(counts[:, pixels], log_rate), NUMPY_OPERATIONS
            )
            rotated = self.decode_outputs(outputs)
            direction = direction + rotated.direction @ matrix.T
            log_distance = log_distance + rotated.log_distance / len(self.rotations)
        prediction = Prediction(normalise_vectors(direction), log_distance)
        return self._fuse_azimuth(prediction, counts, self.centroid_weight) if self.centroid_weight else prediction

    def _fuse_azimuth(self, prediction: Prediction, counts: np.ndarray, weight: float) -> Prediction:
        """Take the azimuth of (1 − w)·exp(iφ) + w·exp(iφ of the centroid). θ is unchanged."""
        xy, z = prediction.direction[:, :2], prediction.direction[:, 2:]
        azimuth = (1 - weight) * normalise_vectors(xy) + weight * compute_centroid_azimuth(counts, self.coordinates)
        xy = normalise_vectors(azimuth) * np.sqrt((xy * xy).sum(axis=1, keepdims=True))
        return Prediction(np.concatenate([xy, z], axis=1), prediction.log_distance)

    def with_test_time_augmentation(self, detector: PixelArray) -> Self:
        """Return the CNN with test-time augmentation over the array's rotations."""
        return replace(self, rotations=Symmetries.from_detector(detector, reflections=False))

    def with_centroid_fusion(self, validation: LabelledExposures) -> Self:
        """Return the CNN with the `centroid_weight` that has the best validation score."""
        fuse = partial(self._fuse_azimuth, self.predict(validation), validation.counts)
        best = min(np.linspace(0, 1, 21).tolist(), key=lambda weight: fuse(weight).compute_score(validation))
        return replace(self, centroid_weight=best)
