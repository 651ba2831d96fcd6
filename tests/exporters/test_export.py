"""Exported models match Python's results, build for a Cortex-M4, and never overwrite a user's files."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from exported import STRICT, compile_c_function, compute_agreement_fraction, load_onnx_function, measure_cortex_m4_sizes
from plate_models import predict_events, simulate_muons, train_plate_model
from typer.testing import CliRunner

import scintloc
from scintloc import InputError
from scintloc.cli.main import app
from scintloc.estimators.base import Estimator
from scintloc.io.events import Events
from scintloc.response.array_calibration import DEAD, OK, create_nominal_calibration
from scintloc.response.plate_calibration import PlateCalibration


def export_and_load(model, directory, **options):
    scintloc.export(model, out=directory / "model.onnx", **options)
    scintloc.export(model, out=directory / "model.c", **options)
    return compile_c_function(directory / "model.c"), load_onnx_function(directory / "model.onnx")


def encode_statuses(model, results):
    return dict(results.assign(status=results["status"].map(model.statuses.index)))


def run_test_vectors(source):
    program = source.with_suffix(".out")
    files = [source, source.with_name(f"{source.stem}_test.c")]
    subprocess.run(["cc", *STRICT, *files, "-o", program, "-lm"], check=True)
    return subprocess.run([program], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("detector", "method"),
    [
        *(("sspd", method) for method in ("network", "analytic", "xgboost", "hybrid", "probing")),
        ("sspd-stack", "network"),
    ],
)
def test_exported_plate_model_matches_python(tmp_path, detector, method):
    model = train_plate_model(detector, method)
    readings = simulate_muons(detector)[list(model.detector.channel_names)][:500].to_numpy(float, copy=True)
    readings[0], readings[1], readings[2, 1], readings[3, 4:], readings[4] = 0, np.nan, np.nan, 0, 60 * readings[4]
    expected = encode_statuses(model, model.predict(Events.from_readings(readings), 1))
    assert expected["status"][:5].nunique() >= 3
    for run in export_and_load(model, tmp_path):
        actual = run(readings)
        np.testing.assert_array_equal(actual["status"][:5], expected["status"][:5])
        assert compute_agreement_fraction(actual, expected) > 0.98
    assert run_test_vectors(tmp_path / "model.c").returncode == 0


def test_exported_mixed_stack_with_electronics_matches_python(tmp_path):
    real = {"efficiency": 0.4, "cells": 2000, "crosstalk": 0.1, "pedestal": 50, "gain": 2, "noise": 2, "adc_max": 700}
    plates = ("sspd", {"base": "sspd", "electronics": real}, "sspd")
    stack = {
        "kind": "stack",
        "layers": [{"z": f"{z} mm", "plate": p} for z, p in zip((20, 0, -15), plates, strict=True)],
    }
    model = scintloc.train(stack, method="analytic", events=3000, settings={"nodes": 1000}, seed=0, workers=1)
    events = scintloc.simulate(stack, particle="mu-", energy="4GeV", events=500, max_zenith="20deg", seed=0, workers=1)
    results = scintloc.reconstruct(stack, events, model=model)
    assert len(model.hit_models) == 2
    assert np.nanmedian(np.hypot(*(results[axis] - events[f"true_{axis}"] for axis in ("x_mm", "y_mm")))) < 4
    saturated = events.filter(regex="^plate1_").max(axis=1) == 700
    assert saturated.any()
    assert (results["status"][saturated] == "saturated").all()
    assert results["let_high_mev_per_mm"][saturated].isna().all()
    for run in export_and_load(model, tmp_path):
        actual = run(events[list(model.detector.channel_names)].to_numpy(float))
        assert (
            compute_agreement_fraction(actual, {name: encode_statuses(model, results)[name] for name in actual}) > 0.97
        )


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("network", {"width": 16}),
        ("extra-trees", {"trees": 5, "max_depth": 8, "min_leaf": 2, "max_features": 3}),
        ("cnn-tta", {"epochs": 1}),
        ("cnn-fusion", {"epochs": 1}),
    ],
)
def test_exported_array_model_matches_python(tmp_path, method, settings):
    events = 1000 if method == "network" else 100
    model = scintloc.train("yso-array", method=method, events=events, settings=settings, seed=0, workers=1)
    inputs = model.get_examples()
    for run in export_and_load(model, tmp_path):
        assert compute_agreement_fraction(run(*inputs.values()), model.compute(**inputs)) == 1
    assert run_test_vectors(tmp_path / "model.c").returncode == 0


def test_exported_array_calibration_matches_locate(tmp_path):
    model = scintloc.train("yso-array", method="global-only", events=100, settings={"epochs": 5}, seed=0, workers=1)
    random, examples = np.random.default_rng(0), model.get_examples()
    efficiency, background = random.uniform(0.7, 1.3, (1, 144)), random.uniform(0, 0.2, (1, 144))
    state = np.where(np.arange(144) == 17, DEAD, OK)[None]
    calibration = create_nominal_calibration(model.detector, "hits")
    calibration = replace(calibration, efficiency=efficiency, background=background, state=state, level_error=0.0)
    times = random.uniform(1, 5, (len(examples["counts"]), 1))
    raw = random.poisson((examples["counts"] * efficiency + background * times) * (state == OK))
    table = {"hits": raw, "emitted": examples["emitted"][:, 0], "live_time_s": times[:, 0]}
    located = scintloc.locate("yso-array", table, model=model, calibration=calibration)
    for run in export_and_load(model, tmp_path, calibration=calibration):
        actual = run(raw, examples["emitted"], times)
        statuses = np.array([*model.statuses, "background not modelled"])[actual.pop("status")]
        assert statuses.tolist() == located["status"].tolist()
        assert compute_agreement_fraction(actual, {name: located[name] for name in actual}) == 1
    assert run_test_vectors(tmp_path / "model.c").returncode == 0


def test_test_vectors_detect_modified_code(tmp_path):
    source = tmp_path / "model.c"
    assert scintloc.export(train_plate_model("sspd", "network"), out=source)["table_bytes"] <= 8000
    assert int(run_test_vectors(source).stdout.split()[0]) >= 30
    source.write_text(source.read_text().replace("result->y_mm = ", "result->y_mm = 1.01f * "))
    assert run_test_vectors(source).returncode == 1


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs the Arm cross-compiler")
def test_stack_builds_for_cortex_m4_without_heap_or_doubles(tmp_path):
    scintloc.export(train_plate_model("sspd-stack", "network"), out=tmp_path / "stack.c")
    sizes = measure_cortex_m4_sizes(tmp_path / "stack.c")
    assert sizes["flash"] < 32_000
    assert sizes["static RAM"] + sizes["stack"] < 4000
    assert "__aeabi_d" not in subprocess.check_output(["arm-none-eabi-nm", tmp_path / "stack.o"], text=True)


def test_exported_plate_calibration_accepts_raw_values(tmp_path):
    model, events = train_plate_model("sspd", "network"), simulate_muons("sspd")[:500]
    nominal, names = PlateCalibration.from_description(model.detector), list(model.detector.channel_names)
    gain, pedestal, coupling = np.array([2.0, 3, 4, 5]), np.array([100.0, 80, 120, 90]), np.array([1, 0.5, 1, 1.25])
    calibration = replace(
        nominal,
        sipms=nominal.sipms._replace(gain=gain, pedestal=pedestal, adc_max=np.full(4, 4095.0)),
        maps=(replace(nominal.maps[0], values=nominal.maps[0].values * np.float32(coupling)),),
    )
    raw = np.minimum(pedestal + gain * coupling * events[names].to_numpy(), 4095)
    saturated, expected = (raw == 4095).any(axis=1), encode_statuses(model, predict_events(model, events))
    assert 0.02 < saturated.mean() < 0.5
    for run in export_and_load(model, tmp_path, calibration=calibration):
        actual = run(raw)
        assert (actual["status"][saturated] == model.statuses.index("saturated")).all()
        assert (
            compute_agreement_fraction(
                *({name: v[~saturated] for name, v in columns.items()} for columns in (actual, expected))
            )
            > 0.98
        )
    assert run_test_vectors(tmp_path / "model.c").returncode == 0
    with pytest.raises(InputError, match="another detector"):
        scintloc.export(train_plate_model("sspd-stack", "network"), out=tmp_path / "stack.c", calibration=calibration)
    with pytest.raises(InputError, match="masks top_left"):
        scintloc.export(model, out=tmp_path / "dead.c", calibration=replace(calibration, masked=np.arange(4) == 1))


def test_cli_writes_a_directory_and_sanitises_the_detector_name(tmp_path):
    name = 'x */ #error "é" ??/\n\\'
    scintloc.train(
        {"base": "sspd", "name": name}, method="analytic", events=200, settings={"nodes": 100}, out=tmp_path / "m"
    )
    for format, out in (("c", "firmware"), ("onnx", "m.onnx")):
        result = CliRunner().invoke(
            app, ["export", str(tmp_path / "m"), "--format", format, "--out", str(tmp_path / out)]
        )
        assert result.exit_code == 0, result.output
    assert run_test_vectors(tmp_path / "firmware/scintloc_model.c").returncode == 0
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert metadata["detector"].startswith(name)
    assert json.loads(metadata["inputs"])["readings"][0] == "top_right"


def test_invalid_export_raises_and_writes_nothing(tmp_path, monkeypatch):
    train_plate_model("sspd", "network").save(model := tmp_path / "model")
    (tmp_path / "main.h").write_text("int mine;")
    (tmp_path / "cut").write_bytes(model.read_bytes()[:3000])
    monkeypatch.setitem(sys.modules, "onnx", None)
    for source, out, format, message in [
        (model, "main.c", None, "export did not write it"),
        (model, "model", "onnx", "would overwrite"),
        (model, "a b.c", None, "cannot name C files"),
        (model, "m.onnx", "c", "not a name for the format"),
        (model, "m", "tflite", "onnx or c"),
        (model, "m.onnx", None, r"pip install \".\[onnx\]"),
        ("sspd-stack", "m.c", None, "scintloc train"),
        (tmp_path / "cut", "m.c", None, "damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            scintloc.export(source, out=tmp_path / out, format=format)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut", "main.h", "model"]
    for _ in range(2):
        scintloc.export(model, out=tmp_path / "again.c")


def test_estimator_without_compute_cannot_be_exported(tmp_path):
    class PredictOnly(Estimator):
        method = "predict-only"

        def predict(self, batch, workers=None): ...

    with pytest.raises(InputError, match="predict-only cannot be exported: its class has no compute"):
        scintloc.export(PredictOnly(), out=tmp_path / "model.c")
