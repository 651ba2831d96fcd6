"""`evaluate`: compare results with their truth."""

from pathlib import Path

import pandas as pd

from scintloc.evaluation.event_metrics import compute_event_metrics
from scintloc.evaluation.source_metrics import compute_source_metrics
from scintloc.evaluation.survey_metrics import compute_survey_metrics
from scintloc.io.columns import format_names
from scintloc.io.paths import check_outputs
from scintloc.io.provenance import build_provenance, read_provenance
from scintloc.io.tables import get_source_name, read_table, write_batches
from scintloc.options.base import accept_options
from scintloc.options.evaluate import EvaluateOptions
from scintloc.particles.prior import parse_region
from scintloc.report.page import Section, write_page
from scintloc.report.tables import format_status_summary
from scintloc.runtime.errors import InputError


@accept_options(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> pd.DataFrame:
    """Compute the errors and coverage of the results of `locate` or `reconstruct`.

    Returns
    -------
    pandas.DataFrame
        A row per metric and group. `low` and `high` bound the 90% interval of `value`, `rows` counts the values used,
        and `empty` the rows that had none.
    """
    check_outputs(options.results, table=options.out, report=options.report)
    origin, table = get_source_name(options.results), read_table(options.results)
    columns = set(table)
    has_sources = "plates_hit" not in columns and (
        columns & {"r_mm", "theta_deg", "phi_deg"} or {"x_mm", "y_mm", "z_mm"} <= columns
    )
    if has_sources:
        if options.region is not None:
            raise InputError(f"a region applies to hits and tracks, but {origin} holds located sources")
        metrics = (compute_survey_metrics if "poses" in columns else compute_source_metrics)(table, origin)
    elif columns & {"x_mm", "y_mm", "plates_hit"}:
        metrics = compute_event_metrics(table, origin, parse_region(options.region))
    else:
        raise InputError(
            f"{origin} holds no estimates: evaluate reads the output of locate or reconstruct. "
            f"Its columns are {format_names(table.columns)}"
        )
    settings = {"results": read_provenance(options.results), "region": options.region}
    metrics = write_batches([metrics], options.out, build_provenance("evaluate", None, settings=settings))
    if options.report is not None:
        from scintloc.report.sections import build_metric_sections

        sections = [Section("Results", [f"{format_status_summary(table)}."])]
        if not has_sources:
            from scintloc.report.particles.results import build_error_sections

            sections += build_error_sections(table)
        write_page(options.report, f"Evaluation of {Path(origin).name}", sections + build_metric_sections(metrics))
    return metrics
