"""The networks' inputs for one plate: the logarithms of each sensor's fraction of the light, and of the total.

A symmetric plate's events are first mapped into one canonical sector, so that each simulated event trains all sectors.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scintloc.detector.outline import Polygon
from scintloc.inference.position_mixture import PositionMixture
from scintloc.learning.dataset import Dataset
from scintloc.learning.serialisation import serialisable
from scintloc.particles.geometry import add_z, build_xy_matrix, create_grid, get_bounds, get_sensor_centres
from scintloc.particles.readings import compute_noise_photons, compute_saturation_level, convert_readings
from scintloc.physics.sipm import Sipms
from scintloc.response.plate_calibration import PlateCalibration
from scintloc.response.plate_symmetry import find_symmetries

_SECTOR_AXIS = (0.92, 0.38)  # on no mirror axis
_MAX_READING = 1e20  # above any real reading, and safe in single precision
_SYMMETRY_TOLERANCE = 2e-3


@dataclass(frozen=True, eq=False)
class PlateFeatures(Dataset):
    values: np.ndarray  # (events, features). The last column is `log_light`
    log_light: np.ndarray
    symmetry: np.ndarray  # the index of the symmetry that maps each event into the sector
    status: np.ndarray
    all_saturated: np.ndarray
    photoelectrons: np.ndarray  # in all sensors


@serialisable("plate-encoder", "channels electronics permutations scores matrices centre")
class PlateEncoder(NamedTuple):
    """Converts between a plate's readings and positions, and the networks' features and coordinates."""

    channels: np.ndarray  # the detector's channels that belong to this plate and are not masked
    electronics: np.ndarray  # their `Sipms`, as (fields, sensors)
    permutations: np.ndarray  # (symmetries, sensors): the sensor that is mapped to each index
    scores: np.ndarray  # (symmetries, sensors): an event uses the symmetry with the highest light-weighted score
    matrices: np.ndarray  # (2, 2, symmetries): from the networks' coordinates, which span −1 to 1, to mm
    centre: np.ndarray

    def extract_features(self, readings: np.ndarray) -> PlateFeatures:
        """`readings` is (events, channels), for the whole detector."""
        sipms = Sipms(*self.electronics)
        # With the events along the contiguous axis, NumPy's inner loops are long.
        readings = np.minimum(readings[:, self.channels], _MAX_READING, order="F")
        photons, status = convert_readings(sipms, readings)
        light = (photons + (2 / sipms.efficiency + compute_noise_photons(sipms))).T.astype(np.float32, order="C")
        # Products of float32 values are exact in float64, so a tie is broken in the same way for any batch size.
        total, symmetry = light.sum(axis=0), (self.scores.astype(float) @ light).argmax(axis=0)
        indices = self.permutations.T[:, symmetry] * len(symmetry) + np.arange(len(symmetry))
        saturation = compute_saturation_level(sipms)
        saturated, log_light = (readings >= saturation).T, np.log(total)
        rows = [np.log(light / total).take(indices)]
        if np.isfinite(saturation).any():
            rows.append(saturated.take(indices))
        values = np.vstack([*rows, log_light], dtype=np.float32).T
        return PlateFeatures(values, log_light, symmetry, status, saturated.all(axis=0), photons @ sipms.efficiency)

    def encode_positions(self, points: np.ndarray, symmetry: np.ndarray) -> np.ndarray:
        """Convert `points` (events, 2) in mm to the networks' coordinates (2, events)."""
        inverses = np.linalg.inv(self.matrices.transpose(2, 0, 1))
        return np.einsum("nab,nb->an", inverses[symmetry], points - self.centre).astype(np.float32, order="C")

    def decode_mixture(self, outputs: np.ndarray, symmetry: np.ndarray) -> PositionMixture:
        """Convert a position network's outputs to a mixture in mm."""
        return PositionMixture.from_outputs(outputs).transform_positions(self.matrices[:, :, symmetry], self.centre)


def create_encoder(calibration: PlateCalibration, plate_index: int, region: Polygon) -> PlateEncoder:
    """The encoder uses the plate's symmetries that preserve `region`, the calibrated map and the electronics."""
    plate, light_map = calibration.detector.plates[plate_index], calibration.maps[plate_index]
    plate_channels = calibration.detector.channel_slices[plate_index]
    live = np.flatnonzero(~calibration.masked[plate_channels])
    electronics = np.array(calibration.sipms)[:, plate_channels][:, live]
    sipms, centre, half_size = Sipms(*electronics), get_bounds(region).mean(axis=0), np.ptp(region, axis=0) / 2
    corners, probes = np.array(region) - centre, create_grid(region, 40) - centre
    probe_light = light_map.at(add_z(probes + centre))
    cells = np.minimum((compute_saturation_level(sipms) - sipms.pedestal) / sipms.gain, 1e30)
    properties = np.log([compute_noise_photons(sipms) + 1, sipms.efficiency, cells])
    permutations, scores = [], []
    matrices: list[np.ndarray] = []
    for symmetry in find_symmetries(plate):
        matrix, sources = build_xy_matrix(symmetry), np.argsort(symmetry.sensors)[live]
        if set(sources) != set(live) or any(np.array_equal(matrix * half_size, other) for other in matrices):
            continue
        permutation, mapped_light = np.searchsorted(live, sources), light_map.at(add_z(probes @ matrix + centre))
        if (
            np.abs((corners @ matrix)[:, None] - corners).max(axis=2).min(axis=1).max() < _SYMMETRY_TOLERANCE
            and np.allclose(mapped_light[:, live], probe_light[:, sources], _SYMMETRY_TOLERANCE, 0)
            and np.allclose(properties[:, permutation], properties, 0, 0.1)
        ):
            permutations.append(permutation)
            scores.append((get_sensor_centres(plate)[live] - centre) @ matrix @ _SECTOR_AXIS)
            matrices.append(matrix * half_size)
    tables = np.array(permutations), np.array(scores, np.float32), np.dstack(matrices).astype(np.float32)
    return PlateEncoder(live + plate_channels.start, electronics, *tables, centre)
