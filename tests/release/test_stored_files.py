"""Files written by earlier releases load and give their recorded results, through the top-level API only."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import scintloc

SET_DIRECTORIES = sorted(Path(__file__).parent.glob("format-*"))
# Limits on a posterior result's deviation, as a fraction of its row's 90% error bar. A refitted posterior deviates by
# up to 0.7 in a row, and a run without the calibration by about 10.
MAX_MEDIAN_DEVIATION = 0.35
MAX_ROW_DEVIATION = 1.0
# Limit on the median ratio of a posterior's radius or cone to the recorded one.
MAX_WIDTH_RATIO = 1.3


def parametrize_cases(group):
    cases = [
        pytest.param(directory, name, case, id=f"{directory.name}-{Path(name).name}")
        for directory in SET_DIRECTORIES
        for name, case in json.loads((directory / "manifest.json").read_text(encoding="utf-8"))[group].items()
    ]
    assert cases, f"no manifest lists any {group}"
    return pytest.mark.parametrize(("directory", "name", "case"), cases)


def run_case(directory, case, **overrides):
    options = case["options"] | overrides
    options |= {key: directory / options[key] for key in ("model", "calibration") if options.get(key)}
    command = getattr(scintloc, case["command"])
    return command(directory / case["detector"], directory / case["input"], workers=1, **options)


def compute_directions(table):
    theta, phi = np.radians(table[["theta_deg", "phi_deg"]].to_numpy(float).T)
    return np.column_stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])


def compute_deviations(actual, expected):
    """Each row's deviations from `expected`, as fractions of the row's 90% error bars."""
    deviations = {}
    if "radius_mm" in expected:
        distance = np.hypot(actual["x_mm"] - expected["x_mm"], actual["y_mm"] - expected["y_mm"])
        deviations["position"] = distance / expected["radius_mm"]
    if "cone_deg" in expected:
        cosine = (compute_directions(actual) * compute_directions(expected)).sum(axis=1)
        deviations["direction"] = np.degrees(np.arccos(cosine.clip(-1, 1))) / expected["cone_deg"]
    for low in expected.filter(like="_low_"):
        value, high = low.replace("_low_", "_"), low.replace("_low_", "_high_")
        for column in (value, low, high):
            deviations[column] = (actual[column] - expected[column]).abs() / (expected[high] - expected[low])
    return pd.DataFrame(deviations)


@parametrize_cases("descriptions")
def test_description_has_recorded_fingerprint_and_attributes(directory, name, case):
    detector = scintloc.load_detector(directory / name)
    for attribute, expected in case["attributes"].items():
        assert getattr(detector, attribute) == pytest.approx(expected), attribute


@parametrize_cases("descriptions")
def test_description_round_trips_through_yaml(directory, name, case, tmp_path):
    text = str(scintloc.show(directory / name, yaml=True))
    (tmp_path / "copy.yaml").write_text(text, encoding="utf-8")
    assert scintloc.load_detector(tmp_path / "copy.yaml").fingerprint == case["attributes"]["fingerprint"]
    # The fingerprint excludes `acquisition`.
    assert yaml.safe_load(text).get("acquisition") == case["acquisition"]


@parametrize_cases("datasets")
def test_dataset_passes_audit(directory, name, case):
    audit = scintloc.audit(directory / name)
    results = dict(zip(audit["check"], audit["result"], strict=True))
    assert audit.attrs["verdict"] == "pass"
    assert {check: results[check] for check in case["audit"]} == case["audit"]


@parametrize_cases("datasets")
def test_dataset_provenance_repeats_simulation(directory, name, case):
    stored = (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(directory / name)
    repeated = scintloc.simulate(repeat=directory / name, workers=1)
    record = repeated.attrs["provenance"]
    assert (record["fingerprint"], record["seed"]) == (case["fingerprint"], case["seed"])
    assert len(repeated) == case["row_count"]
    # Random values are reproducible only within one version, so only the columns are compared.
    assert set(stored.columns) <= set(repeated.columns)


@parametrize_cases("models")
def test_model_gives_recorded_results(directory, name, case):
    expected = pd.read_csv(directory / case["results"])
    actual = run_case(directory, case)
    assert list(actual["status"]) == list(expected["status"])
    for column in expected.columns.drop("status"):
        # float32 rounding is relative to the column's scale, which matters for values near 0.
        tolerance = 1e-5 * np.nan_to_num(expected[column].abs().max())
        np.testing.assert_allclose(actual[column], expected[column], rtol=1e-4, atol=tolerance, err_msg=column)


@parametrize_cases("calibrations")
def test_calibration_gives_recorded_results(directory, name, case):
    expected = pd.read_csv(directory / case["results"])
    actual = run_case(directory, case)
    assert list(actual["status"]) == list(expected["status"])
    pd.testing.assert_frame_equal(actual[expected.columns].isna(), expected.isna())
    deviations = compute_deviations(actual, expected)
    assert deviations.median().max() < MAX_MEDIAN_DEVIATION, deviations.median()
    assert deviations.max(axis=None) < MAX_ROW_DEVIATION, deviations.max()
    for column in expected.columns.intersection(["radius_mm", "cone_deg"]):
        assert 1 / MAX_WIDTH_RATIO < (actual[column] / expected[column]).median() < MAX_WIDTH_RATIO, column
