import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc.transport.interpolation import find_fractional_index, find_interval, interpolate_table

NODES = np.array([1.0, 2.0, 4.0, 8.0, 9.0])


@given(st.floats(1, 9))
def test_interpolation_matches_numpy(value):
    table = np.sin(NODES).reshape(1, -1, 1)
    actual = interpolate_table(table, 0, find_fractional_index(NODES, value), 0)
    assert actual == pytest.approx(np.interp(value, NODES, np.sin(NODES)), abs=1e-8)


def test_interval_is_clipped_and_skips_repeated_nodes():
    assert [find_interval(np.array([0, 2, 2, 5]), value) for value in (-1, 0, 2, 5, 6)] == [0, 0, 2, 2, 2]
