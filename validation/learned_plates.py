"""The plate network against the posterior on Geant4 muons, a stack's tracks, and the size of the exported C."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments

import scintloc
from scintloc.io.events import compute_true_let

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from exported import compile_c_function, compute_agreement_fraction, load_onnx_function, measure_cortex_m4_sizes  # noqa: E402

MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}


def compute_metrics(results: pd.DataFrame) -> pd.Series:
    metrics = scintloc.evaluate(results)
    return metrics[metrics["by"] == "all"].set_index("metric")["value"]


def check_export(check: Checks, name: str, model: object, events: pd.DataFrame, directory: Path) -> int:
    """Check the exported C and ONNX against Python, and return the size of the weights and tables in bytes."""
    results = scintloc.reconstruct(model.detector, events, model=model)
    readings = events[list(model.detector.channel_names)].to_numpy(float)
    expected = results.assign(status=results["status"].map(model.statuses.index))
    source = directory / f"{name.replace(' ', '_')}.c"
    written = scintloc.export(model, out=source)
    scintloc.export(model, out=source.with_suffix(".onnx"))
    for format_name, run in (
        ("C", compile_c_function(source)),
        ("ONNX", load_onnx_function(source.with_suffix(".onnx"))),
    ):
        actual = run(readings)
        fraction = compute_agreement_fraction(actual, {column: expected[column] for column in actual})
        check(f"{name}: events in which {format_name} agrees with Python to 0.1% (%)", 100 * fraction, low=99)
    for part, size in measure_cortex_m4_sizes(source).items():
        check.report(f"{name}: Cortex-M4 {part} (bytes)", size)
    check.report(f"{name}: weights and tables (bytes)", written["table_bytes"])
    return written["table_bytes"]


def check_plate(check: Checks, quick: bool, directory: Path) -> None:
    geant4 = pd.read_csv(ROOT / "examples/geant4/plate-muons.csv")
    start = time.process_time()
    model = scintloc.train("sspd", seed=1, **({"events": 300_000, "settings": {"steps": 6000}} if quick else {}))
    check("plate network: training (s of CPU)", time.process_time() - start, high=300)
    metrics = compute_metrics(scintloc.reconstruct("sspd", geant4, model=model))
    posterior = compute_metrics(scintloc.reconstruct("sspd", geant4, **MUONS))["radial RMSE"]
    check.report("Geant4 muons: the posterior's radial RMSE (mm)", posterior)
    check.report("Geant4 muons: the network's radial RMSE (mm)", metrics["radial RMSE"])
    check("Geant4 muons: the network's RMSE over the posterior's", metrics["radial RMSE"] / posterior, high=1.02)
    for name in ("radius", "deposit", "LET"):
        check(f"Geant4 muons: {name} coverage (%)", metrics[f"{name} coverage"], 87, 93)
    check("Geant4 muons: flagged (%)", 100 - metrics["status ok"], high=1)
    oxygen = scintloc.reconstruct("sspd", ROOT / "examples/geant4/plate-oxygen.csv", model=model)
    check("Geant4 oxygen, with the muon network: flagged (%)", 100 * np.mean(oxygen["status"] != "ok"), low=99)
    check("plate network: weights (bytes)", check_export(check, "plate network", model, geant4, directory), high=8000)


def check_stack(check: Checks, quick: bool, directory: Path) -> None:
    events = scintloc.simulate("sspd-stack", **MUONS, events=4000 if quick else 20_000, seed=2)
    quick_options = {"events": 30_000, "settings": {"steps": 1500}} if quick else {}
    model = scintloc.train("sspd-stack", seed=1, **quick_options)
    results = scintloc.reconstruct("sspd-stack", events, model=model)
    metrics = compute_metrics(results)
    for name in ("radius", "cone", "deposit", "LET"):
        check(f"stack network: {name} coverage (%)", metrics[f"{name} coverage"], 87, 93)
    low, high = (results[f"plate0_let_{end}_mev_per_mm"] for end in ("low", "high"))
    truth = compute_true_let(events, plate=0)
    is_covered = ((low <= truth) & (truth <= high))[low.notna() & np.isfinite(truth)]
    check("stack network: the top plate's LET coverage (%)", 100 * is_covered.mean(), 87, 93)
    crosses_all = (events.filter(regex=r"true_plate\d_path") > 0).all(axis=1)
    line = scintloc.reconstruct("sspd-stack", events[crosses_all], method="analytic")
    for name, tracks in (("network", results[crosses_all]), ("line through analytic hits", line)):
        check.report(
            f"five plates crossed, {name}: mean angle error (deg)", compute_metrics(tracks)["mean angle error"]
        )
    check_export(check, "stack network", model, events[:2000], directory)
    if not quick:
        for method in ("analytic", "lightgbm"):
            check_export(
                check, f"stack {method}", scintloc.train("sspd-stack", method=method, seed=1), events[:2000], directory
            )


if __name__ == "__main__":
    quick = parse_arguments(__doc__).quick
    with Checks() as check, tempfile.TemporaryDirectory() as directory:
        check_plate(check, quick, Path(directory))
        check_stack(check, quick, Path(directory))
