"""The plate paper's study: its tables and figures, from fresh simulations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from scintloc.detector.plate import Plate
from scintloc.particles.prior import EventPrior
from scintloc.report.drawing import draw_detector
from scintloc.report.page import Section
from scintloc.runtime.errors import import_optional
from scintloc.studies import plate_paper as paper
from scintloc.studies.comparison import format_comparison, stack_metrics
from scintloc.studies.plate_figures import draw_bias_maps, draw_error_maps
from scintloc.studies.plate_paper import CENTRAL, CENTRE, FULL, LEARNED_DEPOSIT, format_metric_name
from scintloc.studies.plate_protocol import BEAMS, FOLDS, LIBRARIES, Replica, compute_central_side
from scintloc.studies.study import Study

REPLICAS = 4
_SCINTLOC_METHODS = ("Network", "Posterior")
_MAPPED_METHODS = ("Analytic", "LightGBM", "Probing LightGBM", "Posterior")
# The columns that a step records once per method, and their names in the tables.
_RECORDED_COLUMNS = {
    "training_s": "training (s of CPU)",
    "inference_us": "inference (µs of CPU per event)",
    "tau": "τ (mm)",
    "routed": "share routed to the trees",
    "learners": "learners kept",
}


def run_study(study: Study[Plate]) -> list[Section]:
    for module, extra in (*((library, "trees") for library in (*LIBRARIES, "optuna")), ("torch", "cnn")):
        import_optional(module, extra)
    plate = study.detector
    first_samples = [Replica(study, particle, 0) for particle in BEAMS]
    samples = (replace(first, replica=replica) for replica in range(study.replicas) for first in first_samples)
    errors = pd.concat([sample.compute_errors() for sample in samples], ignore_index=True)
    folds = [replace(first, fold=fold).compute_errors() for first in first_samples for fold in range(1, FOLDS)]
    tuned = study.write_table(
        "tuned-settings", pd.concat([first.tune_settings() for first in first_samples], ignore_index=True)
    )
    side = compute_central_side(plate)
    return [
        Section(
            "The detector and the protocol (Figure 1)",
            [draw_detector(plate), *_describe_protocol(first_samples[0], side)],
        ),
        *_build_table_sections(study, _compute_metrics(errors, side), tuned),
        _build_cross_validation_section(study, pd.concat([errors[errors["replica"] == 0], *folds]), side),
        *(_build_map_section(particle, errors[errors["particle"] == particle], plate, side) for particle in BEAMS),
    ]


def _describe_protocol(sample: Replica, side: float) -> list[str]:
    return [
        f"Each simulation has {sample.size.events:,} muons of 4 GeV, or as many oxygen ions of 18 GeV, uniform over "
        "the mid-plane and in cos θ up to 60°. A quarter are the test set. A tenth of the rest choose τ and the "
        f"number of hybrid learners. The centre is the square of {side:g} mm, by true position.",
        "RMSE is radial. The LET error is the mean of |estimate / truth − 1| when the path is known, so it is also the "
        "deposit's. The paper's methods take the deposit from the angle model at their position. The network and the "
        "posterior are scintloc's own: they learn from separate simulations, and also use the total light.",
    ]


def _compute_metrics(errors: pd.DataFrame, side: float) -> pd.DataFrame:
    """A row per particle, method, metric and replica. `side` is that of the central square, in mm."""

    def summarise_method(events: pd.DataFrame) -> pd.Series:
        values = events.iloc[0].filter(_RECORDED_COLUMNS).rename(_RECORDED_COLUMNS).to_dict()
        for area, rows in ((FULL, events), (CENTRE, events[events[["x", "y"]].abs().max(axis=1) <= side / 2])):
            squares = rows["dx"] ** 2 + rows["dy"] ** 2
            values |= {
                format_metric_name(paper.RADIAL, area): np.sqrt(squares.mean()),
                format_metric_name(paper.PER_AXIS, area): np.sqrt(squares.mean() / 2),
                format_metric_name(paper.MEAN, area): np.sqrt(squares).mean(),
                format_metric_name(paper.LET, area): 100 * rows["let_error"].abs().mean(),
                format_metric_name(paper.LET_BY_POSITION, area): 100 * rows["let_error_by_position"].abs().mean(),
            }
        return pd.Series(values)

    keys = ["particle", "method"]
    table = stack_metrics(errors.groupby([*keys, "replica"], sort=False).apply(summarise_method), keys)
    is_rmse = table["metric"] == format_metric_name(paper.RADIAL, FULL)
    rmse = table[is_rmse].set_index(["method", "particle", "replica"])["value"]
    gains = [(name, "Analytic", paper.TREES_GAIN) for name in LIBRARIES.values()]
    gains += [
        (f"{kind} {name}", name, paper.PROBING_GAIN) for kind in ("Probing", "Hybrid") for name in LIBRARIES.values()
    ]
    gain_tables = [
        (100 * (1 - rmse[method] / rmse[base])).dropna().reset_index().assign(method=method, metric=name)
        for method, base, name in gains
    ]
    return pd.concat([table, *gain_tables], ignore_index=True)


def _build_table_sections(study: Study, metric_values: pd.DataFrame, tuned: pd.DataFrame) -> Iterator[Section]:
    paper_values = paper.get_paper_values()
    variants = [name for name in metric_values["method"].unique() if not name.endswith((CENTRAL, LEARNED_DEPOSIT))]
    main_methods = [*paper.METHODS, *_SCINTLOC_METHODS]

    def write_table(
        name: str, methods: Sequence[str], metrics: Sequence[str], particles: Sequence[str] = tuple(BEAMS)
    ) -> list:
        keys = pd.MultiIndex.from_product([particles, methods, metrics], names=["particle", "method", "metric"])
        selected = keys.to_frame(index=False).merge(metric_values)
        return format_comparison(study.write_comparison(name, selected, paper_values, paper.explain_difference))

    def list_metric_names(*quantities: str) -> list[str]:
        return [format_metric_name(quantity, area) for quantity in quantities for area in (FULL, CENTRE)]

    for number, particle in enumerate(BEAMS, 1):
        parts = write_table(particle, main_methods, list_metric_names(paper.RADIAL, paper.LET), [particle])
        yield Section(f"{particle.capitalize()} (Table {number})", parts)
    central = [name for name in metric_values["method"].unique() if name.endswith(CENTRAL)]
    yield Section(
        "Other interpretations of those tables",
        [
            "The paper does not say whether its RMSE is radial or per axis, nor whether its LET error includes "
            "counting noise. Here are the RMSE per axis, and only the LET error that the error in position causes.",
            *write_table("other-readings", main_methods, list_metric_names(paper.PER_AXIS, paper.LET_BY_POSITION)),
            "Nor does it say whether its values for the centre limit the training, and the analytic grid, too. Here "
            "they do.",
            *write_table(
                "central-training",
                central,
                [format_metric_name(q, CENTRE) for q in (paper.RADIAL, paper.PER_AXIS, paper.LET_BY_POSITION)],
            ),
            "Its abstract says that the trees predict the deposit, while its methods give them only the position. Here "
            "they learn both.",
            *write_table("learned-deposit", [LEARNED_DEPOSIT], list_metric_names(paper.LET)),
        ],
    )
    yield Section(
        "Every variant",
        [
            "Probing's classifier is kNN unless another is named. The perfect classifier takes the better estimate of "
            "each test event by its truth, so it is a bound and not a method.",
            *write_table("variants", variants, list_metric_names(paper.RADIAL, paper.MEAN)),
            *write_table("gains", variants, [paper.TREES_GAIN, paper.PROBING_GAIN]),
            "Optuna chose these settings by cross-validation within the first simulation's training events.",
            tuned,
        ],
    )
    yield Section(
        "Training time, probing's routed fraction, and the cost of inference",
        [
            "Trees run on scintloc's compiled predictor. Probing's costs include its classifier and its regressor.",
            *write_table("costs", variants, list(_RECORDED_COLUMNS.values())),
        ],
    )


def _build_cross_validation_section(study: Study, errors: pd.DataFrame, side: float) -> Section:
    metric_values = _compute_metrics(errors.assign(replica=errors["fold"]), side)
    selected = metric_values["method"].isin(paper.METHODS[:3]) & metric_values["metric"].str.startswith(paper.RADIAL)
    table = study.write_comparison("cross-validation", metric_values[selected], {}, str)
    note = f"Each quarter of the first simulation is the test set once. Here the spread is over those {FOLDS} folds."
    return Section("Cross-validation", [note, *format_comparison(table)])


def _build_map_section(particle: str, errors: pd.DataFrame, plate: Plate, side: float) -> Section:
    position, let = "error (mm)", "LET error (%)"
    errors = errors.assign(**{position: np.hypot(errors["dx"], errors["dy"]), let: 100 * errors["let_error"].abs()})
    return Section(
        f"Error maps for {particle} (Figures 2 to 6)",
        [
            "The error in position, by true position, over the test events of all simulations (Figure 2).",
            draw_error_maps(errors, _MAPPED_METHODS, plate.outline, position),
            "The same in the centre (Figure 3).",
            draw_error_maps(errors, _MAPPED_METHODS, EventPrior(region=side).get_region_on(plate), position),
            "The mean error's direction and size, to scale (Figure 4).",
            draw_bias_maps(errors, _MAPPED_METHODS, plate.outline),
            "Probing and its bound (Figure 5).",
            draw_error_maps(
                errors, ("Probing LightGBM", "Probing LightGBM, perfect classifier"), plate.outline, position
            ),
            "The LET error (Figure 6).",
            draw_error_maps(errors, _MAPPED_METHODS, plate.outline, let),
        ],
    )
