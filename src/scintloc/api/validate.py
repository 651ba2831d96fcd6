"""`validate`: check the fast engine against Geant4, on the user's own detector."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from scintloc.detector.array import PixelArray
from scintloc.detector.description import Description
from scintloc.detector.loading import load_detector
from scintloc.detector.plate import PlateDetector
from scintloc.evaluation.agreement import EstimatorScores, combine_verdicts, compare_engines
from scintloc.evaluation.metrics import compute_direction_errors, read_columns
from scintloc.evaluation.survey_metrics import compute_position_errors
from scintloc.io.coordinates import to_cartesian
from scintloc.io.exposures import CARTESIAN_COLUMNS
from scintloc.io.paths import check_outputs
from scintloc.io.provenance import build_provenance
from scintloc.io.tables import write_batches
from scintloc.options.base import accept_options
from scintloc.options.simulate import SimulationOptions
from scintloc.options.validate import SourceOptions, ValidateOptions
from scintloc.physics.units import parse_fraction
from scintloc.runtime.errors import InputError
from scintloc.simulation.dispatch import create_job, resolve_seed
from scintloc.simulation.geant4.datasets import get_data_environment
from scintloc.simulation.paired.exposures import run_paired_exposures
from scintloc.simulation.paired.runs import MAX_TABLE_ROWS, Budget, Pair, PairedResult, parse_budget
from scintloc.simulation.paired.tracks import run_paired_tracks

# Each quadrant of the face is viewed from a different angle, which exposes a mirrored or transposed array.
_DIRECTIONS = {"theta_deg": (10.0, 25.0, 40.0, 55.0), "phi_deg": (20.0, 125.0, 200.0, 305.0)}


@accept_options(ValidateOptions)
def validate(options: ValidateOptions) -> pd.DataFrame:
    """Run the fast engine and Geant4 on the same sources, and test whether they agree.

    Returns
    -------
    pandas.DataFrame
        A row per quantity, with both engines' values, their difference and its error, and a verdict.
        `attrs["verdict"]` is the overall verdict: "pass", "fail" or "too few events".
    """
    source = options.get_non_defaults(SourceOptions)
    check_outputs(options.detector, options.against, *source.values(), table=options.out, report=options.report)
    detector = load_detector(options.detector)
    reference = detector if options.against is None else load_detector(options.against)
    if (reference.channel_grid, reference.channel_names) != (detector.channel_grid, detector.channel_names):
        raise InputError(f"{reference.name} and {detector.name} cannot be compared: their channels differ")
    tolerance = parse_fraction(options.tolerance, "tolerance")
    if not 0 < tolerance < 1:
        raise InputError(f"the tolerance must lie between 0 and 100%, not {options.tolerance}")
    budget, seed = parse_budget(options.budget, options.events, options.workers), resolve_seed(options.seed)
    get_data_environment()

    paired = run_paired_simulation(detector, reference, SimulationOptions(**source, seed=seed), budget)
    scores = None
    if options.estimator and detector.channel_count > 1:
        tables = (table.head(MAX_TABLE_ROWS) for table in paired.tables)
        scores = Pair(*(score_estimator(detector, paired.job, table, options.workers) for table in tables))
    findings = compare_engines(paired, scores, tolerance)

    counts = {"events": paired.event_count, "traced": paired.traced_count}
    settings = paired.job.get_settings() | {"against": reference.fingerprint} | counts
    table = write_batches([findings], options.out, build_provenance("validate", detector, seed=seed, settings=settings))
    table.attrs |= {"verdict": combine_verdicts(list(findings["verdict"])), "sample": paired.format_sample()}
    if options.report is not None:
        from scintloc.report.validation import write_validation_report

        write_validation_report(options.report, table, paired, scores)
    return table


@singledispatch
def run_paired_simulation(
    detector: Description, reference: Any, options: SimulationOptions, budget: Budget
) -> PairedResult:
    """Simulate `detector` in the fast engine and `reference` in Geant4. Each kind has a default source."""
    raise InputError(f"{detector.name} is of kind {detector.kind}, which cannot be validated")


@run_paired_simulation.register
def _run_paired_array(detector: PixelArray, reference: Any, options: SimulationOptions, budget: Budget) -> PairedResult:
    from scintloc.sources.prior import compute_occupied_box, parse_source_prior

    if options.positions is None:
        # Just outside the array and its nearby absorbers, where the largest fraction of Geant4's photons hit it.
        low, high = compute_occupied_box(detector)
        height = max(np.max(high[:2] - low[:2]) / 4 - low[2], 1.5 * parse_source_prior(detector).nearest)
        distances = (height / np.cos(np.radians(_DIRECTIONS["theta_deg"]))).round(2)
        options = replace(options, positions={"r_mm": distances, **_DIRECTIONS, "emitted": np.ones(4)})
    return run_paired_exposures(create_job(detector, options), reference, budget)


@run_paired_simulation.register
def _run_paired_plates(
    detector: PlateDetector, reference: Any, options: SimulationOptions, budget: Budget
) -> PairedResult:
    if options.particle is None and (options.beam or "").strip().lower() != "orbit":
        options = replace(options, particle="mu-", energy=options.energy or "4GeV")
    return run_paired_tracks(create_job(detector, replace(options, events=budget.events)), reference, budget)


@singledispatch
def score_estimator(detector: Description, job: Any, table: pd.DataFrame, workers: int | None) -> EstimatorScores:
    """Run the kind's default estimator on one engine's `table`, and compare each result with the truth."""
    raise InputError(f"{detector.name} is of kind {detector.kind}, which has no default estimator: add --no-estimator")


@score_estimator.register
def _score_locate(detector: PixelArray, job: Any, table: pd.DataFrame, workers: int | None) -> EstimatorScores:
    from scintloc.api.locate import locate

    results = locate(detector, table, line=job.spectrum, ideal=True, workers=workers)
    r, *angles = read_columns(results, "true_r_mm", "true_theta_deg", "true_phi_deg")
    error = np.linalg.norm(read_columns(results, *CARTESIAN_COLUMNS) - to_cartesian(r, *np.radians(angles)), axis=0)
    return EstimatorScores(error, results["cone_deg"].to_numpy(float) - compute_direction_errors(results))


@score_estimator.register
def _score_reconstruct(detector: PlateDetector, job: Any, table: pd.DataFrame, workers: int | None) -> EstimatorScores:
    from scintloc.api.reconstruct import reconstruct

    # The estimator's prior cannot express a mix, or a beam that is not a cone.
    prior = {} if job.beam.mix.is_variable or "beam" in job.beam_settings else job.beam_settings
    results = reconstruct(detector, table, **prior, workers=workers)
    error = compute_position_errors(results)
    return EstimatorScores(error, results["radius_mm"].to_numpy(float) - error)
