"""The training set for a plate or a stack: labelled events, read from a table or simulated."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from scintloc.detector.plate import PlateDetector
from scintloc.estimators.base import Training
from scintloc.io.columns import read_optional_column
from scintloc.io.events import Events, compute_true_let, read_events
from scintloc.io.provenance import read_provenance
from scintloc.io.tables import TableLike, get_source_name
from scintloc.learning.dataset import Dataset
from scintloc.particles.prior import EventPrior, parse_event_prior
from scintloc.particles.readings import convert_readings
from scintloc.particles.results import Status
from scintloc.physics.sipm import Sipms
from scintloc.physics.units import parse_fraction
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import map_ranges
from scintloc.simulation.particles import create_particle_job

MAX_READINGS = 2 * 10**8  # in memory
PRIOR_KEYS = ("particle", "energy", "max_zenith", "region")
_PERTURBATIONS = ("gain_spread", "background", "dead_channels")
_MAX_DEFAULT_BATCHES = 100  # heavy ions are slow to simulate, so they get fewer events
_VALIDATION_FRACTION = 0.2
_MAX_VALIDATION_EVENTS = 100_000


class LabelledHits(NamedTuple):
    """The events with a signal in one plate. A missing label is NaN."""

    photons: np.ndarray
    xy: np.ndarray
    deposit: np.ndarray
    let: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelledEvents(Dataset):
    """A row per event. A missing label is NaN."""

    readings: np.ndarray
    xy: np.ndarray  # mm, at z = 0
    slopes: np.ndarray  # dx/dz and dy/dz
    deposit: np.ndarray  # MeV, for each plate and then the total
    let: np.ndarray  # MeV/mm, likewise

    @classmethod
    def from_batch(cls, batch: Events, detector: PlateDetector, origin: str) -> Self:
        def read_truth(name: str, signed: bool = True) -> np.ndarray:
            return read_optional_column(batch.other_columns, f"true_{name}", origin, allow_negative=signed)

        theta, phi = np.radians([read_truth("theta_deg"), read_truth("phi_deg")])
        plates = [*range(len(detector.plates)), None] if detector.measures_tracks else [None, None]
        return cls(
            batch.readings,
            np.column_stack([read_truth("x_mm"), read_truth("y_mm")]),
            -np.tan(theta)[:, None] * np.column_stack([np.cos(phi), np.sin(phi)]),
            np.column_stack(
                [read_truth("deposit_mev" if k is None else f"plate{k}_deposit_mev", False) for k in plates]
            ),
            np.column_stack([compute_true_let(batch.other_columns, origin, k) for k in plates]),
        )

    def extract_hits(self, detector: PlateDetector, plate_indices: Iterable[int]) -> LabelledHits:
        """Return the hits in a group of identical plates, in the order of the events."""
        parts = []
        for k in plate_indices:
            channels = detector.channel_slices[k]
            photons, status = convert_readings(
                Sipms.from_electronics(detector.channel_electronics[channels]), self.readings[:, channels]
            )
            xy = self.xy + self.slopes * detector.plate_z[k] if detector.measures_tracks else self.xy
            parts.append((status < Status.NO_SIGNAL, photons, xy, self.deposit[:, k], self.let[:, k]))
        has_signal, *columns = (np.stack(column, axis=1) for column in zip(*parts, strict=True))
        return LabelledHits(*(column[has_signal].astype(np.float32) for column in columns))


class TrainingSet(NamedTuple):
    """The training and validation events, both shuffled, and the prior that describes them."""

    prior: EventPrior
    train: LabelledEvents
    validation: LabelledEvents
    is_simulated: bool


def create_training_set(training: Training, default_hit_count: int = 100_000) -> TrainingSet:
    """Read the user's table, or else simulate the option `events` (default: about `default_hit_count` hits).

    The default prior of simulated data is 4 GeV muons within 60°. A file from `simulate` records its own.
    """
    options, generator = training.options, np.random.default_rng(training.seed)
    record = read_provenance(training.data) or {}
    is_simulated = training.data is None or record.get("command") == "simulate"
    defaults = dict(record.get("settings", {})) if is_simulated else {}
    if training.data is None:
        particle = options.particle or "mu-"
        defaults = {"particle": particle, "energy": "4GeV" if "mu" in particle.lower() else None, "max_zenith": "60deg"}
    elif "particle" not in defaults:  # a cosmic beam's energy
        defaults.pop("energy", None)
    prior = parse_event_prior(*(getattr(options, name) or defaults.get(name) for name in PRIOR_KEYS))

    def read_shuffled(table: TableLike) -> LabelledEvents:
        events = _read_labelled_events(table, training.detector)
        if prior.region is not None:
            events = events[~(np.abs(events.xy) > prior.region / 2).any(axis=1)]
        return events[generator.permutation(len(events))]

    events = (
        _simulate_events(training, prior, default_hit_count) if training.data is None else read_shuffled(training.data)
    )
    if options.validation is not None:
        return TrainingSet(prior, events, read_shuffled(options.validation)[:_MAX_VALIDATION_EVENTS], is_simulated)
    split = min(round(_VALIDATION_FRACTION * len(events)), _MAX_VALIDATION_EVENTS)
    return TrainingSet(prior, events[split:], events[:split], is_simulated)


def _read_labelled_events(table: TableLike, detector: PlateDetector) -> LabelledEvents:
    """Keep the rows with a true position, and in a stack a true direction. Along a bar, one coordinate is enough."""
    origin, parts, reading_count = get_source_name(table), [], 0
    for batch in read_events(table, detector):
        parts.append(LabelledEvents.from_batch(batch, detector, origin))
        if (reading_count := reading_count + batch.readings.size) > MAX_READINGS:
            raise InputError(f"training holds at most {MAX_READINGS:.0e} readings: use fewer events")
    events = LabelledEvents.concatenate(parts)
    if detector.measures_tracks:
        required = "true_x_mm, true_y_mm, true_theta_deg and true_phi_deg"
        present = np.isfinite(events.xy + events.slopes)
    else:
        required = "true_x_mm and true_y_mm, or one of them"
        present = np.isfinite(events.xy)
        present = present[:, present.any(axis=0)]
    if not (present.size and present.all(axis=1).any()):
        raise InputError(f"{origin} has no labels to learn from: it needs {required}")
    return events[present.all(axis=1)]


def _simulate_events(training: Training, prior: EventPrior, default_hit_count: int) -> LabelledEvents:
    detector, options = training.detector, training.options
    # The offset keeps these events distinct from those of `simulate` with the same seed, which may be a test set.
    seed = training.seed + 2**62
    fractions = [parse_fraction(getattr(options, name) or 0.0, name) for name in _PERTURBATIONS]
    beam: dict[str, Any] = prior.to_options()
    event_count = default_hit_count // len(detector.plates) if options.events is None else options.events
    job = create_particle_job(detector, **beam, events=event_count, seed=seed)
    max_events = MAX_READINGS // detector.channel_count
    if options.events is None:
        event_count = min(event_count, max_events // 4, _MAX_DEFAULT_BATCHES * job.batch_size)
    elif event_count > max_events:
        raise InputError(f"training holds at most {max_events:,} events of {detector.name}")
    job.prepare()

    def simulate_batch(start: int, stop: int) -> LabelledEvents:
        table: pd.DataFrame = job.simulate_items(start, stop)
        readings = table[list(detector.channel_names)].to_numpy(float)
        if any(fractions):
            readings = _perturb_readings(detector, readings, np.random.default_rng([seed, start]), *fractions)
        return LabelledEvents.from_batch(Events(readings, table), detector, "the simulation")

    batches = map_ranges(simulate_batch, int(event_count), job.batch_size, training.workers, "Simulating")
    return LabelledEvents.concatenate(batches)


def _perturb_readings(
    detector: PlateDetector,
    readings: np.ndarray,
    generator: np.random.Generator,
    gain_spread: float,
    background: float,
    dead_channels: float,
) -> np.ndarray:
    """Draw the gains, the background level and the probability of a dead sensor separately for each event."""
    sipms = Sipms.from_electronics(detector.channel_electronics)
    signal = np.where(readings == 0, 0.0, readings - sipms.pedestal) / sipms.gain
    level = background * generator.random((len(signal), 1)) * np.maximum(signal.mean(axis=1, keepdims=True), 0.0)
    signal = (signal + generator.poisson(level, signal.shape)) * generator.lognormal(0.0, gain_spread, signal.shape)
    is_live = generator.random(signal.shape) >= dead_channels * generator.random((len(signal), 1))
    return np.minimum(sipms.pedestal + sipms.gain * signal * is_live, sipms.adc_max)
