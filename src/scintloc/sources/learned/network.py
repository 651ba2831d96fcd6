"""A small dense network for an array, which predicts its own error bars.

The counts are first rotated or reflected so that their centroid lies in one sector, which makes the prediction exactly
as symmetric as the detector. The pattern is then reduced to its leading principal components. From those, the noise
level and the rate, the network predicts the medians of the direction and of ln R, and the quantiles that bound them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, Self

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Training
from scintloc.estimators.registry import register_estimator
from scintloc.learning.conformal import COVERAGE
from scintloc.learning.network import Network
from scintloc.learning.primitives import lookup_rows, normalise_vectors
from scintloc.learning.serialisation import serialisable
from scintloc.learning.settings import LEARNING_RATE_RANGE, POSITIVE, check_settings
from scintloc.learning.torch_backend import TrainingExamples, import_torch, train_network
from scintloc.learning.trainer import Schedule
from scintloc.options.train import ArrayTrainingOptions
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import stream_ranges
from scintloc.sources.learned.data import ExposureSimulator, LabelledExposures, TrainingSet, create_training_set
from scintloc.sources.learned.model import ArrayModel
from scintloc.sources.learned.regressor import Prediction, SourceRegressor
from scintloc.sources.learned.symmetry import Symmetries
from scintloc.sources.learned.symmetry_check import SIGNIFICANCE_LEVEL, compute_symmetry_p_value

DEFAULT_EVENTS = 3_000_000
MAX_EVENTS = 10**10
_BATCH_SIZE = 512
_CELLS_PER_DRAW = 600_000  # rows × pixels
_DRAWS_PER_CHUNK = 16
_MASKED_RATE_FRACTION = 0.15  # of simulated exposures, whose source strength is hidden
_MIN_DISTANCES_FOR_WIDTHS = 1000  # the network memorises fewer, and its error bars then hold only at those
_BARE_COMPONENTS, _MASKED_COMPONENTS = 20, 192
_SECTOR_CENTRE = np.array([math.cos(math.pi / 8), math.sin(math.pi / 8), 0.0])
_AXIS = np.array([0.0, 0.0, -1.0], np.float32)
_INITIAL_LOG_WIDTH = -2.0
_DEAD_PIXEL_THRESHOLD = 7.0  # the neighbours' mean X-rays, at which a live pixel counts 0 with probability 0.001


@serialisable("ArrayFeatures", "symmetries pull basis offset dispersion lever trend")
@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    symmetries: Symmetries
    sector_weights: np.ndarray  # (pixels, symmetries): counts @ it is largest for the one that maps to the sector
    basis: np.ndarray  # (pixels, components)
    offset: np.ndarray  # the components of a far source's pattern
    dispersion: float  # a pixel's variance over its mean
    contrast_scale: float  # mm: well above a far pattern's contrast times R
    trend: np.ndarray  # ln R when the rate is unknown, then the intercept and the slope of ln R against ln(rate)

    @classmethod
    def fit(cls, detector: PixelArray, data: LabelledExposures, symmetries: Symmetries, component_count: int) -> Self:
        from scipy.linalg import eigh

        has_rate = ~np.isnan(data.log_rate)
        line = np.linalg.lstsq(np.vander(data.log_rate[has_rate], 2, True), data.log_distance[has_rate])[0]
        sample = data.subsample(max(2_000_000 // (detector.channel_count * len(symmetries)), 500))
        far = sample[sample.log_distance >= np.quantile(sample.log_distance, 0.7)].apply_symmetries(symmetries)
        mean = far.counts.sum(axis=0, dtype=float)
        mean = np.maximum(mean, 0.05 * mean.mean()) / mean.sum()
        centres = np.pad(detector.pixel_centres, ((0, 0), (0, 1)))
        sector_weights = ((centres @ symmetries.matrices) @ _SECTOR_CENTRE).T.astype(np.float32)
        folded = _fold_counts(sample.counts, symmetries, sector_weights)[0]
        # Every exposure has the same weight, or the nearest sources would determine all the components.
        deviations = normalise_vectors((folded / folded.sum(axis=1, keepdims=True) - mean) / np.sqrt(mean))
        leading = (len(mean) - min(component_count, len(mean)), len(mean) - 1)
        basis = eigh(deviations.T @ deviations, subset_by_index=leading)[1][:, ::-1] / np.sqrt(mean)[:, None]
        return cls(
            symmetries,
            sector_weights,
            basis.astype(np.float32),
            (mean @ basis).astype(np.float32),
            _estimate_dispersion(sample.counts),
            2.5 * float(np.ptp(detector.pixel_centres) + max(detector.size)),
            np.array([data.log_distance.mean(), *line], np.float32),
        )

    def __call__(self, counts: np.ndarray, log_rate: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features, the matrix that mapped each source to the sector, and a linear estimate of ln R."""
        folded, matrices = _fold_counts(counts, self.symmetries, self.sector_weights)
        total = np.maximum(counts.sum(axis=1, keepdims=True), 1e-6)
        components, noise = (folded @ self.basis) / total - self.offset, self.dispersion / total
        norm = np.sqrt((components * components).sum(axis=1, keepdims=True) + noise)
        no_rate = np.isnan(log_rate)
        baseline = np.where(no_rate, self.trend[0], self.trend[1] + self.trend[2] * log_rate)
        scalars = np.stack([baseline, np.where(no_rate, 1.0, 0 * baseline)], axis=1)
        # A pattern's contrast falls as 1/R, so its product with the estimate of R depends mostly on the direction.
        tilts = np.tanh(components[:, :2] * np.exp(baseline[:, None]) / self.contrast_scale)
        features = np.concatenate([components / norm, tilts, np.log(norm), np.log(noise), scalars], axis=1)
        return features, matrices, baseline


def _fold_counts(counts: np.ndarray, symmetries: Symmetries, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts under the symmetry that maps their centroid to the sector, and that symmetry's matrix."""
    selected = (counts @ weights).argmax(axis=1)
    folded = counts
    for index in range(1, len(symmetries)):
        folded = np.where((selected == index)[:, None], counts[:, symmetries.pixels[index]], folded)
    return folded, lookup_rows(symmetries.matrices, selected)


def _estimate_dispersion(counts: np.ndarray) -> float:
    """Use the differences between adjacent pixels, in the exposures where they are smallest."""
    if counts.shape[1] < 2:
        return 1.0
    ratios = np.sum(np.diff(counts) ** 2, axis=1) / np.sum(counts[:, 1:] + counts[:, :-1], axis=1)
    return max(float(np.quantile(ratios, 0.2)), 1e-6)


def _list_adjacent_pixels(detector: PixelArray) -> np.ndarray:
    """Return indices (4, pixels). At an edge, the neighbour on the opposite side is repeated."""
    indices = np.pad(np.arange(detector.channel_count).reshape(detector.rows, detector.columns), 1, mode="reflect")
    return np.reshape([indices[:-2, 1:-1], indices[2:, 1:-1], indices[1:-1, :-2], indices[1:-1, 2:]], (4, -1))


def _compute_loss(outputs: Any, targets: Any) -> Any:
    """Absolute errors, which medians minimise, plus pinball losses, which quantiles minimise. A row's weight is
    inversely proportional to its predicted error bar, so that precise exposures are fitted precisely."""
    direction = outputs[:, :3] + outputs.new_tensor(_AXIS)
    chord = ((direction / direction.norm(dim=1, keepdim=True) - targets[:, :3]).square().sum(dim=1) + 1e-10).sqrt()
    residual, log_widths = targets[:, 3] - outputs[:, 3], (outputs[:, 4:] + _INITIAL_LOG_WIDTH).clamp(-9, 3)
    widths, detached = log_widths.exp(), log_widths.detach().exp()
    cone, span = detached[:, 0], detached[:, 1] + detached[:, 2]

    def compute_pinball(excess: Any, level: float = (1 + COVERAGE) / 2) -> Any:
        return excess.relu() - (1 - level) * excess

    interval_loss = compute_pinball(-residual.detach() - widths[:, 1]) + compute_pinball(
        residual.detach() - widths[:, 2]
    )
    width_loss = compute_pinball(chord.detach().log() - log_widths[:, 0], COVERAGE) + 4 * interval_loss / span
    return (2 * chord / (cone + 0.05) + 2 * residual.abs() / (span + 0.02) + width_loss).mean()


@serialisable("ArrayNetwork", "features network neighbours saw_both knows_widths")
@dataclass(frozen=True, eq=False)
class ArrayNetwork(SourceRegressor):
    features: FeatureExtractor
    network: Network
    adjacent_pixels: np.ndarray  # empty unless it was trained with dead channels
    rate_is_optional: bool  # it was trained on rows with a rate and rows without one
    predicts_widths: bool

    @property
    def requires_rate(self) -> bool:
        return not self.rate_is_optional

    def impute_dead_pixels(self, counts: np.ndarray) -> np.ndarray:
        """Replace a count of 0 with the adjacent pixels' mean, if that mean is high."""
        if not len(self.adjacent_pixels):
            return counts
        mean = counts[:, self.adjacent_pixels].mean(axis=1)
        return np.where((counts <= 0) & (mean > _DEAD_PIXEL_THRESHOLD * self.features.dispersion), mean, counts)

    def __call__(self, counts: np.ndarray, log_rate: np.ndarray) -> Prediction:
        features, matrices, baseline = self.features(counts, log_rate)
        outputs = self.network(features)
        direction = (normalise_vectors(outputs[:, :3] + _AXIS)[:, None, :] * matrices).sum(axis=2)
        widths = np.exp(np.clip(outputs[:, 4:] + _INITIAL_LOG_WIDTH, -9, 3)) if self.predicts_widths else None
        return Prediction(direction, baseline + np.clip(outputs[:, 3], -12, 12), widths)

    def create_examples(self, data: LabelledExposures) -> TrainingExamples:
        features, matrices, baseline = self.features(self.impute_dead_pixels(data.counts), data.log_rate)
        direction = (data.direction[:, :, None] * matrices).sum(axis=1)
        return TrainingExamples(features.astype(np.float32), np.column_stack([direction, data.log_distance - baseline]))


@register_estimator(
    "network",
    PixelArray,
    "a small network, close to the posterior",
    train_options=ArrayTrainingOptions,
    settings={"width": 128, "layers": 3, "components": 0, "learning_rate": 0.01, "passes": 4},
)
class ArrayNetworkModel(ArrayModel):
    allows_missing_rates = True

    @classmethod
    def create_data(cls, training: Training) -> TrainingSet:
        """A simulated set only fits the features and the error bars: the network's own examples are streamed."""
        row_count = max(min(3_000_000 // training.detector.channel_count, 30_000), 2000)
        return create_training_set(training, row_count, row_count)

    @classmethod
    def fit_regressor(cls, data: TrainingSet, training: Training) -> tuple[ArrayNetwork, dict[str, Any]]:
        import_torch()
        settings, train, statistics = training.settings, data.train, {}
        check_settings(settings, width=(1, 2048), layers=(0, 12), passes=POSITIVE, learning_rate=LEARNING_RATE_RANGE)
        regressor = _create_untrained_network(data, settings["components"])
        compute_score: Callable[[Network], float] | None = None
        if data.simulator:
            events = DEFAULT_EVENTS if training.options.events is None else training.options.events
            if not 1000 <= events <= MAX_EVENTS:
                raise InputError(f"events must be from 1,000 to {MAX_EVENTS:,} for the network, not {events}")
            statistics["training exposures"] = events
            batch_size, step_count = _BATCH_SIZE, events * settings["passes"] // _BATCH_SIZE
            chunks = _stream_examples(regressor, data.simulator, training, events)
        else:
            batch_size = min(max(len(train) // 16, 32), _BATCH_SIZE)
            step_count = min(max(10 * settings["passes"] * len(train) // batch_size, 1000), 30_000)
            blocks = train.split_blocks(_CELLS_PER_DRAW // data.detector.channel_count)
            examples = TrainingExamples.concatenate([regressor.create_examples(block) for block in blocks])
            chunks, validation = examples.iterate_epochs(training.seed), data.validation.subsample(5000)

            def compute_score(network: Network) -> float:
                return replace(regressor, network=network).compute_score(validation)

        layer_sizes = [settings["width"]] * settings["layers"] + [7]
        schedule = Schedule(step_count, settings["learning_rate"])
        network = train_network(layer_sizes, chunks, _compute_loss, schedule, batch_size, training.seed, compute_score)
        statistics |= {"symmetries": len(regressor.features.symmetries), "parameters": network.parameter_count}
        return replace(regressor, network=network), statistics


def _create_untrained_network(data: TrainingSet, component_count: int) -> ArrayNetwork:
    detector, train, simulator = data.detector, data.train, data.simulator
    symmetries = Symmetries.from_detector(detector)
    # The counts are tested directly, since two networks' validation scores differ by less than their training noise.
    if not simulator and compute_symmetry_p_value(train, symmetries) < SIGNIFICANCE_LEVEL:
        symmetries = symmetries[:1]
    # A mask's shadows need many components, and a small training set supports only a few.
    default_count = min(_MASKED_COMPONENTS if detector.absorbers else _BARE_COMPONENTS, max(len(train) // 50, 2))
    return ArrayNetwork(
        FeatureExtractor.fit(detector, train, symmetries, component_count or default_count),
        Network((np.zeros((1, 1)),), (np.zeros(1),)),
        _list_adjacent_pixels(detector) if simulator and simulator.dead_channels else np.empty(0, int),
        bool(simulator or 0.05 < np.isnan(train.log_rate).mean() < 1),
        bool(simulator or len(np.unique(train.log_distance.round(4))) >= _MIN_DISTANCES_FOR_WIDTHS),
    )


def _stream_examples(
    regressor: ArrayNetwork, simulator: ExposureSimulator, training: Training, events: int
) -> Iterator[TrainingExamples]:
    """Simulating an exposure costs more than training on it, so each chunk is used for `passes` epochs."""
    row_count = min(_CELLS_PER_DRAW // training.detector.channel_count, 4096, math.ceil(events / _DRAWS_PER_CHUNK))

    def draw_examples(index: int, _: int) -> TrainingExamples:
        generator = np.random.default_rng([training.seed, index])
        data = simulator.draw_exposures(row_count, generator)
        data.log_rate[generator.random(len(data)) < _MASKED_RATE_FRACTION] = np.nan
        return regressor.create_examples(data)

    draws = stream_ranges(draw_examples, 2 * MAX_EVENTS, 1, training.workers)
    for seed in count(training.seed):
        chunk = TrainingExamples.concatenate(list(islice(draws, _DRAWS_PER_CHUNK)))
        yield from islice(chunk.iterate_epochs(seed), training.settings["passes"])
