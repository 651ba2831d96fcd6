"""Estimators from another distribution. Each case runs in a subprocess, so that no other test sees them."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from array_toys import create_toy_array, simulate_toy_exposures

import scintloc
from scintloc import InputError
from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import get_method, register_estimator

ARRAY = create_toy_array()
# With "-" for the untrained method, it only loads the model file that an earlier run wrote.
SCRIPT = """
import sys, scintloc
command, detector, untrained, trained, metric = sys.argv[1:]
run = getattr(scintloc, command)
if untrained != "-":
    results = run(detector, "data.csv", method=untrained)
    scintloc.train(detector, "data.csv", method=trained, seed=0, out="plugin.model")
else:
    results = run(detector, "data.csv", model="plugin.model")
print(scintloc.evaluate(results).set_index("metric")["value"][[metric]].iloc[0])
"""


def run_python(directory, script, *arguments):
    search_path = os.pathsep.join([str(directory), *filter(None, [os.environ.get("PYTHONPATH")])])
    command, environment = [sys.executable, "-c", script, *arguments], os.environ | {"PYTHONPATH": search_path}
    return subprocess.check_output(command, cwd=directory, env=environment, text=True)


@pytest.fixture
def plugin_directory(tmp_path):
    """A directory in which `example_plugin` is installed, with its entry point."""
    shutil.copy(Path(__file__).with_name("example_plugin.py"), tmp_path)
    (metadata := tmp_path / "example_plugin-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: example-plugin\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[scintloc.plugins]\nexample = example_plugin\n")
    return tmp_path


def compute_plugin_errors(directory, command, detector, untrained, trained, metric):
    """Return the metric of the untrained method, and that of the trained one when a new process loads its file."""
    return [float(run_python(directory, SCRIPT, command, detector, name, trained, metric)) for name in (untrained, "-")]


def test_plugin_estimators_locate_sources(plugin_directory):
    (plugin_directory / "array.yaml").write_text(ARRAY.to_yaml())
    simulate_toy_exposures(ARRAY, 300).to_csv(plugin_directory / "data.csv", index=False)
    errors = compute_plugin_errors(plugin_directory, "locate", "array.yaml", "Brightest_Pixel", "linear", "phi MAE")
    assert errors[1] < errors[0] < 45


def test_plugin_estimators_reconstruct_hits(plugin_directory, examples):
    shutil.copy(examples / "geant4" / "plate-muons.csv", plugin_directory / "data.csv")
    errors = compute_plugin_errors(plugin_directory, "reconstruct", "sspd", "brightest-sensor", "ridge", "radial RMSE")
    assert errors[1] < errors[0] < 40


def test_untrained_estimator_can_be_saved_and_used_as_model(plugin_directory):
    (plugin_directory / "array.yaml").write_text(ARRAY.to_yaml())
    script = """
import types, numpy, scintloc
from scintloc.estimators.registry import get_method
detector = scintloc.load_detector("array.yaml")
get_method(detector, "brightest-pixel").fit(types.SimpleNamespace(detector=detector)).save("plugin.model")
print(scintloc.locate(detector, numpy.arange(36)[None], model="plugin.model")["phi_deg"][0])
"""
    x, y = ARRAY.pixel_centres[-1]
    assert float(run_python(plugin_directory, script)) == pytest.approx(math.degrees(math.atan2(y, x)) % 360)


def test_a_plugin_model_keeps_its_spectrum_and_names_its_missing_plugin(plugin_directory):
    script = """
import numpy, scintloc
scintloc.train("yso-array", method="linear", events=100, seed=1, out="plugin.model")
for options in ({"nuclide": "Am-241"}, {"quantity": "light"}):
    try:
        scintloc.locate("yso-array", numpy.ones(144), model="plugin.model", **options)
    except scintloc.InputError as error:
        print(error)
"""
    spectrum_error, quantity_error = run_python(plugin_directory, script).splitlines()
    assert "not from Am-241" in spectrum_error and "cannot read light" in quantity_error
    with pytest.raises(InputError, match="needs linear, which is not installed"):
        scintloc.load_model(plugin_directory / "plugin.model")


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "a NoneType, not a data frame"),
        (pd.DataFrame({"x_mm": [1.0], "status": "ok"}), "1 rows for a batch of 2"),
        (pd.DataFrame({"x_mm": [1.0, 2.0]}), "no status column"),
    ],
)
def test_a_malformed_prediction_is_an_error_that_names_the_class(result, message):
    estimator = type("Faulty", (Estimator,), {"predict": lambda *_: result})()
    with pytest.raises(InputError, match=f"Faulty.predict returned .*{message}"):
        estimator.predict_checked([0, 1])


def test_default_method_lookup_imports_no_learned_code(plugin_directory):
    script = """
import sys, scintloc
from scintloc.estimators.registry import DEFAULT_METHOD, get_method
for name in ("yso-array", "sspd"):
    get_method(scintloc.load_detector(name), DEFAULT_METHOD)
print([name for name in sys.modules if ".learned" in name or name in ("torch", "example_plugin")])
"""
    assert run_python(plugin_directory, script).strip() == "[]"


def test_one_name_can_be_trained_and_untrained():
    plate = scintloc.load_detector("sspd")
    assert get_method(plate, "analytic").train_options is None
    assert get_method(plate, "analytic", trained=True).train_options is not None


@pytest.mark.parametrize(
    ("name", "trained", "message"),
    [
        ("cnn", False, "Train it first"),
        ("svm", False, "posterior: "),
        ("svm", True, "cnn-tta: "),
        ("posterior", True, "needs no training"),
    ],
)
def test_failed_lookup_lists_alternatives(name, trained, message):
    with pytest.raises(InputError, match=message):
        get_method(ARRAY, name, trained=trained)


def test_builtin_name_cannot_be_replaced():
    with pytest.raises(ValueError, match="already uses"):
        register_estimator("Posterior", PixelArray, "a replacement")(
            type("Replacement", (Estimator,), {"__module__": __name__})
        )
