import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scintloc import InputError, load_detector
from scintloc.io import stored
from scintloc.io.provenance import build_provenance
from scintloc.io.stored import StoredFile, read_stored_file

PLATE = load_detector("sspd")
MODEL = StoredFile(
    "model", build_provenance("train", PLATE), {"size": np.int64(3)}, {"weights": np.arange(6.0).reshape(2, 3)}
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "any.name"
    MODEL.save(path)
    return path


def test_stored_file_round_trips_with_its_detector(path):
    loaded = read_stored_file(path, "model")
    np.testing.assert_array_equal(loaded.arrays["weights"], MODEL.arrays["weights"])
    assert (loaded.header, loaded.detector) == ({"size": 3}, PLATE)


def test_another_kind_or_detector_is_rejected_but_another_name_is_not(path):
    with pytest.raises(InputError, match="is a model, not a calibration"):
        read_stored_file(path, "calibration")
    loaded = read_stored_file(path, "model")
    loaded.require_detector(load_detector({"base": "sspd", "name": "mine"}))
    with pytest.raises(InputError, match="another detector"):
        loaded.require_detector(load_detector({"base": "sspd", "thickness": "5 mm"}))


@pytest.mark.parametrize(("limit", "message"), [("FORMAT_VERSION", "later scintloc"), ("MAX_BYTES", "unpacks to")])
def test_newer_or_oversized_file_is_rejected(path, monkeypatch, limit, message):
    monkeypatch.setattr(stored, limit, 0)
    with pytest.raises(InputError, match=message):
        read_stored_file(path, "model")


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", weights=np.array([{}]))
    with pytest.raises(InputError, match="Object arrays"):
        read_stored_file(tmp_path / "a.npz", "model")


@settings(max_examples=150)
@given(st.floats(0, 0.999), st.integers(1, 255), st.booleans())
def test_corruption_is_detected_or_leaves_the_arrays_intact(path, fraction, bit_mask, truncate):
    content = bytearray(path.read_bytes())
    offset = int(fraction * len(content))
    content[offset] ^= bit_mask
    path.with_name("input.model").write_bytes(content[:offset] if truncate else content)
    try:
        loaded = read_stored_file(path.with_name("input.model"), "model")
    except InputError as error:
        assert "input.model is damaged" in str(error)
    else:
        np.testing.assert_array_equal(loaded.arrays["weights"], MODEL.arrays["weights"])
