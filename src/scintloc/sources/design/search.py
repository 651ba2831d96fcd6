"""Run the searches for a mask or fins over materials, thicknesses and cell sizes, and select the finalists."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from scintloc.detector.array import PixelArray
from scintloc.options.design import DesignOptions
from scintloc.physics.materials import Material
from scintloc.runtime.errors import InputError
from scintloc.runtime.threads import map_ranges
from scintloc.sources.design.absorbers import Cutout, Envelope
from scintloc.sources.design.fins import MIN_HEIGHT_IN_FEATURES, compute_half_span, search_fins
from scintloc.sources.design.mask import MAX_CELLS, count_cells, search_mask
from scintloc.sources.design.shadow_score import ShadowScore
from scintloc.sources.limits.field_of_view import round_to_two_digits

_CELL_SIZES_IN_PITCHES = (0.7, 0.9, 1.13, 1.4)
_WEAK_FRACTIONS = (0.15, 0.5)
_START_COUNT, _STEPS, _QUICK_STEPS = 4, 160, 40
_MIN_THICKNESS, _TARGET_TRANSMISSION, _MAX_TRANSMISSION = 0.1, 0.01, 0.8


class SearchPlan(NamedTuple):
    """Each of `variants` is a search function, to run from `start_count` random starts over all the sheets."""

    envelope: Envelope
    variants: list[Callable[..., Cutout]]
    max_thickness: float
    start_count: int


def plan_searches(detector: PixelArray, envelope: Envelope, style: str | None) -> SearchPlan:
    """Check that an absorber of this `style` fits in `envelope`. No response is needed, so it fails early."""
    if (plan := {"mask": _plan_masks, "fins": _plan_fins}.get((style or "mask").strip().lower())) is None:
        raise InputError(f"the style is mask or fins, not {style!r}")
    return plan(detector, envelope)


def _plan_masks(detector: PixelArray, envelope: Envelope) -> SearchPlan:
    min_size = max(2 * envelope.feature, math.ceil(envelope.width / MAX_CELLS * 10) / 10)
    sizes = sorted(
        {max(round_to_two_digits(size * min(detector.spacing)), min_size) for size in _CELL_SIZES_IN_PITCHES}
    )
    if count_cells(envelope, sizes[0]) < 2:
        raise InputError(
            f"a mask {envelope.width:g} mm wide cannot hold two cells of {sizes[0]:g} mm "
            f"in a frame, with no feature under {envelope.feature:g} mm: give more width, or a smaller feature"
        )
    variants = [partial(search_mask, cell_size=size) for size in sizes if count_cells(envelope, size) >= 2]
    return SearchPlan(envelope, [*variants], envelope.depth / 2, _START_COUNT // 2)


def _plan_fins(detector: PixelArray, envelope: Envelope) -> SearchPlan:
    max_thickness, min_height = min(detector.spacing) / 4, MIN_HEIGHT_IN_FEATURES * envelope.feature
    min_width = 2 * max(compute_half_span(detector, axis, max_thickness, envelope.feature) for axis in range(2))
    if min_width > envelope.width:
        raise InputError(f"fins across this array need a width of {min_width:.4g} mm, not {envelope.width:g} mm")
    if min_height > min(envelope.depth, *detector.spacing):
        raise InputError(
            f"with no feature under {envelope.feature:g} mm, slotted fins need a depth and a pitch of at least "
            f"{min_height:g} mm"
        )
    return SearchPlan(envelope, [search_fins], max_thickness, _START_COUNT)


def run_searches(
    plan: SearchPlan, score: ShadowScore, materials: list[Material], options: DesignOptions
) -> list[Cutout]:
    """Return the finalists. Scores are comparable only at one weak fraction, and they rank thicknesses poorly.

    So each weak fraction contributes its best result, and its best result of another thickness.
    """
    sheets, quick = _select_sheets(plan, score, materials), options.quick
    fractions, steps = _WEAK_FRACTIONS[: 1 if quick else None], _QUICK_STEPS if quick else _STEPS
    starts = range(1 if quick else math.ceil(plan.start_count / len(sheets)))
    tasks = list(product(sheets, fractions, starts, plan.variants))

    def run_task(index: int, _stop: int) -> tuple[float, Cutout]:
        sheet, fraction, start, search = tasks[index]
        return fraction, search(score, plan.envelope, *sheet, fraction, steps, options.seed * _START_COUNT + start)

    best: dict[float, dict[float, Cutout]] = {fraction: {} for fraction in fractions}
    results = map_ranges(run_task, len(tasks), 1, options.workers, "Searching")
    for fraction, cutout in sorted(results, key=lambda result: result[1].score):
        best[fraction].setdefault(cutout.thickness, cutout)
    return [cutout for by_thickness in best.values() for cutout in list(by_thickness.values())[: 1 if quick else 2]]


def _select_sheets(plan: SearchPlan, score: ShadowScore, materials: list[Material]) -> list[tuple[Material, float]]:
    """Return each material at the thickness that stops 99% of the photons, or else at the maximum thickness.

    A thick sheet also blocks oblique rays that should pass, so half of that thickness is included too.
    """
    if plan.max_thickness < _MIN_THICKNESS:
        raise InputError(f"the depth is too small for a sheet {_MIN_THICKNESS:g} mm thick: give more depth")
    grid = np.geomspace(_MIN_THICKNESS, plan.max_thickness, 30)
    thicknesses = np.minimum(list(map(round_to_two_digits, grid)), plan.max_thickness)
    transmissions = {material: score.compute_transmission(material, thicknesses) for material in materials}
    sheets = []
    for material, values in transmissions.items():
        if values[-1] <= _MAX_TRANSMISSION:
            thickness = float(thicknesses[np.sum(values[:-1] > _TARGET_TRANSMISSION)])
            sheets.append((material, thickness))
            if thickness > 2 * plan.envelope.feature:
                sheets.append((material, round_to_two_digits(thickness / 2)))
    if not sheets:
        raise InputError(
            f"{plan.max_thickness:.3g} mm of {' or '.join(material.name for material in materials)}, the most that "
            f"fits, transmits {min(values[-1] for values in transmissions.values()):.0%} of {score.spectrum.name} "
            "and so casts no shadow: give a denser material, or more depth"
        )
    return sheets
