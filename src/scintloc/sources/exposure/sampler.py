"""The kernel that samples and summarises the posterior of each exposure in a batch."""

import math
from typing import Any, NamedTuple

import numpy as np

from scintloc.inference.mixture import BLOCK_SIZE, compute_squared_distance
from scintloc.inference.quantiles import bisect_weighted_quantile, find_weighted_range
from scintloc.inference.sampler import (
    Sampler,
    SamplerSettings,
    add_component,
    choose_sample_count,
    create_sampler,
    get_component_count,
    reset_sampler,
    update_weights,
)
from scintloc.response.xray_tables.lookup import Lookup
from scintloc.runtime.jit import device, inline, kernel
from scintloc.sources.exposure.coordinates import Domain, decode_point
from scintloc.sources.exposure.density import (
    Exposure,
    Inputs,
    Pixels,
    Readout,
    compute_fit_p_value,
    create_exposure,
    create_pixels,
    evaluate_source,
    load_counts,
)
from scintloc.sources.exposure.nodes import (
    Nodes,
    choose_min_score,
    discard_nearby_nodes,
    load_best_node,
    score_nodes,
)
from scintloc.sources.exposure.scoring import DISTANCE_BOUND, RADIUS_BOUND, Scoring, create_scoring, find_mode

_MAX_STARTS, _MAX_FAILED_STARTS = 64, 8  # in all, and consecutive starts that reach no new mode
_MAX_MODE_DEPTH = 12.0  # in log density, below the highest mode
_INITIAL_RESPONSE_ERROR = 0.01  # the real one depends on the position, so the first fit assumes a large one
_BISECTION_COUNT = 16


class Tables(NamedTuple):
    """What all exposures and threads have in common."""

    lookup: Lookup
    readout: Readout
    domain: Domain
    nodes: Nodes


class Samples(NamedTuple):
    """The source at each of the sampler's points."""

    directions: np.ndarray  # (3, capacity)
    log_distances: np.ndarray
    log_rates: np.ndarray  # ln of the signal per photon emitted
    signal_fractions: np.ndarray


class Workspace(NamedTuple):
    """One thread's buffers."""

    pixels: Pixels
    scoring: Scoring
    sampler: Sampler
    samples: Samples
    node_scores: np.ndarray


class Summary(NamedTuple):
    """One exposure's result. In Python, each field is an array with a row per exposure."""

    ux: Any
    uy: Any
    uz: Any
    cone: Any  # the half-angle about the direction that contains 90%, in radians
    r_low: Any
    r: Any
    r_high: Any
    signal_fraction: Any
    log_emitted: Any
    p_value: Any
    effective_size: Any
    blocked_gain: Any  # in log density, if the prior's ranges of direction and distance were removed
    log_integral: Any  # of the density that `evaluate_source` returns
    response_error: Any  # at the first mode


def create_workspace(tables: Tables, background: np.ndarray, dimensions: int, capacity: int) -> Workspace:
    return Workspace(
        create_pixels(background),
        create_scoring(tables.domain, dimensions, len(background)),
        create_sampler(dimensions, capacity),
        Samples(np.empty((3, capacity)), *np.empty((3, capacity))),
        np.empty(len(tables.nodes.points)),
    )


@inline
def _load_sample(points: np.ndarray, index: int, point: np.ndarray) -> None:
    for axis in range(len(point)):
        point[axis] = points[axis, index]


@device
def _draw_samples(
    lookup: Lookup, domain: Domain, exposure: Exposure, pixels: Pixels, sampler: Sampler, samples: Samples,
    point: np.ndarray, precision: np.ndarray, count: int,
) -> None:  # fmt: skip
    """Add a proposal component at `point`, which is then overwritten, and evaluate its `count` samples."""
    start = add_component(sampler, point, precision, count)
    points, log_densities = sampler.points, sampler.log_densities
    directions, log_distances, log_rates, signal_fractions = samples
    for index in range(start, start + count):
        _load_sample(points, index, point)
        source = decode_point(domain, exposure.has_strength, point)
        log_density, log_rate = -math.inf, 0.0
        if source.is_allowed:
            log_density, _, log_rate, _ = evaluate_source(lookup, exposure, pixels, source)
        log_densities[index], log_rates[index] = log_density, log_rate
        log_distances[index], signal_fractions[index] = source.log_distance, source.signal_fraction
        inverse_distance = 1.0 / math.sqrt(source.x**2 + source.y**2 + source.z**2 + 1e-300)
        directions[0, index], directions[1, index] = source.x * inverse_distance, source.y * inverse_distance
        directions[2, index] = source.z * inverse_distance


@inline
def _span_all_directions(
    exposure: Exposure, prior_precision: np.ndarray, point: np.ndarray, precision: np.ndarray
) -> None:
    """Fill `point` and `precision` with a component as wide as the prior."""
    point[0] = point[1] = 0.0
    for i in range(len(point)):
        for j in range(len(point)):
            precision[i, j] = prior_precision[i] if i == j else 0.0
    if exposure.has_strength:
        point[2] = 0.5 * (exposure.log_emitted - math.log(exposure.total))
        precision[2, 2] += 2.0 / (1.0 / exposure.total + 1.0 / exposure.signal_shape + 0.01)


@inline
def _sample_modes(
    lookup: Lookup, domain: Domain, exposure: Exposure, pixels: Pixels, sampler: Sampler, samples: Samples,
    scoring: Scoring, nodes: Nodes, scores: np.ndarray, min_score: float, node: int,
) -> None:  # fmt: skip
    """Start the proposal with a component per mode. `scoring.point` is near the first, which was reached from `node`.

    The search for the others starts from each remaining node above `min_score`, best first.
    """
    point, precision, proposal = scoring.point, scoring.model.information, sampler.proposal
    highest, failure_count = -math.inf, 0
    reset_sampler(sampler)
    for start_index in range(_MAX_STARTS):
        damping, tolerance = (1.0, 0.05) if start_index == 0 else (4.0, 0.5)
        value = find_mode(lookup, domain, exposure, pixels, scoring, damping, tolerance)
        is_new = start_index == 0 or value > highest - _MAX_MODE_DEPTH
        for component in range(get_component_count(sampler)):
            is_new &= compute_squared_distance(proposal, component, point) > 3.0
        if is_new:
            count = BLOCK_SIZE * (4 if value > highest + 2.0 and start_index < 8 else 1)
            _draw_samples(lookup, domain, exposure, pixels, sampler, samples, point, precision, count)
        highest, failure_count = max(highest, value), 0 if is_new else failure_count + 1
        scores[node], last = -math.inf, get_component_count(sampler) - 1
        discard_nearby_nodes(nodes, scores, min_score, node, proposal, last, exposure.has_strength, point)
        node = load_best_node(nodes, scores, exposure.has_strength, point)
        if scores[node] <= min_score or failure_count == _MAX_FAILED_STARTS:
            return
    # There are too many modes to list, as with a mask and few counts.
    _span_all_directions(exposure, scoring.prior_precision, point, precision)
    _draw_samples(lookup, domain, exposure, pixels, sampler, samples, point, precision, 64 * BLOCK_SIZE)


@inline
def _find_median_direction(
    directions: np.ndarray, weights: np.ndarray, chords: np.ndarray
) -> tuple[float, float, float]:
    """The direction with the lowest mean error, by Weiszfeld's iteration from the mean. Fills `chords` from it."""
    x = y = z = 0.0
    softening = 1e30
    for _ in range(4):
        sum_x = sum_y = sum_z = mean_chord = 0.0
        for n in range(len(weights)):
            square = (directions[0, n] - x) ** 2 + (directions[1, n] - y) ** 2 + (directions[2, n] - z) ** 2
            weight = weights[n] / math.sqrt(square + softening)
            sum_x += weight * directions[0, n]
            sum_y += weight * directions[1, n]
            sum_z += weight * directions[2, n]
        length = math.sqrt(sum_x * sum_x + sum_y * sum_y + sum_z * sum_z) + 1e-300
        x, y, z = sum_x / length, sum_y / length, sum_z / length
        for n in range(len(weights)):
            chords[n] = math.sqrt(
                (directions[0, n] - x) ** 2 + (directions[1, n] - y) ** 2 + (directions[2, n] - z) ** 2
            )
            mean_chord += weights[n] * chords[n]
        softening = 0.25 * mean_chord * mean_chord + 1e-30
    return x, y, z


@device
def _compute_quantile(values: np.ndarray, weights: np.ndarray, probability: float) -> float:
    low, high = find_weighted_range(values, weights)
    return bisect_weighted_quantile(values, weights, probability, low, high, _BISECTION_COUNT)


@kernel
def sample_exposures(
    lookup: Lookup, readout: Readout, domain: Domain, nodes: Nodes, pixels: Pixels, scoring: Scoring, sampler: Sampler,
    samples: Samples, scores: np.ndarray, settings: SamplerSettings, inputs: Inputs, out: np.ndarray,
) -> None:  # fmt: skip
    """Fill each row of `out` with a `Summary`. A row is left unchanged if it has no counts or no valid sample.

    The first arguments are the fields of `Tables` and `Workspace`: passing those whole triples the compilation
    time. The last exposure's samples remain in `sampler` and `samples`, and its best fit in `pixels`.
    """
    point, precision, blocked_gains = scoring.point, scoring.model.information, scoring.model.blocked_gains
    points, all_weights, chords = sampler.points, sampler.weights, sampler.scratch[0]
    directions, log_distances, log_rates, signal_fractions = samples
    for row in range(len(out)):
        counts, exposure = inputs.counts[row], create_exposure(readout, inputs, row, _INITIAL_RESPONSE_ERROR)
        if exposure.total <= 0.0:
            continue

        # Fit from the best node, to get the response's error near the source. The nodes' patterns have no pedestal.
        load_counts(readout, counts, exposure.count_weight, 0.0, pixels)
        score_nodes(nodes, exposure, pixels, inputs.scale_error[row], scores)
        load_counts(readout, counts, exposure.count_weight, exposure.pedestal, pixels)
        node = load_best_node(nodes, scores, exposure.has_strength, point)
        find_mode(lookup, domain, exposure, pixels, scoring, 1.0, 0.05)
        first_fit = evaluate_source(lookup, exposure, pixels, decode_point(domain, exposure.has_strength, point))
        exposure = create_exposure(readout, inputs, row, first_fit.response_error)

        # Sample every mode, and then refine the proposal where the weights are largest.
        min_score = choose_min_score(scores, first_fit.pattern_log_likelihood)
        _sample_modes(lookup, domain, exposure, pixels, sampler, samples, scoring, nodes, scores, min_score, node)
        while True:
            diagnostics = update_weights(sampler)
            count = choose_sample_count(diagnostics, settings)
            if count == 0:
                break
            _load_sample(points, diagnostics.heaviest_index, point)
            find_mode(lookup, domain, exposure, pixels, scoring, 4.0, 4.0)
            _draw_samples(lookup, domain, exposure, pixels, sampler, samples, point, precision, count)
        if diagnostics.effective_size == 0.0:
            continue

        # Find the best fit, and summarise.
        _load_sample(points, diagnostics.best_index, point)
        find_mode(lookup, domain, exposure, pixels, scoring, 1.0, 0.05)
        source, weights = decode_point(domain, exposure.has_strength, point), all_weights[: diagnostics.sample_count]
        log_rate = evaluate_source(lookup, exposure, pixels, source).log_rate
        ux, uy, uz = _find_median_direction(directions, weights, chords)
        fraction = _compute_quantile(signal_fractions, weights, 0.5) if len(point) == 4 else 1.0
        log_signal = math.log(exposure.total * readout.dispersion * fraction)
        summary = Summary(
            ux,
            uy,
            uz,
            cone=2.0 * math.asin(min(0.5 * _compute_quantile(chords, weights, 0.9), 1.0)),
            r_low=math.exp(_compute_quantile(log_distances, weights, 0.05)),
            r=math.exp(_compute_quantile(log_distances, weights, 0.5)),
            r_high=math.exp(_compute_quantile(log_distances, weights, 0.95)),
            signal_fraction=fraction,
            log_emitted=log_signal - _compute_quantile(log_rates, weights, 0.5),
            p_value=compute_fit_p_value(readout, exposure, pixels, inputs.pattern_error[row], counts, source, log_rate),
            effective_size=diagnostics.effective_size,
            blocked_gain=blocked_gains[RADIUS_BOUND] + blocked_gains[DISTANCE_BOUND],
            log_integral=diagnostics.log_evidence,
            response_error=first_fit.response_error,
        )
        for column in range(len(summary)):
            out[row, column] = summary[column]
