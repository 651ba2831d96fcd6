"""The estimator that every learned method for a plate or a stack extends, from raw readings to hits or tracks."""

import copy
import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from scintloc.detector.plate import Plate, PlateDetector
from scintloc.estimators.base import Estimator, Training
from scintloc.io.events import Events
from scintloc.learning.dataset import compute_in_blocks
from scintloc.particles.geometry import add_z, get_bounds
from scintloc.particles.learned.data import PRIOR_KEYS, LabelledEvents, LabelledHits, create_training_set
from scintloc.particles.learned.hit_model import HitModel, Hits, HitTrainingSet, clip_to_plate
from scintloc.particles.learned.weighted_line import TrackErrorBars, fit_line
from scintloc.particles.prior import EventPrior
from scintloc.particles.readings import convert_readings
from scintloc.particles.results import HIT_COLUMNS, Status, build_result_table, list_track_columns, select_status
from scintloc.physics.sipm import Sipms
from scintloc.response.light_map import light_map
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.errors import InputError

MIN_HITS = 20  # for training, and again for validation
_BLOCK_READINGS = 16_384  # so that a block fits in the CPU cache
_EXAMPLE_COUNT = 32
_SIGMAS_AT_90_PERCENT = 1.645


def _group_plates(detector: PlateDetector) -> dict[Plate, list[int]]:
    """Return the indices of each distinct plate. Identical plates use the same `HitModel`."""
    groups: dict[Plate, list[int]] = {}
    for index, plate in enumerate(detector.plates):
        groups.setdefault(plate, []).append(index)
    return groups


class PlateModel(Estimator[Events]):
    """A `HitModel` for each distinct plate, and in a stack a line through the hits. A method implements
    `fit_hit_model`.

    `compute` is the whole prediction, in the form that `export` can trace.
    """

    detector: PlateDetector
    default_hit_count: ClassVar[int] = 100_000
    handles_calibration = True
    statuses = tuple(status.text for status in Status)
    calibration: PlateCalibration | None = None

    def __init__(self, detector: PlateDetector, state: dict[str, Any]) -> None:
        """`state` has the keys of the model file."""
        self.detector, self._state, self._plate_groups = detector, state, _group_plates(detector)
        self.hit_models: list[HitModel] = [state[f"plate{index}"] for index in range(len(self._plate_groups))]
        self.track_error_bars: TrackErrorBars | None = state.get("bars")
        self.prior = EventPrior(*(state["prior"][key] for key in PRIOR_KEYS))
        self._unlabelled_columns, self._example_readings = state["unlabelled"], state["samples"]
        self._is_simulated, self._allows_dead_sensors = state["simulated"], state["dead_sensors"]
        self.inputs = {"readings": detector.channel_names}
        self._sipms = self._nominal_sipms = Sipms.from_electronics(detector.channel_electronics)
        self._light_ratio = np.ones(detector.channel_count)
        self._channels = [np.arange(detector.channel_count)[part] for part in detector.channel_slices]

    @staticmethod
    def parse_choices(training: Training, **choices: tuple[str, ...]) -> Training:
        """Return `training` with these settings in lower case. Raise an `InputError` for any other value."""
        values = {name: training.settings[name].lower() for name in choices if name in training.settings}
        for name, value in values.items():
            if value not in choices[name]:
                raise InputError(f"the setting {name} must be one of {', '.join(choices[name])}, not {value!r}")
        return replace(training, settings={**training.settings, **values})

    @classmethod
    @abstractmethod
    def fit_hit_model(
        cls, data: HitTrainingSet, prior: EventPrior, training: Training
    ) -> tuple[HitModel, dict[str, Any]]:
        """Return one plate's model, and entries for the summary."""

    @classmethod
    def fit(cls, setup: Training) -> Self:
        detector = setup.detector
        prior, train, validation, is_simulated = create_training_set(setup, cls.default_hit_count)
        examples = validation.readings[np.isfinite(validation.readings).all(axis=1)]
        state: dict[str, Any] = {
            "prior": {key: getattr(prior, key) for key in PRIOR_KEYS},
            "unlabelled": [] if detector.measures_tracks else _list_unlabelled_columns(validation),
            "simulated": is_simulated,
            "dead_sensors": setup.options.dead_channels is not None,
            "samples": (examples if len(examples) > 1 else validation.readings)[:_EXAMPLE_COUNT].copy(),
        }
        summary: dict[str, Any] = {"events to learn from": len(train), "events held out": len(validation)}
        for index, (plate, indices) in enumerate(_group_plates(detector).items()):
            # A track that clips an edge can cross the mid-plane far outside the plate. It must not dominate the fit or
            # a stack's weights, but a single plate's radius has to cover it.
            margin = plate.thickness if detector.measures_tracks else np.inf
            data = HitTrainingSet(
                plate,
                _impute_labels(train.extract_hits(detector, indices), plate, prior, plate.thickness),
                _impute_labels(validation.extract_hits(detector, indices), plate, prior, margin),
            )
            state[f"plate{index}"], statistics = cls.fit_hit_model(data, prior, setup)
            summary |= statistics
        if detector.measures_tracks:
            with np.errstate(all="ignore"):
                line = fit_line(detector, *cls(detector, state)._compute_hits(validation.readings))
                state["bars"] = TrackErrorBars.fit(line, validation)
        model = cls(detector, state)
        xy = model.predict(Events.from_readings(validation.readings), setup.workers)[["x_mm", "y_mm"]].to_numpy()
        squares = np.nansum((xy - validation.xy)[np.isfinite(xy).any(axis=1)] ** 2, axis=1)
        model.summary = summary | {"held-out position RMSE (mm)": float(np.sqrt(squares.mean()))}
        return model

    def get_state(self) -> dict[str, Any]:
        return self._state

    @classmethod
    def from_state(cls, detector: PlateDetector, state: dict[str, Any]) -> Self:
        model = cls(detector, state)
        if (model.track_error_bars is not None) != detector.measures_tracks:
            raise ValueError("its error bars are for another kind of detector")
        # Mismatched shapes fail here, instead of in the middle of a run.
        model.predict(Events.from_readings(model._example_readings[:2]), workers=1)
        return model

    def with_calibration(self, calibration: PlateCalibration) -> Self:
        """Return a copy that takes the calibrated instrument's raw readings."""
        if calibration.masked.any() and not (self.detector.measures_tracks or self._allows_dead_sensors):
            masked = ", ".join(np.array(self.detector.channel_names)[calibration.masked])
            raise InputError(f"the calibration masks {masked}, so train the model with --dead-channels")
        if not self._is_simulated:
            warnings.warn(
                "if this model learned from the instrument's raw values, it needs no calibration", stacklevel=2
            )
        model = copy.copy(self)
        model.calibration, model._sipms, model._light_ratio = calibration, calibration.sipms, calibration.light_ratio
        return model

    def get_examples(self) -> dict[str, np.ndarray]:
        """Return the argument of `compute` for a few validation events."""
        if self.calibration is None:
            return {"readings": self._example_readings}
        photons = np.maximum(self._nominal_sipms.estimate_photons(self._example_readings), 0.0)
        readings = np.minimum(self._sipms.compute_mean(photons / self._light_ratio), self._sipms.adc_max)
        return {"readings": readings.round()}

    def predict(self, batch: Events, workers: int | None = None) -> pd.DataFrame:
        names = list_track_columns(len(self._channels)) if self.detector.measures_tracks else HIT_COLUMNS
        columns = compute_in_blocks(
            self.compute, [batch.readings], _BLOCK_READINGS // self.detector.channel_count, workers
        )
        status = columns.pop("status", np.zeros(0))
        return build_result_table(names, {name: values.astype(float) for name, values in columns.items()}, status)

    def compute(self, readings: np.ndarray) -> dict[str, np.ndarray]:
        """Return the result columns, with `status` as an index into `statuses`."""
        hits, status = self._compute_hits(readings)
        has_signal = status < Status.NO_SIGNAL
        is_outlier, is_saturated = (has_signal & hits.is_outlier).any(axis=1), (status == Status.SATURATED).any(axis=1)
        if self.track_error_bars is None:
            columns = _compute_hit_columns(hits, has_signal[:, 0], ~is_saturated)
            status = np.maximum(status[:, 0], is_outlier * int(Status.UNEXPECTED_LIGHT))
        else:
            line = fit_line(self.detector, hits, status)
            columns, is_misfit = self.track_error_bars.compute_columns(line, ~is_saturated)
            conditions = {
                Status.UNREAD: (status == Status.UNREAD).all(axis=1),
                Status.NO_SIGNAL: line.plates_hit == 0,
                Status.ONE_PLATE: line.plates_hit == 1,
                Status.SATURATED: is_saturated,
                Status.NO_SINGLE_TRACK: is_misfit,
                Status.UNEXPECTED_LIGHT: is_outlier,
            }
            status = select_status(conditions)
        for name, values in columns.items():
            if name in self._unlabelled_columns:
                columns[name] = np.full(len(readings), np.nan)
            elif "_low_" in name or "_high_" in name or name in ("radius_mm", "cone_deg"):
                # The conformal guarantee holds only within the training distribution.
                columns[name] = np.where(is_outlier, np.nan, values)
        return columns | {"status": status}

    def _compute_hits(self, readings: np.ndarray) -> tuple[Hits, np.ndarray]:
        """Return each plate's hit and status, with the plate on the second axis."""
        groups = []
        for model, (plate, indices) in zip(self.hit_models, self._plate_groups.items(), strict=True):
            lights = [self._compute_light(readings, self._channels[index]) for index in indices]
            photons, status = (np.stack(part, axis=1) for part in zip(*lights, strict=True))
            # NumPy multiplies one large matrix much faster than a stack of small ones.
            hits = model(plate, photons.reshape(-1, photons.shape[-1]))
            groups.append([status, *(part.reshape(*status.shape, *part.shape[1:]) for part in hits)])
        order = np.argsort(np.concatenate(list(self._plate_groups.values())))
        status, *fields = (np.concatenate(parts, axis=1).take(order, axis=1) for parts in zip(*groups, strict=True))
        hits = Hits(*fields)
        if self.calibration is not None:
            error = self.calibration.scale_error
            hits = hits._replace(deposit=_widen_interval(hits.deposit, error), let=_widen_interval(hits.let, error))
        return hits, status

    def _compute_light(self, readings: np.ndarray, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the photons that one plate of the nominal detector would receive, and that plate's status."""
        sipms, values = Sipms(*(part[channels] for part in self._sipms)), readings.take(channels, axis=1)
        if self.calibration is not None:
            values = values * np.where(self.calibration.masked[channels], np.nan, 1.0)
        if self._allows_dead_sensors:
            values = np.where(np.isnan(values) & ~np.isnan(values).all(axis=1, keepdims=True), sipms.pedestal, values)
        photons, status = convert_readings(sipms, values)
        return photons * self._light_ratio[channels], status


def _compute_hit_columns(hits: Hits, has_signal: np.ndarray, has_upper_limit: np.ndarray) -> dict[str, np.ndarray]:
    columns = [hits.xy[:, 0, 0], hits.xy[:, 0, 1], hits.radius[:, 0]]
    for value, low, high in (hits.deposit[:, 0].T, hits.let[:, 0].T):
        columns += [value, np.minimum(low, value), np.where(has_upper_limit, np.maximum(high, value), np.nan)]
    return {name: np.where(has_signal, column, np.nan) for name, column in zip(HIT_COLUMNS, columns, strict=True)}


def _widen_interval(energies: np.ndarray, scale_error: np.ndarray) -> np.ndarray:
    """Add each plate's scale error in quadrature to both halves of the interval."""
    value = energies[..., :1]
    log_widths = np.hypot(np.log(energies[..., 1:] / value), _SIGMAS_AT_90_PERCENT * scale_error[:, None])
    return np.concatenate([value, value * np.exp(log_widths * np.array([-1.0, 1.0]))], axis=-1)


def _impute_labels(hits: LabelledHits, plate: Plate, prior: EventPrior, margin: float) -> LabelledHits:
    """Fill missing labels from the description, and clip positions to within `margin` of the plate."""
    if len(hits.xy) < MIN_HITS:
        raise InputError(
            f"too few labelled events with light: the training set and the validation set each need {MIN_HITS}, "
            f"but one has {len(hits.xy)}"
        )
    deposit, let = hits.deposit, hits.let
    centre = get_bounds(plate.outline).mean(axis=0, dtype=np.float32)
    xy = np.where(np.isnan(hits.xy), centre, clip_to_plate(hits.xy, plate, margin))
    if (deposit > 0).sum() < MIN_HITS:
        efficiency = light_map(plate).at(add_z(xy.astype(float))).sum(axis=1)
        deposit = hits.photons.sum(axis=1) / (np.maximum(efficiency, 1e-9) * plate.scintillator.light_yield)
    if (let > 0).sum() < MIN_HITS:
        let = deposit / (plate.thickness * prior.mean_secant)
    return LabelledHits(hits.photons, xy, deposit, let)


def _list_unlabelled_columns(events: LabelledEvents) -> list[str]:
    """Return a plate's result columns that stay empty: a coordinate with no labels, or such an energy's interval."""
    labels = {"x_mm": events.xy[:, 0], "y_mm": events.xy[:, 1]}
    labels |= dict.fromkeys(HIT_COLUMNS[4:6], events.deposit[:, 0]) | dict.fromkeys(HIT_COLUMNS[7:9], events.let[:, 0])
    return [name for name, values in labels.items() if np.isfinite(values).sum() < MIN_HITS]
