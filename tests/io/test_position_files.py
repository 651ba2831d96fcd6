import numpy as np
import pandas as pd
import pytest
from array_toys import create_toy_array, simulate_toy_exposures

from scintloc import InputError
from scintloc.io.formats.position_files import write_position_files
from scintloc.io.tables import read_table

ARRAY = create_toy_array(rows=2, columns=3)


def test_table_round_trips_through_position_files(tmp_path):
    table = (
        simulate_toy_exposures(ARRAY, 12)
        .rename(columns=lambda name: name.replace("hits", "light"))
        .assign(split="train")
    )
    assert write_position_files([table[:5], table[5:]], tmp_path, (2, 3)) == 12
    with np.load(tmp_path / "position_000007.npz") as arrays:
        assert arrays["photon_counts"][1, 0] == table.at[7, "light_3"]
        assert arrays["simulated_particles"] == table.at[7, "emitted"]
        assert arrays["source_position_mm"][2] < 0
    pd.testing.assert_frame_equal(read_table(tmp_path, detector=ARRAY)[table.columns], table)
    with pytest.raises(InputError, match="already holds"):
        write_position_files([table], tmp_path, (2, 3))


def test_coordinates_take_precedence_over_angles_without_a_unit(tmp_path):
    arrays = {"photon_counts": np.ones((2, 3)), "simulated_particles": 9, "R": 5.0, "theta": 0.64, "phi": 1.57}
    np.savez(tmp_path / "one.npz", **arrays, source_xyz=[0.0, 3.0, -4.0], split=b"test")
    row = read_table(tmp_path / "one.npz", detector=ARRAY).iloc[0]
    assert row[["true_r_mm", "true_theta_deg", "true_phi_deg"]].tolist() == pytest.approx([5, 36.87, 90], abs=0.01)
    assert (row["emitted"], row["split"]) == (9, "test")


def test_error_names_the_inconsistent_or_damaged_file(tmp_path):
    np.savez(tmp_path / "a.npz", photon_counts=np.ones((2, 3)))
    np.savez(tmp_path / "b.npz", photon_counts=np.ones((3, 3)))
    with pytest.raises(InputError, match=r"b\.npz and .* do not hold the same"):
        read_table(tmp_path, detector=ARRAY)
    (tmp_path / "b.npz").write_bytes(b"truncated")
    with pytest.raises(InputError, match=r"b\.npz is damaged"):
        read_table(tmp_path, detector=ARRAY)
