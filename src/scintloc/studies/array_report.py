"""The array study's report: the paper's tables and figures, in the paper's order."""

import math
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from scintloc.detector.array import PixelArray
from scintloc.report.drawing import draw_detector
from scintloc.report.page import Section
from scintloc.report.summary import describe_detector
from scintloc.sources.learned.cnn import get_layer_shapes
from scintloc.studies import array_figures as figures
from scintloc.studies.array_paper import DIRECTION, DISTANCE, MAPE, PHI, PHI_MAX
from scintloc.studies.array_tables import SEEDS, add_errors, summarise_scan, write_comparisons
from scintloc.studies.comparison import format_comparison
from scintloc.studies.study import Study


def build_sections(study: Study[PixelArray], scans: pd.DataFrame, results: pd.DataFrame) -> list[Section]:
    detector, results = study.detector, add_errors(results)
    tables, scan = write_comparisons(study, scans, results), scans[(scans["replica"] == 0) & (scans["exposure"] == 1)]
    study.write_table("located", results.loc[:, :"status"].join(results[["method", "seed", "replica"]]))
    first_run = results.query(
        f"method == 'cnn' and seed == {SEEDS[0]} and replica == 0 and split == 'test' and exposure == 1"
    )

    def build_section(heading: str, description: str, *parts: Any) -> Section:
        """A string among `parts` is the name of a comparison table."""
        formatted = [format_comparison(tables[part]) if isinstance(part, str) else [part] for part in parts]
        return Section(heading, [description, *(item for items in formatted for item in items)])

    def draw_bars(name: str, key: str, *metrics: str) -> Figure:
        return figures.draw_comparison(tables[name], key, metrics)

    return [
        build_section(
            "The detector (Table 1, Figures 1 and 2)",
            "The patterns are summed light from the first simulation, with sources at φ = 10°.",
            study.write_table("detector", pd.DataFrame(describe_detector(detector), columns=["part", "description"])),
            draw_detector(detector),
            figures.draw_patterns(detector, scan),
        ),
        build_section(
            "The scan (Table 2, Figure 3)",
            "The diagnostic positions are in no result. The second table counts the X-rays that gave any light.",
            study.write_table("scan", summarise_scan(scan)),
            "events",
            figures.draw_scan(scan),
        ),
        build_section(
            "The network (Table 3, Figure 4)",
            "Each box gives the shape of a layer's weights, outputs first.",
            study.write_table("layers", _tabulate_layers()),
            figures.draw_architecture(get_layer_shapes()),
        ),
        build_section(
            "The test positions (Table 4, Figures 5 and 6)",
            f"The CNN of seed {SEEDS[0]}. The posterior needs no training: it reads the same light, assumes no "
            "background, and takes sources to lie from 100 mm to 1 m and up to 80° off the axis. The scatter plots "
            "show the first simulation.",
            "by_distance",
            "by_polar_angle",
            figures.draw_estimates_against_truth(first_run),
            draw_bars("by_distance", "r_mm", DIRECTION, PHI, DISTANCE, MAPE),
            draw_bars("by_polar_angle", "theta_deg", PHI, DIRECTION),
        ),
        build_section(
            "Ablations and baselines (Tables 5 and 6, Figure 7)",
            "The networks are averaged over their seeds. The paper's methods have no error bars: those here are scaled "
            "on the validation positions.",
            "methods",
            "ablation_by_distance",
            draw_bars("methods", "method", DIRECTION, DISTANCE),
        ),
        build_section(
            "Seeds and the test domain (Table 7, Figure 8)",
            "The second table is at the validation distances. They chose the CNN's epoch, so its errors there are a "
            "little low. The maps show the first simulation and seed.",
            "seeds",
            "validation_distances",
            figures.draw_error_maps(first_run),
        ),
        build_section(
            "Exposure (Figure 9)",
            "The φ MAE in degrees of the six test positions at 925 mm and 25°, as photons are added.",
            "exposure",
            figures.draw_exposure_series(tables["exposure"]),
        ),
        build_section(
            "Post-processing (Figure 10)",
            "The first seed's azimuths, averaged over the rotations (tta), or fused with the centroid's.",
            "post_processing",
            draw_bars("post_processing", "method", PHI, PHI_MAX),
        ),
        build_section(
            "Training", "Times include the choice of settings. A selected setting shows its mean.", "training"
        ),
    ]


def _tabulate_layers() -> pd.DataFrame:
    shapes = get_layer_shapes()
    rows = [(name, " × ".join(map(str, shape)), math.prod(shape) + shape[0]) for name, shape in shapes.items()]
    return pd.DataFrame([*rows, ("all", "", sum(row[2] for row in rows))], columns=["layer", "weights", "parameters"])
