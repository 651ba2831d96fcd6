"""No change to the code leaves a cached kernel or table in use."""

import os
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from scintloc.runtime import sources

CONSTANTS = """
from typing import NamedTuple
import numpy as np
from scintloc.runtime.jit import inline
GAIN, TABLE = 2.0, np.array([1.0, 3.0])
class Pair(NamedTuple):
    first: float
    second: float
@inline
def apply_gain(value):
    return GAIN * value + TABLE[1]
"""
IMPORT_STYLES = {
    "absolute": ("from plugin.constants import apply_gain", "apply_gain"),
    "relative": ("from .constants import apply_gain", "apply_gain"),
    "module": ("import plugin.constants", "plugin.constants.apply_gain"),
    "alias": ("from . import constants as other", "other.apply_gain"),
    "re-export": ("from plugin import apply_gain", "apply_gain"),
    "dynamic": ("import importlib; other = importlib.import_module('plugin.con' + 'stants')", "other.apply_gain"),
}


@pytest.fixture
def run_plugin_kernel(tmp_path, monkeypatch):
    """Write a package, import it anew and run its kernel. Returns the result, and whether the cache supplied it."""
    monkeypatch.setenv("SCINTLOC_CACHE", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (package := tmp_path / "plugin").mkdir()

    def run(constants, style="absolute"):
        statement, function = IMPORT_STYLES[style]
        (package / "__init__.py").write_text("from .constants import apply_gain")
        (package / "constants.py").write_text(constants)
        (package / "entry.py").write_text(
            f"from scintloc.runtime.jit import kernel\n{statement}\n"
            f"@kernel\ndef run(pair):\n    return {function}(pair.first)"
        )
        try:
            run = import_module("plugin.entry").run
            return run(sys.modules["plugin.constants"].Pair(first=5.0, second=7.0)), bool(run.stats.cache_hits)
        finally:
            for name in ("plugin", "plugin.constants", "plugin.entry"):
                del sys.modules[name]

    return run


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_a_kernel_is_recompiled_when_a_helper_changes_however_it_is_imported(run_plugin_kernel, style):
    assert run_plugin_kernel(CONSTANTS, style) == (13.0, False)
    assert run_plugin_kernel(CONSTANTS + "\nUNRELATED = 1", style) == (13.0, True)
    assert run_plugin_kernel(CONSTANTS.replace("value +", "value -"), style) == (7.0, False)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("2.0,", "4.0,", 23.0),
        ("3.0]", "6.0]", 16.0),
        ("first: float\n    second: float", "second: float\n    first: float", 13.0),
    ],
    ids=["constant", "array", "field order"],
)
def test_a_kernel_is_recompiled_when_its_data_change(run_plugin_kernel, old, new, expected):
    run_plugin_kernel(CONSTANTS)
    assert run_plugin_kernel(CONSTANTS.replace(old, new)) == (expected, False)


def test_every_kernel_has_the_same_hash_in_another_process():
    program = """
import importlib, pathlib, scintloc
from scintloc.runtime.sources import hash_function
root = pathlib.Path(scintloc.__file__).parent
for path in sorted(root.rglob("*.py")):
    if "\\n@kernel" in path.read_text(encoding="utf-8"):
        module = importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
        print([hash_function(value) for value in vars(module).values() if hasattr(value, "py_func")])
"""
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1 and outputs.pop().count(b"\n") > 10


@pytest.fixture
def hash_after_edit(tmp_path, monkeypatch):
    """Edit a file of a mock package, and hash a module of its `detector` layer."""
    monkeypatch.setattr(sources, "_PACKAGE_DIRECTORY", tmp_path)
    for layer in sources.LAYERS:
        (tmp_path / layer).mkdir()

    def edit(name, text, modified_ns=sources.IMPORT_TIME_NS - 10**9):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        os.utime(path, ns=(modified_ns, modified_ns))
        return sources.hash_module_sources.__wrapped__("scintloc.detector.array")

    return edit


def test_a_table_depends_on_every_file_of_its_layer_and_the_lower_ones(hash_after_edit):
    names = ["detector/other.py", "detector/nested/other.py", "physics/__init__.py", "runtime/other.py"]
    hashes = [hash_after_edit(name, text) for name in names for text in ("x = 1", "x = 2")]
    assert len(set(hashes)) == len(hashes)
    assert hash_after_edit("transport/other.py", "x = 3") == hashes[-1]


def test_a_file_modified_after_the_import_is_not_trusted(hash_after_edit):
    assert len({hash_after_edit("physics/other.py", "x = 1", sources.IMPORT_TIME_NS + 1000) for _ in range(2)}) == 2


def test_the_hashed_layers_are_those_that_import_linter_enforces():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    names = [name for layer in reversed(layers) for name in layer.split(" | ")]
    assert tuple(names[: len(sources.LAYERS)]) == sources.LAYERS
