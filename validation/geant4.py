"""The Geant4 engine against a C++ model, the fast engine against Geant4, and `validate` on wrong descriptions."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from cases.engines import CASES, EDGE_CASES, EXAMPLES
from checks import Checks, parse_arguments

import scintloc
from scintloc.evaluation.agreement import compare_totals
from scintloc.simulation.paired.runs import PairedSums

SEED = 20
REPEATS = 5  # of each reference track, for its deposit
REFERENCE_TOLERANCE = 0.015
QUICK_CASES = ("yso-array, 11.6 keV", "sspd, muons", "Cs-137, thick CsI", "protons of 20 MeV that stop, with Birks")
SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]


def simulate_geant4(detector: object, **source: object) -> pd.DataFrame:
    return scintloc.simulate(detector, engine="geant4", seed=SEED, **source)


def check_ratio(check: Checks, name: str, ratio: float, error: float) -> None:
    """Within counting errors, or the tolerance."""
    margin = round(max(REFERENCE_TOLERANCE, 3 * error), 4)
    check(f"{name} (± {error:.4f})", ratio, 1 - margin, 1 + margin)


def sum_columns(table: pd.DataFrame, quantity: str) -> float:
    return float(table.filter(like=f"{quantity}_").to_numpy().sum())


def check_array_reference(
    check: Checks, directory: Path, line: str, fractions: dict[float, float], traced: int
) -> None:
    """`fractions` maps each distance to the fraction of the reference's photons to emit."""
    reference = pd.read_csv(directory / f"array-{line}.csv").copy()
    for distance, fraction in fractions.items():
        reference_rows = reference[reference["true_r_mm"] == distance]
        simulated = simulate_geant4(
            "yso-array",
            positions=reference_rows.assign(emitted=round(reference_rows["emitted"] * fraction)),
            line=line,
            light="off",
        )
        hits, expected = sum_columns(simulated, "hits"), sum_columns(reference_rows, "hits")
        name = f"C++ model, {line} at {distance:g} mm: hits"
        check_ratio(check, name, hits / fraction / expected, math.sqrt(1 / hits + 1 / expected))
    emitted = round(reference["emitted"] * traced / sum_columns(reference, "hits"))
    events = simulate_geant4(
        "yso-array", positions=reference.assign(emitted=emitted), line=line, cone=True, per_event=True
    )
    light, expected = events["light"], sum_columns(reference, "light") / sum_columns(reference, "hits")
    error = light.std() / light.mean() * math.sqrt(1 / len(light) + 1 / sum_columns(reference, "hits"))
    check_ratio(check, f"C++ model, {line}: light per hit", light.mean() / expected, error)


def check_plate_reference(
    check: Checks, directory: Path, name: str, beam: dict[str, str], light_fraction: float, traced: int
) -> None:
    """The reference's own tracks. Tracing a fraction of the light lets more of them be compared."""
    reference_rows = pd.read_csv(directory / f"plate-{name}.csv")

    def compare(quantity: str, simulated: np.ndarray, expected: np.ndarray) -> None:
        finding = compare_totals(
            PairedSums(np.asarray(simulated), np.asarray(expected), np.ones(len(simulated))), REFERENCE_TOLERANCE
        )
        check_ratio(check, f"C++ model, {name}: {quantity}", 1 + finding.difference, finding.error)

    repeats = simulate_geant4("sspd", tracks=pd.concat([reference_rows] * REPEATS), light="off", **beam)
    simulated = repeats.groupby(repeats.index % len(reference_rows)).mean()
    medians = (table["true_deposit_mev"].median() for table in (repeats, reference_rows))
    check.report(f"C++ model, {name}: median deposit", next(medians) / next(medians))
    compare("deposit", simulated["true_deposit_mev"], reference_rows["true_deposit_mev"])
    compare("path", simulated["true_path_mm"], reference_rows["true_path_mm"])
    reference_rows = reference_rows.head(traced)
    dimmed = {"base": "sspd", "scintillator": {"name": "PVT", "light_yield": f"{10_000 * light_fraction} photons/MeV"}}
    simulated = simulate_geant4(dimmed, tracks=reference_rows, **beam)
    per_mev = (table[SENSORS].sum(axis=1) / table["true_deposit_mev"] for table in (simulated, reference_rows))
    compare("light per MeV", next(per_mev) / light_fraction, next(per_mev))


def report_cone_loss(check: Checks, distance: float, emitted: float) -> None:
    """Against the fast engine, which has all of the air."""
    source = {"r_mm": [distance], "theta_deg": [45], "phi_deg": [10]}
    cone = sum_columns(
        simulate_geant4("yso-array", positions=source | {"emitted": [emitted]}, cone=True, light="off"), "hits"
    )
    total = sum_columns(scintloc.simulate("yso-array", source | {"emitted": [10 * emitted]}, seed=SEED), "hits") / 10
    check.report(f"hits kept by --cone, 11.6 keV at {distance:g} mm (± {cone**-0.5:.4f})", cone / total)


def check_engines(check: Checks, name: str, quick: bool) -> None:
    """A quick run has too few events to establish agreement, so it requires only that none of the checks fails."""
    case = (CASES | EDGE_CASES)[name]
    events, estimator = (case.events // 15, False) if quick else (case.events, case.estimator)
    findings = scintloc.validate(case.detector, **case.source, events=events, estimator=estimator, seed=SEED)
    for row in findings.itertuples():
        margin = round((row.tolerance_percent + 3 * quick * row.error_percent) / 100, 4)
        label = f"{name}: {row.quantity} (± {row.error_percent / 100:.4f})"
        if name in EDGE_CASES:
            check.report(label, row.difference_percent / 100 if np.isnan(row.ratio) else row.ratio)
        elif np.isnan(row.ratio):  # a distance, which noise alone makes positive
            check(label, row.difference_percent / 100, 0, round(margin + 2 * row.error_percent / 100, 4))
        else:
            check(label, row.ratio, 1 - margin, 1 + margin)


def check_wrong_descriptions(check: Checks) -> None:
    changes = {
        "10% too dense": ({"scintillator": {"name": "PVT", "density": "1.135 g/cm3"}}, "deposit per primary"),
        "mirrors of 97%, not 100%": (
            {"finish": {"large": {"kind": "mirror", "reflectivity": "97%"}, "sides": "black"}},
            "light per MeV",
        ),
    }
    for name, (change, quantity) in changes.items():
        findings = scintloc.validate({"base": "sspd"} | change, against="sspd", events=1600, estimator=False, seed=SEED)
        row = findings.set_index("quantity").loc[quantity]
        check.report(f"sspd, {name}: {quantity} (± {row.error_percent / 100:.4f})", row.ratio)
        check(f"sspd, {name}: validate fails", row.verdict == findings.attrs["verdict"] == "fail", 1, 1)


def main() -> None:
    arguments = parse_arguments(__doc__)
    quick, directory = arguments.quick, (arguments.shared or EXAMPLES) / "geant4"
    with Checks() as check:
        check_array_reference(
            check,
            directory,
            "11.6keV",
            {150: 0.04} if quick else {150: 0.7, 375: 0.15, 850: 0.1},
            500 if quick else 4000,
        )
        check_array_reference(
            check, directory, "22.16keV", {120: 0.15} if quick else {120: 1, 160: 0.5, 200: 0.5}, 500 if quick else 5000
        )
        check_plate_reference(
            check, directory, "muons", {"particle": "mu-", "energy": "4GeV"}, 0.05, 150 if quick else 1500
        )
        if not quick:
            check_plate_reference(check, directory, "oxygen", {"particle": "O-16", "energy": "18GeV"}, 0.01, 60)
            report_cone_loss(check, 150, 6e6)
            report_cone_loss(check, 1000, 3e8)
        for name in QUICK_CASES if quick else CASES | EDGE_CASES:
            check_engines(check, name, quick)
        check_wrong_descriptions(check)


if __name__ == "__main__":
    main()
