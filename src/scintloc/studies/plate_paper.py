"""The plate paper's values, and the reasons for differences."""

from collections.abc import Mapping
from itertools import product
from typing import Any

CENTRAL = ", central hits only"  # the suffix of a method whose training set or prior is central
FULL, CENTRE = "whole plate", "centre"
RADIAL, PER_AXIS, MEAN = "RMSE (mm)", "RMSE per axis (mm)", "mean error (mm)"
LET, LET_BY_POSITION = "LET error (%)", "LET error from position (%)"
METHODS = ("Analytic", "LightGBM", "XGBoost", "Probing LightGBM", "Probing XGBoost")
TREES_GAIN, PROBING_GAIN = "RMSE below the analytic model's (%)", "RMSE below the trees' (%)"

LEARNED_DEPOSIT = "LightGBM, deposit learned too"

# The paper's Tables 1 and 2, with a row per entry of METHODS. Each column has two interpretations.
_TABLE_COLUMNS = list(product([(RADIAL, PER_AXIS), (LET, LET_BY_POSITION)], [FULL, CENTRE]))
_TABLES = {
    "muons": ((6.1, 5, 6, 4), (4.3, 2, 4.5, 1), (4.2, 2.05, 4.5, 1), (4.0, 2, 4, 1), (4.0, 2, 4, 1)),
    "oxygen": (
        (3.3, 1.6, 4, 2),
        (2.3, 0.52, 3, 0.3),
        (2.3, 0.53, 3, 0.25),
        (1.9, 0.51, 2.5, 0.3),
        (2, 0.51, 2.5, 0.25),
    ),
}


def format_metric_name(quantity: str, area: str) -> str:
    return f"{quantity}, {area}"


def get_paper_values() -> dict[tuple, float]:
    """By particle, method and metric. A value with two interpretations is listed under both."""
    paper_values: dict[tuple, float] = {}
    for particle, rows in _TABLES.items():
        for method, row in zip(METHODS, rows, strict=True):
            for (quantities, area), value in zip(_TABLE_COLUMNS, row, strict=True):
                for quantity in quantities:
                    paper_values[particle, method, format_metric_name(quantity, area)] = value
        for library in ("LightGBM", "XGBoost"):
            paper_values[particle, library, TREES_GAIN] = 30
            paper_values[particle, f"Probing {library}", PROBING_GAIN] = 10
    # The paper's text gives these without naming the particle. Only oxygen's errors are so small.
    paper_values["oxygen", "Analytic", format_metric_name(MEAN, CENTRE)] = 1.66
    paper_values["oxygen", "LightGBM", format_metric_name(MEAN, CENTRE)] = 0.52
    paper_values["oxygen", "Probing LightGBM, perfect classifier", format_metric_name(MEAN, FULL)] = 1.6
    # The variants that test another interpretation are compared with the values of their base method.
    for (particle, method, metric), value in list(paper_values.items()):
        if metric.endswith(CENTRE):
            paper_values[particle, method + CENTRAL, metric] = value
        if method == "LightGBM":
            paper_values[particle, LEARNED_DEPOSIT, metric] = value
    return paper_values


_UNSPECIFIED = (
    "The paper gives neither its optics nor its angles of incidence, and rounds to one or two digits, while our "
    "spread is only that of counting."
)
_CENTRAL = (
    "The paper's trees match ours in the centre only per axis, and when they learn from central hits alone: see the "
    "other interpretations. Trained on the whole plate, they mistake some central hits for edge hits."
)
_BELOW_COUNTING = (
    "In the centre, the paper's LET error for muons is below what counting their photons allows. Its trees' values "
    "are near the part that position alone causes, when they learn from central hits only: see the other "
    "interpretations."
)
_BETWEEN_MODES = (
    "Trees put an ambiguous hit between its candidate positions, and the angle model collects a different "
    "fraction of the light there. Learning the deposit too closes part of the gap. The paper's LET algorithm is in a "
    "reference that it does not restate, so the rest is unexplained."
)
_PROBING = (
    "Least-squares trees already approach the mean position for fixed ratios of light, and no choice made from the "
    "same ratios can beat that mean. So probing gains only where the trees are undertrained, as LightGBM is for "
    "oxygen. Only the perfect classifier, which sees the truth, gains as much as the paper reports."
)


def explain_difference(row: Mapping[str, Any]) -> str:
    """The reason why a value of the paper lies outside the prediction interval."""
    name, method = row["metric"], row["method"]
    if name == PROBING_GAIN:
        return _PROBING
    if name == TREES_GAIN:
        return "The paper gives one approximate value for both particles and both libraries."
    is_learned, is_central = not method.startswith("Analytic"), name.endswith(CENTRE)
    if not is_learned and method.endswith(CENTRAL):
        return "The paper's analytic values for the centre are nearer those of a grid over the whole plate."
    if name.startswith(RADIAL) and not (is_learned and is_central):
        return "The paper's RMSE is nearer ours per axis, which is √2 smaller: see the other interpretations."
    if not is_learned or (method.endswith(CENTRAL) and name.startswith((PER_AXIS, LET_BY_POSITION))):
        return _UNSPECIFIED
    if name.startswith((LET, LET_BY_POSITION)):
        return _BELOW_COUNTING if is_central else _BETWEEN_MODES
    if is_central:
        return _CENTRAL
    return _PROBING if method.startswith("Probing") and name.startswith(PER_AXIS) else _UNSPECIFIED
