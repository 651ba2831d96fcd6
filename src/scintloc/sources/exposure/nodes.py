"""A fixed table of trial sources, spread over the prior. The best matches to an exposure are the optimiser's starts."""

import math
from typing import NamedTuple

import numpy as np

from scintloc.inference.mixture import StudentMixture, compute_squared_distance
from scintloc.inference.quasi_random import generate_quasi_random_points
from scintloc.response.xray import XrayResponse
from scintloc.runtime.errors import InputError
from scintloc.runtime.jit import inline
from scintloc.sources.exposure.coordinates import MAX_T, Domain, compute_levels
from scintloc.sources.exposure.density import Exposure, Pixels
from scintloc.sources.prior import is_outside_detector

_NODES_PER_STERADIAN, _LOG_DISTANCE_STEP, _BACKGROUND_LEVELS = 24, 0.35, 5
_MASK_REFINEMENT = 16  # more directions, for a detector with absorbers
_MAX_TABLE_SIZE = 20_000_000
_CHUNK_ROWS = 1024
_REFERENCE_RANK = 6
_LOG_TOTAL_WIDTH, _FRACTION_WIDTH = 0.45, 0.15  # typical differences between a mode and its nearest node
_F = np.float32


class Nodes(NamedTuple):
    points: np.ndarray  # (nodes, 4): u, v, ln R and t
    c_values: np.ndarray  # the third coordinate, if the strength is known
    signal_fractions: np.ndarray
    log_rates: np.ndarray  # ln of the counts per photon emitted, background included
    log_patterns: np.ndarray  # (nodes, pixels), float32: ln of each pixel's fraction of the counts
    spacing: np.ndarray  # between neighbours, along each axis of `points`
    prior_volume: float  # in u, v and ln R, outside the detector


def create_nodes(response: XrayResponse, domain: Domain, background: np.ndarray, ideal: bool) -> Nodes:
    """`background` is each pixel's fraction of the background. With `ideal`, no node has any."""
    solid_angle, log_span = math.pi * domain.max_radius_squared, domain.max_log_distance - domain.min_log_distance
    layers = max(log_span / _LOG_DISTANCE_STEP, 1) * (1 if ideal else _BACKGROUND_LEVELS)
    directions = max(solid_angle * _NODES_PER_STERADIAN, 16) * (_MASK_REFINEMENT if response.detector.absorbers else 1)
    count = int(min(directions * layers, _MAX_TABLE_SIZE / len(background)))

    cube = generate_quasi_random_points(count, 4)
    square, angle = domain.max_radius_squared * cube[:, 0], 2 * math.pi * cube[:, 1]
    u, v = np.sqrt(square) * [np.cos(angle), np.sin(angle)]
    log_distance, scale = domain.min_log_distance + log_span * cube[:, 2], np.sqrt(1 - square / 4)
    t = np.zeros(count) if ideal else 0.05 + 0.6 * MAX_T * cube[:, 3] ** 1.5
    positions = np.exp(log_distance)[:, None] * np.column_stack([u * scale, v * scale, square / 2 - 1])
    is_outside = is_outside_detector(response.detector, positions)
    if not is_outside.any():
        raise InputError("the range of distances and directions lies inside the detector")
    points, positions = np.column_stack([u, v, log_distance, t])[is_outside], positions[is_outside]
    fractions = np.cosh(points[:, 3]) ** -2.0

    log_patterns, log_rates = np.empty((len(points), len(background)), _F), np.empty(len(points))
    for start in range(0, len(points), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        signal = response.expected(positions[rows])
        rates = (signal.sum(axis=1) + 1e-300) / fractions[rows]
        patterns = signal / rates[:, None] + np.outer(1 - fractions[rows], background)
        log_patterns[rows], log_rates[rows] = np.log(patterns.astype(_F) + 1e-30), np.log(rates)
    angular_spacing = math.sqrt(solid_angle * layers / count)
    return Nodes(
        points,
        compute_levels(domain, positions) + 0.5 * np.log(fractions),
        fractions,
        log_rates,
        log_patterns,
        np.array([angular_spacing, angular_spacing, _LOG_DISTANCE_STEP, 0.5]),
        solid_angle * log_span * len(points) / count,
    )


@inline
def score_nodes(nodes: Nodes, exposure: Exposure, pixels: Pixels, scale_error: float, scores: np.ndarray) -> None:
    """Fill `scores` with each node's approximate log likelihood. Nodes whose total count is far off get −∞."""
    total = exposure.total
    log_rate = rate_weight = fraction = fraction_weight = 0.0
    if exposure.has_strength:
        log_rate = math.log(total) - exposure.log_emitted
        rate_weight = 0.5 / (_LOG_TOTAL_WIDTH**2 + scale_error**2 + 1.0 / total)
    if exposure.background_rate > 0.0:
        fraction = max(1.0 - exposure.background_shape / (exposure.background_rate * total), 0.0)
        fraction_weight = 0.5 / (_FRACTION_WIDTH**2 + 1.0 / total + 1.0 / exposure.background_shape)
    min_penalty, offset = math.inf, 0.0
    for node in range(len(scores)):
        penalty = rate_weight * (nodes.log_rates[node] - log_rate) ** 2
        scores[node] = penalty + fraction_weight * (nodes.signal_fractions[node] - fraction) ** 2
        min_penalty = min(min_penalty, scores[node])
    for pixel in range(len(pixels.counts)):
        offset += pixels.counts[pixel] * math.log(pixels.inverse_counts[pixel] * exposure.effective_total)
    for node in range(len(scores)):
        if scores[node] > min_penalty + 3.0:
            scores[node] = -math.inf
            continue
        log_likelihood = _F(0.0)
        for pixel in range(len(pixels.counts)):
            log_likelihood += pixels.counts[pixel] * nodes.log_patterns[node, pixel]
        scores[node] = log_likelihood + offset - scores[node] + min_penalty


@inline
def load_best_node(nodes: Nodes, scores: np.ndarray, has_strength: bool, point: np.ndarray) -> int:
    """Fill `point` with the coordinates of the node with the highest score, and return its index."""
    best = 0
    for node in range(len(scores)):
        if scores[node] > scores[best]:
            best = node
    for axis in range(len(point)):
        point[axis] = nodes.c_values[best] if has_strength and axis == 2 else nodes.points[best, axis]
    return best


@inline
def choose_min_score(scores: np.ndarray, mode_log_likelihood: float) -> float:
    """The score below which a node is not used as a start, from the first mode's pattern log likelihood.

    The best node may be unusually close to its mode. The next few show how far below a mode its nodes can score.
    """
    reference = math.inf
    for _ in range(_REFERENCE_RANK):
        next_score = -math.inf
        for node in range(len(scores)):
            if next_score < scores[node] < reference:
                next_score = scores[node]
        reference = next_score if next_score > -math.inf else reference
    return reference - 5.0 - 1.5 * max(mode_log_likelihood - reference, 0.0)


@inline
def discard_nearby_nodes(
    nodes: Nodes, scores: np.ndarray, min_score: float, start: int, proposal: StudentMixture, component: int,
    has_strength: bool, point: np.ndarray,
) -> None:  # fmt: skip
    """Discard the nodes that would lead to the last mode: the neighbours of `start`, and those within `component`.

    `point` is overwritten.
    """
    for node in range(len(scores)):
        if scores[node] > min_score:
            separation = 0.0
            for axis in range(len(point)):
                point[axis] = nodes.points[node, axis]
                separation += ((point[axis] - nodes.points[start, axis]) / nodes.spacing[axis]) ** 2
            if has_strength:  # ignore the mismatch in the total count, as the scores mostly do
                point[2] = proposal.centres[component, 2]
            if separation < 4.0 or compute_squared_distance(proposal, component, point) < 16.0:
                scores[node] = -math.inf
