import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scintloc
from scintloc.runtime.errors import InputError
from scintloc.simulation.particles import create_particle_job

MUONS = {"particle": "mu-", "energy": "4GeV"}
SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]


def simulate_events(detector="sspd", light="off", **options):
    return scintloc.simulate(detector, light=light, seed=1, workers=1, **options)


def assert_uniform(values):
    assert stats.kstest(values, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(("name", "beam"), [("muons", MUONS), ("oxygen", {"particle": "O-16", "energy": "18GeV"})])
def test_deposit_and_light_match_geant4_reference(examples, name, beam):
    reference = pd.read_csv(examples / "geant4" / f"plate-{name}.csv")
    simulated = simulate_events(tracks=pd.concat([reference] * (12_000 // len(reference))), light="map", **beam)
    losses = [np.percentile(t["true_deposit_mev"] / t["true_path_mm"], [10, 50, 90]) for t in (simulated, reference)]
    yields = [t[SENSORS].div(t["true_deposit_mev"], axis=0).mean().to_numpy() for t in (simulated, reference)]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)
    assert yields[0] == pytest.approx(yields[1], rel=0.02)


def test_mapped_and_traced_events_agree_within_counting_noise():
    mapped, traced = (simulate_events(light=light, events=600, **MUONS) for light in ("map", "trace"))
    assert (mapped["true_deposit_mev"] == traced["true_deposit_mev"]).all()
    pulls = ((mapped[SENSORS] - traced[SENSORS]) / np.sqrt(mapped[SENSORS] + traced[SENSORS] + 1e-9)).to_numpy()
    assert abs(pulls.mean()) < 0.08 and pulls.std() == pytest.approx(1, abs=0.06)
    assert (traced["true_photons_detected"] == traced[SENSORS].sum(axis=1)).all()
    emitted = traced[[f"true_photons_{fate}" for fate in ("detected", "absorbed", "escaped", "capped")]].sum(axis=1)
    assert emitted.sum() / traced["true_deposit_mev"].sum() == pytest.approx(10_000, rel=0.002)


@pytest.mark.parametrize("light", ["map", "trace"])
def test_event_is_independent_of_batch(light):
    job = create_particle_job(
        "sspd-stack", particle="mu-:3,proton:1", energy="100MeV:1GeV", events=30, light=light, seed=4
    )
    batches = pd.concat(
        [job.simulate_items(0, 7), job.simulate_items(7, 8), job.simulate_items(8, 30)], ignore_index=True
    )
    pd.testing.assert_frame_equal(batches, job.simulate_items(0, 30), check_exact=True)


def test_stack_plates_are_indexed_from_top():
    event = simulate_events(
        "sspd-stack", "map", particle="proton", energy="35MeV", beam="fixed", region="0mm", events=1
    ).iloc[0]
    assert [event[f"plate{plate}_top_left"] > 0 for plate in range(5)] == [True, True, False, False, False]
    assert event["true_deposit_mev"] == pytest.approx(35, rel=0.01)


def test_cone_beam_is_uniform_in_cosine_and_position():
    events = simulate_events(events=5000, max_zenith="40deg", region="50mm", **MUONS)
    assert_uniform((1 - np.cos(np.radians(events["true_theta_deg"]))) / (1 - np.cos(np.radians(40))))
    assert_uniform(events["true_phi_deg"] / 360)
    assert_uniform(events["true_x_mm"] / 50 + 0.5)
    assert_uniform(events["true_y_mm"] / 50 + 0.5)


def test_cosmic_muons_have_a_cosine_squared_intensity():
    cosine = np.cos(np.radians(simulate_events(beam="cosmic", events=20_000)["true_theta_deg"]))
    counts, edges = np.histogram(cosine, 4, (0.6, 1))
    centres = (edges[1:] + edges[:-1]) / 2
    intensity = counts / centres  # the plate's projected area is proportional to cos θ
    assert np.polyfit(np.log(centres), np.log(intensity), 1)[0] == pytest.approx(2, abs=0.15)


def test_isotropic_beam_has_cauchy_mean_chord():
    face, rim = 70**2 - 6.7**2, 4 * (70 - 6.7 * np.sqrt(2) + 6.7)
    events = simulate_events(beam="isotropic", events=40_000, **MUONS)
    assert events["true_path_mm"].mean() == pytest.approx(4 * face * 6.7 / (2 * face + rim * 6.7), rel=0.015)
    assert (events["true_theta_deg"] > 90).mean() == pytest.approx(0.5, abs=0.01)


def test_fixed_beam_has_requested_direction():
    events = simulate_events(beam="fixed:30deg,45deg", region="10mm", events=5, **MUONS)
    assert events[["true_theta_deg", "true_phi_deg"]].to_numpy() == pytest.approx(np.tile([30, 45], (5, 1)))
    assert events["true_path_mm"].to_numpy() == pytest.approx(6.7 / np.cos(np.radians(30)), rel=1e-3)


def test_mix_has_requested_fractions_and_energies_per_nucleon():
    events = simulate_events(particle="proton:3,alpha:1", energy="100MeV/u:10GeV/u", events=5000)
    assert (events["true_charge"] == 2).mean() == pytest.approx(0.25, abs=0.02)
    assert_uniform(np.log10(events["true_energy_mev"] / events["true_nucleons"] / 100) / 2)


def test_orbit_beam_composition():
    fractions = simulate_events(beam="orbit", events=50_000)["true_charge"].value_counts(normalize=True)
    assert 0.85 < fractions[1] < 0.95 and 0.05 < fractions[2] < 0.12 and 0 < fractions[26] < 0.001


def test_output_is_valid_track_table():
    first = simulate_events(particle="proton,O-16", energy="1GeV:20GeV", events=50)
    pd.testing.assert_frame_equal(simulate_events(tracks=first), first, rtol=1e-5)


def test_track_table_accepts_alternative_spellings(tmp_path):
    path = tmp_path / "tracks.csv"
    path.write_text(
        "X_mm;Y_mm;Z_mm;theta_deg;phi_deg;Particle;energy_MeV\n0;5;20;45;0;Muon;4000\n500;0;0;0;0;O16;9000\n"
    )
    events = simulate_events(tracks=path, light="map")
    assert events[["true_x_mm", "true_y_mm", "true_charge"]].to_numpy().tolist() == [[20, 5, -1], [500, 0, 8]]
    assert events.loc[0, SENSORS].astype(int).idxmax() == "top_right" and not events.loc[1, SENSORS].any()


LINE = {"x_mm": [0], "y_mm": [0], "theta_deg": [0], "phi_deg": [0]}


def test_track_table_accepts_mapping_with_text_and_scalar_columns():
    tracks = {"x_mm": [1, 2], "y_mm": 0, "theta_deg": 0, "phi_deg": 0, "particle": ["proton", "O-16"]}
    events = simulate_events(tracks=tracks, energy="10GeV")
    assert events[["true_x_mm", "true_charge"]].to_numpy().tolist() == [[1, 1], [2, 8]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": 5}, "give the particle"),
        ({"events": 5, "particle": "mu-"}, "kinetic energy"),
        (MUONS, "number of events"),
        (MUONS | {"events": 0}, "whole number"),
        (MUONS | {"events": 5, "beam": "pencil"}, "unknown beam"),
        (MUONS | {"events": 5, "max_zenith": "120deg"}, "0 to 90"),
        (MUONS | {"events": 5, "region": "-5mm"}, "negative"),
        (MUONS | {"events": 5, "beam": "isotropic", "region": "5mm"}, "all sides"),
        (MUONS | {"events": 5, "light": "dim"}, "map, trace, off"),
        ({"events": 5, "particle": "proton", "energy": "1GeV:1MeV"}, "is reversed"),
        ({"events": 5, "particle": "proton:-1", "energy": "1GeV"}, "valid fraction"),
        (MUONS | {"tracks": {"x_mm": [0]}}, "no column y_mm"),
        (MUONS | {"tracks": LINE | {"theta_deg": [200]}}, "0 to 180"),
        (MUONS | {"tracks": LINE | {"x_mm": [np.nan]}}, "x_mm"),
        (MUONS | {"tracks": LINE | {"y_mm": [-2e6]}}, "row 1, column y_mm: .* 1 km"),
        (MUONS | {"tracks": LINE | {"x_mm": [0, 1]}}, "differ in length"),
        (MUONS | {"tracks": LINE, "events": 2}, "has 1 tracks"),
        ({"tracks": LINE, "energy": "1GeV"}, "no column particle"),
    ],
)
def test_invalid_beam_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        simulate_events(**options)
