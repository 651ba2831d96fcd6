"""The smooth factors of the X-ray response (see lookup.py), measured by Monte Carlo on a coarse grid of sources."""

import math
from dataclasses import dataclass

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.inference.poisson import compute_shrunk_ratio
from scintloc.physics.photons import FLUORESCENCE, TOTAL
from scintloc.physics.spectrum import Spectrum
from scintloc.response.xray_events import XrayEngine, XrayEvents
from scintloc.response.xray_tables.grid import tilt_to_direction
from scintloc.response.xray_tables.lookup import (
    AMBIENT,
    AMBIENT_PROFILE,
    PRIMARY,
    SPILL,
    SPILL_PROFILE,
    Lookup,
    interpolate_signal,
)
from scintloc.response.xray_tables.spill import KERNEL_WIDTH, build_spread_table, tally_offsets
from scintloc.runtime.threads import map_ranges
from scintloc.transport.xrays.photon import NO_PIXEL, PASSIVE_PIXEL_OFFSET

_DISTANCES, _TILTS, _AZIMUTHS = 6, 13, 6
_INTERACTIONS_PER_NODE = 24_000  # first interactions, if the source were on the axis
_TRACKED_PER_NODE = 400_000
_BACK_FRACTION = 0.25
_MAX_DISTANCE, _MAX_OPTICAL_DEPTH = 1e4, 2.2  # the last distance, in mm or in attenuation lengths
_SEED = 0x5CA77E4
_THINNING = 0.5  # only means are needed here, so thinning can be strong
_MIN_PATTERN_ERROR = 0.002  # the interpolation error in a pixel
_SPILL_ERROR = 0.1  # of the signal that spills over, measured near a thick array against long Monte Carlo runs
_NEAR_ERROR = 0.1  # of (crystal's half-diagonal / distance)²: the direct term takes rays as parallel within a crystal
_MIN_SPILL_FRACTION = 0.02  # of all the signal


def _compute_signal(events: XrayEvents, quantity: str) -> np.ndarray:
    return events["counted"] * (events["light"] if quantity == "light" else 1.0)


def estimate_signal_per_interaction(detector: PixelArray, spectrum: Spectrum, quantity: str) -> np.ndarray:
    """For each line, the mean signal in the pixel where a photon first interacts."""
    lines = len(spectrum.lines)
    engine = XrayEngine(detector, Spectrum("", tuple((energy, 1.0) for energy in spectrum.energies)))
    source = np.array([0, 0, -3 * engine.emitter.sphere[3]])
    signal, interactions = np.zeros(lines), np.zeros(lines)
    for events in engine.expose(
        source, int(min(20_000 * lines, 600_000) / engine.estimate_tracked_fraction(source)), _SEED, 0
    ):
        primary = events["pixel"] == events["first_pixel"]
        signal += np.bincount(events["line"][primary], _compute_signal(events, quantity)[primary], lines)
        interactions += np.bincount(events["line"][primary], minlength=lines)
    # A line with no interaction gets the mean signal over all lines.
    return (signal + 1e-3 * (signal.sum() + 1) / (interactions.sum() + 1)) / (interactions + 1e-3)


@dataclass
class _Tallies:
    """Sums by source. Each row of `terms` is the signal per pixel of the primary, spill or ambient term."""

    terms: np.ndarray  # (sources, 3, pixels)
    interactions: np.ndarray  # first interactions, each weighted by its line's mean signal
    interaction_variance: np.ndarray
    noise: np.ndarray  # variance of the total signal that the weighted first interactions do not explain
    squares: np.ndarray  # (sources, 2): sums of squared signal, by event and by hit
    offsets: np.ndarray  # (sources, KERNEL_WIDTH, KERNEL_WIDTH): see spill.py


def _simulate_tallies(
    engine: XrayEngine, sources: np.ndarray, emitted: np.ndarray, weights: np.ndarray, quantity: str
) -> _Tallies:
    count, pixels = len(sources), engine.detector.channel_count
    tallies = _Tallies(
        *(np.zeros((count, *shape)) for shape in ((3, pixels), (), (), (), (2,), (KERNEL_WIDTH, KERNEL_WIDTH)))
    )

    def simulate_source(item: int, _: int) -> None:
        for events in engine.expose(sources[item], int(emitted[item]), _SEED, item + 1):
            signal = _compute_signal(events, quantity)
            primary = events["pixel"] == events["first_pixel"]
            term = np.where(primary, PRIMARY, np.where(events["first_pixel"] == NO_PIXEL, AMBIENT, SPILL))
            tallies.terms[item] += np.bincount(term * pixels + events["pixel"], signal, 3 * pixels).reshape(3, pixels)
            first = np.maximum(events["first_pixel"], PASSIVE_PIXEL_OFFSET - events["first_pixel"])
            spilled = (values[term == SPILL] for values in (first, events["pixel"], signal))
            tallies.offsets[item] += tally_offsets(engine.detector, *spilled)
            expected_signal = primary * weights[events["line"]]
            tallies.interactions[item] += expected_signal.sum()
            tallies.interaction_variance[item] += np.sum(expected_signal**2)
            residuals = np.bincount(events["event"], signal - expected_signal)
            tallies.noise[item] += np.sum(residuals**2)
            tallies.squares[item] += np.sum(np.bincount(events["event"], signal) ** 2), np.sum(signal**2)

    map_ranges(simulate_source, count, 1, label="Simulating scatter and fluorescence")
    return tallies


def _select_term(lookup: Lookup, term: int) -> Lookup:
    """The lookup that gives only `term`, with its factor set to 1."""
    factors = np.zeros((2, 2, 1, 4))
    factors[..., term] = 1
    return lookup._replace(factors=factors, factor_distances=np.array([1.0, 2.0]))


def _build_source_grid(
    engine: XrayEngine, lookup: Lookup, bare_radius: float, mean_signal: float
) -> tuple[np.ndarray, ...]:
    """The grid's distances, its sources (distances, tilts, azimuths, 3), and the photons that each emits."""
    tables, energies, weights = (
        engine.tables,
        engine.emitter.energies,
        np.diff(engine.emitter.cumulative_fractions, prepend=0),
    )
    scatter, total = (np.interp(energies, tables.energy, tables.mu[0, :, column]) for column in (FLUORESCENCE, TOTAL))
    nearest = 1.2 * bare_radius
    distances = np.geomspace(
        nearest, max(4 * nearest, min(_MAX_DISTANCE, _MAX_OPTICAL_DEPTH / total.min())), _DISTANCES
    )
    tilts = np.linspace(-1, 1, _TILTS)
    azimuths = np.arange(_AZIMUTHS) / _AZIMUTHS
    if not engine.detector.absorbers:  # every azimuth is then pooled, so each ring can start at a different azimuth
        azimuths = azimuths + np.arange(_DISTANCES * _TILTS).reshape(_DISTANCES, _TILTS, 1) * (math.sqrt(5) - 1) / 2
    sources = distances[:, None, None, None] * tilt_to_direction(tilts[:, None], 2 * math.pi * azimuths)

    unshadowed = _select_term(lookup._replace(shadow=lookup.shadow[:0]), PRIMARY)
    on_axis = interpolate_signal(unshadowed, distances[:, None] * np.array([0, 0, -1])).sum(axis=1) / mean_signal
    depth = (scatter * np.minimum(distances[:, None], 1 / total)) @ weights
    tracked = engine.estimate_tracked_fraction(sources) + depth[:, None, None] ** 5 / (10 * _THINNING) ** 2
    emitted = np.minimum(_INTERACTIONS_PER_NODE / (on_axis[:, None, None] + 1e-300), _TRACKED_PER_NODE / tracked)
    emitted = emitted * np.where(tilts > 0, _BACK_FRACTION, 1)[:, None] / _AZIMUTHS
    if engine.detector.absorbers:
        emitted *= 2
        for node in np.ndindex(*emitted.shape):
            while engine.detector.geometry.find_solid(sources[node]):
                sources[node] *= 1.02
    return distances, sources, np.ceil(emitted)


def measure_scatter(
    detector: PixelArray, spectrum: Spectrum, quantity: str, lookup: Lookup, weights: np.ndarray, mean_signal: float
) -> tuple[Lookup, np.ndarray]:
    """Add the smooth factors to a `lookup` of the ray-traced terms.

    `weights` is each line's signal per interaction, and `mean_signal` is their mean. Also returns the variance over the
    mean of the summed signal, for smooth features and for one pixel, and the remaining relative error in a pixel.
    """
    engine = XrayEngine(detector, spectrum, _THINNING)
    low, high = detector.copy_without_absorbers().geometry.bounds
    distances, grid, photons = _build_source_grid(
        engine, lookup, float(np.linalg.norm(np.maximum(-low, high))), mean_signal
    )
    sources, emitted = grid.reshape(-1, 3), photons.ravel()
    tallies = _simulate_tallies(engine, sources, emitted, weights, quantity)
    spill_fraction = tallies.terms[:, SPILL].sum() / max(tallies.terms.sum(), 1e-30)
    if spill_fraction > _MIN_SPILL_FRACTION:
        far = slice(photons[0].size, None)  # the nearest shell is too close for a single direction
        beams = interpolate_signal(_select_term(lookup, PRIMARY), sources[far]) * emitted[far, None]
        spread = build_spread_table(detector, lookup.direct[-1], sources[far], beams, tallies.offsets[far])
        lookup = lookup._replace(spill=spread)
    shapes = np.stack(
        [
            interpolate_signal(_select_term(lookup, term), sources) * emitted[:, None]
            for term in (PRIMARY, SPILL, AMBIENT)
        ],
        1,
    )
    dispersion = np.maximum(tallies.squares.sum(axis=0) / max(tallies.terms.sum(), 1e-30), 1.0)

    def sum_by_node(values: np.ndarray) -> np.ndarray:
        nodes = values.reshape(*photons.shape)
        return nodes if detector.absorbers else nodes.sum(axis=2, keepdims=True)

    primary, spill, ambient = map(sum_by_node, tallies.terms.sum(axis=2).T)
    traced, spill_shape, ambient_shape = (sum_by_node(shape) + 1e-300 for shape in shapes.sum(axis=2).T)
    interactions = sum_by_node(tallies.interactions)
    # Ray tracing is far less noisy, so it is corrected only beyond 3σ, as happens very near a thick crystal.
    deviation = interactions / traced - 1
    noise = (sum_by_node(tallies.interaction_variance) + 3 * mean_signal**2) / np.maximum(traced, mean_signal) ** 2
    correction = 1 + np.clip(deviation, -1, 1) * np.maximum(0, 1 - 9 * noise / np.clip(deviation**2, 1e-30, 1))
    # Where there are few interactions, shrink towards the mean over all sources.
    prior_weight = 20 * mean_signal
    per_interaction = [
        (term + prior_weight * term.sum() / (interactions.sum() + prior_weight)) / (interactions + prior_weight)
        for term in (primary, spill)
    ]
    ambient_factor = ambient / ambient_shape
    scale_error = np.sqrt(sum_by_node(tallies.noise) + mean_signal**2) / (primary + spill + ambient + mean_signal)
    scale_error = np.hypot(np.minimum(scale_error, 0.3), (correction != 1) * np.sqrt(np.minimum(noise, 0.1)))
    size = math.hypot(*detector.size, detector.thickness) / 2
    scale_error = np.hypot(scale_error, _NEAR_ERROR * (size / distances[:, None, None]) ** 2)
    per_interaction[1] *= traced / spill_shape
    factors = np.stack(
        [per_interaction[0] * correction, per_interaction[1] * correction, ambient_factor, scale_error], axis=-1
    )

    pixels = lookup.pixels.copy()
    for term, row in ((SPILL, SPILL_PROFILE), (AMBIENT, AMBIENT_PROFILE)):
        weighted = np.broadcast_to(factors[..., term], photons.shape).reshape(-1, 1) * shapes[:, term]
        pixels[row] = compute_shrunk_ratio(tallies.terms[:, term].sum(axis=0), weighted.sum(axis=0), dispersion[1])
    lookup = lookup._replace(factors=factors, factor_distances=distances, pixels=pixels)

    front = sources[:, 2] < 0
    if detector.absorbers:  # the nearest shell lies among them, so its error is not representative
        front[: photons[0].size] = False
    error = _estimate_pattern_error(
        tallies.terms.sum(axis=1)[front], interpolate_signal(lookup, sources[front]), dispersion[1]
    )
    return lookup, np.array([*dispersion, max(error, _MIN_PATTERN_ERROR, _SPILL_ERROR * spill_fraction)])


def _estimate_pattern_error(observed: np.ndarray, shapes: np.ndarray, dispersion: float) -> float:
    """A 3σ lower bound on the relative error per pixel, from the excess of χ²."""
    counts = observed / dispersion
    predicted = shapes * (counts.sum(axis=1) / (shapes.sum(axis=1) + 1e-300))[:, None]
    usable = (predicted > 5) & (observed.shape[1] > 1)
    if not usable.any():
        return 0.0
    excess = np.mean((counts - predicted)[usable] ** 2 / predicted[usable]) - 1 - 3 * math.sqrt(2.2 / usable.sum())
    return math.sqrt(max(0.0, excess) / predicted[usable].mean())
