"""Charged particles in a plate or a stack, with one output row per event."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.loading import load_kind
from scintloc.detector.plate import PlateDetector
from scintloc.io.coordinates import to_spherical
from scintloc.options.base import accept_options, option
from scintloc.options.common import DetectorArgument
from scintloc.options.simulate import BeamOptions, PlateSimulationOptions
from scintloc.physics.sipm import Sipms
from scintloc.response.light_map import PackedLightMaps, load_packed_light_maps
from scintloc.runtime.errors import InputError
from scintloc.simulation.beams import Beam, create_beam
from scintloc.simulation.job import Job
from scintloc.simulation.track_table import read_tracks
from scintloc.simulation.tracks import Tracks, TransportResult, trace_track_light, transport_tracks
from scintloc.transport.optics import Driver, Fates, trace_on_cpu
from scintloc.transport.sipm_readout import sample_sipm_readings

LIGHT_MODES = ("map", "trace", "off")
MAX_EVENTS = 10**11
_TRUTH_DECIMALS = 9  # rounding makes the truth of an input track equal to the input
_MUONS_PER_BATCH = 200_000
_VALUES_PER_BATCH = 4_000_000
_CPU_BATCHES_PER_GPU_BATCH = 20


@dataclass(frozen=True, eq=False)
class ParticleJob(Job):
    detector: PlateDetector
    beam: Beam
    events: int
    light: str
    beam_settings: dict[str, Any]  # the options that reproduce `beam`
    driver: Driver = trace_on_cpu

    @property
    def item_count(self) -> int:
        return self.events

    @property
    def batch_size(self) -> int:
        # An event's cost, in units of a muon through one plate. δ-rays and photons scale with the squared charge.
        squared_charge = self.beam.mean_squared_charge
        cost = len(self.detector.plates) * (500 * squared_charge if self.light == "trace" else 1 + squared_charge / 8)
        size = max(1, int(min(_MUONS_PER_BATCH / cost, _VALUES_PER_BATCH / self.detector.channel_count)))
        return size if self.driver is trace_on_cpu else _CPU_BATCHES_PER_GPU_BATCH * size

    def get_settings(self) -> dict[str, Any]:
        return {**self.beam_settings, "events": self.events, "light": self.light}

    def prepare(self) -> None:
        transport_tracks(self.detector, self.beam.species, self.generate_tracks(0, 1), self.seed, 0, self.maps)

    def move_to_gpu(self) -> Job:
        if self.light != "trace":
            raise InputError(f"for plates the GPU only traces light, so --light {self.light} would leave it idle")
        from scintloc.transport.optical.cuda import trace_on_gpu

        return replace(self, driver=trace_on_gpu)

    def __getstate__(self) -> dict[str, Any]:
        """A remote worker reads the maps from its own cache."""
        return {name: value for name, value in vars(self).items() if name != "maps"}

    @cached_property
    def maps(self) -> PackedLightMaps | None:
        return load_packed_light_maps(self.detector) if self.light == "map" else None

    def generate_tracks(self, start: int, stop: int) -> Tracks:
        """The primaries, which are the same for both engines."""
        return self.beam.generate_tracks(self.detector, self.seed, start, stop)

    def transport_events(self, start: int, stop: int) -> TransportResult:
        """The events before the sensors' electronics."""
        return self._transport_tracks(self.generate_tracks(start, stop), start)[0]

    def _transport_tracks(self, tracks: Tracks, start: int) -> tuple[TransportResult, Fates | None]:
        if self.light == "trace":
            return trace_track_light(self.detector, self.beam.species, tracks, self.seed, start, self.driver)
        return transport_tracks(self.detector, self.beam.species, tracks, self.seed, start, self.maps), None

    def simulate_items(self, start: int, stop: int) -> pd.DataFrame:
        tracks = self.generate_tracks(start, stop)
        result, fates = self._transport_tracks(tracks, start)
        table = self.build_table(start, tracks, result)
        return table.assign(**{f"true_photons_{fate}": n for fate, n in fates._asdict().items()}) if fates else table

    def build_table(self, start: int, tracks: Tracks, result: TransportResult) -> pd.DataFrame:
        """The output rows from item `start` on, with the electronics applied to the photons that enter the sensors."""
        columns, species = _compute_track_truth(tracks), self.beam.species
        if self.beam.mix.is_variable:
            columns["true_charge"] = np.array([particle.charge for particle in species])[tracks.species]
            columns["true_nucleons"] = np.array([particle.nucleons for particle in species])[tracks.species]
            columns["true_energy_mev"] = tracks.energy
        columns |= {"true_deposit_mev": result.deposit.sum(axis=1), "true_path_mm": result.path.sum(axis=1)}
        if self.detector.measures_tracks:
            for plate, prefix in enumerate(self.detector.plate_prefixes):
                columns[f"true_{prefix}deposit_mev"] = result.deposit[:, plate]
                columns[f"true_{prefix}path_mm"] = result.path[:, plate]
        if self.light != "off":
            sipms = Sipms.from_electronics(self.detector.channel_electronics)
            readings = sample_sipm_readings(sipms, result.photons, self.seed, start, expected=self.light == "map")
            are_integers = np.isfinite(sipms.adc_max) | (
                (sipms.gain % 1 == 0) & (sipms.pedestal % 1 == 0) & (sipms.noise == 0)
            )
            for name, reading, is_integer in zip(self.detector.channel_names, readings.T, are_integers, strict=True):
                columns[name] = reading.astype(np.int64 if is_integer else float)
        return pd.DataFrame(columns)


def _compute_track_truth(tracks: Tracks) -> dict[str, np.ndarray]:
    """Each primary's initial direction, and its intersection with z = 0, which is NaN for a horizontal track."""
    (x, y, z), (ux, uy, uz) = tracks.start.T, tracks.direction.T
    t = -z / np.where(np.abs(uz) > 1e-12, uz, np.nan)
    _, theta, phi = to_spherical(ux + 0.0, uy + 0.0, uz)  # adding zero converts −0 to 0, so that φ is 0 on the axis
    truth = {"x_mm": x + t * ux, "y_mm": y + t * uy, "theta_deg": np.degrees(theta), "phi_deg": np.degrees(phi)}
    return {f"true_{name}": values.round(_TRUTH_DECIMALS) + 0.0 for name, values in truth.items()}


class ParticleJobOptions(PlateSimulationOptions, DetectorArgument):
    light: str = option("Sample light from a map, trace it, or omit it: map, trace or off.", default="map")
    seed: int = option("The seed of the random streams.", default=0)


@accept_options(ParticleJobOptions)
def create_particle_job(options: ParticleJobOptions) -> ParticleJob:
    """Validate the beam and create the job. With `tracks`, `events` selects the table's first rows."""
    detector = load_kind(options.detector, PlateDetector, "simulating charged particles")  # type: ignore[type-abstract]
    light, events = options.light.strip().lower(), options.events
    if light not in LIGHT_MODES:
        raise InputError(f"light must be one of {', '.join(LIGHT_MODES)}, not {light!r}")
    if events is not None and not (isinstance(events, Real) and 1 <= events <= MAX_EVENTS and events == int(events)):
        raise InputError(f"events must be a whole number from 1 to {MAX_EVENTS:.0e}, not {events}")
    if options.tracks is not None:
        if (options.beam, options.max_zenith, options.region) != (None, None, None):
            raise InputError("a table of tracks is the beam: give no beam, maximum zenith angle or region with it")
        table = read_tracks(options.tracks, options.particle, options.energy)
        if events is not None and events > len(table.energy):
            raise InputError(f"{int(events):,} events were requested, but the table has {len(table.energy):,} tracks")
        settings = {"tracks": table.to_columns()}
        return ParticleJob(detector, options.seed, table, int(events or len(table.energy)), light, settings)
    beam = create_beam(detector, options.beam, options.particle, options.energy, options.max_zenith, options.region)
    if events is None:
        raise InputError("give the number of events to simulate")
    return ParticleJob(detector, options.seed, beam, int(events), light, options.get_non_defaults(BeamOptions))
