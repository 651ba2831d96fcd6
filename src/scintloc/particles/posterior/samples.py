"""Training events for a posterior, simulated from its prior. `stream` selects an independent random sequence."""

from dataclasses import dataclass

import numpy as np

from scintloc.detector.plate import PlateDetector
from scintloc.learning.dataset import Dataset
from scintloc.particles.geometry import add_z, draw_points, get_bounds
from scintloc.particles.prior import EventPrior
from scintloc.physics.particles import MAX_CHARGE, MAX_ENERGY_PER_MASS, MIN_ENERGY_PER_MASS, get_species
from scintloc.physics.stopping import compute_csda_range
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.runtime.threads import map_ranges
from scintloc.simulation.particle_mix import ParticleMix, parse_particle_mix
from scintloc.simulation.tracks import create_tracks, transport_tracks
from scintloc.transport.sipm_readout import sample_sipm_readings

# Far from the seeds that users choose, so that a test set is never the training set.
_SEED = 0x5C1_7105_EED0
_MAX_ION_ENERGY_RATIO = 50.0  # kinetic energy over mass, on the plateau of the stopping power
_MIN_RANGE = 3.0  # mm
_MIN_COSINE = 0.02
_RESCALED_FRACTION, _MIN_LIGHT_FACTOR, _MAX_LIGHT_FACTOR = 0.15, 1e-3, 50.0
_MIN_EVENTS = 4000
_MAX_VALUES = 12_000_000  # events × channels
_FLUX_BATCH_SIZE = 20_000


@dataclass(frozen=True, eq=False)
class SimulatedEvents(Dataset):
    line: np.ndarray  # (events, 4): x and y at z = 0, then dx/dz and dy/dz
    deposit: np.ndarray  # (events, plates)
    target_energy: np.ndarray  # what the networks learn: the deposit if the prior has a spectrum, else visible energy
    path: np.ndarray
    photons: np.ndarray  # (events, channels): the expected number of incident photons


class EventSimulator:
    """Transports particles drawn from `prior` through the calibrated detector."""

    def __init__(self, calibration: PlateCalibration, prior: EventPrior, workers: int | None) -> None:
        self._detector, self._maps = calibration.detector, calibration.light_maps
        self._prior, self._workers = prior, workers
        self._mix = _create_particle_mix(self._detector, prior)
        self._charges = np.abs([species.charge for species in self._mix.species])

    def limit_event_count(self, count: float, budget: float) -> int:
        """Reduce `count` to fit `budget`, whose unit is the cost of one muon through a plate with a few sensors."""
        plate_count, channel_count = len(self._detector.plates), self._detector.channel_count
        # δ-rays dominate the cost, and their number is proportional to the squared charge.
        cost = (0.8 * plate_count + channel_count / 20) * (1 + self._mix.fractions @ self._charges**2 / 8)
        return int(max(min(count, budget / cost, _MAX_VALUES / channel_count), _MIN_EVENTS))

    def simulate_events(self, count: int, stream: int, is_uniform_flux: bool) -> SimulatedEvents:
        """Tracks through the prior's region at z = 0 or, with `is_uniform_flux`, a uniform flux over all plates."""
        detector, prior, rng = self._detector, self._prior, np.random.default_rng([_SEED, stream])
        if is_uniform_flux:
            points, directions = _draw_uniform_flux(detector, prior, count, rng)
        else:
            points = draw_points(prior.get_target_region(detector), count, rng)
            directions = _draw_directions(prior, count, rng)
        species, energy = self._mix.draw(rng.random((count, 2)))
        columns = species, energy, add_z(points), directions

        def transport_batch(start: int, stop: int) -> tuple[np.ndarray, ...]:
            tracks = create_tracks(detector, *(column[start:stop] for column in columns))
            passage = transport_tracks(detector, self._mix.species, tracks, _SEED + stream, start, self._maps)
            target_energy = passage.deposit if prior.has_spectrum else passage.visible
            return passage.deposit, target_energy, passage.path, passage.photons

        transport_batch(0, 1)  # builds the transport tables once, before the threads start
        batches = map_ranges(transport_batch, count, 5000, self._workers, "Simulating the prior")
        fields = (np.concatenate(field, dtype=np.float32) for field in zip(*batches, strict=True))
        events = SimulatedEvents(np.column_stack([points, directions[:, :2] / directions[:, 2:]]), *fields)
        if prior.particle is None:
            _extend_range(events, self._charges[species], rng)
        return events


def _create_particle_mix(detector: PlateDetector, prior: EventPrior) -> ParticleMix:
    """The default is muons and every nucleus, log-uniform in energy from the lowest that penetrates the plate."""
    if prior.has_spectrum:
        return parse_particle_mix(prior.particle or "", prior.energy)
    if prior.particle is not None:
        species, abundances, _ = parse_particle_mix(prior.particle, "1GeV")
    else:
        charges = np.arange(2, MAX_CHARGE + 1)
        species = (
            get_species(-1, 0),
            get_species(1, 1),
            *(get_species(z, 2 * z + (z > 20) * 4) for z in charges.tolist()),
        )
        abundances = np.array([0.4, 0.8, *(1 / charges)])
    plate = detector.plates[0]
    ratios, energies = np.geomspace(MIN_ENERGY_PER_MASS, MAX_ENERGY_PER_MASS, 200), []
    for particle in species:
        ranges = compute_csda_range(particle, plate.scintillator, ratios * particle.mass)
        lowest = np.interp(min(plate.thickness / 2, _MIN_RANGE), ranges, ratios)
        highest = _MAX_ION_ENERGY_RATIO if particle.nucleons else MAX_ENERGY_PER_MASS
        energies.append(particle.mass * np.geomspace(lowest, highest, 256))
    return ParticleMix(species, abundances / abundances.sum(), np.array(energies))


def _extend_range(events: SimulatedEvents, charges: np.ndarray, rng: np.random.Generator) -> None:
    """Rescale some events, to cover signals that are fainter (γ-rays) or bright enough to saturate the sensors."""
    uniform, exponent = rng.random((2, len(charges)))
    dimmed, brightened = (uniform < _RESCALED_FRACTION) & [charges == 1, charges > 10]
    events.deposit[dimmed] = events.target_energy[dimmed]
    factor = np.select([dimmed, brightened], [_MIN_LIGHT_FACTOR, _MAX_LIGHT_FACTOR], 1.0) ** exponent
    for values in (events.deposit, events.target_energy, events.photons):
        values *= factor[:, None]


def _draw_directions(prior: EventPrior, count: int, rng: np.random.Generator) -> np.ndarray:
    if prior.max_zenith is None:
        cosine = np.sqrt(rng.uniform(_MIN_COSINE**2, 1, count))
        cosine *= rng.choice([-1, 1], count)
    else:
        cosine = rng.uniform(max(np.cos(prior.max_zenith), _MIN_COSINE), 1, count)
    sine, azimuth = np.sqrt(1 - cosine**2), rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([sine * np.cos(azimuth), sine * np.sin(azimuth), -cosine])


def _draw_uniform_flux(
    detector: PlateDetector, prior: EventPrior, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rejection sampling: a track is aimed at one plate's bounding box, and weighted by 1 / (the boxes it crosses)."""
    bounds = np.array([get_bounds(plate.outline) for plate in detector.plates])
    centres, half_sizes = bounds.mean(axis=1), np.ptp(bounds, axis=1) / 2
    half_depths, z = np.array([plate.thickness / 2 for plate in detector.plates]), np.array(detector.plate_z)
    areas, accepted = half_sizes.prod(axis=1), list[np.ndarray]()
    proposal = EventPrior(max_zenith=np.pi / 2) if prior.max_zenith is None else prior
    while sum(map(len, accepted)) < count:
        directions = _draw_directions(proposal, _FLUX_BATCH_SIZE, rng)
        targets = rng.choice(len(areas), _FLUX_BATCH_SIZE, p=areas / areas.sum())
        slopes = directions[:, :2] / directions[:, 2:]
        extents = half_sizes + np.abs(slopes)[:, None] * half_depths[:, None]
        target_extents = extents[np.arange(_FLUX_BATCH_SIZE), targets]
        points = centres[targets] + target_extents * rng.uniform(-1, 1, slopes.shape) - slopes * z[targets, None]
        offsets = points[:, None] + slopes[:, None] * z[:, None] - centres
        crossing_count, weights = (np.abs(offsets) <= extents).all(axis=2).sum(axis=1), np.ones(_FLUX_BATCH_SIZE)
        if prior.max_zenith is None:  # an isotropic flux is proportional to the box's projected area, edges included
            weights = -directions[:, 2] * target_extents.prod(axis=1) / areas[targets]
            directions *= rng.choice([-1, 1], (_FLUX_BATCH_SIZE, 1))
        is_accepted = rng.random(_FLUX_BATCH_SIZE) * crossing_count < weights / weights.max()
        accepted.append(np.hstack([points, directions])[is_accepted])
    tracks = np.concatenate(accepted)[:count]
    return tracks[:, :2], tracks[:, 2:].copy()


def simulate_readings(calibration: PlateCalibration, photons: np.ndarray, stream: int) -> np.ndarray:
    """Draw readings for the expected `photons`. The calibration's own errors are drawn independently per event."""
    if calibration.spread.any() or calibration.scale_error.any():
        rng = np.random.default_rng([_SEED, stream, 1])
        plate_errors = calibration.scale_error * rng.standard_normal((len(photons), len(calibration.scale_error)))
        channel_errors = calibration.spread * rng.standard_normal(photons.shape) - calibration.spread**2 / 2
        photons = photons * np.exp(expand_to_channels(calibration.detector, plate_errors) + channel_errors)
    return sample_sipm_readings(calibration.sipms, photons, _SEED + stream, expected=True)


def expand_to_channels(detector: PlateDetector, values: np.ndarray) -> np.ndarray:
    """Repeat `values` (events, plates) for each of a plate's sensors, giving (events, channels)."""
    return np.repeat(values, [len(plate.sensors) for plate in detector.plates], axis=1)


def corrupt_light(photons: np.ndarray, stream: int) -> np.ndarray:
    """Light that no single particle produces: pile-up of two events, or wrong or missing light in some sensors."""
    rng = np.random.default_rng([_SEED, stream, 2])
    count, channel_count = photons.shape
    fault = rng.random((count, 1))
    # Pairs have a similar brightness, so that both events affect the sum.
    order = np.argsort(np.log(photons.sum(axis=1) + 1) + rng.standard_normal(count))
    pile_up = photons[order] + photons[np.roll(order, 1)]
    factors = np.exp(rng.uniform(0.2, 2, (count, 1)) * rng.standard_normal((count, channel_count)))
    is_faulty = np.arange(channel_count) == rng.integers(channel_count, size=(count, 1))
    factors = np.where(fault < 0.8, factors, np.where(is_faulty, factors * (rng.random((count, 1)) < 0.6), 1.0))
    return np.where(fault < 0.65, rng.permutation(pile_up), photons * factors)
