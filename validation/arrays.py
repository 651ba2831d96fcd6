"""The X-ray engine against Geant4 and the array paper, and `locate` against the truth. All of it is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments
from scipy import stats

from scintloc import evaluate, load_detector, locate, simulate
from scintloc.io.coordinates import to_spherical
from scintloc.sources.prior import parse_source_prior
from scintloc.studies.array_scan import MULTI_DISTANCE_SCAN, build_scan_positions

GEANT4 = Path(__file__).parents[1] / "examples/geant4"
RANGE = {"distance": "100mm:1m", "max_polar": "80deg"}
PAPERS_EVENTS = 643_548
CLEAR_FILM = {"base": "yso-array", "window": [{"material": "vacuum", "thickness": "65 um", "finish": "mirror"}]}
EXPOSURE_RATIO = 5  # the ratio of our exposures to Geant4's


def get_channel_values(table: pd.DataFrame, quantity: str) -> np.ndarray:
    return table.filter(regex=f"^{quantity}_").to_numpy()


def get_metric(metrics: pd.DataFrame, name: str, group: str = "all") -> float:
    return metrics.loc[(metrics["metric"] == name) & (metrics["group"].astype(str) == group), "value"].item()


def check_against_geant4(check: Checks, line: str, tolerance: float) -> None:
    reference = pd.read_csv(GEANT4 / f"array-{line}.csv")
    positions = reference.filter(regex="^true_").rename(columns=lambda name: name.removeprefix("true_"))
    simulated = simulate(
        "yso-array", positions.assign(emitted=EXPOSURE_RATIO * reference["emitted"]), line=line, seed=1
    )
    hits, light = (
        [get_channel_values(table, quantity) for table in (simulated, reference)] for quantity in ("hits", "light")
    )
    hit_ratio = hits[0].sum() / hits[1].sum()
    check(f"{line}: hits over Geant4's", hit_ratio / EXPOSURE_RATIO, 1 - tolerance, 1 + tolerance)
    check(f"{line}: light per hit over Geant4's", light[0].sum() / light[1].sum() / hit_ratio, 0.98, 1.02)
    totals, fraction = hits[0] + hits[1], 1 / (1 + EXPOSURE_RATIO)
    terms = ((hits[1] - fraction * totals) ** 2)[totals > 0] / (totals[totals > 0] * fraction * (1 - fraction))
    check(f"{line}: χ² per pixel", terms.mean(), *stats.chi2.interval(0.998, len(terms)) / np.array(len(terms)))


def check_paper_scan(check: Checks, replicas: int) -> None:
    scan = build_scan_positions().groupby("scan").get_group(MULTI_DISTANCE_SCAN)
    # The preset gives 3.1% fewer events than the paper, where we aimed for 3%. The paper does not give its film's
    # composition, and ours absorbs that much.
    for name, detector in (("the preset", "yso-array"), ("a film that absorbs nothing", CLEAR_FILM)):
        events = simulate(detector, scan, per_event=True, seed=2).groupby(["exposure", "event"]).ngroups
        check.report(f"224 positions, {name}: {events:,} events, over the paper's", events / PAPERS_EVENTS)

    exposures = simulate("yso-array", pd.concat([scan.query("split == 'test'")] * replicas, ignore_index=True), seed=3)
    metrics = evaluate(locate("yso-array", exposures, ideal=True, **RANGE))
    tolerance = 1 if replicas >= 50 else 1.2  # a few replicas scatter by this much
    check(
        f"{replicas} × 72 test positions: direction MAE (deg)", get_metric(metrics, "direction MAE"), 0, 8.8 * tolerance
    )
    check("  distance MAPE (%)", get_metric(metrics, "distance MAPE"), 0, 4.3 * tolerance)
    check.report("  distance MAE (mm)", get_metric(metrics, "distance MAE"))
    check("  at 125 mm: direction MAE (deg)", get_metric(metrics, "direction MAE", "125"), 0, 2.3 * tolerance)
    check("  at 125 mm: distance MAE (mm)", get_metric(metrics, "distance MAE", "125"), 0, 1.7 * tolerance)
    for distance in ("250", "575", "925"):
        check.report(f"  at {distance} mm: direction MAE (deg)", get_metric(metrics, "direction MAE", distance))
        check.report(f"  at {distance} mm: distance MAE (mm)", get_metric(metrics, "distance MAE", distance))


def check_coverage(check: Checks, count: int) -> None:
    generator = np.random.default_rng(4)
    r, theta, phi = to_spherical(
        *parse_source_prior(load_detector("yso-array"), **RANGE).draw_sources(count, generator).T
    )
    # One strength for all, so that it carries no information on the distance.
    positions = pd.DataFrame({"r_mm": r, "theta_deg": np.degrees(theta), "phi_deg": np.degrees(phi), "emitted": 5e5})
    exposures = simulate("yso-array", positions, seed=5)
    hits = exposures.filter(regex="^hits_")
    background = generator.poisson(hits.mean(axis=1).to_numpy()[:, None], hits.shape)
    perturbed = pd.concat([exposures.filter(regex="^true_").assign(emitted=1.05 * 5e5), hits + background], axis=1)
    margin = max(2.0, 300 * np.sqrt(0.09 / count))
    cases = {
        "hits": (locate("yso-array", exposures, ideal=True, **RANGE), 90 - margin, 90 + margin),
        "light": (locate("yso-array", exposures, ideal=True, quantity="light", **RANGE), 90 - margin, 90 + margin),
        "no flags, background = signal, efficiency 5% off": (locate("yso-array", perturbed), 87, 100),
    }
    for name, (results, low, high) in cases.items():
        metrics = evaluate(results)
        for kind in ("cone", "distance"):
            check(f"{count} sources, {name}: {kind} coverage (%)", get_metric(metrics, f"{kind} coverage"), low, high)


if __name__ == "__main__":
    quick = parse_arguments(__doc__).quick
    with Checks() as check:
        check_against_geant4(check, "11.6keV", 0.015)
        check_against_geant4(check, "22.16keV", 0.03)
        check_paper_scan(check, 3 if quick else 50)
        check_coverage(check, 1000 if quick else 5000)
