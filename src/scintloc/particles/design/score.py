"""A fast estimate of a plate's position error, from a low-statistics light map and a few thousand particles.

The first particles are samples of the prior: each is a hypothesis, with its δ-rays and its inclination. The others are
located by the likelihood-weighted mean of those, so a layout is penalised for positions with similar readings.
"""

import numpy as np

from scintloc.detector.plate import Plate
from scintloc.particles.limits import compute_line_parameters, create_beam_from_prior
from scintloc.particles.prior import EventPrior
from scintloc.physics.sipm import Sipms
from scintloc.response.light_map import LightMap, pack_light_maps
from scintloc.response.light_map_building import build_light_map
from scintloc.simulation.tracks import transport_tracks
from scintloc.transport.sipm_readout import sample_sipm_readings

_HYPOTHESIS_COUNT, _TEST_EVENT_COUNT = 5000, 2500
_MAP_EFFORT = 0.015
_LOG_TOTAL_BANDWIDTH = 0.25  # a hypothesis represents all events whose ln(total light) is within this of its own
_MAX_PHOTONS = 3000.0  # with more, the likelihood would be narrower than the spacing of the hypotheses


def estimate_error(plate: Plate, prior: EventPrior, seed: int) -> float:
    """Return the radial RMS error in mm. One `seed` gives every layout the same particles."""
    beam = create_beam_from_prior(plate, prior)
    tracks = beam.generate_tracks(plate, seed, 0, _HYPOTHESIS_COUNT + _TEST_EVENT_COUNT)
    maps = pack_light_maps([LightMap(**build_light_map(plate, _MAP_EFFORT))], [0.0])
    photons = transport_tracks(plate, beam.species, tracks, seed, 0, maps).photons
    positions, truth = np.split(compute_line_parameters(tracks)[0].astype(np.float32), [_HYPOTHESIS_COUNT])

    # Scale the readings so that their variance equals their mean, as for Poisson counts.
    sipms = Sipms.from_electronics(plate.channel_electronics)
    typical = np.median(photons, axis=0) + 1
    scale = (sipms.compute_mean(typical) - sipms.pedestal) / sipms.compute_variance(typical)
    means = np.minimum(sipms.compute_mean(photons[:_HYPOTHESIS_COUNT]), sipms.adc_max)
    readings = sample_sipm_readings(sipms, photons[_HYPOTHESIS_COUNT:], seed, expected=True)
    expected, observed = (np.maximum(values - sipms.pedestal, 0) * scale + 3 / 8 for values in (means, readings))

    # ln L = 4T·Σ√(p·q) − ½(Δ ln T / bandwidth)² + constant, for channel fractions p and q: one matrix product.
    totals, observed_totals = expected.sum(axis=1, keepdims=True), observed.sum(axis=1, keepdims=True)
    levels, observed_levels = (
        np.log(sums / np.median(totals)) / _LOG_TOTAL_BANDWIDTH for sums in (totals, observed_totals)
    )
    hypotheses = np.hstack([np.sqrt(expected / totals), levels, levels**2]).astype(np.float32)
    patterns = 4 * np.minimum(observed_totals, _MAX_PHOTONS) * np.sqrt(observed / observed_totals)
    events = np.hstack([patterns, observed_levels, np.full_like(observed_levels, -0.5)]).astype(np.float32)
    moments, parts = np.column_stack([positions, np.ones(_HYPOTHESIS_COUNT, np.float32)]), []
    for block in np.array_split(events, 25):  # Each block fits in the processor's cache.
        log_weights = block @ hypotheses.T
        log_weights -= log_weights.max(axis=1, keepdims=True)
        parts.append(np.exp(np.maximum(log_weights, -30, out=log_weights), out=log_weights) @ moments)
    sums = np.concatenate(parts)
    return float(np.sqrt(np.mean(np.sum((sums[:, :2] / sums[:, 2:] - truth) ** 2, axis=1))))
