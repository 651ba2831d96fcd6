import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc.runtime.cache import load_or_build_tables
from scintloc.runtime.errors import InputError, import_optional
from scintloc.runtime.files import write_atomically
from scintloc.runtime.threads import map_ranges


@pytest.fixture
def load_table(tmp_path, monkeypatch):
    monkeypatch.setenv("SCINTLOC_CACHE", str(tmp_path / "cache"))

    def load_table(key="key"):
        def build():
            load_table.build_count += 1
            return {"values": np.arange(5000.0)}

        return load_or_build_tables("test", key, build, "scintloc.runtime.files")["values"]

    load_table.build_count = 0
    return load_table


def test_a_table_is_built_once_for_each_key(load_table):
    load_table(), load_table(), load_table("other")
    assert load_table.build_count == 2


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b"", lambda b: b[:9000] + b"\xff" + b[9001:]])
def test_a_damaged_table_is_built_again(load_table, tmp_path, damage):
    load_table()
    (stored,) = tmp_path.rglob("*.npz")
    stored.write_bytes(damage(stored.read_bytes()))
    assert np.array_equal(load_table(), np.arange(5000.0))
    assert load_table.build_count == 2


def test_a_cache_that_cannot_be_written_costs_only_time(load_table, tmp_path):
    (tmp_path / "cache").write_text("a file where the directory should be")
    assert load_table()[-1] == load_table()[-1] == 4999
    assert load_table.build_count == 2


def test_a_failed_write_leaves_the_old_file_and_no_temporary_file(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(path) as temporary_path:
        temporary_path.write_text("half of the new")
        raise OSError("disk full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.csv", "old")]


@given(st.integers(0, 200), st.integers(1, 50), st.integers(1, 4))
def test_ranges_cover_every_item_once_and_in_order(total, size, workers):
    ranges = map_ranges(range, total, size, workers)
    assert [item for items in ranges for item in items] == list(range(total))


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(InputError, match=r'pip install "\.\[cnn\]"'):
        import_optional("no_such_library", "cnn")
