"""Search for a plate: its outline and sensor positions, then its finishes, then layouts with fewer sensors."""

from functools import cache, partial
from itertools import islice, product

import numpy as np
from scipy.optimize import differential_evolution

from scintloc.detector.outline import Polygon, compute_area
from scintloc.detector.plate import Plate
from scintloc.particles.design.constraints import PlateConstraints
from scintloc.particles.design.layouts import (
    LayoutFamily,
    find_symmetry_groups,
    list_alternative_outlines,
    replace_finishes,
    restore_sensor_names,
)
from scintloc.particles.design.score import estimate_error
from scintloc.particles.prior import EventPrior
from scintloc.runtime.errors import InputError
from scintloc.runtime.progress import show_progress

_EVALUATIONS_PER_DIMENSION, _MAX_BUDGET_DIMENSIONS = 60, 3
_POPULATION_SIZE, _RANDOM_DRAWS = 10, 300
_IMPROVEMENT_FACTOR = 0.97  # a new finish or outline must improve the score by more than its statistical noise


def search_plates(
    original: Plate, constraints: PlateConstraints, prior: EventPrior, quick: bool, seed: int
) -> list[Plate]:
    """Return the best plates of each stage, other than `original`."""
    outlines = [original.outline, *(list_alternative_outlines(original.outline) if constraints.vary_outline else ())]
    if not (outlines := list(filter(constraints.allows_outline, outlines))):
        size = f"{original.name}'s area of {compute_area(original.outline):.0f} mm²"
        raise InputError(f"no outline with {size} fits in {constraints.width:g} mm")
    count, search = constraints.sensor_count, _PlateSearch(constraints, prior, quick, seed)
    lower_counts = sorted({round(fraction * (count or 0)) for fraction in (0.5, 0.75)} - {0, 1, 2, 3, count})
    with show_progress("Searching", len(outlines) + bool(constraints.finishes) + len(lower_counts)) as advance:
        plates = []
        for outline in outlines:
            plates += search.optimise_layouts(original, outline, count) if count else [original]
            advance(1)
        if not plates:
            raise InputError(f"there is no way to fit {constraints.describe_sensors()}: ask for fewer or smaller ones")
        plates.sort(
            key=lambda plate: (
                search.score_plate(plate) * (_IMPROVEMENT_FACTOR if plate.outline == original.outline else 1)
            )
        )
        finalists = plates[: 1 if quick else 2]
        if constraints.finishes:
            finalists = search.optimise_finishes(plates[0]) + finalists
            advance(1)
        for lower_count in lower_counts:
            finalists += search.optimise_layouts(finalists[0], finalists[0].outline, lower_count)[:1]
            advance(1)
    return [restore_sensor_names(plate, original) for plate in dict.fromkeys(finalists) if plate != original]


class _PlateSearch:
    def __init__(self, constraints: PlateConstraints, prior: EventPrior, quick: bool, seed: int) -> None:
        self.constraints, self.quick, self.seed = constraints, quick, seed
        self.score_plate = cache(partial(estimate_error, prior=prior, seed=seed))

    def optimise_layouts(self, plate: Plate, outline: Polygon, count: int) -> list[Plate]:
        """Return the best layout of `count` sensors under each symmetry group, in order of increasing error."""
        face, size = self.constraints.sensor_face, self.constraints.sensor_size
        groups = find_symmetry_groups(outline, count)[: 1 if self.quick else 2]
        plates = (self._evolve_layout(LayoutFamily(plate, outline, face, size, count, group)) for group in groups)
        return sorted(filter(None, plates), key=self.score_plate)

    def optimise_finishes(self, plate: Plate) -> list[Plate]:
        """Try every pair of finishes on `plate`. If one is an improvement, optimise the layout again for it."""
        pairs = product([None, *self.constraints.finishes], repeat=2)
        best = min((replace_finishes(plate, large, sides) for large, sides in pairs), key=self.score_plate)
        if self.score_plate(best) > _IMPROVEMENT_FACTOR * self.score_plate(plate):
            return []
        count = self.constraints.sensor_count
        return [
            min([best, *(self.optimise_layouts(best, plate.outline, count) if count else ())], key=self.score_plate)
        ]

    def _evolve_layout(self, family: LayoutFamily) -> Plate | None:
        """There are many local minima, so a third of the budget is random search. Its best start the evolution."""

        def compute_error(parameters: np.ndarray) -> float:
            plate = family.build_plate(parameters)
            return self.score_plate(plate) if plate else 10 * np.ptp(family.outline, axis=0).max()

        generator = np.random.default_rng(self.seed)
        budget = _EVALUATIONS_PER_DIMENSION // (3 if self.quick else 1) * min(family.dimensions, _MAX_BUDGET_DIMENSIONS)
        draws = [*family.list_regular_layouts(), *generator.random((_RANDOM_DRAWS, family.dimensions))]
        starts = sorted(
            islice(filter(family.build_plate, draws), max(budget // 3, _POPULATION_SIZE)), key=compute_error
        )
        if not starts:
            return None
        result = differential_evolution(
            compute_error,
            [(0, 1)] * family.dimensions,
            init=np.resize(starts, (_POPULATION_SIZE, family.dimensions)),
            maxiter=max(2 * budget // 3 // _POPULATION_SIZE, 1),
            tol=0.003,
            polish=False,
            seed=generator,
        )
        return family.build_plate(result.x)
