"""Search for a stack's spacing. Wider gaps measure a slope better, but more tracks then miss a plate."""

import numpy as np
from scipy.optimize import differential_evolution, minimize_scalar

from scintloc.detector.loading import load_kind
from scintloc.detector.stack import Stack
from scintloc.particles.geometry import is_inside
from scintloc.particles.limits import compute_line_parameters, compute_track_bounds, create_beam_from_prior
from scintloc.particles.prior import EventPrior
from scintloc.physics.units import LENGTH
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress
from scintloc.simulation.tracks import transport_tracks

_TRACK_COUNT = 1000
_GENERATIONS, _POPULATION_SIZE = 25, 16
_ERROR_FLOOR_IN_THICKNESSES = 0.15  # from δ-rays and the non-uniform deposit of an inclined track, at any light level


def compute_depth(stack: Stack) -> float:
    return float(np.ptp(stack.geometry.bounds, axis=0)[2])


def search_stacks(original: Stack, prior: EventPrior, depth: float, quick: bool, seed: int) -> list[Stack]:
    """Return the stacks with the best equal gaps and the best free gaps, within `depth` from first face to last.

    The beam is aimed at the plate nearest to z = 0, so that plate is the origin.
    """
    half_thicknesses = np.array([plate.thickness / 2 + plate.coating_thickness for plate in original.plates])
    min_pitches, min_depth = half_thicknesses[:-1] + half_thicknesses[1:], 2 * half_thicknesses.sum()
    if depth - min_depth < 0.01 * len(min_pitches):
        raise InputError(f"{original.name}'s plates alone are {min_depth:.4g} mm deep, so {depth:g} mm leaves no gaps")
    reference_index = int(np.argmin(np.abs(original.plate_z)))
    reference = original.plates[reference_index]
    beam = create_beam_from_prior(reference, prior)
    tracks = beam.generate_tracks(reference, seed, 0, _TRACK_COUNT)
    light_per_mm = transport_tracks(reference, beam.species, tracks, seed).visible[:, 0] / reference.thickness
    intercepts, slopes = compute_line_parameters(tracks)

    def compute_heights(fractions: np.ndarray) -> np.ndarray:
        """Each gap is a fraction of the free depth, rounded to 0.01 mm."""
        gaps = np.floor(fractions / max(fractions.sum(), 1) * (depth - min_depth) * 100 - 1).clip(0) / 100
        z = -np.cumulative_sum(np.ceil(min_pitches * 100 - 1e-6) / 100 + gaps, include_initial=True)
        return z - z[reference_index]

    def compute_error(fractions: np.ndarray) -> float:
        heights = compute_heights(fractions)
        visible = [
            light_per_mm * plate.thickness * is_inside(plate.outline, intercepts + z * slopes)
            for plate, z in zip(original.plates, heights, strict=True)
        ]
        floor = _ERROR_FLOOR_IN_THICKNESSES * reference.thickness
        return float(compute_track_bounds(original.plates, heights, tracks, np.column_stack(visible), floor)[1].mean())

    equal = np.ones(len(min_pitches)) / len(min_pitches)
    scale = minimize_scalar(lambda value: compute_error(equal * value), bounds=(0, 1), options={"xatol": 0.005}).x
    generations, generator = _GENERATIONS // 5 if quick else _GENERATIONS, np.random.default_rng(seed)
    with show_progress("Searching", generations) as advance:
        result = differential_evolution(
            compute_error,
            [(0, 1)] * len(equal),
            init=np.vstack([equal * scale, generator.random((_POPULATION_SIZE - 1, len(equal))) * 2 * equal]),
            maxiter=generations,
            tol=0.002,
            polish=False,
            seed=generator,
            callback=lambda *_: advance(1),
        )
    stacks = (_replace_heights(original, compute_heights(fractions)) for fractions in (equal * scale, result.x))
    return list(dict.fromkeys(stacks))


def _replace_heights(stack: Stack, heights: np.ndarray) -> Stack:
    fields = stack.model_dump(mode="json", exclude_none=True, exclude={"count", "pitch"})
    layers = zip(fields.get("layers") or [{}] * len(heights), heights.round(2) + 0.0, strict=True)
    return load_kind(fields | {"layers": [layer | {"z": LENGTH.format(z)} for layer, z in layers]}, Stack, "design")
