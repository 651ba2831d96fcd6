"""Real acquisition files, and the calibration of plates: on a measured muon bar, on Geant4 muons and in simulation."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments

import scintloc

EXAMPLES = Path(__file__).parents[1] / "examples"
BAR = EXAMPLES / "muon-bar.yaml"
SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]
MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
FOLDS = 5


def compute_rms(values: object) -> float:
    return float(np.sqrt(np.mean(np.square(np.asarray(values, float)))))


def check_files(check: Checks, measured: Path) -> pd.DataFrame:
    """Compare event counts with those from the files' authors, and return the bar's tagged events."""
    tagged = scintloc.convert(BAR, measured / "muon-bar-janus.csv").dropna(subset="true_x_mm")
    expected = pd.read_csv(measured / "muon-bar-events.csv")
    check("Janus CSV: tagged events, against its author's 434", len(tagged), len(expected), len(expected))
    check(
        "Janus CSV: values that differ from its author's",
        np.sum(tagged[expected.columns].to_numpy() != expected.to_numpy()),
        0,
        0,
    )

    def make_plate(*channels: int) -> dict:
        sensors = [
            {"name": f"ch{channel}", "face": face} for channel, face in zip(channels, ("+x", "-x", "+y"), strict=False)
        ]
        return {"base": "sspd", "sensors": sensors, "electronics": {"adc_max": 4095}}

    check("Janus text: events", len(scintloc.convert(make_plate(47, 62, 63), measured / "janus-list.txt")), 1425, 1425)
    pairs = scintloc.convert(make_plate(0, 1), measured / "compass.bin")
    check("CoMPASS binary: events from its 102 records", len(pairs), 51, 51)
    return tagged


def check_muon_bar(check: Checks, events: pd.DataFrame, effort: float) -> None:
    fold = np.random.default_rng(0).permutation(len(events)) % FOLDS
    hits, baseline_errors = [], []
    for is_held_out in (fold == index for index in range(FOLDS)):
        calibration = scintloc.calibrate(BAR, events[~is_held_out])
        hits.append(scintloc.reconstruct(BAR, events[is_held_out], calibration=calibration, effort=effort))
        ratio = np.log(events["ch17"] / events["ch18"])
        baseline_errors.append(
            np.polyval(np.polyfit(ratio[~is_held_out], events["true_x_mm"][~is_held_out], 1), ratio[is_held_out])
            - events["true_x_mm"][is_held_out]
        )
    results = pd.concat(hits)
    distances = (results["x_mm"] - results["true_x_mm"]).abs()
    saturated = (results["status"] == "saturated").to_numpy()
    check.report(
        "Muon bar, measured: cross-validated RMSE of a log-ratio fit, mm", compute_rms(pd.concat(baseline_errors))
    )
    check("Muon bar, measured: cross-validated RMSE, mm", compute_rms(distances), high=16)
    check("Muon bar, measured: 90% radius holds the tag, %", 100 * np.mean(distances <= results["radius_mm"]), 85, 95)
    expected = np.sum(events[["ch17", "ch18"]].max(axis=1) == 8191)
    check("Muon bar, measured: events marked as saturated", saturated.sum(), expected, expected)
    check.report("Muon bar, measured: RMSE of those events, mm", compute_rms(distances[saturated]))


def compute_gain_errors(events: pd.DataFrame, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each relative gain's actual and reported error, from a flood run with no truth and no beam prior."""
    table = scintloc.calibrate("sspd", events[SENSORS] * gains).table()
    return (table["relative_gain"] * gains.mean() / gains - 1).to_numpy(), (
        table["relative_gain_error"] / table["relative_gain"]
    ).to_numpy()


def check_flood(check: Checks, replicas: int) -> None:
    rng = np.random.default_rng(1)
    runs = (scintloc.simulate("sspd", events=20_000, seed=seed, **MUONS) for seed in range(replicas))
    errors, reported_errors = np.array([compute_gain_errors(run, rng.lognormal(0, 0.2, 4)) for run in runs]).transpose(
        1, 0, 2
    )
    check(
        f"20,000 unlabelled muons, 20% gain spread: worst gain error in {replicas} runs, %",
        100 * np.abs(errors).max(),
        high=1,
    )
    check.report("  rms gain error, %", 100 * compute_rms(errors))
    check.report("  reported gain error, %", 100 * compute_rms(reported_errors))
    errors, _ = compute_gain_errors(pd.read_csv(EXAMPLES / "geant4" / "plate-muons.csv"), rng.lognormal(0, 0.2, 4))
    check("4,000 unlabelled Geant4 muons: worst gain error, %", 100 * np.abs(errors).max(), high=1)


def check_learned_response(check: Checks) -> None:
    """A plate that differs from its description: yellowed plastic, one edge that reflects, and uneven gains."""
    finish = {"large": "mirror", "sides": "black", "+x": {"kind": "diffuse", "reflectivity": "30%"}}
    true_detector = {"base": "sspd", "scintillator": {"name": "PVT", "absorption_length": "150 mm"}, "finish": finish}
    run, test = (scintloc.simulate(true_detector, events=count, seed=count, **MUONS) for count in (20_000, 10_000))
    gains = np.array([1.25, 0.8, 1.1, 0.9])
    raw, raw_test = (table.assign(**(table[SENSORS] * gains)) for table in (run, test))

    def score_hits(label: str, hits: pd.DataFrame) -> tuple[float, float]:
        distances = np.hypot(hits["x_mm"] - hits["true_x_mm"], hits["y_mm"] - hits["true_y_mm"])
        check.report(f"Wrong optics, {label}: RMSE, mm", compute_rms(distances.dropna()))
        return compute_rms(distances.dropna()), 100 * float(np.mean(distances <= hits["radius_mm"]))

    reference_error, _ = score_hits(
        "with the true description", scintloc.reconstruct(true_detector, test, effort=0.3, **MUONS)
    )
    score_hits("uncalibrated", scintloc.reconstruct("sspd", raw_test, effort=0.3, **MUONS))
    for label, events in (
        ("20,000 unlabelled", raw[SENSORS]),
        ("2,000 tagged", raw[[*SENSORS, "true_x_mm", "true_y_mm"]][:2000]),
    ):
        calibration = scintloc.calibrate("sspd", events, **MUONS)
        error, coverage = score_hits(
            label, scintloc.reconstruct("sspd", raw_test, calibration=calibration, effort=0.3, **MUONS)
        )
        check("  over that with the true description", error / reference_error, high=1.15)
        check("  90% radius holds the truth, %", coverage, 85, 95)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    warnings.simplefilter("ignore")
    with Checks() as check:
        if arguments.shared:
            check_muon_bar(check, check_files(check, arguments.shared / "measured"), 0.2 if arguments.quick else 1.0)
        else:
            check.report_skip("Measured Janus and CoMPASS files", "needs --shared")
            check.report_skip("Muon bar, measured", "needs --shared")
        check_flood(check, 2 if arguments.quick else 10)
        if not arguments.quick:
            check_learned_response(check)
