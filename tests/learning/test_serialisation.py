import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import scintloc
from scintloc.estimators.base import Estimator
from scintloc.estimators.migration import read_layout_1
from scintloc.io.stored import read_stored_file
from scintloc.learning.serialisation import deserialise, serialisable, serialise

RELEASE_DIRECTORY = Path(__file__).parents[1] / "release" / "format-1"
RELEASE_CASES = json.loads((RELEASE_DIRECTORY / "manifest.json").read_text(encoding="utf-8"))["models"]


@serialisable("test-point", "a b")
class Point(NamedTuple):
    first: object
    second: object = None


def test_nested_values_round_trip():
    values = {
        "point": Point((1, 2.5, True), {"text": "é", "empty": [], "none": None}),
        "points": [Point(()), Point({})],
    }
    assert deserialise(serialise(values)) == values


def test_arrays_keep_dtype_and_shape_under_declared_keys():
    arrays = serialise({"point": Point(np.ones((2, 0), np.float32), 3)})
    assert set(arrays) == {"point.kind", "point.a", "point.b"}
    assert arrays["point.kind"] == "test-point"
    np.testing.assert_array_equal(deserialise(arrays)["point"].first, np.ones((2, 0), np.float32), strict=True)


def test_renamed_class_with_added_field_reads_old_arrays():
    @serialisable("test-renamed", "a")
    class Before(NamedTuple):
        old_name: int

    arrays = serialise({"value": Before(1)})

    @serialisable("test-renamed", "a b")
    @dataclass
    class After:
        new_name: int
        added: int = 2

    assert deserialise(arrays) == {"value": After(1, 2)}


@pytest.mark.parametrize("values", [{"x": object()}, {"a.b": 1}, {"x": {1: 2}}, {"x": {"kind": 1}}])
def test_undeclared_class_or_invalid_key_cannot_be_stored(values):
    with pytest.raises(TypeError, match="cannot store"):
        serialise(values)


def test_tag_of_another_module_cannot_be_reused():
    import scintloc.learning.network  # noqa: F401

    with pytest.raises(ValueError, match="already in use"):
        serialisable("Network", "a b")(Point)


@pytest.mark.parametrize("changes", [{"point.kind": np.array("os.system")}, {"point.c": np.zeros(1)}])
def test_unknown_tag_or_key_cannot_be_read(changes):
    with pytest.raises(KeyError):
        deserialise(serialise({"point": Point(1)}) | changes)


@pytest.mark.parametrize("case", RELEASE_CASES.values(), ids=list(RELEASE_CASES))
def test_released_model_loses_nothing_when_saved_again(case, tmp_path):
    original = RELEASE_DIRECTORY / case["options"]["model"]
    model = Estimator.load(original)
    model.save(tmp_path / "first")
    Estimator.load(tmp_path / "first").save(tmp_path / "second")
    old, new = read_stored_file(original, "model"), read_stored_file(tmp_path / "second", "model")
    assert (new.record, new.header["summary"]) == (old.record, old.header["summary"])
    np.testing.assert_equal(dict(new.arrays), serialise(read_layout_1(old.header, old.arrays)))
    command, table = getattr(scintloc, case["command"]), RELEASE_DIRECTORY / case["input"]
    results = [command(model.detector, table, model=source, workers=1) for source in (model, tmp_path / "second")]
    pd.testing.assert_frame_equal(*results)
