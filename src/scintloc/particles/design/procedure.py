"""`design` for a plate or a stack: search with a surrogate score, then evaluate the finalists with `reconstruct`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from scintloc.detector.plate import Plate, PlateDetector
from scintloc.detector.stack import Stack
from scintloc.io.findings import Design, concat_labelled
from scintloc.options.design import DesignOptions
from scintloc.options.parsing import parse_positive
from scintloc.particles.design.constraints import MAX_LENGTH, PlateConstraints
from scintloc.particles.design.plate_search import search_plates
from scintloc.particles.design.stack_search import compute_depth, search_stacks
from scintloc.particles.limits import (
    compute_face_map,
    create_beam_prior,
    describe_beam,
    get_default_trial_count,
    simulate_errors,
    summarise_errors,
)
from scintloc.physics.units import LENGTH
from scintloc.runtime.progress import show_progress

type DesignWithMaps = tuple[Design, dict[str, pd.DataFrame]]  # the face maps "before" and "after"

_ERROR_TOLERANCE = 1.03  # a design with fewer sensors wins if its error is within this factor of the best


def design_plate(original: Plate, options: DesignOptions) -> DesignWithMaps:
    constraints = PlateConstraints.from_options(original, options)
    plates = search_plates(original, constraints, create_beam_prior(options), options.quick, options.seed)
    finalists = {}
    for number, plate in enumerate(plates, 1):
        large, side = (plate.face_finishes[face].format_summary() for face in (0, -1))
        finalists[f"{number}: {len(plate.sensors)} sensors, {len(plate.outline)} sides ({side}), faces {large}"] = plate
    is_feasible = constraints.allows_plate(original) and options.sensor_size is None and options.sensor_face is None
    return _select_design(original, is_feasible, finalists, constraints.format_summary(), options)


def design_stack(original: Stack, options: DesignOptions) -> DesignWithMaps:
    depth = parse_positive(options.depth, LENGTH, "depth", MAX_LENGTH) or round(2 * compute_depth(original))
    stacks = search_stacks(original, create_beam_prior(options), depth, options.quick, options.seed)
    finalists = {
        f"{number}: gaps of {', '.join(f'{gap:.3g}' for gap in -np.diff(stack.plate_z))} mm": stack
        for number, stack in enumerate(stacks, 1)
    }
    is_feasible = compute_depth(original) <= depth
    return _select_design(original, is_feasible, finalists, f"Within a depth of {depth:g} mm.", options)


def _select_design(
    original: PlateDetector,
    is_feasible: bool,
    finalists: Mapping[str, PlateDetector],
    constraints_note: str,
    options: DesignOptions,
) -> DesignWithMaps:
    """`original` is a candidate if it `is_feasible`, or if there are no `finalists`."""
    prior, target = create_beam_prior(options), parse_positive(options.target, LENGTH, "target")
    designs, trials = {"before": original, **finalists}, {}
    count = get_default_trial_count(original) // (10 if options.quick else 2)
    with show_progress("Evaluating the finalists", len(designs)) as advance:
        for name, detector in designs.items():
            # A seed other than the search's avoids selection bias.
            trials[name] = simulate_errors(detector, prior, count, options.seed + 1, options.workers)
            advance(1)
    table = summarise_errors(concat_labelled(trials, "design"), ["design"]).drop(columns="events")
    column, metric, unit = "error_mm", "radial RMS error", " mm"
    if original.measures_tracks:
        column, metric, unit = "error_deg", "mean error of direction", "°"
    errors = table[column] if is_feasible or not finalists else table[column].drop("before")
    acceptable = errors[errors <= max(errors.min() * _ERROR_TOLERANCE, target or 0)]
    best = min(acceptable.index, key=lambda name: (designs[name].channel_count, errors[name]))
    notes = [
        f"For {describe_beam(prior)}.",
        constraints_note,
        "No candidate improves on the original detector." if best == "before" else f"Chosen: number {best}.",
        f"The {metric} goes from {table[column]['before']:.3g}{unit} to {errors[best]:.3g}{unit}, "
        f"on {count:,} simulated particles.",
    ]
    if target and errors[best] > target:
        notes.append(f"That misses the target of {target:g} mm: allow more sensors, or remove items from --keep.")
    maps = {"before": compute_face_map(trials["before"]), "after": compute_face_map(trials[best])}
    return Design(notes, {"Finalists": table.reset_index()}, designs[best]), maps
