"""Reconstruction in plates and stacks: accuracy and coverage, on Geant4's muons and on simulated particles."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments

import scintloc
from scintloc.evaluation.event_metrics import compute_track_angle_errors

EXAMPLES = Path(__file__).parents[1] / "examples"
MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
OXYGEN = {"particle": "O-16", "energy": "18GeV", "max_zenith": "60deg"}
UNSPECIFIED = (("proton", "100MeV"), ("proton", "1GeV"), ("O-16", "18GeV"), ("Fe-56", "1GeV/u"))
COVERAGES = ("radius coverage", "deposit coverage", "LET coverage")

arguments = parse_arguments(__doc__)
simulate = partial(scintloc.simulate, seed=1)
reconstruct = partial(scintloc.reconstruct, effort=0.3 if arguments.quick else 1.0)
events = 4000 if arguments.quick else 20_000


def compute_metrics(results: pd.DataFrame) -> pd.Series:
    return scintloc.evaluate(results).query("by == 'all'").set_index("metric")["value"]


def check_single_plate(check: Checks, name: str, data: pd.DataFrame, prior: dict, max_rmse: float) -> None:
    metrics = compute_metrics(reconstruct("sspd", data, **prior))
    check(f"{name}: radial RMSE, mm", metrics["radial RMSE"], high=max_rmse)
    for metric in COVERAGES:
        check(f"{name}: {metric}, %", metrics[metric], *((88, 92) if metric == COVERAGES[0] else (87, 93)))
    for metric in ("x RMSE", "median error", "deposit mean error", "deposit counting floor", "LET mean error"):
        check.report(f"{name}: {metric}", metrics[metric])
    check(f"{name}: status ok, %", metrics["status ok"], 99)
    for method in ("analytic", "centroid"):
        other = compute_metrics(reconstruct("sspd", data.head(events), method=method, **prior))
        check.report(f"{name}: radial RMSE of the {method} method, mm", other["radial RMSE"])


def check_unspecified_particles(check: Checks) -> None:
    plate = EXAMPLES / "sspd-realistic.yaml"
    for particle, energy in UNSPECIFIED:
        data = simulate(plate, particle=particle, energy=energy, events=events // 2)
        for zenith in ("60deg",) if arguments.quick else ("60deg", None):
            results, name = (
                reconstruct(plate, data, max_zenith=zenith),
                f"quenched {particle} {energy}, zenith {zenith}",
            )
            metrics = compute_metrics(results)
            for metric in COVERAGES:
                check(f"{name}: {metric}, %", metrics[metric], 87)
            unbounded = results["deposit_high_mev"].isna()
            check(f"{name}: lower limits with no status", (results["status"][unbounded] == "ok").sum(), 0, 0)
            check.report(f"{name}: lower limits, %", 100 * unbounded.mean())
            check.report(
                f"{name}: low end over truth", (results["deposit_low_mev"] / data["true_deposit_mev"]).median()
            )


def check_stack(check: Checks, name: str, beam: dict, prior: dict) -> None:
    data = simulate("sspd-stack", events=events, **beam)
    joint, lines = reconstruct("sspd-stack", data, **prior), reconstruct("sspd-stack", data, method="analytic")
    crossed = (data.filter(regex=r"true_plate\d+_path") > 0).sum(axis=1)
    for group, selected in {"5 plates": crossed == 5, "3 or 4": crossed.isin([3, 4]), "2": crossed == 2}.items():
        joint_error, line_error = (np.nanmean(compute_track_angle_errors(table)[selected]) for table in (joint, lines))
        check.report(f"{name}, {group}: fraction of tracks, %", 100 * selected.mean())
        check.report(f"{name}, {group}: mean angle error, deg", joint_error)
        check.report(f"{name}, {group}: the same for a line through analytic hits", line_error)
        if group == "5 plates":
            check(f"{name}, {group}: the joint fit's error is lower by, %", 100 * (1 - joint_error / line_error), 30)
    metrics = compute_metrics(joint)
    for metric in ("cone coverage", *COVERAGES):
        check(f"{name}: {metric}, %", metrics[metric], *((88, 92) if prior else (87, 100)))
    check.report(f"{name}: LET median error, %", metrics["LET median error"])
    readings = data.filter(regex=r"^plate").to_numpy()
    pairs = reconstruct("sspd-stack", readings[:1000] + readings[1000:2000], **prior)
    check(f"{name}: two particles flagged, %", 100 * (pairs["status"] != "ok").mean(), 60)
    check(f"{name}: one particle flagged, %", 100 * (joint["status"] == "no single track").mean(), high=1.5)


with Checks() as check:
    directory = (arguments.shared or EXAMPLES) / "geant4"
    muons = pd.read_csv(directory / "plate-muons.csv")
    check_single_plate(check, "Geant4 muons", muons, MUONS, 5.7)
    central = OXYGEN | {"region": "50mm"}
    check_single_plate(check, "oxygen, central 50 mm", simulate("sspd", events=5 * events, **central), central, 0.58)
    # The target is 2.0 mm. Fits with four times the effort level off at 2.02, so the limit only detects a regression.
    check_single_plate(check, "oxygen", simulate("sspd", events=10 * events, **OXYGEN), OXYGEN, 2.1)
    check_unspecified_particles(check)
    check_stack(check, "stack, muons", MUONS, MUONS)
    if not arguments.quick:
        check_stack(check, "stack, oxygen", OXYGEN, OXYGEN)
        check_stack(check, "stack, muons, no prior", MUONS, {})
        for name, data in {"Geant4 muons": muons, "oxygen": simulate("sspd", events=events, **OXYGEN)}.items():
            metrics = compute_metrics(reconstruct("sspd", data))
            for metric in ("radial RMSE", *COVERAGES):
                check.report(f"{name}, no prior: {metric}", metrics[metric])
        for name, beam in {"muons": MUONS, "oxygen": OXYGEN}.items():
            readings = simulate("sspd", events=4000, **beam).iloc[:, -4:].to_numpy()
            pairs = reconstruct("sspd", readings[:2000] + readings[2000:], **beam)
            check.report(f"{name}: two particles flagged, %", 100 * (pairs["status"] != "ok").mean())
