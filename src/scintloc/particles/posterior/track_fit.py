"""From a stack's readings to a fitted line, and to the inputs of the networks that set its error bars and flags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scintloc.detector.outline import compute_area
from scintloc.inference.position_mixture import COMPONENT_COUNT, OUTPUT_COUNT, PositionMixture
from scintloc.inference.sampler import Sampler, create_sampler
from scintloc.learning.serialisation import serialisable
from scintloc.particles.geometry import add_z, build_side_planes, create_cell_centres, create_grid, get_bounds
from scintloc.particles.posterior import track_sampler
from scintloc.particles.posterior.features import PlateEncoder, PlateFeatures
from scintloc.particles.posterior.networks import ClippedNetwork
from scintloc.particles.posterior.track_sampler import DARK, LIT, UNREAD, TrackModel, sample_tracks
from scintloc.particles.prior import EventPrior
from scintloc.particles.results import Status
from scintloc.response.plate_calibration import PlateCalibration

_SAMPLE_COUNT = 256
_GRID_SIZE = 160
_MIN_PRIOR_ZENITH = np.radians(1.0)
_MAX_LOG_CONTRAST = 20.0  # between a plate's light and the brightest plate's
_MAX_LOGIT = 12


class StackFeatures(NamedTuple):
    """The arrays are (events, plates)."""

    plates: dict[int, PlateFeatures]  # by index, for the plates that have an unmasked sensor
    states: np.ndarray
    log_light: np.ndarray
    saturated: np.ndarray
    all_saturated: np.ndarray

    @classmethod
    def from_readings(cls, encoders: Sequence[PlateEncoder | None], readings: np.ndarray) -> StackFeatures:
        shape = len(readings), len(encoders)
        stack = cls({}, np.full(shape, UNREAD, np.int8), np.zeros(shape, np.float32), *np.zeros((2, *shape), bool))
        for plate, encoder in enumerate(encoders):
            if encoder is not None:
                features = stack.plates[plate] = encoder.extract_features(readings)
                lit = features.status < Status.NO_SIGNAL
                stack.states[:, plate] = np.where(lit, LIT, np.where(features.status == Status.UNREAD, UNREAD, DARK))
                stack.log_light[:, plate] = features.log_light * lit
                stack.saturated[:, plate] = features.status == Status.SATURATED
                stack.all_saturated[:, plate] = features.all_saturated & lit
        return stack

    def build_plate_inputs(self, plate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The events in which `plate` is lit, their symmetry indices, and their inputs for the plate's network.

        The last input is the contrast with the brightest plate, which distinguishes a particle from its δ-rays.
        """
        rows, features = np.flatnonzero(self.states[:, plate] == LIT), self.plates[plate]
        contrast = np.minimum(self.log_light[rows].max(axis=1) - self.log_light[rows, plate], _MAX_LOG_CONTRAST)
        return rows, features.symmetry[rows], np.column_stack([features.values[rows], np.sqrt(contrast)])


class TrackFit(NamedTuple):
    """The results for the events that have a lit plate. Logarithms of energies are of the visible energy."""

    rows: np.ndarray  # the indices of those events
    tracks: np.ndarray  # the columns of `track_sampler`
    hit: np.ndarray  # (events, plates)
    log_deposit: np.ndarray
    log_let: np.ndarray
    plate_log_let: np.ndarray  # for each True of `hit`
    track_inputs: np.ndarray  # for the track's summary network
    plate_inputs: np.ndarray  # for the plates' summary network: a row for each True of `hit`


def create_track_model(calibration: PlateCalibration, prior: EventPrior) -> TrackModel:
    stack, plates, scales = calibration.detector, [], []
    for index, (plate, z, light_map) in enumerate(zip(stack.plates, stack.plate_z, calibration.maps, strict=True)):
        live, outline = ~calibration.masked[stack.channel_slices[index]], plate.outline
        points = np.vstack([create_cell_centres(outline, np.full(2, _GRID_SIZE)), create_grid(outline, 400)])
        depths = plate.thickness * np.array([-1, 0, 1]) / 3
        light = np.mean([light_map.at(add_z(points, depth)) @ live for depth in depths], axis=0)
        grid_light, interior_light = np.split(light * plate.scintillator.light_yield, [_GRID_SIZE**2])
        mean_light = max(interior_light.mean(), 1e-12)
        scales.append(1 / np.maximum(grid_light, 0.01 * mean_light))
        grid = *get_bounds(outline)[0], *(_GRID_SIZE / np.ptp(outline, axis=0))
        plates.append((z, plate.thickness / 2, compute_area(outline), 1 / mean_light, *grid))

    outlines = [*(plate.outline for plate in stack.plates), prior.get_target_region(stack)]
    sides, side_counts = build_side_planes(outlines), np.array(list(map(len, outlines)))
    # Each component of the Gaussian sum is a weight and the standard deviation of the slopes.
    if prior.max_zenith is None:
        min_cosine, components = -1.0, ((0.85, 0.7), (0.15, 2.5))
    else:
        max_zenith = max(prior.max_zenith, _MIN_PRIOR_ZENITH)
        min_cosine, components = np.cos(max_zenith), ((0.99, min(0.6 * max_zenith, 0.8)), (0.01, 2.0))
    corners, modes = sum(outlines, ()), np.zeros((len(components), 6, 4))
    for mode, (weight, slope) in zip(modes, components, strict=True):
        variance = np.ptp(corners, axis=0).max() ** 2 + (slope * np.abs(stack.plate_z).max()) ** 2
        mode[:4] = np.diag(np.repeat([variance, slope**2], 2))
        mode[4, :2], mode[5, 0] = get_bounds(corners).mean(axis=0), weight
    has_region = prior.region is not None
    outside_density = 1e-3 if has_region else 1.0 if prior.is_uniform_flux(stack) else 0.02
    grids = np.reshape(scales, (-1, _GRID_SIZE, _GRID_SIZE)).astype(np.float32)
    return TrackModel(np.array(plates), sides, side_counts, grids, min_cosine, outside_density, has_region, modes)


@serialisable("track-fitter", "model encoders networks")
class TrackFitter(NamedTuple):
    """A plate with no unmasked sensor has no encoder, and one that the prior's particles do not reach has no network.

    After its mixture, a plate's network gives three logits: that the particle itself crossed the plate, that it left
    another plate on its line dark, and that no single particle produced this light.
    """

    model: TrackModel
    encoders: list[PlateEncoder | None]
    networks: list[ClippedNetwork | None]

    def fit_tracks(
        self, readings: np.ndarray, sample_count: int = _SAMPLE_COUNT
    ) -> tuple[TrackFit, StackFeatures, Sampler]:
        """Fit the events that have a lit plate. The returned sampler holds the last event's samples."""
        features = StackFeatures.from_readings(self.encoders, readings)
        rows = np.flatnonzero((features.states == LIT).any(axis=1))
        mixtures, logits = self._run_plate_networks(features)
        states, log_light = features.states[rows], features.log_light[rows]
        mixtures, logits = mixtures[rows], logits[:, rows]
        lit, saturated = states == LIT, features.saturated[rows]
        crossed, stopped = np.ascontiguousarray(lit / (1 + np.exp(-logits[:2])))
        stop_probabilities = 1e-3 + 0.9 * (crossed * stopped).max(axis=1)
        tracks = np.zeros((len(rows), track_sampler.TRACK_COLUMN_COUNT))
        plate_means = np.zeros((*states.shape, track_sampler.PLATE_COLUMN_COUNT))
        sampler = create_sampler(4, sample_count, track_sampler.MAX_MODES)
        sample_tracks(self.model, sampler, states, mixtures, crossed, stop_probabilities, tracks, plate_means)

        probability, paths, paths_squared, scale, scale_squared, outlier = plate_means.transpose(2, 0, 1).copy()
        brightest = np.arange(lit.shape[1]) == np.where(lit, log_light, -np.inf).argmax(axis=1)[:, None]
        hit = (probability > 0.5) | brightest
        count, z, thickness = hit.sum(axis=1), self.model.plates[:, 0], 2 * self.model.plates[:, 1]
        # Where almost no sample crosses a plate, its path is regularised towards one thickness.
        path = (paths + 1e-4 * thickness) / (probability + 1e-4)
        path_error = np.sqrt(np.maximum(paths_squared / (probability + 1e-4) / path**2 - 1, 0) + 1e-5)
        scale_error = np.sqrt(np.maximum(scale_squared / (scale**2 + 1e-300) - 1, 0) + 1e-5)
        energy = np.exp(log_light.astype(float)) * scale
        deposit, total_path = energy.sum(axis=1), np.maximum(paths.sum(axis=1), 1e-2 * thickness.min())
        log_let, plate_log_let = np.log(deposit / total_path), np.log(energy / path + ~lit)
        fraction = energy / deposit[:, None]

        x, y, x_variance, y_variance = PositionMixture(*mixtures.transpose(2, 3, 0, 1)).compute_moments()
        line_x, line_y = (tracks[:, axis, None] + tracks[:, 2 + axis, None] * z for axis in (0, 1))
        residual = hit * np.log1p((line_x - x) ** 2 / (x_variance + 1e-9) + (line_y - y) ** 2 / (y_variance + 1e-9))
        contrast = hit * (plate_log_let - log_let[:, None])
        between_hits = np.logical_or.accumulate(hit, axis=1) & np.logical_or.accumulate(hit[:, ::-1], axis=1)[:, ::-1]
        cosine = 1 / np.sqrt(1 + tracks[:, 2] ** 2 + tracks[:, 3] ** 2)
        cone, radius, log_evidence, effective_size, _, dark_path, path_deviation = tracks[:, 4:].T
        common_inputs = [cosine, *np.log([count, effective_size, stop_probabilities, cone + 1e-6]), log_let]
        track_inputs = [
            np.log(radius + 1e-6),
            np.arcsinh(log_evidence / count),
            np.log(outlier.max(axis=1) + 1e-6),
            np.log(dark_path + 0.01),
            np.log(path_deviation / total_path + 1e-3),
            np.log(total_path * cosine / (hit @ thickness)),
            np.log((fraction * scale_error).sum(axis=1)),
            np.log((fraction * (1 - probability)).sum(axis=1) + 1e-3),
            np.log((fraction * contrast**2).sum(axis=1) + 1e-4),
            np.where(hit, plate_log_let, np.inf).min(axis=1) - log_let,
            contrast.max(axis=1),
            (fraction * saturated).sum(axis=1),
            (fraction * logits[2]).sum(axis=1),
            np.where(hit, logits[2], -_MAX_LOGIT).max(axis=1),
            residual.sum(axis=1) / count,
            residual.max(axis=1),
            (between_hits & (states == DARK)).any(axis=1),
            (states == UNREAD).mean(axis=1),
            *common_inputs,
        ]
        per_plate = [
            *np.log([path_error, scale_error, path * cosine[:, None] / thickness, scale + ~lit]),
            *(probability, log_light, contrast, residual, saturated, logits[1], hit * z / np.ptp(z)),
        ]
        plate_inputs = [*(column[hit] for column in per_plate), *np.repeat(common_inputs, count, axis=1)]
        inputs = (np.array(columns, np.float32).T for columns in (track_inputs, plate_inputs))
        return TrackFit(rows, tracks, hit, np.log(deposit), log_let, plate_log_let[hit], *inputs), features, sampler

    def _run_plate_networks(self, features: StackFeatures) -> tuple[np.ndarray, np.ndarray]:
        """Each lit plate's mixture (events, plates, 6, components) in mm, and its logits (3, events, plates)."""
        mixtures, logits = np.zeros((*features.states.shape, 6, COMPONENT_COUNT)), np.zeros((3, *features.states.shape))
        for plate, (encoder, network) in enumerate(zip(self.encoders, self.networks, strict=True)):
            if encoder and network:
                rows, symmetry, inputs = features.build_plate_inputs(plate)
                outputs = network.compute_outputs(inputs)
                mixtures[rows, plate] = np.transpose(encoder.decode_mixture(outputs.astype(float), symmetry), (2, 0, 1))
                logits[:, rows, plate] = outputs[OUTPUT_COUNT:].clip(-_MAX_LOGIT, _MAX_LOGIT)
        return mixtures, logits
