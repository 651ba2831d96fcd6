"""The presets from `design`, against the papers' detectors, on the fast engine and on Geant4."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments

import scintloc
from scintloc.io.coordinates import compute_angle_between, to_cartesian
from scintloc.io.spectra import resolve_spectrum
from scintloc.response.xray import xray_response
from scintloc.sources.limits.trials import ArrayTrials
from scintloc.sources.prior import SourcePrior
from scintloc.studies.array_scan import FIXED_DISTANCE, build_scan_positions, count_primaries

SEED = 7
PRIOR = SourcePrior(100.0, 1000.0, math.radians(80))
IDEAL = {"ideal": True, "distance": "100mm:1m", "max_polar": "80deg"}
MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
POSITION_COLUMNS = ["r_mm", "theta_deg", "phi_deg"]
VACUUM = {"base": "yso-masked", "medium": "vacuum"}
BEST_FOUR = Path(__file__).parents[1] / "examples" / "sspd-4.yaml"


def list_paper_positions(replicas: int) -> pd.DataFrame:
    """The paper's 72 test positions, at its exposures."""
    scan = build_scan_positions()
    test = scan[(scan["split"] == "test") & (scan["r_mm"] != FIXED_DISTANCE)]
    return pd.concat([test[[*POSITION_COLUMNS, "emitted"]]] * replicas, ignore_index=True)


def sample_prior_positions(count: int) -> pd.DataFrame:
    positions = pd.DataFrame(PRIOR.draw_sources(count, np.random.default_rng(SEED)), columns=["x_mm", "y_mm", "z_mm"])
    return positions.assign(emitted=[count_primaries(r) for r in np.linalg.norm(positions, axis=1)])


def compute_metrics(results: pd.DataFrame) -> dict[str, float]:
    errors = np.degrees(
        compute_angle_between(
            *np.radians(results[["true_theta_deg", "true_phi_deg", *POSITION_COLUMNS[1:]]].to_numpy().T)
        )
    )
    r = results["true_r_mm"]
    return {
        "direction MAE (°)": errors.mean(),
        "distance MAE (mm)": (results["r_mm"] - r).abs().mean(),
        "cone coverage": np.mean(errors <= results["cone_deg"]),
        "interval coverage": np.mean((results["r_low_mm"] <= r) & (r <= results["r_high_mm"].fillna(np.inf))),
    }


def check_coverage(check: Checks, name: str, fraction: float, cases: int) -> None:
    """From 87 to 93%, or within binomial error for a small sample."""
    margin = round(max(0.03, 3 * math.sqrt(0.09 / cases)), 3)
    check(name, fraction, 0.9 - margin, 0.9 + margin)


def check_targets(check: Checks, name: str, results: pd.DataFrame) -> None:
    metrics = compute_metrics(results)
    check(f"{name}: direction MAE (°)", metrics["direction MAE (°)"], high=1.0)
    check(f"{name}: distance MAE (mm)", metrics["distance MAE (mm)"], high=7.0)
    for kind in ("cone coverage", "interval coverage"):
        check_coverage(check, f"{name}: {kind}", metrics[kind], len(results))


def report_metrics(check: Checks, name: str, results: pd.DataFrame) -> None:
    for figure, value in compute_metrics(results).items():
        check.report(f"{name}: {figure}", value)


def simulate_and_locate(detector: Any, positions: pd.DataFrame, **engine: Any) -> pd.DataFrame:
    return scintloc.locate(detector, scintloc.simulate(detector, positions, seed=SEED, **engine), **IDEAL)


def report_limits(check: Checks, name: str, positions: pd.DataFrame) -> None:
    """The bound, and the posterior's error where the response is exact."""
    array = scintloc.load_detector(name)
    trials = ArrayTrials(xray_response(array, resolve_spectrum(array)), PRIOR)
    r, theta, phi, emitted = positions.to_numpy(float).T
    sources = np.column_stack(to_cartesian(r, np.radians(theta), np.radians(phi)))
    bound, best = trials.compute_bounds(sources, emitted), trials.simulate_errors(sources, emitted, SEED)
    check.report(f"{name}, Cramér–Rao bound: direction (°)", np.degrees(bound[0].mean()))
    check.report(f"{name}, Cramér–Rao bound: distance (mm)", np.mean(bound[1] * r))
    check.report(f"{name}, simulated limit: direction (°)", np.degrees(best.direction.mean()))
    check.report(f"{name}, simulated limit: distance (mm)", best.distance.mean())


def check_masked_array(check: Checks, quick: bool) -> None:
    positions, test_grid = list_paper_positions(4 if quick else 30), list_paper_positions(1)
    exposures = scintloc.simulate("yso-masked", positions, seed=SEED)
    check_targets(check, "yso-masked, test grid", scintloc.locate("yso-masked", exposures, **IDEAL))
    # A cone omits the photons that air scatters into it. That biases the distance, but not the direction.
    in_cone = simulate_and_locate(
        "yso-masked", test_grid[::5] if quick else test_grid, engine="geant4", cone=True, light="off"
    )
    check("yso-masked, Geant4, cone in air: direction MAE (°)", compute_metrics(in_cone)["direction MAE (°)"], high=1.0)
    if quick:
        return
    check_targets(
        check,
        "yso-masked, Geant4, cone in vacuum",
        simulate_and_locate(VACUUM, test_grid, engine="geant4", cone=True, light="off"),
    )
    nearest = test_grid[test_grid["r_mm"] == test_grid["r_mm"].min()]
    check_targets(
        check,
        "yso-masked, Geant4, 4π in air at 125 mm",
        simulate_and_locate("yso-masked", nearest, engine="geant4", light="off"),
    )
    check_targets(check, "yso-masked, whole range", simulate_and_locate("yso-masked", sample_prior_positions(2000)))

    free_strength = scintloc.locate("yso-masked", exposures.drop(columns="emitted"), **IDEAL)
    check.report("yso-masked, unknown activity: direction MAE (°)", compute_metrics(free_strength)["direction MAE (°)"])
    check_coverage(
        check,
        "yso-masked, unknown activity: cone coverage",
        compute_metrics(free_strength)["cone coverage"],
        len(free_strength),
    )
    for r, rows in free_strength.groupby("true_r_mm"):
        check.report(f"yso-masked, unknown activity, {r:g} mm: fraction with a distance", rows["r_mm"].notna().mean())
        check.report(
            f"yso-masked, unknown activity, {r:g} mm: its MAE (mm)", compute_metrics(rows)["distance MAE (mm)"]
        )
    fitted = scintloc.locate("yso-masked", exposures, distance=IDEAL["distance"], max_polar=IDEAL["max_polar"])
    report_metrics(check, "yso-masked, background fitted and scale ±10%", fitted)
    plutonium = scintloc.simulate("yso-masked", positions, nuclide="Pu-238", seed=SEED)
    report_metrics(check, "yso-masked, Pu-238", scintloc.locate("yso-masked", plutonium, nuclide="Pu-238", **IDEAL))
    report_metrics(check, "yso-array, test grid", simulate_and_locate("yso-array", positions))
    for name in ("yso-array", "yso-masked"):
        report_limits(check, name, positions)


def check_plates(check: Checks, quick: bool) -> None:
    runs = [("sspd-8", "geant4", 3000 if quick else 20_000, 1.8)]
    if not quick:
        runs += [("sspd-8", "fast", 100_000, 1.8), ("sspd", "geant4", 20_000, 5.7), (BEST_FOUR, "geant4", 20_000, 2.7)]
    for detector, engine, count, target in runs:
        events = scintloc.simulate(detector, **MUONS, events=count, engine=engine, light="map", seed=SEED)
        hits = scintloc.reconstruct(detector, events, **MUONS, effort=0.1 if quick else 1.0)
        errors = np.hypot(hits["x_mm"] - hits["true_x_mm"], hits["y_mm"] - hits["true_y_mm"])
        name = f"{scintloc.load_detector(detector).name}, {engine}"
        check(f"{name}: muons' radial RMSE (mm)", math.sqrt(np.mean(errors**2)), high=target)
        check_coverage(check, f"{name}: coverage", np.mean(errors <= hits["radius_mm"]), count)
    if not quick:
        traced = scintloc.simulate("sspd-8", **MUONS, events=300, engine="geant4", light="trace", seed=SEED)
        hits = scintloc.reconstruct("sspd-8", traced, **MUONS)
        squares = (hits["x_mm"] - hits["true_x_mm"]) ** 2 + (hits["y_mm"] - hits["true_y_mm"]) ** 2
        check("sspd-8, Geant4 with its own light: radial RMSE (mm)", math.sqrt(squares.mean()), high=1.8)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    with Checks() as checks:
        check_masked_array(checks, arguments.quick)
        check_plates(checks, arguments.quick)
