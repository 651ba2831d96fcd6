"""The posterior of a straight track through a stack, by importance sampling.

A line is x and y at z = 0, then dx/dz and dy/dz. Its likelihood is a product over the plates: a lit plate contributes
its mixture density at the line's crossing, and a dark plate the probability that the line produces no light in it.
A Gaussian-sum filter over the mixtures' components finds the modes, which become the components of the proposal.
"""

import math
from typing import NamedTuple

import numpy as np

from scintloc.inference.linear_algebra import compute_dot_product, factorise_cholesky
from scintloc.inference.position_mixture import compute_student_density
from scintloc.inference.quantiles import bisect_weighted_quantile
from scintloc.inference.sampler import Sampler
from scintloc.learning.serialisation import serialisable
from scintloc.runtime.jit import device, inline, kernel

UNREAD, DARK, LIT = range(3)
# The result columns of a track, after the line's four parameters.
CONE, RADIUS, LOG_EVIDENCE, EFFECTIVE_SIZE, OUTSIDE_PRIOR, DARK_PATH, PATH_DEVIATION = range(4, 11)
# The result columns of a plate, which are posterior means. SCALE is in MeV per detected photon.
CROSSED, PATH, PATH_SQUARED, SCALE, SCALE_SQUARED, OUTLIER = range(6)
TRACK_COLUMN_COUNT, PLATE_COLUMN_COUNT = 11, 6
# The columns of TrackModel.plates. The last four are the origin and the cells per mm of the grid of scales.
_Z, _HALF_THICKNESS, _AREA, _MEAN_SCALE, _GRID_X, _GRID_Y, _CELLS_PER_X, _CELLS_PER_Y = range(8)

MAX_MODES = 12
_OUTLIER_PROBABILITY = 1e-3  # that a plate's light is unrelated to the track
_SCATTER_PROBABILITY = 0.02  # that a particle crosses a plate which its line misses, or the reverse
_GRAZING_PATH = 0.05  # in thicknesses: a chord this short can leave a plate dark
_DENSITY_BEYOND_ZENITH = 1e-3  # the prior's relative density above its maximum zenith angle
# The relative density of a line that crosses no plate. Such lines fill an unbounded volume and their likelihood has a
# floor, so with a density of order 1 the posterior would be improper. It is above 0 in case no sample crosses a plate.
_DENSITY_OFF_STACK = 1e-9


@serialisable("track-model", "plates sides side_counts scales min_cosine outside_density has_region initial_modes")
class TrackModel(NamedTuple):
    plates: np.ndarray  # (plates, 8)
    sides: np.ndarray  # (plates + 1, sides, 3): outward normals and offsets. The last polygon is the prior's region
    side_counts: np.ndarray  # (plates + 1,)
    scales: np.ndarray  # (plates, n, n): MeV per detected photon
    min_cosine: float  # of θ, or −1 for an isotropic flux
    outside_density: float  # the prior's relative density outside its region
    has_region: bool  # whether a track outside the region contradicts the prior
    initial_modes: np.ndarray  # a Gaussian sum that approximates the prior: see _filter_plate


@inline
def _compute_innovation(
    mode: np.ndarray, z: float, mixture: np.ndarray, k: int
) -> tuple[float, float, float, float, float]:
    """The covariance (xx, xy, yy) and the value (dx, dy) of component k's position minus the mode's crossing at z."""
    xx = mode[0, 0] + z * (2.0 * mode[0, 2] + z * mode[2, 2]) + 1.2 * mixture[3, k] + 1e-6
    xy = mode[0, 1] + z * (mode[0, 3] + mode[2, 1] + z * mode[2, 3]) + 1.2 * mixture[4, k]
    yy = mode[1, 1] + z * (2.0 * mode[1, 3] + z * mode[3, 3]) + 1.2 * mixture[5, k] + 1e-6
    return xx, xy, yy, mixture[1, k] - mode[4, 0] - z * mode[4, 2], mixture[2, k] - mode[4, 1] - z * mode[4, 3]


@device
def _filter_plate(
    modes: np.ndarray, plate: np.ndarray, mixture: np.ndarray, crossed: float, scores: np.ndarray, out: np.ndarray
) -> int:
    """Update each mode with each component, or with none. Write the best results to `out`, and return their count.

    A mode is (6, 4): four rows of covariance, then the mean, and then the weight at [5, 0].
    """
    z, width, best_score = plate[_Z], mixture.shape[1] + 1, 0.0
    for m in range(len(modes)):
        weight = modes[m, 5, 0]
        scores[m * width + width - 1] = weight * (1.0 - crossed + _OUTLIER_PROBABILITY) / plate[_AREA]
        for k in range(width - 1):
            xx, xy, yy, dx, dy = _compute_innovation(modes[m], z, mixture, k)
            scores[m * width + k] = weight * crossed * mixture[0, k] * compute_student_density(xx, xy, yy, dx, dy)
    for rank in range(MAX_MODES):
        selected, score = 0, 0.0
        for index in range(len(modes) * width):
            if scores[index] > score:
                selected, score = index, scores[index]
        if rank and score <= 3e-4 * best_score:
            return rank
        best_score = max(best_score, score)
        out[rank, 5, 0], scores[selected] = score / best_score, 0.0
        mode, k = modes[selected // width], selected % width
        xx, xy, yy, dx, dy = _compute_innovation(mode, z, mixture, min(k, width - 2))
        inverse = (k < width - 1) / (xx * yy - xy * xy)
        for i in range(4):
            cross_x, cross_y = mode[i, 0] + z * mode[i, 2], mode[i, 1] + z * mode[i, 3]
            gain_x, gain_y = (cross_x * yy - cross_y * xy) * inverse, (cross_y * xx - cross_x * xy) * inverse
            out[rank, 4, i] = mode[4, i] + gain_x * dx + gain_y * dy
            for j in range(4):
                reduction = gain_x * (mode[0, j] + z * mode[2, j]) + gain_y * (mode[1, j] + z * mode[3, j])
                out[rank, i, j] = mode[i, j] - reduction
    return MAX_MODES


@device
def _draw_lines(modes: np.ndarray, unit_points: np.ndarray, lines: np.ndarray, densities: np.ndarray) -> None:
    """Fill `lines` (4, samples) and their proposal `densities`, up to a constant. `modes` is overwritten.

    This unrolls `inference.sampler.add_component` for four dimensions: calling that makes the kernel 60% slower.
    Each mode gets an even number of samples, in proportion to the square root of its weight.
    """
    count, total, cumulative, start = len(densities), 0.0, 0.0, 0
    for m in range(len(modes)):
        total += math.sqrt(modes[m, 5, 0])
    for s in range(count):
        densities[s] = 0.0
    for m in range(len(modes)):
        mode = modes[m]
        factorise_cholesky(mode[:4], mode[:4])
        cumulative += math.sqrt(mode[5, 0])
        stop = 2 * int(cumulative / total * count / 2 + 0.5)
        for i in range(4):
            for s in range(start, stop):
                value = mode[4, i]
                for j in range(i + 1):
                    value += mode[i, j] * unit_points[np.uint32(s), j]
                lines[i, np.uint32(s)] = value
        mode[5, 0], start = (stop - start) / (mode[0, 0] * mode[1, 1] * mode[2, 2] * mode[3, 3]), stop
    for m in range(len(modes)):
        r, peak = modes[m], modes[m, 5, 0]
        m0, m1, m2, m3, l10, l20, l21 = r[4, 0], r[4, 1], r[4, 2], r[4, 3], r[1, 0], r[2, 0], r[2, 1]
        l30, l31, l32, i0, i1, i2, i3 = r[3, 0], r[3, 1], r[3, 2], 1 / r[0, 0], 1 / r[1, 1], 1 / r[2, 2], 1 / r[3, 3]
        for s in range(count if peak else 0):
            a = (lines[0, s] - m0) * i0
            b = (lines[1, s] - m1 - l10 * a) * i1
            c = (lines[2, s] - m2 - l20 * a - l21 * b) * i2
            d = (lines[3, s] - m3 - l30 * a - l31 * b - l32 * c) * i3
            densities[s] += peak / (1.0 + (a * a + b * b + c * c + d * d) / 6.0) ** 5


@device
def _intersect_prism(lines: np.ndarray, sides: np.ndarray, z: float, half_thickness: float, out: np.ndarray) -> None:
    """Fill out[0] and out[1] with the heights about z between which each line is inside. A miss has out[0] > out[1]."""
    for s in range(lines.shape[1]):
        out[0, s], out[1, s] = -half_thickness, half_thickness
    for side in range(len(sides)):
        nx, ny, offset = sides[side, 0], sides[side, 1], sides[side, 2]
        for s in range(lines.shape[1]):
            rate = nx * lines[2, s] + ny * lines[3, s] + 1e-30
            height, low, high = (offset - nx * lines[0, s] - ny * lines[1, s]) / rate - z, out[0, s], out[1, s]
            out[0, s] = height if (rate < 0.0) & (height > low) else low
            out[1, s] = height if (rate > 0.0) & (height < high) else high


@device
def _apply_plate_likelihood(
    lines: np.ndarray, plate: np.ndarray, mixture: np.ndarray, crossed: float, chords: np.ndarray, weights: np.ndarray
) -> None:
    """Multiply `weights` by a lit plate's likelihood, and fill chords[2] with the probability that it is an outlier."""
    z = plate[_Z]
    for s in range(len(weights)):
        chords[2, s] = 0.0
    for k in range(mixture.shape[1]):
        x, y, xx, xy, yy = mixture[1, k], mixture[2, k], mixture[3, k] + 1e-6, mixture[4, k], mixture[5, k] + 1e-6
        inverse = 1.0 / max(xx * yy - xy * xy, 1e-7 * xx * yy)
        peak = crossed * plate[_AREA] * mixture[0, k] * math.sqrt(inverse) / (2.0 * math.pi)
        a, b, c = yy * inverse / 6.0, -xy * inverse / 3.0, xx * inverse / 6.0
        for s in range(len(weights)):
            dx, dy = lines[0, s] + z * lines[2, s] - x, lines[1, s] + z * lines[3, s] - y
            chords[2, s] += peak / (1.0 + a * dx * dx + b * dx * dy + c * dy * dy) ** 4
    for s in range(len(weights)):
        hit, miss, intersects = chords[2, s], 1.0 - crossed, chords[1, s] > chords[0, s]
        likelihood = hit + _SCATTER_PROBABILITY * miss if intersects else miss + _SCATTER_PROBABILITY * hit
        weights[s] *= likelihood + _OUTLIER_PROBABILITY
        chords[2, s] = _OUTLIER_PROBABILITY / (likelihood + _OUTLIER_PROBABILITY)


@device
def _compute_radius(squares: np.ndarray, weights: np.ndarray) -> float:
    """The root of the 90th percentile of `squares`. By Markov's inequality, that is at most ten times their mean."""
    return math.sqrt(
        bisect_weighted_quantile(squares, weights, 0.9, 0.0, 10 * compute_dot_product(weights, squares), 12)
    )


@device
def _summarise_line(
    lines: np.ndarray, cosine: np.ndarray, weights: np.ndarray, squares: np.ndarray, out: np.ndarray
) -> None:
    x = y = ux = uy = uz = 0.0
    for s in range(len(weights)):
        weighted_cosine = weights[s] * cosine[s]
        x, y = x + weights[s] * lines[0, s], y + weights[s] * lines[1, s]
        ux, uy, uz = ux + weighted_cosine * lines[2, s], uy + weighted_cosine * lines[3, s], uz + weighted_cosine
    out[0], out[1], out[2], out[3] = x, y, ux / uz, uy / uz
    for s in range(len(weights)):
        squares[s] = (lines[0, s] - x) ** 2 + (lines[1, s] - y) ** 2
    out[RADIUS] = _compute_radius(squares, weights)
    norm = math.sqrt(ux * ux + uy * uy + uz * uz)
    for s in range(len(weights)):
        squares[s] = max(2.0 - 2.0 * cosine[s] * (lines[2, s] * ux + lines[3, s] * uy + uz) / norm, 0.0)
    out[CONE] = 2.0 * math.asin(min(_compute_radius(squares, weights) / 2.0, 1.0))


@device
def _summarise_plate(
    lines: np.ndarray, cosine: np.ndarray, weights: np.ndarray, plate: np.ndarray, scales: np.ndarray,
    chords: np.ndarray, paths: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Fill `out` with sums over the samples that cross a lit plate, and add each sample's path to `paths`."""
    crossed = path = path_squared = scale = scale_squared = outlier = 0.0
    last = len(scales) - 1.0
    for s in range(len(weights)):
        weight = weights[s] * (chords[1, s] > chords[0, s])
        length = max(chords[1, s] - chords[0, s], 0.0) / cosine[s]
        z = plate[_Z] + (chords[0, s] + chords[1, s]) / 2
        i = (lines[0, s] + z * lines[2, s] - plate[_GRID_X]) * plate[_CELLS_PER_X]
        j = (lines[1, s] + z * lines[3, s] - plate[_GRID_Y]) * plate[_CELLS_PER_Y]
        value = scales[np.uint32(min(i, last) if i > 0.0 else 0.0), np.uint32(min(j, last) if j > 0.0 else 0.0)]
        crossed, outlier = crossed + weight, outlier + weights[s] * chords[2, s]
        path, path_squared = path + weight * length, path_squared + weight * length * length
        scale, scale_squared = scale + weight * value, scale_squared + weight * value * value
        paths[s] += length
    out[CROSSED], out[PATH], out[PATH_SQUARED], out[OUTLIER] = crossed, path, path_squared, outlier
    out[SCALE] = scale + (1.0 - crossed) * plate[_MEAN_SCALE]
    out[SCALE_SQUARED] = scale_squared + (1.0 - crossed) * plate[_MEAN_SCALE] ** 2


@kernel
def sample_tracks(
    model: TrackModel,
    sampler: Sampler,
    states: np.ndarray,
    mixtures: np.ndarray,
    crossed: np.ndarray,
    stop_probabilities: np.ndarray,
    tracks: np.ndarray,
    plate_means: np.ndarray,
) -> None:
    """Fill `tracks` and `plate_means`, for events that all have a lit plate. `sampler` keeps the last event's samples.

    `states` and `crossed`, the probability that the particle itself crossed a plate, are (events, plates). `mixtures`
    is (events, plates, 6, components). `stop_probabilities` is each particle's probability of leaving a plate on its
    line dark. All events use the same quasi-random points, so no event affects another.
    """
    plates, lines, weights, count = model.plates, sampler.points, sampler.weights, len(sampler.weights)
    buffers, scores = np.empty((2, MAX_MODES, 6, 4)), np.empty(MAX_MODES * (mixtures.shape[3] + 1))
    cosine, scratch, outside, dark_path = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    chords, longest_chord = np.empty((len(plates) + 1, 3, count)), np.empty(count)
    densities = sampler.proposal_densities
    min_cosine, outside_density, has_region = model.min_cosine, model.outside_density, model.has_region
    for event in range(len(states)):
        modes, buffer_index, out = model.initial_modes, 0, tracks[event]
        for p in range(len(plates)):
            if states[event, p] == LIT:
                buffer, buffer_index = buffers[buffer_index], 1 - buffer_index
                modes = buffer[: _filter_plate(modes, plates[p], mixtures[event, p], crossed[event, p], scores, buffer)]
        _draw_lines(modes, sampler.unit_points, lines, densities)

        _intersect_prism(lines, model.sides[-1, : model.side_counts[-1]], 0.0, 1e-9, chords[-1])
        for s in range(count):
            cosine[s] = 1.0 / math.sqrt(1.0 + lines[2, s] ** 2 + lines[3, s] ** 2)
            too_oblique, misses_region = cosine[s] < min_cosine, chords[-1, 1, s] < chords[-1, 0, s]
            density = cosine[s] if min_cosine < 0.0 else _DENSITY_BEYOND_ZENITH if too_oblique else 1.0
            density *= cosine[s] ** 3 * (outside_density if misses_region else 1.0)
            weights[s], dark_path[s], longest_chord[s] = density / densities[s], 0.0, 0.0
            outside[s] = too_oblique | (misses_region & has_region)
        for p in range(len(plates)):
            plate, sides = plates[p], model.sides[p, : model.side_counts[p]]
            _intersect_prism(lines, sides, plate[_Z], plate[_HALF_THICKNESS], chords[p])
            for s in range(count):
                longest_chord[s] = max(longest_chord[s], chords[p, 1, s] - chords[p, 0, s])
            if states[event, p] == LIT:
                _apply_plate_likelihood(lines, plate, mixtures[event, p], crossed[event, p], chords[p], weights)
            elif states[event, p] == DARK:
                thickness = 2.0 * plate[_HALF_THICKNESS]
                for s in range(count):
                    dark_path[s] += max(chords[p, 1, s] - chords[p, 0, s], 0.0) / (thickness * cosine[s])
        total, stopped = 1e-300, stop_probabilities[event]
        for s in range(count):
            weights[s] *= stopped + (1.0 - stopped) / (1.0 + (dark_path[s] / _GRAZING_PATH) ** 2) ** 2
            weights[s] *= 1.0 if longest_chord[s] > 0.0 else _DENSITY_OFF_STACK
            total += weights[s]
        for s in range(count):
            weights[s] /= total
        out[LOG_EVIDENCE], out[EFFECTIVE_SIZE] = math.log(total), 1 / compute_dot_product(weights, weights)
        out[OUTSIDE_PRIOR] = compute_dot_product(weights, outside)
        out[DARK_PATH] = compute_dot_product(weights, dark_path)

        _summarise_line(lines, cosine, weights, scratch, out)
        for s in range(count):
            scratch[s] = 0.0
        for p in range(len(plates)):
            if states[event, p] == LIT:
                _summarise_plate(
                    lines, cosine, weights, plates[p], model.scales[p], chords[p], scratch, plate_means[event, p]
                )
        path = path_squared = 0.0
        for s in range(count):
            path, path_squared = path + weights[s] * scratch[s], path_squared + weights[s] * scratch[s] ** 2
        out[PATH_DEVIATION] = math.sqrt(max(path_squared - path * path, 0.0))
