"""`design` for an array: search with a surrogate score, then evaluate the finalists by full simulation."""

import math
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from scintloc.detector.array import PixelArray
from scintloc.detector.loading import format_validation_error
from scintloc.io.coordinates import to_spherical
from scintloc.io.findings import Design
from scintloc.io.spectra import resolve_spectrum
from scintloc.options.design import DesignOptions
from scintloc.options.parsing import parse_integer, parse_list
from scintloc.physics.materials import Material
from scintloc.response.xray import xray_response
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress
from scintloc.runtime.threads import map_ranges
from scintloc.simulation.exposures import create_exposure_job
from scintloc.sources.design.absorbers import Envelope
from scintloc.sources.design.search import plan_searches, run_searches
from scintloc.sources.design.shadow_score import DISTANCE_WEIGHT, ShadowScore, compute_emitted_photons
from scintloc.sources.limits.field_of_view import (
    check_sources_outside,
    create_field_of_view,
    describe_field_of_view,
    sample_positions,
)
from scintloc.sources.limits.trials import ArrayTrials

MISALIGNMENT = 0.1  # mm
WEAK_FRACTION = 0.1  # finalists are also evaluated at this fraction of the exposure, which reveals ambiguities
_DEFAULT_COUNTS, _MAX_COUNTS = 4000, 100_000
_TRIAL_COUNT_RANGE, _TOTAL_TRIAL_COUNTS = (60, 1000), 4e6
_MAX_MATERIALS, _MIN_PIXELS = 6, 4
_SUMMARY_COLUMNS = ["counts", "error_deg", "error_mm", "covered", "weak_error_deg"]


def design_array(original: PixelArray, options: DesignOptions) -> tuple[Design, dict[str, pd.DataFrame]]:
    """Return the design, and a row per simulated exposure for the original, the design and the misaligned design."""
    if original.channel_count < _MIN_PIXELS:
        raise InputError(f"a mask or fins need at least {_MIN_PIXELS} pixels, not {original.channel_count}")
    envelope, materials = Envelope.from_options(original, options), _parse_materials(options.materials)
    spectrum, box = resolve_spectrum(original, options.line, options.nuclide), envelope.compute_box(original)
    prior = create_field_of_view(original, options, box)
    counts = parse_integer(options.counts, "counts", 20, _MAX_COUNTS, _DEFAULT_COUNTS)
    bare = _clear_envelope(original, envelope, options.replace_absorbers)
    trial_count = int(np.clip(_TOTAL_TRIAL_COUNTS / counts, *_TRIAL_COUNT_RANGE)) // (4 if options.quick else 1)
    sources = sample_positions(trial_count, prior, options.seed + 1)
    check_sources_outside(sources, box, "the volume of the design")
    plan = plan_searches(bare, envelope, options.style)
    response = xray_response(bare, spectrum)
    cutouts = run_searches(plan, ShadowScore(response, prior, counts), materials, options)

    finalists = {f"{number}: {cutout.label}": cutout for number, cutout in enumerate(cutouts, 1)}
    r, theta, phi = to_spherical(*sources.T)
    emitted = np.ceil(compute_emitted_photons(response, sources, counts))
    positions = pd.DataFrame(
        {"r_mm": r, "theta_deg": np.degrees(theta), "phi_deg": np.degrees(phi), "emitted": emitted}
    )

    def simulate_trials(nominal: PixelArray, actual: PixelArray | None = None) -> pd.DataFrame:
        """Transport photons through the array `actual`, and locate the sources with the response of `nominal`."""
        job = create_exposure_job(actual or nominal, positions, line=spectrum, seed=options.seed)
        job.prepare()
        names = list(nominal.channel_names)
        hits = np.vstack(
            map_ranges(lambda *rows: job.simulate_items(*rows)[names].to_numpy(), len(r), 25, options.workers)
        )
        trials = ArrayTrials(xray_response(nominal, spectrum), prior, workers=options.workers)
        errors = trials.compute_errors(hits, sources, emitted)
        weak_hits = np.random.default_rng(options.seed).binomial(hits, WEAK_FRACTION)
        advance(1)
        return positions.assign(
            counts=hits.sum(axis=1),
            error_deg=np.degrees(errors.direction),
            error_mm=errors.distance,
            covered=errors.covered,
            weak_error_deg=np.degrees(trials.compute_errors(weak_hits, sources, WEAK_FRACTION * emitted).direction),
        )

    shifts = {
        f"chosen, {MISALIGNMENT:g} mm sideways": (MISALIGNMENT, 0.0, 0.0),
        f"chosen, {MISALIGNMENT:g} mm further out": (0.0, 0.0, -MISALIGNMENT),
    }
    with show_progress("Evaluating the finalists", 1 + len(finalists) + len(shifts)) as advance:
        results = {"before": simulate_trials(original)}
        results |= {name: simulate_trials(cutout.add_to(bare)) for name, cutout in finalists.items()}
        best = min(finalists, key=lambda name: _compute_loss(results[name]))
        cutout, detector = finalists[best], finalists[best].add_to(bare)
        results |= {name: simulate_trials(detector, cutout.add_to(bare, shift)) for name, shift in shifts.items()}

    table = pd.DataFrame({name: rows[_SUMMARY_COLUMNS].mean() for name, rows in results.items()}).T
    before, after, size = table.loc["before"], table.loc[best], np.ptp(cutout.boxes.reshape(-1, 3), axis=0)
    notes = [
        f"For {spectrum.name}, {describe_field_of_view(prior)}. "
        f"Each exposure would give {counts} counts from a source on the axis, with no mask or fins.",
        f"Within {envelope.depth:g} mm of the face, at most {envelope.width:g} mm wide, "
        f"with no feature under {envelope.feature:g} mm.",
        f"Chosen: number {best}, {size[0]:.4g} × {size[1]:.4g} mm, {cutout.mass_grams:.3g} g. "
        "Its supports are not modelled.",
        f"The mean error goes from {before['error_deg']:.3g}° and {before['error_mm']:.3g} mm "
        f"to {after['error_deg']:.3g}° and {after['error_mm']:.3g} mm, on {trial_count} simulated exposures.",
        f"Misaligned, but analysed as drawn, it gives up to {table.loc[list(shifts), 'error_deg'].max():.3g}°. "
        f"weak_error_deg is at {WEAK_FRACTION:.0%} of the exposure. covered is the coverage of the 90% cone.",
    ]
    if after["error_deg"] >= before["error_deg"]:
        notes.append(f"This is no better than {original.name}: try more depth, or another style.")
    sideways = next(iter(shifts))
    design = Design(notes, {"Finalists": table.reset_index(names="design")}, detector, cutout.outlines)
    return design, {"before": results["before"], "after": results[best], sideways: results[sideways]}


def _parse_materials(value: Any) -> list[Material]:
    names = [value] if isinstance(value, Material | dict) else parse_list("tungsten" if value is None else value)
    if not 1 <= len(names) <= _MAX_MATERIALS:
        raise InputError(f"give from 1 to {_MAX_MATERIALS} materials, not {len(names)}")
    try:
        return list(dict.fromkeys(map(Material.model_validate, names)))
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from None


def _clear_envelope(detector: PixelArray, envelope: Envelope, replace_absorbers: bool) -> PixelArray:
    """Return `detector` without the absorbers that overlap `envelope`."""
    low, high = envelope.compute_box(detector)
    outside = tuple(
        box
        for box in detector.absorbers
        if np.any(np.abs(box.centre - (low + high) / 2) >= (box.size + high - low) / 2 - 1e-6)
    )
    if (overlap_count := len(detector.absorbers) - len(outside)) and not replace_absorbers:
        raise InputError(
            f"{overlap_count} of {detector.name}'s absorbers overlap the volume of the design, {envelope.depth:g} mm "
            f"deep and {envelope.width:g} mm wide: give --replace-absorbers to remove them, or less depth or width"
        )
    return detector.model_copy(update={"absorbers": outside})


def _compute_loss(trials: pd.DataFrame) -> float:
    direction_error = math.sqrt(trials["error_deg"].mean() * trials["weak_error_deg"].mean())
    return direction_error * (trials["error_mm"] / trials["r_mm"]).mean() ** DISTANCE_WEIGHT
