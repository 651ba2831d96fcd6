"""The training set for an array: labelled exposures, read from a table or simulated from the response."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Training
from scintloc.io.columns import format_names
from scintloc.io.coordinates import to_cartesian
from scintloc.io.exposures import Exposures, Quantity, find_positions, read_exposures
from scintloc.io.provenance import read_provenance
from scintloc.io.spectra import resolve_spectrum
from scintloc.io.tables import TableLike, get_source_name
from scintloc.learning.dataset import Dataset
from scintloc.learning.serialisation import serialisable
from scintloc.options.train import ArrayTrainingOptions
from scintloc.physics.spectrum import Spectrum
from scintloc.physics.units import parse_fraction
from scintloc.runtime.errors import InputError
from scintloc.sources.learned.symmetry import Symmetries
from scintloc.sources.prior import SourcePrior, compute_occupied_box, compute_photons_emitted, parse_source_prior

if TYPE_CHECKING:
    from scintloc.response.xray import XrayResponse

DEFAULT_COUNT_RANGE = (100.0, 1e5)
MAX_PIXELS = 64 * 64
MAX_CELLS = 500_000_000  # rows × pixels in memory
MIN_ROWS = 5
_PERTURBATIONS = ("gain_spread", "background", "dead_channels", "scale_error")
_VALIDATION_FRACTION = 0.2
_SPLITS = {"train": "train", "training": "train", "val": "validation", "valid": "validation"}
_SPLITS |= {"validation": "validation", "test": "test", "testing": "test", "diagnostic": "test"}

serialisable("Spectrum", "name lines per_decay")(Spectrum)


@dataclass(frozen=True, eq=False)
class LabelledExposures(Dataset):
    """`log_rate` is ln(total count / photons emitted), or NaN if that is unknown. `log_distance` is ln(R / mm)."""

    counts: np.ndarray
    log_rate: np.ndarray
    direction: np.ndarray
    log_distance: np.ndarray

    @classmethod
    def from_positions(cls, counts: np.ndarray, emitted: np.ndarray, positions: np.ndarray) -> Self:
        """`positions` is (rows, 3), in mm. Exposures with no counts are dropped."""
        total, distance = counts.sum(axis=1), np.linalg.norm(positions, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            fields = counts, np.log(total / emitted), positions / distance[:, None], np.log(distance)
        exposures = cls(*(values.astype(np.float32, copy=False) for values in fields))
        return exposures if total.all() else exposures[total > 0]

    @property
    def targets(self) -> np.ndarray:
        """The direction's three components and ln R, as (rows, 4)."""
        return np.column_stack([self.direction, self.log_distance])

    def apply_symmetries(self, symmetries: Symmetries) -> Self:
        """Return every row under the first symmetry, then every row under the second, and so on."""
        images = zip(*symmetries, strict=True)
        return self.concatenate(
            [replace(self, counts=self.counts[:, p], direction=self.direction @ m) for m, p in images]
        )


@dataclass(frozen=True, eq=False)
class ExposureSimulator:
    """Draws sources from the prior. The expected number of X-rays is log-uniform at every position, so `emitted`
    has no information on the distance beyond that in the counts."""

    response: XrayResponse
    prior: SourcePrior
    count_range: tuple[float, float]
    gain_spread: float
    background: float
    dead_channels: float
    scale_error: float

    @classmethod
    def from_options(cls, detector: PixelArray, options: ArrayTrainingOptions) -> Self:
        from scintloc.response.xray import xray_response

        spectrum = resolve_spectrum(detector, options.line, options.nuclide)
        prior = parse_source_prior(detector, options.distance, options.max_polar)
        count_range = DEFAULT_COUNT_RANGE if options.counts is None else _parse_count_range(options.counts)
        fractions = {name: parse_fraction(getattr(options, name) or 0.0, name) for name in _PERTURBATIONS}
        if too_large := [name for name, fraction in fractions.items() if fraction > 0.95]:
            raise InputError(f"{too_large[0]} must be at most 95%: write 5% or 0.05")
        return cls(xray_response(detector, spectrum, options.quantity or "hits"), prior, count_range, **fractions)

    def draw_exposures(self, row_count: int, generator: np.random.Generator) -> LabelledExposures:
        """Sources inside the detector's bounding box are dropped, so the result can have fewer rows."""
        from scintloc.response.xray_tables.lookup import SCALE_ERROR

        response = self.response
        low, high = compute_occupied_box(response.detector)
        positions = self.prior.draw_sources(row_count, generator)
        positions = positions[((positions < low) | (positions > high)).any(axis=1)]
        means = response.expected(positions).astype(np.float32) + np.float32(1e-30)
        row_count, per_photon = len(positions), means.sum(axis=1, dtype=float)
        x_rays = np.exp(generator.uniform(math.log(self.count_range[0]), math.log(self.count_range[1]), row_count))
        background = self.background * generator.random(row_count)
        # Summed light is drawn with its true mean and variance, as X-rays that each give the same light.
        quantum = response.pixel_dispersion if response.quantity == "light" else 1.0
        emitted = x_rays * quantum * (1 - background) / per_photon
        # As in the posterior, the scale's variance includes the response's uncertainty and X-rays that hit two pixels.
        variance = self.scale_error**2 + np.median(response.lookup.factors[..., SCALE_ERROR]) ** 2
        variance = variance + max(response.dispersion / quantum - 1, 0) / x_rays
        means *= (emitted / quantum * np.exp(np.sqrt(variance) * generator.standard_normal(row_count)))[:, None]
        if self.background:
            means += (x_rays * background / means.shape[1])[:, None]
        if (spread := math.hypot(self.gain_spread, response.pattern_error)) > 0:
            means *= np.exp(spread * generator.standard_normal(means.shape, np.float32) - spread**2 / 2)
        if self.dead_channels:
            means *= generator.random(means.shape, np.float32) > self.dead_channels * generator.random((row_count, 1))
        counts = generator.poisson(means).astype(np.float32) * np.float32(quantum)
        return LabelledExposures.from_positions(counts, emitted, positions)


def _parse_count_range(counts: Any) -> tuple[float, float]:
    try:
        low, high = map(float, counts.split(":") if isinstance(counts, str) else counts)
    except TypeError, ValueError:
        low = high = math.nan
    if not 1 <= low < high <= 1e12:
        raise InputError(f"counts must be an increasing range from 1 to 1e12 X-rays, like 100:1e5, not {counts!r}")
    return low, high


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training and validation exposures. If they were simulated, `simulator` can draw more."""

    detector: PixelArray
    spectrum: Spectrum | None
    quantity: Quantity
    train: LabelledExposures
    validation: LabelledExposures
    simulator: ExposureSimulator | None = None


def create_training_set(
    training: Training, row_count: int | None = None, validation_row_count: int = 1000
) -> TrainingSet:
    """Read the user's table, or else simulate `row_count` exposures (default: the option `events`, or 2,000)."""
    data = _load_or_simulate(training, row_count, validation_row_count)
    training.assumptions.update(quantity=data.quantity, spectrum=data.spectrum)
    return data


def _load_or_simulate(training: Training, row_count: int | None, validation_row_count: int) -> TrainingSet:
    detector, options = training.detector, training.options
    if detector.channel_count > MAX_PIXELS:
        raise InputError(f"the learned methods take at most {MAX_PIXELS:,} pixels, not {detector.channel_count:,}")
    if options.quantity not in (None, "hits", "light"):
        raise InputError(f"a model learns from hits or light, not {options.quantity!r}")
    if training.data is not None:
        return _read_training_set(training, training.data)
    if options.validation is not None:
        raise InputError("--validation goes with a FILE to train on: without one, the validation data are simulated")
    row_count = row_count or (2000 if options.events is None else options.events)
    if not 10 * MIN_ROWS <= row_count <= (max_rows := MAX_CELLS // detector.channel_count):
        raise InputError(f"events must be from {10 * MIN_ROWS} to {max_rows:,}, not {row_count}")
    simulator, generator = ExposureSimulator.from_options(detector, options), np.random.default_rng(training.seed)
    train, validation = (simulator.draw_exposures(count, generator) for count in (row_count, validation_row_count))
    if min(len(train), len(validation)) < MIN_ROWS:
        raise InputError("nearly all of that range of distances lies inside the detector")
    quantity = cast(Quantity, simulator.response.quantity)
    return TrainingSet(detector, simulator.response.spectrum, quantity, train, validation, simulator)


def _read_training_set(training: Training, table: TableLike) -> TrainingSet:
    detector, options = training.detector, training.options
    line, nuclide = options.line, options.nuclide
    if line is None and nuclide is None:
        line = ((read_provenance(table) or {}).get("settings") or {}).get("line")
    has_spectrum = line is not None or nuclide is not None or detector.default_line is not None
    spectrum = resolve_spectrum(detector, line, nuclide) if has_spectrum else None
    train, validation, quantity = _read_splits(table, detector, spectrum, options.quantity)
    if options.validation is not None:
        unmarked, marked, _ = _read_splits(options.validation, detector, spectrum, quantity)
        validation = marked or unmarked
    elif train and not validation:
        # Repeats of one position go in the same split, or validation would only test memorisation.
        groups = np.unique(train.targets, axis=0, return_inverse=True)[1]
        order = np.random.default_rng(training.seed).permutation(groups.max() + 1)
        held_out = order[groups.ravel()] < math.ceil(_VALIDATION_FRACTION * len(order))
        train, validation = train[~held_out], train[held_out]
    if len(train) < MIN_ROWS or not validation:
        raise InputError(
            f"{get_source_name(table)} leaves {len(train)} exposures with counts to train on and {len(validation)} to "
            f"validate on: training needs at least {MIN_ROWS} and 1, at different positions"
        )
    return TrainingSet(detector, spectrum, quantity, train, validation)


def compute_emitted(batch: Exposures, spectrum: Spectrum | None) -> np.ndarray:
    """Return the photons emitted in each exposure, from `emitted` or the activity, or else NaN."""
    if spectrum is None and not np.isnan(batch.activity).all():
        raise InputError("activity_bq needs a model trained with a nuclide, or with lines and their yields")
    return batch.emitted if spectrum is None else compute_photons_emitted(batch, spectrum)


def _read_splits(
    table: TableLike, detector: PixelArray, spectrum: Spectrum | None, quantity: Any
) -> tuple[LabelledExposures, LabelledExposures, Quantity]:
    """Return the table's training rows, its validation rows, and the quantity that was read."""
    origin, row_count = get_source_name(table), 0
    splits: dict[str, list[LabelledExposures]] = {"train": [], "validation": []}
    for batch in read_exposures(table, detector, quantity):
        if (row_count := row_count + len(batch)) > (max_rows := MAX_CELLS // detector.channel_count):
            raise InputError(f"{origin} exceeds the limit of {max_rows:,} exposures to train on")
        if "detector_x_mm" in batch.other_columns.columns:
            raise InputError(f"{origin} is a survey: a model learns from positions in the detector's own frame")
        truth = find_positions(batch.other_columns, "true_", origin)
        if truth is None:
            raise InputError(
                f"{origin} has no truth to learn from: it needs true_r_mm, true_theta_deg and true_phi_deg, "
                f"but has {format_names(batch.other_columns.columns) or 'only counts'}"
            )
        emitted = compute_emitted(batch, spectrum)
        if (invalid := (truth[:, 0] <= 0) | ((emitted <= 0) & batch.counts.any(axis=1))).any():
            raise InputError(
                f"{origin}, row {batch.other_columns.index[invalid][0] + 1}: distance and emitted must be above 0"
            )
        positions = np.column_stack(to_cartesian(truth[:, 0], *np.radians(truth[:, 1:].T)))
        labels = _read_split_column(batch.other_columns, origin)
        for name, parts in splits.items():
            rows = labels == name
            parts.append(LabelledExposures.from_positions(batch.counts[rows], emitted[rows], positions[rows]))
    train, validation = map(LabelledExposures.concatenate, splits.values())
    return train, validation, batch.quantity


def _read_split_column(table: pd.DataFrame, origin: str) -> np.ndarray:
    column = next((name for name in table.columns if str(name).strip().lower() == "split"), None)
    if column is None:
        return np.full(len(table), "train")
    splits = table[column].astype(str).str.strip().str.lower().map(_SPLITS)
    if splits.isna().any():
        row = splits.isna().idxmax()
        raise InputError(f"{origin}, row {row + 1}: split is train, validation or test, not {table.at[row, column]!r}")
    return splits.to_numpy(str)
