import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from array_toys import create_toy_array, predict_with_errors, simulate_toy_exposures
from typer.testing import CliRunner

import scintloc
from scintloc import InputError
from scintloc.cli.main import app
from scintloc.estimators.registry import load_model
from scintloc.io.stored import read_stored_file

ARRAY = create_toy_array()
TABLE = simulate_toy_exposures(ARRAY, 100)
QUICK_OPTIONS = {"method": "cnn", "settings": ["epochs=1"], "seed": 1}


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("train")
    (directory / "array.yaml").write_text(ARRAY.to_yaml())
    TABLE.to_csv(directory / "scan.csv", index=False)
    files = [str(directory / name) for name in ("array.yaml", "scan.csv")]
    options = ["--method", "CNN", "--set", "epochs=1", "--seed", "1", "--out", str(directory / "cnn.model")]
    output = CliRunner().invoke(app, ["train", *files, *options], catch_exceptions=False).output
    assert "parameters: 41876" in output
    return directory


def test_command_and_function_give_same_model(model_directory):
    model = scintloc.train(ARRAY, TABLE, **QUICK_OPTIONS)
    pd.testing.assert_frame_equal(
        predict_with_errors(load_model(model_directory / "cnn.model"), TABLE), predict_with_errors(model, TABLE)
    )
    assert load_model(model_directory / "cnn.model").record["settings"]["settings"]["epochs"] == 1


def test_saved_model_predicts_without_training_libraries(model_directory):
    script = (
        "import sys; sys.modules.update(torch=None, sklearn=None); import scintloc;"
        "print(scintloc.locate('array.yaml', 'scan.csv', model='cnn.model')['r_mm'].count())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=model_directory, text=True).strip() == str(
        len(TABLE)
    )


def test_rows_of_test_split_are_not_read():
    table = TABLE.assign(split=np.resize(["Train", "train", "val", "test"], len(TABLE)))
    modified = table.assign(true_r_mm=table["true_r_mm"].mask(table["split"] == "test", 5.0))
    first, second = (scintloc.train(ARRAY, rows, method="template", seed=1) for rows in (table, modified))
    assert (first.summary["training exposures"], first.summary["validation exposures"]) == (50, 25)
    pd.testing.assert_frame_equal(predict_with_errors(first, TABLE), predict_with_errors(second, TABLE))


def test_repeated_positions_stay_in_one_split():
    model = scintloc.train(ARRAY, pd.concat([TABLE] * 3), method="template", seed=1)
    assert model.summary["validation direction MAE (deg)"] > 2


def test_too_few_validation_rows_give_no_error_bars():
    model = scintloc.train(ARRAY, TABLE.head(20), method="template", seed=1)
    assert "error bars" in model.summary
    assert predict_with_errors(model, TABLE)[["cone_deg", "r_low_mm", "r_high_mm"]].isna().all(axis=None)


def test_activity_uses_model_spectrum_yield():
    line = "11.6keV:0.25"
    model = scintloc.train(ARRAY, TABLE, method="template", line=line, seed=1)
    by_activity = TABLE.assign(activity_bq=TABLE["emitted"] * 2, live_time_s=2.0).drop(columns="emitted")
    pd.testing.assert_frame_equal(predict_with_errors(model, by_activity), predict_with_errors(model, TABLE))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"method": "lightgbm"}, "extra-trees: extremely"),
        (TABLE, {"particle": "mu-"}, "takes no --particle"),
        (TABLE, {"distance": "1m:2m"}, "simulates no data, so it takes no --distance"),
        (TABLE, {"settings": ["depth=3"]}, "no setting 'depth'"),
        (TABLE, {"settings": ["epochs=1.5"]}, "whole number"),
        (TABLE, {"settings": ["rotations=maybe"]}, "true or false"),
        (TABLE, {"settings": ["batch=0"]}, "at least 1"),
        (TABLE, {"seed": -1}, "seed must be"),
        (TABLE.drop(columns="true_r_mm"), {}, "no truth"),
        (TABLE.head(3), {}, "at least 5"),
        (TABLE.assign(split="trian"), {}, "row 1: split is"),
        (TABLE.assign(emitted=TABLE["emitted"].mask(TABLE.index == 4)), {}, "every row or in none"),
        (None, {"counts": "1000:10"}, "increasing range"),
        (None, {"validation": TABLE}, "goes with a FILE"),
    ],
)
def test_invalid_arguments_raise_input_error(table, options, message):
    with pytest.raises(InputError, match=message):
        scintloc.train(ARRAY, table, **QUICK_OPTIONS | options)


def test_output_cannot_overwrite_training_data(model_directory):
    with pytest.raises(InputError, match="overwrite"):
        scintloc.train(ARRAY, model_directory / "scan.csv", out=model_directory / "scan.csv", **QUICK_OPTIONS)


@pytest.mark.parametrize(
    ("method", "module", "extra"),
    [("cnn", "torch", "cnn"), ("network", "torch", "cnn"), ("extra-trees", "sklearn.ensemble", "trees")],
)
def test_missing_extra_error_names_install_command(method, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install .*\[{extra}\]"):
        scintloc.train(ARRAY, TABLE, method=method)


def test_model_of_another_detector_is_rejected(model_directory):
    with pytest.raises(InputError, match="another detector"):
        load_model(model_directory / "cnn.model", create_toy_array(thickness="2 mm"))


def test_damaged_model_file_is_rejected(model_directory, tmp_path):
    content, path = (model_directory / "cnn.model").read_bytes(), tmp_path / "input.model"
    middle = len(content) // 2
    for damaged in (b"", content[:middle], content[:middle] + bytes(50) + content[middle + 50 :], b"r_mm\n1\n"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"input\.model is damaged"):
            load_model(path)
    stored = read_stored_file(model_directory / "cnn.model", "model")
    replace(stored, arrays={**stored.arrays, "core.weights.head": np.zeros((4, 9))}).save(path)
    with pytest.raises(InputError, match=r"input\.model is damaged"):
        load_model(path)
