import numpy as np
import pandas as pd
import pytest
from array_toys import create_toy_array, simulate_toy_exposures

from scintloc.io.coordinates import to_cartesian
from scintloc.sources.learned.data import LabelledExposures
from scintloc.sources.learned.symmetry import Symmetries
from scintloc.sources.learned.symmetry_check import SIGNIFICANCE_LEVEL, compute_symmetry_p_value

ARRAY = create_toy_array()
SEEDS = range(20)


def is_symmetry_rejected(table, gains=1.0, detector=ARRAY):
    angles = np.radians(table[["true_theta_deg", "true_phi_deg"]].to_numpy().T)
    positions = np.column_stack(to_cartesian(table["true_r_mm"].to_numpy(), *angles))
    data = LabelledExposures.from_positions(
        table.filter(like="hits_").to_numpy() * gains, table["emitted"].to_numpy(), positions
    )
    return compute_symmetry_p_value(data, Symmetries.from_detector(detector)) < SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("max_azimuth", [360, 90])
@pytest.mark.parametrize(("row_count", "x_rays"), [(40, 20_000), (800, 100), (800, 20_000), (5000, 1e7)])
def test_symmetric_data_keep_the_symmetry(row_count, x_rays, max_azimuth):
    for seed in SEEDS:
        table = simulate_toy_exposures(ARRAY, row_count, seed, x_rays)
        assert not is_symmetry_rejected(table[table["true_phi_deg"] < max_azimuth])


def test_duplicate_rows_and_non_poisson_noise_are_not_evidence_of_asymmetry():
    for seed in SEEDS:
        table = simulate_toy_exposures(ARRAY, 100, seed)
        noise = np.random.default_rng(seed).lognormal(0, 0.2, (len(table), ARRAY.channel_count))
        assert not is_symmetry_rejected(pd.concat([table] * 20), 300 * np.tile(noise, (20, 1)))


@pytest.mark.parametrize("detector", [ARRAY, create_toy_array(4, 7)], ids=["square", "rectangular"])
@pytest.mark.parametrize(
    ("row_count", "x_rays", "gain_spread"),
    [(40, 20_000, 0.3), (800, 100, 0.3), (800, 20_000, 0.3), (800, 20_000, 0.01)],
)
def test_unequal_gains_reject_the_symmetry(detector, row_count, x_rays, gain_spread):
    for seed in SEEDS:
        gains = np.random.default_rng(seed).lognormal(0, gain_spread, detector.channel_count)
        assert is_symmetry_rejected(simulate_toy_exposures(detector, row_count, seed, x_rays), gains, detector)


def test_one_dead_pixel_rejects_the_symmetry():
    assert is_symmetry_rejected(simulate_toy_exposures(ARRAY, 200), np.arange(ARRAY.channel_count) != 7)


def test_an_azimuth_offset_rejects_the_symmetry():
    table = simulate_toy_exposures(ARRAY, 800)
    assert is_symmetry_rejected(table.assign(true_phi_deg=table["true_phi_deg"] + 20))


def test_a_single_position_is_not_evidence_of_asymmetry():
    assert not is_symmetry_rejected(pd.concat([simulate_toy_exposures(ARRAY, 1)] * 10))
