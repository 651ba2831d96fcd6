"""The fast X-ray engine, against closed forms and Geant4."""

import numpy as np
import pandas as pd
import pytest
import xraylib
from scipy import stats

from scintloc import InputError, load_detector, simulate
from scintloc.physics.spectrum import parse_lines
from scintloc.response.xray_events import XrayEngine

ONE_CRYSTAL = {"kind": "array", "rows": 1, "columns": 1, "size": "10 mm", "thickness": "0.2 mm"}
ONE_CRYSTAL |= {"scintillator": "YSO", "medium": "vacuum"}


def build_positions(r_mm, emitted, theta_deg=0.0, phi_deg=0.0):
    return pd.DataFrame({"r_mm": np.atleast_1d(r_mm), "theta_deg": theta_deg, "phi_deg": phi_deg, "emitted": emitted})


def get_hits(table):
    return table.filter(regex="^hits_").to_numpy()


def compute_solid_angle_fraction(side, distance):
    """The fraction of 4π that a square subtends, seen from its axis."""
    return np.arcsin(side**2 / (side**2 + 4 * distance**2)) / np.pi


def test_opaque_crystal_count_matches_solid_angle():
    hit_count = get_hits(simulate(ONE_CRYSTAL, build_positions(20.1, 5_000_000), line="5keV", seed=1)).sum()
    expected = 5e6 * compute_solid_angle_fraction(10, 20)
    assert abs(hit_count - expected) < 4 * expected**0.5


def test_absorber_matches_beer_law():
    sheet = {"material": "Al", "size": ["12 mm", "12 mm", "0.1 mm"], "centre": ["0 mm", "0 mm", "-100 mm"]}
    hit_count = get_hits(
        simulate(ONE_CRYSTAL | {"absorbers": [sheet]}, build_positions(1000, 4e9), line="8keV", seed=2)
    ).sum()
    transmission = np.exp(-xraylib.CS_Total(13, 8.0) * xraylib.ElementDensity(13) * 0.01)
    assert hit_count == pytest.approx(4e9 * compute_solid_angle_fraction(10, 1000) * transmission, rel=0.04)


def test_yttrium_escape_peak_fraction():
    events = simulate(ONE_CRYSTAL, build_positions(50, 3_000_000), line="22.16keV", per_event=True, seed=3)
    assert 0.05 < np.isclose(events["true_deposit_kev"], 22.16 - 14.95, atol=0.1).mean() < 0.2


def test_compton_electrons_end_at_the_edge():
    plastic = ONE_CRYSTAL | {"scintillator": "PVT", "thickness": "10 mm"}
    deposits = simulate(plastic, build_positions(50, 40_000_000), line="662keV", per_event=True, seed=4)[
        "true_deposit_kev"
    ]
    edge = 662 * (1 - 1 / (1 + 2 * 662 / 511))
    assert deposits.between(edge - 30, edge).sum() > 8 * deposits.between(edge + 15, edge + 45).sum()


def test_electrons_leave_a_thin_crystal():
    events = simulate(ONE_CRYSTAL, build_positions(20, 40_000_000), line="662keV", per_event=True, seed=5)
    # A 477 keV electron's range is 0.5 mm. If stopped locally, Compton electrons would leave 252 keV on average.
    assert events["true_deposit_kev"].mean() < 170


def test_energy_window_acceptance_matches_resolution():
    def count_hits(**readout):
        bright = {"scintillator": {"name": "YSO", "light_yield": "1e6 photons/MeV"}, "readout": readout}
        return get_hits(simulate(ONE_CRYSTAL | bright, build_positions(20, 1_000_000), line="10keV", seed=6)).sum()

    total = count_hits()
    within_fwhm = count_hits(energy_window=["8 keV", "12 keV"], resolution="40%", resolution_at="10 keV")
    assert within_fwhm / total == pytest.approx(0.761, abs=0.02)


def test_weighted_air_scatter_matches_analogue_mean_and_variance():
    source, totals = np.array([0, 0, -900.0]), {}
    for excess_variance in (0.01, 0.0):
        engine = XrayEngine(load_detector("yso-array"), parse_lines("11.6keV"), excess_variance)
        runs = [engine.expose_chunk(source, 200_000, 7, item, 0) for item in range(300)]
        totals[excess_variance] = np.array([[np.sum(run["first_pixel"] == -1), len(run["event"])] for run in runs])
    scattered = [totals[excess_variance][:, 0].sum() for excess_variance in totals]
    assert abs(scattered[0] - scattered[1]) < 4 * sum(scattered) ** 0.5
    assert totals[0.01][:, 1].var() / totals[0.01][:, 1].mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("line", "tolerance"), [("11.6keV", 0.015), ("22.16keV", 0.03)])
def test_exposures_match_geant4_reference(examples, line, tolerance):
    reference = pd.read_csv(examples / f"geant4/array-{line}.csv")
    positions = build_positions(
        reference["true_r_mm"], 5 * reference["emitted"], reference["true_theta_deg"], reference["true_phi_deg"]
    )
    simulated = simulate("yso-array", positions, line=line, seed=8)
    assert get_hits(simulated).sum() / 5 == pytest.approx(get_hits(reference).sum(), rel=tolerance)
    light = [table.filter(regex="^light_").to_numpy().sum() / get_hits(table).sum() for table in (simulated, reference)]
    assert light[0] == pytest.approx(light[1], rel=0.02)
    pooled = get_hits(simulated) + get_hits(reference)
    chi_squared = np.sum((get_hits(reference) - pooled / 6) ** 2 / np.maximum(pooled * 5 / 36, 1e-9))
    assert stats.chi2.sf(chi_squared, np.count_nonzero(pooled)) > 1e-3


def test_workers_do_not_change_the_result():
    one, three = (simulate("yso-array", build_positions([100.0] * 40, 300_000), seed=9, workers=n) for n in (1, 3))
    assert one.equals(three)
    assert len(np.unique(get_hits(one), axis=0)) == 40


def test_source_inside_solid_is_rejected():
    with pytest.raises(InputError, match="position 1 puts the source inside pixel"):
        simulate("yso-array", build_positions(5, 100, 90, 45))
