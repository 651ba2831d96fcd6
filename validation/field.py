"""Calibration, surveys and detection against their targets: on the measured IRSS runs, and in simulation.

Simulated counts are Poisson samples of the response, which validation/ checks against transport and Geant4.
The concrete floor comes from transport itself.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, parse_arguments

import scintloc
from scintloc.evaluation.survey_metrics import compute_position_errors
from scintloc.io.spectra import resolve_spectrum
from scintloc.io.surveys import DETECTOR_POSITION_COLUMNS, ORIENTATION_COLUMNS
from scintloc.response.xray import XrayResponse, xray_response
from scintloc.sources.prior import parse_source_prior

NAI = Path(__file__).parents[1] / "examples" / "nai-2x2.yaml"
ARRAY = scintloc.load_detector("yso-array")
HITS = [f"hits_{pixel}" for pixel in range(ARRAY.channel_count)]
TRUTH = ["true_x_mm", "true_y_mm", "true_z_mm"]


def get_response() -> XrayResponse:
    return xray_response(ARRAY, resolve_spectrum(ARRAY), "hits")


def build_table(counts: np.ndarray, **columns: object) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(columns, index=range(len(counts))), pd.DataFrame(counts, columns=HITS)], axis=1)


def check_fraction(
    check: Checks, name: str, successes: np.ndarray, expected: float, min_tolerance: float = 0.0
) -> None:
    """Check the fraction of `successes`, to three binomial errors or `min_tolerance`, whichever is larger."""
    tolerance = max(3 * math.sqrt(expected * (1 - expected) / len(successes)), min_tolerance)
    check(
        f"{name}, of {len(successes):,} (%)",
        100 * np.mean(successes),
        round(100 * (expected - tolerance), 2),
        round(100 * (expected + tolerance), 2),
    )


def check_irss(check: Checks, directory: Path) -> None:
    calibration = scintloc.calibrate(NAI, directory / "irss-calibration.csv")
    results, uncalibrated = (
        scintloc.locate(NAI, directory / "irss-test.csv", plane="z=0mm", calibration=c) for c in (calibration, None)
    )
    errors, uncalibrated_errors = compute_position_errors(results), compute_position_errors(uncalibrated)
    check("IRSS, calibrated: median error (mm)", np.median(errors), high=50)
    check.report("IRSS, calibrated: median 90% radius (mm)", results["radius_mm"].median())
    check("IRSS, calibrated: runs inside their radius, of 7", np.sum(errors <= results["radius_mm"]), low=5)
    check.report("IRSS, uncalibrated: median error (mm)", np.median(uncalibrated_errors))
    check("IRSS, uncalibrated: runs flagged, of 7", np.sum(uncalibrated["status"] != "ok"), low=7)
    check(
        "IRSS, uncalibrated: runs inside their radius, of 7",
        np.sum(uncalibrated_errors <= uncalibrated["radius_mm"]),
        low=5,
    )
    check.report(
        "IRSS: 662 keV photons per second, over those of 7.6 µCi",
        results["emitted_estimate"].median() / 117 / (7.6 * 37e3 * 0.851),
    )


def check_calibrated_array(check: Checks, cases: int, generator: np.random.Generator) -> None:
    """Gains spread by 10%, five dead pixels, and as much background as signal."""
    gains = 1 + 0.1 * generator.standard_normal(len(HITS))
    gains[generator.choice(len(HITS), 5, replace=False)] = 0
    prior, rate = parse_source_prior(ARRAY, "100mm:1m", "80deg"), 3000 / gains.sum()

    def simulate_exposures(count: int, hits: float) -> pd.DataFrame:
        sources = prior.draw_sources(count, generator)
        signal = get_response().expected(sources) * gains
        emitted = hits / signal.sum(axis=1)
        counts = generator.poisson(signal * emitted[:, None] + gains * rate * hits / 3000)
        return build_table(counts, emitted=emitted, live_time_s=hits / 3000, **dict(zip(TRUTH, sources.T, strict=True)))

    background = build_table(generator.poisson(gains * rate * 1000 / 3, (1, len(HITS))), live_time_s=1000 / 3)
    calibration = scintloc.calibrate(ARRAY, simulate_exposures(20, 1e6 / 20), background=background)
    check("array: pixels whose state is wrong", np.sum(calibration.live[0] != (gains > 0)), high=0)
    live = gains > 0
    check("array: RMS error of the gains (%)", 100 * np.std(calibration.efficiency[0, live] / gains[live]), high=1.5)
    exposures, limits = simulate_exposures(cases, 3000), {"distance": "100mm:1m", "max_polar": "80deg"}
    exact = {
        "efficiency": gains[None] + ~live,
        "background": gains[None] * rate,
        "scale_error": 0.0,
        "level_error": 0.0,
    }
    truth = replace(calibration, **exact, covariance=0 * calibration.covariance)
    metrics = {}
    for name, tested in {"calibrated": calibration, "true gains": truth, "uncalibrated": None}.items():
        results = scintloc.locate(ARRAY, exposures if tested else exposures.head(200), calibration=tested, **limits)
        metrics[name] = scintloc.evaluate(results).query("by == 'all'").set_index("metric")["value"]
    for metric, unit in (("direction MAE", "deg"), ("distance MAE", "mm")):
        for name, values in metrics.items():
            check.report(f"array, {name}: {metric} ({unit})", values[metric])
        check(
            f"array: {metric} over that with the true gains",
            metrics["calibrated"][metric] / metrics["true gains"][metric],
            high=1.1,
        )
    for metric in ("cone coverage", "distance coverage"):
        check(f"array, calibrated: {metric}, of {cases:,} (%)", metrics["calibrated"][metric], 87, 93)
    check.report("array, uncalibrated: status ok (%)", metrics["uncalibrated"]["status ok"])


def simulate_surveys(
    pose_positions: np.ndarray, means: np.ndarray, generator: np.random.Generator, **columns: np.ndarray
) -> pd.DataFrame:
    """`means` is (surveys, poses, pixels), for an array that faces −z. Other columns broadcast to (surveys, poses)."""
    columns |= {
        "survey": np.arange(len(means))[:, None],
        **dict(zip(DETECTOR_POSITION_COLUMNS, pose_positions.T, strict=True)),
        **dict.fromkeys(ORIENTATION_COLUMNS, 0),
    }
    flat = {name: np.broadcast_to(values, means.shape[:2]).ravel() for name, values in columns.items()}
    return build_table(generator.poisson(means).reshape(-1, len(HITS)), **flat)


def check_three_poses(check: Checks, cases: int, generator: np.random.Generator) -> None:
    pose_positions = np.array([[-300.0, 0, 0], [0, 0, 0], [300, 0, 0]])
    sources = np.array([200, 150, -545]) + generator.normal(0, 20, (cases, 1, 3))
    signal = get_response().expected(sources - pose_positions)
    times = 3000 / signal.sum(axis=2) / 1e5
    truth = dict(zip(TRUTH, np.moveaxis(sources, 2, 0), strict=True))
    results = scintloc.locate(
        ARRAY,
        simulate_surveys(pose_positions, 1e5 * times[..., None] * signal, generator, live_time_s=times, **truth),
        ideal=True,
    )
    check("three poses: median error (mm)", np.median(compute_position_errors(results)), high=60)
    check_fraction(
        check, "three poses: inside the radius", compute_position_errors(results) <= results["radius_mm"], 0.9, 0.03
    )
    emitted = 1e5 * times.mean(axis=1)
    check_fraction(
        check,
        "three poses: strength inside its interval",
        results["emitted_low"].le(emitted) & results["emitted_high"].ge(emitted),
        0.9,
        0.03,
    )


def check_false_alarms(check: Checks, cases: int, generator: np.random.Generator) -> None:
    for level in (30, 300, 3000):
        counts = generator.poisson(level / len(HITS), (10 * cases, len(HITS)))
        run = build_table(generator.poisson(1e5 * level / len(HITS), (1, len(HITS))), live_time_s=1e5)
        for name, background in {"level fitted": None, "level measured": run}.items():
            # At a tiny rate nothing is located, so only the tests' p-values are computed.
            results = scintloc.locate(
                ARRAY, build_table(counts, live_time_s=1), background=background, false_alarm=1e-12
            )
            for rate in (0.01, 0.001):
                label, alarms = f"false alarms at {rate:.1%}, {level} counts, {name}", results["false_alarm_p"] <= rate
                if level >= len(HITS):
                    check_fraction(check, label, alarms, rate, rate / 5)
                else:  # with most pixels empty, the pattern test is conservative
                    check(f"{label} (%)", 100 * alarms.mean(), high=100 * (rate + 3 * math.sqrt(rate / len(alarms))))
    pose_positions = np.array([[x, y, 0.0] for x in (-200, 200) for y in (-200, 200)])
    empty = simulate_surveys(pose_positions, np.full((cases // 4, 4, len(HITS)), 3.0), generator, live_time_s=1)
    results = scintloc.locate(ARRAY, empty, false_alarm=1e-12)
    check_fraction(check, "false alarms at 5%, surveys of four poses", results["false_alarm_p"] <= 0.05, 0.05, 0.01)


def check_shapes(check: Checks, cases: int, generator: np.random.Generator) -> None:
    """Nine poses 150 mm above the plane, with 30,000 counts from the source and 10,000 from the background."""
    pose_positions = np.array([[x, y, 150.0] for x in (-200, 0, 200) for y in (-200, 0, 200)])
    spiral = np.arange(400) + 0.5
    disc = (
        120
        * np.sqrt(spiral / 400)[:, None]
        * np.column_stack([np.cos(2.39996 * spiral), np.sin(2.39996 * spiral), 0 * spiral])
    )
    for name, points in {
        "point": np.zeros((1, 3)),
        "two points": np.array([[-90.0, 0, 0], [90, 40, 0]]),
        "disc": disc,
    }.items():
        centres = generator.uniform(-80, 80, (cases, 1, 1, 3)) * [1, 1, 0]
        signal = np.array(
            [get_response().expected(centre + points[:, None] - pose_positions).mean(axis=0) for centre in centres]
        )
        activity = 3e4 / signal.sum(axis=(1, 2)) / 10
        means = signal * 10 * activity[:, None, None] + 1e4 / signal[0].size
        results = scintloc.locate(
            ARRAY,
            simulate_surveys(pose_positions, means, generator, live_time_s=100),
            line="11.6keV:0.1",
            plane="z=0mm",
            scale_error=0,
        )
        check(f"shapes: {name} chosen when true, of {cases} (%)", 100 * np.mean(results["shape"] == name), low=90)
        if name == "disc":
            surface = activity / (math.pi * 12**2)
            check(
                "shapes: disc's median Bq/cm² over the truth",
                np.median(results["surface_bq_per_cm2"] / surface),
                0.9,
                1.1,
            )
            check_fraction(
                check,
                "shapes: Bq/cm² inside its interval",
                results["surface_low_bq_per_cm2"].le(surface) & results["surface_high_bq_per_cm2"].ge(surface),
                0.9,
            )


def check_concrete_floor(check: Checks, hits: float) -> None:
    """A source that lies on concrete, surveyed from five poses 150 mm up, and fitted with the response of free air."""
    crystal = scintloc.load_detector(NAI).model_dump(mode="json", exclude_none=True)
    cases = {
        "array, 11.6 keV": ({"base": "yso-array"}, {}),
        "array, Pu-238": ({"base": "yso-array"}, {"nuclide": "Pu-238"}),
        "array, 59.5 keV": ({"base": "yso-array"}, {"line": "59.5keV"}),
        "NaI, 662 keV peak": (crystal, {}),
        "NaI, 662 keV, no window": (crystal | {"readout": {}}, {}),
    }
    slab = {"material": "concrete", "size": ["3 m", "3 m", "200 mm"], "centre": ["0 mm", "0 mm", "-250.1 mm"]}
    pose_positions = np.array([[0, 0, 150.0], [150, 0, 150], [-150, 0, 150], [0, 150, 150], [0, -150, 150]])
    poses = pd.DataFrame(pose_positions, columns=list(DETECTOR_POSITION_COLUMNS)).assign(
        live_time_s=1, **dict.fromkeys(ORIENTATION_COLUMNS, 0)
    )
    for name, (fields, source) in cases.items():
        detector = scintloc.load_detector(fields)
        per_photon = (
            xray_response(detector, resolve_spectrum(detector, **source), "hits").expected(-pose_positions).sum()
        )
        positions = pd.DataFrame(-pose_positions, columns=["x_mm", "y_mm", "z_mm"]).assign(
            emitted=round(hits / per_photon)
        )
        counts = scintloc.simulate(fields | {"absorbers": [slab]}, positions, seed=1, **source).filter(like="hits_")
        results = scintloc.locate(
            detector, poses.join(counts), plane="z=0mm", shape="point", ideal=True, **source
        ).iloc[0]
        check.report(f"floor, {name}: excess counts (%)", 100 * (counts.sum(axis=None) / hits - 1))
        bias = results["emitted_estimate"] * per_photon / hits - 1
        check.report(f"floor, {name}: excess activity (%), {results['status']}", 100 * bias)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    quick, generator = arguments.quick, np.random.default_rng(1)
    with Checks() as check:
        if arguments.shared:
            check_irss(check, arguments.shared / "measured")
        else:
            check.report_skip("Measured IRSS runs", "needs --shared")
        check_calibrated_array(check, 2000, generator)
        check_three_poses(check, 150 if quick else 2000, generator)
        check_false_alarms(check, 1000 if quick else 10_000, generator)
        check_shapes(check, 3 if quick else 30, generator)
        if not quick:
            check_concrete_floor(check, 20_000)
