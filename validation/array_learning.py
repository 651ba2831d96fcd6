"""The learned methods for arrays: the paper's study, and the network against the posterior.

The full run keeps its study in build/array-study, and needs Geant4's data sets.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments

import scintloc
from scintloc.io.coordinates import to_spherical
from scintloc.io.spectra import resolve_spectrum
from scintloc.response.xray import xray_response
from scintloc.sources.prior import parse_source_prior
from scintloc.studies.array_paper import BASELINES, DIRECTION, DISTANCE
from scintloc.studies.array_scan import MULTI_DISTANCE_SCAN, build_scan_positions

ROOT = Path(__file__).parents[1]
ARRAY = scintloc.load_detector("yso-array")
PRIOR = {"distance": "100mm:1m", "max_polar": "80deg"}
HITS = [f"hits_{pixel}" for pixel in range(ARRAY.channel_count)]


def compute_metrics(results: pd.DataFrame) -> pd.Series:
    return scintloc.evaluate(results).query("by == 'all'").set_index("metric")["value"]


def simulate_scan(positions: pd.DataFrame) -> pd.DataFrame:
    return scintloc.simulate(ARRAY, positions, seed=1).assign(split=positions["split"])


def compute_test_errors(scan: pd.DataFrame, method: str, **settings: float) -> tuple[float, float]:
    model = scintloc.train(ARRAY, scan, method=method, quantity="light", settings=settings, seed=2026, workers=1)
    metrics = compute_metrics(scintloc.locate(ARRAY, scan[scan["split"] == "test"], model=model))
    return metrics["direction MAE"], metrics["distance MAE"]


def check_paper_protocol(check: Checks, quick: bool) -> None:
    if quick:
        # One short run scatters by a degree and a few millimetres, where the full study's mean does not.
        scan, tolerance = simulate_scan(build_scan_positions()), 1.5
        errors = {
            "cnn": compute_test_errors(scan, "cnn", epochs=150),
            "shape-only": compute_test_errors(scan, "shape-only", epochs=40),
        }
        errors |= {method: compute_test_errors(scan, method, trees=30) for method in BASELINES[:2]}
        errors["template"] = compute_test_errors(scan, "template")
    else:
        measured = scintloc.reproduce("array", ROOT / "build" / "array-study")["methods"].set_index(
            ["method", "metric"]
        )
        errors, tolerance = (
            {name: measured["ours"][name][[DIRECTION, DISTANCE]].tolist() for name in measured.index.levels[0]},
            1,
        )
    direction, distance = errors["cnn"]
    check("the paper's CNN: direction MAE (deg)", direction, 9.68 - 2 * tolerance, 9.68 + 2 * tolerance)
    check("the paper's CNN: distance MAE (mm)", distance, high=35 * tolerance)
    check("shape-only over the CNN, distance MAE", errors["shape-only"][1] / distance, low=2)
    for method in BASELINES:
        check(f"{method} over the CNN, direction MAE", errors[method][0] / direction, low=1.1)


def report_baseline_sensitivity(check: Checks) -> None:
    """Report the baselines' sensitivity to two choices that the paper does not specify."""
    uniform = build_scan_positions()
    clustered, selected = uniform.copy(), (uniform["scan"] == MULTI_DISTANCE_SCAN) & (uniform["split"] == "train")
    clustered.loc[selected, "phi_deg"] = uniform["phi_deg"] % 180 // 4 + 45 * (uniform["phi_deg"] >= 180)
    for name, positions in {"round the circle": uniform, "in one quadrant": clustered}.items():
        scan = simulate_scan(positions)
        for method in BASELINES:
            check.report(f"training azimuths {name}: {method}, direction MAE", compute_test_errors(scan, method)[0])
        paper_error = compute_test_errors(scan, "template", shape_weight=0.8, neighbours=7)[0]
        check.report(f"training azimuths {name}: template at the paper's settings", paper_error)


def simulate_from_prior(row_count: int, x_rays: tuple[float, float], **engine: object) -> pd.DataFrame:
    """Photon transport, not the response that the network learned from."""
    generator = np.random.default_rng(2)
    positions_mm = parse_source_prior(ARRAY, **PRIOR).draw_sources(row_count, generator)
    per_photon = xray_response(ARRAY, resolve_spectrum(ARRAY), "hits").expected(positions_mm).sum(axis=1)
    emitted = np.round(np.exp(generator.uniform(*np.log(x_rays), row_count)) / per_photon)
    r, theta, phi = to_spherical(*positions_mm.T)
    positions = pd.DataFrame(
        {"r_mm": r, "theta_deg": np.degrees(theta), "phi_deg": np.degrees(phi), "emitted": emitted}
    )
    return scintloc.simulate(ARRAY, positions, seed=3, **engine)


def split_geant4_exposures() -> pd.DataFrame:
    """The reference exposures, each split at random into four independent ones."""
    reference = pd.read_csv(ROOT / "examples" / "geant4" / "array-11.6keV.csv")
    hits = np.random.default_rng(4).multinomial(reference[HITS].to_numpy(), [0.25] * 4).transpose(2, 0, 1)
    labels = pd.concat([reference.filter(like="true_").assign(emitted=reference["emitted"] / 4)] * 4, ignore_index=True)
    return pd.concat([labels, pd.DataFrame(hits.reshape(len(labels), -1), columns=HITS)], axis=1)


def check_network(check: Checks, quick: bool) -> None:
    samples = {
        "fast engine": simulate_from_prior(2000, (100, 1000 if quick else 10_000)),
        "Geant4, 4π": split_geant4_exposures(),
    }
    if not quick:
        samples["Geant4, aimed"] = simulate_from_prior(2000, (100, 400), engine="geant4", cone=True, light="off")
    started = time.process_time()
    model = scintloc.train(ARRAY, **PRIOR, events=300_000 if quick else None, seed=1)
    check.report("network: training (CPU s)", time.process_time() - started)
    for name, exposures in samples.items():
        measured = compute_metrics(scintloc.locate(ARRAY, exposures, model=model))
        posterior = compute_metrics(scintloc.locate(ARRAY, exposures, ideal=True, **PRIOR))
        label, is_small = f"network on {len(exposures)} exposures, {name}", len(exposures) < 2000
        for metric in ("direction MAE", "distance MAE"):
            check.report(f"{label}: {metric}", measured[metric])
            # The 5% is for the full training. A tenth of it meets that on a large sample only.
            check_ratio = check.report if quick and is_small else partial(check, high=1.05)
            check_ratio(f"{label}: over the posterior's", measured[metric] / posterior[metric])
        margin = 300 * np.sqrt(0.9 * 0.1 / len(exposures)) if is_small else 3
        for metric in ("cone coverage", "distance coverage"):
            check(f"{label}: {metric} (%)", measured[metric], 90 - margin, 90 + margin)
        check(f"{label}: status ok (%)", measured["status ok"], low=97)

    clean = samples["fast engine"].head(500)
    faults = {"a hot pixel": {"hits_40": clean["hits_40"] + 10 + clean[HITS].mean(axis=1) * 6}}
    faults["every second column dead"] = dict.fromkeys(HITS[::2], 0)
    for name, columns in faults.items():
        flagged = scintloc.locate(ARRAY, clean.assign(**columns), model=model)["status"] != "ok"
        check(f"network: flagged with {name} (%)", 100 * flagged.mean(), low=80)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    with Checks() as checks:
        check_paper_protocol(checks, arguments.quick)
        if not arguments.quick:
            report_baseline_sensitivity(checks)
        check_network(checks, arguments.quick)
