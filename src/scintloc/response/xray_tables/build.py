"""Assemble the tables of an X-ray response from its ray-traced and Monte Carlo terms."""

import math

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.physics.photons import compute_attenuation
from scintloc.physics.spectrum import Spectrum
from scintloc.response.xray_tables.direct import AZIMUTHS, ELEVATIONS, compute_effective_areas, fill_direct_table
from scintloc.response.xray_tables.grid import build_quadrant_directions
from scintloc.response.xray_tables.lookup import HEIGHT, MAX_TABLE_DISTANCE, MIN_TABLE_DISTANCE, SHADOW_UNIT, Lookup
from scintloc.response.xray_tables.scatter import estimate_signal_per_interaction, measure_scatter
from scintloc.response.xray_tables.shadow import LEVELS, RATIO_NODES
from scintloc.response.xray_tables.shadow_tracing import build_shadow_table
from scintloc.runtime.cache import Tables
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import map_ranges

_DISTANCES, _FINE_DISTANCES = 37, 2048
_DIRECT_LINES, _SHADOW_LINES = 10, 4
_MIN_SIDE = 0.05**2
_SHADOW_DISTANCE = 500.0  # mm: shadows are traced for the spectrum after this path through the medium


def merge_lines(
    mu: np.ndarray, weights: np.ndarray, importance: np.ndarray, max_lines: int
) -> tuple[np.ndarray, np.ndarray]:
    """Merge adjacent lines of similar attenuation until `max_lines` remain. `mu` is (lines, materials)."""
    logs, weights, importance = np.log(mu), weights.copy(), importance + 1e-9 * importance.max()
    while len(weights) > max_lines:
        pairs = importance[1:] * importance[:-1] / (importance[1:] + importance[:-1])
        a = int(np.argmin(pairs * np.sum(np.diff(logs, axis=0) ** 2, axis=1)))
        logs[a] = np.average(logs[a : a + 2], axis=0, weights=importance[a : a + 2])
        weights[a] += weights[a + 1]
        importance[a] += importance[a + 1]
        logs, weights, importance = (np.delete(values, a + 1, axis=0) for values in (logs, weights, importance))
    return np.exp(logs), weights


def build_response_tables(detector: PixelArray, spectrum: Spectrum, quantity: str) -> Tables:
    """Return the fields of a `Lookup`, and `noise`: the two dispersions, the pattern error and the cone error."""
    unmasked = detector.copy_without_absorbers()
    per_interaction = estimate_signal_per_interaction(unmasked, spectrum, quantity)
    strengths = spectrum.fractions * per_interaction

    # A line's importance is its strength, times the probability that it passes the window and is absorbed.
    materials = detector.geometry.materials
    mu = compute_attenuation(materials, spectrum.energies)
    by_material = dict(zip(materials, mu.T, strict=True))
    window = sum(by_material[layer.material] * layer.thickness for layer in detector.window)
    absorbed = np.exp(-np.minimum(window, 50)) * -np.expm1(-by_material[detector.scintillator] * detector.thickness)
    importance = strengths * absorbed
    mean_signal = float(importance.sum() / (spectrum.fractions @ absorbed))
    if mean_signal < 1e-4:
        raise InputError(f"{detector.name} counts next to nothing from {spectrum.name}: check its readout and window")

    unmasked_mu = compute_attenuation(unmasked.geometry.materials, spectrum.energies)
    lookup, centroids = _build_direct_lookup(unmasked, *merge_lines(unmasked_mu, strengths, importance, _DIRECT_LINES))
    shadow_error = cone_error = 0.0
    if detector.absorbers:
        arriving = importance * np.exp(-(mu[:, 0] - mu[:, 0].min()) * _SHADOW_DISTANCE)
        # The square root favours faint lines, since one that the absorbers transmit matters more than one they stop.
        merged_mu, weights = merge_lines(mu, arriving / arriving.sum(), np.sqrt(arriving), _SHADOW_LINES)
        merged_by_material = dict(zip(materials, merged_mu.T, strict=True))
        shadow, height, max_value, (shadow_error, cone_error) = build_shadow_table(
            detector, merged_by_material, weights, centroids
        )
        lookup.constants[[HEIGHT, SHADOW_UNIT]] = height, max_value / LEVELS
        lookup = lookup._replace(shadow=shadow)
    lookup, noise = measure_scatter(detector, spectrum, quantity, lookup, per_interaction, mean_signal)
    noise[2] = max(noise[2], shadow_error)
    return {**lookup._asdict(), "noise": np.append(noise, cone_error)}


def _build_direct_lookup(detector: PixelArray, mu: np.ndarray, strengths: np.ndarray) -> tuple[Lookup, np.ndarray]:
    """Return a lookup with only the direct term, and the mean first interaction over all lines, by direction."""
    areas, centroids = compute_effective_areas(detector, mu)
    mean_areas = areas.mean(axis=(1, 3)) * strengths + 1e-300
    by_line = (areas.mean(axis=3) * strengths + 1e-300)[..., None]
    mean_centroids = (centroids * by_line).sum(axis=2, keepdims=True) / by_line.sum(axis=2, keepdims=True)
    side = min(max(_MIN_SIDE, (mean_areas[ELEVATIONS // 2].sum() / mean_areas[0].sum()) ** 2), 100.0)
    softening = (detector.size[0] ** 2 + detector.size[1] ** 2) / 12
    directions = build_quadrant_directions(ELEVATIONS, AZIMUTHS)
    areas /= np.sqrt(directions[..., 2, None, None] ** 2 + side)

    def compute_log_attenuation(distances: np.ndarray) -> np.ndarray:
        """The logarithm of the on-axis signal times distance². Dividing by it keeps the table's values near 1."""
        return np.logaddexp.reduce(np.log(mean_areas[0] / (4 * math.pi)) - np.outer(distances, mu[:, 0]), axis=1)

    distances = np.geomspace(MIN_TABLE_DISTANCE, MAX_TABLE_DISTANCE, _DISTANCES)
    direct = np.empty((_DISTANCES, ELEVATIONS, AZIMUTHS, detector.channel_count), np.float32)
    centres, medium_mu = detector.pixel_centres, np.ascontiguousarray(mu[:, 0])

    def fill(node: int, _: int) -> None:
        distance = distances[node]
        arriving = strengths / (4 * math.pi) * np.exp(-medium_mu * distance - compute_log_attenuation(distance))
        sources, out = distance * directions.reshape(-1, 3), direct[node].reshape(-1, detector.channel_count)
        fill_direct_table(
            areas,
            centroids,
            arriving,
            medium_mu,
            centres,
            detector.columns,
            detector.size,
            side,
            softening,
            sources,
            out,
        )

    map_ranges(fill, _DISTANCES, 1, label="Tabulating the direct beam")
    indices = np.arange(detector.channel_count, dtype=np.uint32).reshape(detector.rows, detector.columns)
    lookup = Lookup(
        direct=direct,
        mirrors=np.array([indices, indices[:, ::-1], indices[::-1], indices[::-1, ::-1]]).reshape(4, -1),
        pixels=np.array([*centres.T, *np.ones((3, detector.channel_count))], np.float32),
        log_attenuation=compute_log_attenuation(np.geomspace(MIN_TABLE_DISTANCE, MAX_TABLE_DISTANCE, _FINE_DISTANCES)),
        shadow=np.empty((0, 2, 2, 2, RATIO_NODES), np.uint16),
        spill=np.empty((0, 0, 0), np.float32),
        factor_distances=np.empty(0),
        factors=np.empty((0, 0, 0, 4)),
        constants=np.array([side, softening, 0.0, 0.0]),
    )
    return lookup, mean_centroids
