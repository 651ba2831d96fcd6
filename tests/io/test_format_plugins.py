"""A file format from another distribution, found through its entry point."""

import struct
import sys

import numpy as np
import pandas as pd
import pytest
from list_files import encode_compass_binary, make_hits

import scintloc
from scintloc import InputError
from scintloc.io.registry import FORMATS, register_format
from scintloc.io.tables import read_batches, read_table
from scintloc.runtime.registry import load_plugins

PLUGIN_SOURCE = """
import numpy as np
import pandas as pd

from scintloc.io.registry import register_format

RECORD = np.dtype([("time_ns", "<u8"), ("channel", "<u2"), ("amplitude", "<u2")])


@register_format("Acme list", ".bin", recognise=lambda file: file.head.startswith(b"ACME"))
def read_acme(file):
    with file.path.open("rb") as stream:
        stream.seek(4)
        while block := stream.read(100_000 * RECORD.itemsize):
            yield pd.DataFrame(np.frombuffer(block, RECORD))
"""
SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]
PLATE = {"base": "sspd", "acquisition": {"channels": [{"channel": "0-3", "sensor": SENSORS}]}}
READINGS = np.arange(1, 13).reshape(3, 4)


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    """Install the plug-in on sys.path, and restore the registry afterwards."""
    FORMATS.get_all()
    monkeypatch.setattr(FORMATS, "_entries", dict(FORMATS._entries))
    (metadata := tmp_path / "acme-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[scintloc.plugins]\nacme = acme_format\n")
    (tmp_path / "acme_format.py").write_text(PLUGIN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    load_plugins.cache_clear()
    yield
    sys.modules.pop("acme_format", None)


def write_acme(path, hits):
    records = zip(hits["time_ps"] // 1000, hits["channel"], hits["amplitude"], strict=True)
    path.write_bytes(b"ACME" + b"".join(struct.pack("<QHH", *record) for record in records))
    return path


def test_convert_reads_the_plugin_and_the_builtin_format_with_the_same_extension(tmp_path):
    write_acme(tmp_path / "acme.BIN", make_hits(READINGS))
    (tmp_path / "compass.bin").write_bytes(encode_compass_binary(make_hits(READINGS)))
    for name in ("acme.BIN", "compass.bin"):
        np.testing.assert_array_equal(scintloc.convert(PLATE, tmp_path / name)[SENSORS], READINGS)


def test_reconstruct_and_calibrate_read_the_plugin_format(tmp_path):
    events = scintloc.simulate("sspd", particle="mu-", energy="4GeV", events=1500, seed=1)[SENSORS]
    events = events[events.any(axis=1)].astype(int).reset_index(drop=True)
    path = write_acme(tmp_path / "run.bin", make_hits(events))
    actual, expected = (scintloc.reconstruct(PLATE, source, method="analytic") for source in (path, events))
    np.testing.assert_array_equal(actual[["x_mm", "y_mm"]], expected[["x_mm", "y_mm"]])
    np.testing.assert_allclose(scintloc.calibrate(PLATE, path).table()["relative_gain"], 1, atol=0.05)


def test_locate_reads_the_plugin_format(tmp_path):
    array = {"base": "yso-array", "acquisition": {"channels": [{"channel": "0-143", "pixel": "0-143"}]}}
    counts = 10 + np.arange(144) % 12
    path = write_acme(tmp_path / "run.bin", make_hits(np.eye(144, dtype=int).repeat(counts, axis=0)))
    actual, expected = (scintloc.locate(array, source) for source in (path, counts))
    np.testing.assert_array_equal(actual[["theta_deg", "phi_deg"]], expected[["theta_deg", "phi_deg"]])


def test_reader_exception_becomes_an_input_error_that_names_the_file(tmp_path):
    (tmp_path / "run.bin").write_bytes(b"ACME" + bytes(13))
    with pytest.raises(InputError, match=r"cannot read .*run\.bin as Acme list: buffer size"):
        read_table(tmp_path / "run.bin")


def test_members_and_following_require_support_from_the_format(tmp_path):
    path = write_acme(tmp_path / "run.bin", make_hits(READINGS))
    with pytest.raises(InputError, match="is Acme list, which has no members"):
        read_table(f"{path}:events")
    with pytest.raises(InputError, match="cannot be read while it grows"):
        next(read_batches(path, wait=lambda: False))


def test_text_format_is_recognised_by_content_and_other_text_is_unaffected(tmp_path):
    @register_format("key-value", recognise=lambda file: file.text_head.startswith("KV\n"))
    def read_key_values(file):
        return [pd.DataFrame([dict(line.split("=") for line in file.text_head.split()[1:])])]

    (tmp_path / "a.txt").write_text("KV\nHits0=5\n", encoding="utf-16", newline="\r\n")
    (tmp_path / "b.txt").write_text("hits_0,hits_1\n6,7\n")
    assert read_table(tmp_path / "a.txt").to_dict("list") == {"hits_0": ["5"]}
    assert read_table(tmp_path / "b.txt").to_dict("list") == {"hits_0": [6], "hits_1": [7]}


def test_ambiguous_format_is_an_error(tmp_path):
    register_format("other", ".npy")(lambda file: [])
    np.save(tmp_path / "a.npy", READINGS)
    with pytest.raises(InputError, match="matches the formats NPY and other"):
        read_table(tmp_path / "a.npy")
