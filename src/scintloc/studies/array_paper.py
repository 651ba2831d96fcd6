"""The values in the array paper's text, keyed like the study's tables, and the reasons for differences."""

from collections.abc import Mapping
from typing import Any

BASELINES = ("random-forest", "extra-trees", "template")
THETA, PHI, DIRECTION = "θ MAE (°)", "φ MAE (°)", "direction MAE (°)"
DISTANCE, MAPE = "distance MAE (mm)", "distance MAPE (%)"
DIRECTION_P95, DISTANCE_P95, PHI_MAX = "direction P95 (°)", "distance P95 (mm)", "largest φ error (°)"
MEAN_METRICS = (THETA, PHI, DIRECTION, DISTANCE, MAPE)
ALL_METRICS = (*MEAN_METRICS, DIRECTION_P95, DISTANCE_P95)
EVENTS, MULTI_PIXEL, LIGHT = "responding X-rays", "X-rays seen in several pixels", "optical photons per X-ray"
SCORE, PARAMETERS = "validation score", "parameters"


def _build_entries(*keys: Any, metrics: tuple[str, ...], values: tuple[float, ...]) -> dict[tuple, float]:
    return {(*keys, metric): value for metric, value in zip(metrics, values, strict=True)}


_FIRST_SEED = (4.70, 12.59, 8.75, 24.70, 6.00)
_BY_DISTANCE = {
    "125": (2.40, 4.46, 4.06, 9.69, 7.75),
    "250": (2.81, 5.37, 4.71, 14.85, 5.94),
    "575": (8.08, 13.69, 12.24, 34.56, 6.01),
    "925": (5.50, 26.83, 14.01, 39.68, 4.29),
    "all": _FIRST_SEED,
}
PAPER_VALUES: dict[str, dict[tuple, float]] = {
    "events": _build_entries("multi-distance", metrics=(EVENTS, MULTI_PIXEL, LIGHT), values=(643_548, 2, 282)),
    "by_distance": {
        key: value
        for r, values in _BY_DISTANCE.items()
        for key, value in _build_entries("cnn", r, metrics=MEAN_METRICS, values=values).items()
    },
    "by_polar_angle": {("cnn", "25", PHI): 23.17, ("cnn", "45", PHI): 7.79, ("cnn", "65", PHI): 6.81},
    "methods": {
        **_build_entries("cnn", metrics=ALL_METRICS, values=(5.161, 13.558, 9.679, 26.333, 6.288, 25.200, 75.247)),
        **_build_entries("shape-only", metrics=(DISTANCE, MAPE), values=(104.501, 20.392)),
        **_build_entries("global-only", metrics=(DIRECTION, DISTANCE, DIRECTION_P95), values=(12.506, 34.110, 38.119)),
        **_build_entries("extra-trees", metrics=(THETA, DIRECTION), values=(11.390, 29.524)),
        ("random-forest", PHI): 45.720,
        **_build_entries("template", metrics=(DIRECTION, DISTANCE), values=(41.378, 47.785)),
    },
    "ablation_by_distance": {("shape-only", "925", DISTANCE): 247.012},
    "seeds": {
        **_build_entries("2026", metrics=MEAN_METRICS, values=_FIRST_SEED),
        **_build_entries("standard deviation", metrics=MEAN_METRICS, values=(0.422, 0.853, 0.838, 1.432, 0.262)),
    },
    "exposure": {
        **_build_entries("cnn", "2026", metrics=("1×", "4×"), values=(57.31, 21.14)),
        **_build_entries("cnn", "2027", metrics=("1×", "4×"), values=(70.34, 23.81)),
        **_build_entries("cnn", "2028", metrics=("1×", "4×"), values=(59.89, 20.18)),
        **_build_entries("cnn", "all", metrics=("1×", "2×", "4×"), values=(62.51, 29.28, 21.71)),
    },
    "post_processing": {
        **_build_entries("cnn", metrics=(PHI, PHI_MAX), values=(12.5866, 134.71)),
        ("cnn-tta", PHI): 13.17,
        **_build_entries("cnn-fusion", metrics=(PHI, PHI_MAX), values=(12.4775, 178.28)),
        **_build_entries("centroid", metrics=(PHI, PHI_MAX), values=(12.45, 162.28)),
    },
    "training": {
        ("cnn", PARAMETERS): 41_876,
        ("shape-only", PARAMETERS): 39_572,
        ("random-forest", SCORE): 0.489614,
        ("extra-trees", SCORE): 0.438236,
        ("template", SCORE): 0.697233,
        **_build_entries("template", metrics=("shape_weight", "neighbours"), values=(0.8, 7)),
    },
}


_EXPLANATIONS = {
    EVENTS: "The paper gives neither the entrance film's composition nor the size of its cube of air. The film alone "
    "stops about 2% of these X-rays at normal incidence, and more at oblique angles.",
    MULTI_PIXEL: "Both are a few in a million or fewer. Such rates depend on wrapping details that the paper omits.",
    LIGHT: "The paper's yield of 15,300 photons/MeV makes only 177 photons at 11.6 keV, so its 282 cannot follow from "
    "it. The difference adds a constant to ln(T/N), which changes no result.",
    "baselines": "The paper gives neither its multi-distance training azimuths nor its search grids. These methods "
    "do not rotate their data, so they do better with ours, which cover all azimuths, than with azimuths in one "
    "quadrant. Our templates may also weigh shape above the paper's 0.8, which trades distance for direction.",
    "distance": "Near the array, a network's distance error is several times the posterior's, so it is limited by "
    "training, not counting. The paper does not say how its loss scales ln R, nor what its early stopping monitors. "
    "Ours standardise ln R and monitor a score that counts relative distance error, which is the likely cause.",
    "subset": "This rests on 6 to 24 positions with long-tailed errors, and the paper's value is one draw of them. One "
    "value in twenty is starred at random, and the paper chose its six far positions because they had failed.",
    "other": "The paper leaves the activations, the scaling of its loss and its stopping rule open, and its value is "
    "one simulation. One value in twenty is starred at random.",
}


def explain_difference(row: Mapping[str, Any]) -> str:
    """The reason why a value of the paper lies outside the prediction interval."""
    metric = row["metric"]
    if metric in _EXPLANATIONS:
        return _EXPLANATIONS[metric]
    if row.get("method") in BASELINES:
        return _EXPLANATIONS["baselines"]
    near = row.get("r_mm", "all") in ("125", "250", "all")
    if metric in (DISTANCE, MAPE) and near and row["ours"] < row["paper"] and row.get("method", "cnn") == "cnn":
        return _EXPLANATIONS["distance"]
    is_subset = "seeds" in row or row.get("r_mm", row.get("theta_deg", "all")) != "all"
    return _EXPLANATIONS["subset" if is_subset else "other"]
