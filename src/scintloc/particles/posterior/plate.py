"""The posterior of a hit's position, deposit and LET in a single plate."""

import math
from dataclasses import dataclass

import numpy as np

from scintloc.detector.outline import Polygon
from scintloc.inference.position_mixture import PositionMixture
from scintloc.learning.network import Network
from scintloc.learning.numpy_backend import run_network
from scintloc.learning.serialisation import serialisable
from scintloc.particles.geometry import draw_points, is_inside
from scintloc.particles.posterior.energy_loss import compute_intervals
from scintloc.particles.posterior.features import PlateEncoder, PlateFeatures
from scintloc.particles.posterior.networks import LOG_LIGHT_MARGIN, ClippedNetwork
from scintloc.particles.results import HIT_COLUMNS, Status, select_status

# The summary network's outputs
RADIUS, DEPOSIT, LET, POOR_FIT, OUTSIDE_PRIOR = 0, slice(1, 4), slice(4, 7), 7, 8

_LOG_FRACTION_MARGIN = 1.0  # how far ln(a sensor's fraction) may be outside the range of the simulated events


def build_summary_inputs(
    encoder: PlateEncoder, position_network: ClippedNetwork, features: PlateFeatures
) -> tuple[np.ndarray, ...]:
    """The summary network's inputs, then the posterior's mean (2, events) and its radial rms, in mm."""
    clipped = np.clip(features.values, *position_network.limits)
    mixture = PositionMixture.from_outputs(run_network(position_network.network, clipped))
    x, y, x_variance, y_variance = mixture.compute_moments()
    x, y = x.clip(-1, 1), y.clip(-1, 1)
    matrices, (x_scale, y_scale) = encoder.matrices[:, :, features.symmetry], np.diag(encoder.matrices[:, :, 0])
    inputs = np.vstack([clipped.T, x, y, 0.5 * np.log(x_variance), 0.5 * np.log(y_variance)]).T
    mean = matrices[:, 0] * x + matrices[:, 1] * y + encoder.centre[:, None].astype(np.float32)
    return inputs, mean, np.sqrt(x_scale**2 * x_variance + y_scale**2 * y_variance)


@serialisable("plate-solver", "encoder position summary quenching prior_radius")
@dataclass(frozen=True, eq=False)
class PlateSolver:
    """The position is the posterior's mean. The radius includes a second mode if that is probable enough."""

    encoder: PlateEncoder
    position_network: ClippedNetwork
    summary_network: Network
    quenching: np.ndarray
    prior_radius: float  # contains 90% of the prior's region

    block_size = 16_384
    columns = (*HIT_COLUMNS, "photoelectrons")

    def solve_events(self, readings: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fill `values` (columns, events). Return the statuses, and whether each event contradicts the prior."""
        encoder, features = self.encoder, self.encoder.extract_features(readings)
        inputs, values[:2], rms = build_summary_inputs(encoder, self.position_network, features)
        outputs, saturated = run_network(self.summary_network, inputs), features.all_saturated
        values[2] = np.minimum(rms * np.exp(outputs[RADIUS].clip(-3, 3)), 2 * np.linalg.norm(encoder.matrices[..., 0]))
        values[:3, saturated] = np.append(encoder.centre, self.prior_radius)[:, None]
        log_deposit, log_let = outputs[DEPOSIT] + features.log_light, outputs[LET] + features.log_light
        values[3:6], unbounded = compute_intervals(log_deposit, log_let[0], self.quenching, saturated)
        values[6:9], _ = compute_intervals(log_let, log_let[0], self.quenching, saturated)
        values[9] = features.photoelectrons
        has_signal = features.status < Status.NO_SIGNAL
        values[:, ~has_signal] = np.nan

        excess = np.abs(features.values - inputs[:, : features.values.shape[1]])  # the amount clipped
        unexpected, outside = excess[:, -1] > LOG_LIGHT_MARGIN, outputs[OUTSIDE_PRIOR] > 0
        poor_fit = (outputs[POOR_FIT] > 0) | (excess[:, : len(encoder.channels)].max(axis=1) > _LOG_FRACTION_MARGIN)
        conditions = {
            Status.UNEXPECTED_LIGHT: unexpected,
            Status.AT_THE_EDGE_OF_THE_RANGE: outside & (outputs[OUTSIDE_PRIOR] > outputs[POOR_FIT]),
            Status.POOR_FIT: poor_fit,
            Status.LOWER_LIMIT: unbounded,
        }
        contradicts_prior = (unexpected | outside | (excess[:, -1] > 0) & poor_fit) & has_signal
        return np.maximum(features.status, select_status(conditions)), contradicts_prior

    def draw_positions(self, readings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One position in mm from the mixture of each event of `readings`, as (events, 2)."""
        features = self.encoder.extract_features(readings)
        outputs = self.position_network.compute_outputs(features.values)
        return self.encoder.decode_mixture(outputs, features.symmetry).draw_points(rng).T

    def draw_samples(
        self, readings: np.ndarray, region: Polygon, count: int, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], float]:
        """Up to `count` samples in `region` for one event (1, channels), by column. The log evidence is NaN."""
        points = self.draw_positions(np.repeat(readings, count, axis=0), rng)
        points = points[is_inside(region, points)]
        if not len(points) or self.encoder.extract_features(readings).all_saturated[0]:
            points = draw_points(region, count, rng)
        return {"x_mm": points[:, 0], "y_mm": points[:, 1], "weight": np.ones(len(points))}, math.nan
