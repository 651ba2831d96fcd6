"""The array study's tables, from every method's estimates in every replica."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scintloc.evaluation.source_metrics import compute_source_errors
from scintloc.inference.coverage import find_covered
from scintloc.studies import array_paper as paper
from scintloc.studies.array_paper import ALL_METRICS, BASELINES, MEAN_METRICS, PHI, PHI_MAX
from scintloc.studies.array_scan import FAR_NEAR_AXIS
from scintloc.studies.comparison import stack_metrics
from scintloc.studies.study import Study

SEEDS = (2026, 2027, 2028)
NETWORKS = ("cnn", "shape-only", "global-only")
POST_PROCESSING = ("cnn", "cnn-tta", "cnn-fusion", "centroid", "posterior")
_COVERAGE = ("cone coverage (%)", "interval coverage (%)")
_TRAINING_METRICS = (paper.PARAMETERS, paper.SCORE, "training time (CPU s)", "epochs", "best epoch")
_SELECTED_SETTINGS = ("trees", "max_depth", "min_leaf", "max_features", "shape_weight", "neighbours", "centroid weight")
# Each metric's column of errors, and the quantile taken of it: None for the mean.
_METRICS: dict[str, tuple[str, float | None]] = {
    paper.THETA: ("theta_error", None),
    PHI: ("phi_error", None),
    paper.DIRECTION: ("direction_error", None),
    paper.DISTANCE: ("distance_error", None),
    paper.MAPE: ("percent_error", None),
    paper.DIRECTION_P95: ("direction_error", 0.95),
    paper.DISTANCE_P95: ("distance_error", 0.95),
    PHI_MAX: ("phi_error", 1.0),
    _COVERAGE[0]: ("in_cone", None),
    _COVERAGE[1]: ("in_interval", None),
}


def add_errors(results: pd.DataFrame) -> pd.DataFrame:
    errors = compute_source_errors(results)
    errors["in_interval"] *= 100
    return results.assign(**errors, in_cone=100 * find_covered(errors["direction_error"], 0, results["cone_deg"]))


def _compute_metrics(rows: pd.DataFrame, keys: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """Each metric for each run: a row per keys, metric, replica and seed."""
    runs = rows.groupby(list(dict.fromkeys([*keys, "replica", "seed"])), sort=False)
    values = {}
    for metric in metrics:
        column, quantile = _METRICS[metric]
        values[metric] = runs[column].mean() if quantile is None else runs[column].quantile(quantile)
    return stack_metrics(pd.DataFrame(values), keys)


def _add_overall_group(rows: pd.DataFrame, name: str, column: str) -> pd.DataFrame:
    """The rows with `name` set to their value of `column`, then again with `name` set to "all"."""
    return pd.concat([rows.assign(**{name: rows[column].map("{:g}".format)}), rows.assign(**{name: "all"})])


def _compute_tables(scans: pd.DataFrame, results: pd.DataFrame) -> dict[str, pd.DataFrame]:
    def select_methods(rows: pd.DataFrame, *methods: str) -> pd.DataFrame:
        return pd.concat([rows[rows["method"] == method] for method in methods])

    nominal = results[results["exposure"] == 1]
    test, validation = (nominal[nominal["split"] == split] for split in ("test", "validation"))
    first_seed = test[test["seed"] == SEEDS[0]]
    sums = scans[scans["exposure"] == 1].groupby(["scan", "replica"], sort=False).sum(numeric_only=True)
    events = pd.DataFrame({paper.EVENTS: sums["events"], paper.MULTI_PIXEL: sums["shared_events"]})
    events[paper.LIGHT] = sums.filter(like="light_").sum(axis=1) / sums["events"]

    seeds = _compute_metrics(select_methods(test, "cnn"), ["seed"], MEAN_METRICS)
    seed_spread = seeds.groupby(["metric", "replica"], sort=False)["value"].std().dropna().reset_index()
    far = results[(results["true_r_mm"] == FAR_NEAR_AXIS[0]) & (results["true_theta_deg"] == FAR_NEAR_AXIS[1])]
    far = pd.concat(
        [
            _add_overall_group(select_methods(far, "cnn"), "seeds", "seed"),
            select_methods(far, "posterior").assign(seeds=""),
        ]
    )
    exposure = _compute_metrics(far, ["method", "seeds", "exposure"], [PHI])
    runs = (
        select_methods(results, *NETWORKS, *BASELINES, "cnn-fusion")
        .groupby(["method", "replica", "seed"], sort=False)
        .first()
    )

    def compute_grouped_metrics(
        rows: pd.DataFrame, methods: Sequence[str], name: str, metrics: Sequence[str]
    ) -> pd.DataFrame:
        parts = [_add_overall_group(select_methods(rows, method), name, f"true_{name}") for method in methods]
        return _compute_metrics(pd.concat(parts), ["method", name], metrics)

    return {
        "events": stack_metrics(events, ["scan"]),
        "by_distance": compute_grouped_metrics(first_seed, ["cnn", "posterior"], "r_mm", MEAN_METRICS),
        "by_polar_angle": compute_grouped_metrics(first_seed, ["cnn", "posterior"], "theta_deg", MEAN_METRICS),
        "methods": _compute_metrics(
            select_methods(test, *NETWORKS, *BASELINES, "posterior"), ["method"], (*ALL_METRICS, *_COVERAGE)
        ),
        "ablation_by_distance": compute_grouped_metrics(test, NETWORKS, "r_mm", (paper.DIRECTION, paper.DISTANCE)),
        "seeds": pd.concat([seeds, seed_spread.assign(seed="standard deviation")]),
        "validation_distances": compute_grouped_metrics(validation, ["cnn", "posterior"], "r_mm", MEAN_METRICS),
        "exposure": exposure.assign(metric=exposure["exposure"] + "×").drop(columns="exposure"),
        "post_processing": _compute_metrics(select_methods(first_seed, *POST_PROCESSING), ["method"], (PHI, PHI_MAX)),
        "training": stack_metrics(runs[[*_TRAINING_METRICS, *_SELECTED_SETTINGS]], ["method"]),
    }


def write_comparisons(study: Study, scans: pd.DataFrame, results: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Write and return every comparison. `results` is from `add_errors`."""
    return {
        name: study.write_comparison(name, ours, paper.PAPER_VALUES.get(name, {}), paper.explain_difference)
        for name, ours in _compute_tables(scans, results).items()
    }


def summarise_scan(scan: pd.DataFrame) -> pd.DataFrame:
    def format_values(values: pd.Series) -> str:
        return ", ".join(f"{value:g}" for value in np.unique(values))

    grids = {name: (f"true_{name}", format_values) for name in ("r_mm", "theta_deg", "phi_deg")}
    groups = scan[scan["exposure"] == 1].groupby(["scan", "split"], sort=False)
    return groups.agg(positions=("emitted", "size"), primaries=("emitted", "sum"), **grids).reset_index()
