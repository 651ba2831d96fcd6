from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc import InputError, calibrate, load_detector, reconstruct, simulate
from scintloc.particles.calibration.channels import estimate_adc_limit, estimate_pedestals, select_dark_events
from scintloc.particles.calibration.grid import CorrectionGrid
from scintloc.particles.calibration.likelihood import SCATTER_PRIOR_MEAN, PhotonSample, compute_log_likelihood
from scintloc.physics.sipm import Sipms
from scintloc.response.light_map import light_map
from scintloc.response.plate_calibration import PlateCalibration, load_plate_calibration

PLATE = load_detector("sspd")
SENSORS = list(PLATE.channel_names)
TAGS = ["true_x_mm", "true_y_mm"]
MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
GAINS = np.array([1.25, 0.8, 1.1, 0.9])


def simulate_muons(detector="sspd", events=3000, **options):
    return simulate(detector, events=events, seed=5, workers=1, **MUONS | options)


def get_reading_per_photon(calibration):
    return calibration.sipms.gain * calibration.sipms.efficiency


@pytest.fixture(scope="module")
def run():
    return simulate_muons()


@pytest.fixture(scope="module")
def flood(run):
    return calibrate(PLATE, run[SENSORS] * GAINS, **MUONS)


def test_flood_gives_gains_and_keeps_correct_response(flood):
    np.testing.assert_allclose(get_reading_per_photon(flood), GAINS, rtol=0.025)
    table = flood.table()
    pulls = (table["relative_gain"] - GAINS / GAINS.mean()) / table["relative_gain_error"]
    assert pulls.abs().max() < 3.5
    assert table["relative_gain_error"].max() < 0.004
    np.testing.assert_array_equal(flood.maps[0].values, light_map(PLATE).values)


def test_geant4_muons_give_the_same_gains(examples):
    table = calibrate(PLATE, pd.read_csv(examples / "geant4" / "plate-muons.csv")[SENSORS] * GAINS).table()
    np.testing.assert_allclose(table["relative_gain"], GAINS / GAINS.mean(), rtol=0.01)


def test_fewer_events_give_larger_spread(run, flood):
    small_run = calibrate(PLATE, run[SENSORS][:100] * GAINS)
    assert (small_run.spread > 2.5 * flood.spread).all()
    assert small_run.scale_error[0] > 0.1 > 0.03 > flood.scale_error[0]


def test_electronics_are_recovered_with_crosstalk_dark_counts_and_pedestal_run():
    electronics = {"efficiency": 0.35, "crosstalk": 0.15, "dark_rate": "30 MHz", "cells": 2000}
    actual = {"base": "sspd", "electronics": electronics | {"gain": 6, "pedestal": 150, "noise": 5, "adc_max": 16383}}
    rng, sipms = np.random.default_rng(0), Sipms.from_electronics(load_detector(actual).channel_electronics)
    dark = rng.normal(sipms.compute_mean(np.zeros(4)), sipms.compute_variance(np.zeros(4)) ** 0.5, (20_000, 4))
    calibration = calibrate(
        {"base": "sspd", "electronics": electronics}, simulate_muons(actual)[SENSORS], background=dark, **MUONS
    )
    np.testing.assert_allclose(calibration.sipms.gain, 6, rtol=0.03)
    np.testing.assert_allclose(calibration.sipms.pedestal, 150, atol=1)
    np.testing.assert_allclose(calibration.sipms.noise, 5, atol=1.5)
    assert calibration.spread.max() < 0.01


def test_pedestals_are_fitted_without_a_pedestal_run(run):
    levels = [300, 450, 240, 360]
    calibration = calibrate(PLATE, 3 * run[SENSORS] * GAINS + levels, **MUONS)
    np.testing.assert_allclose(calibration.sipms.pedestal, levels, atol=0.05 * 3 * np.median(run[SENSORS]))
    np.testing.assert_array_equal(calibration.maps[0].values, light_map(PLATE).values)


def test_non_uniform_flood_biases_neither_gains_nor_response(run):
    tilted = run[np.random.default_rng(0).random(len(run)) < (run["true_x_mm"] + 40) / 75]
    calibration = calibrate(PLATE, tilted[SENSORS] * GAINS, **MUONS)
    np.testing.assert_allclose(calibration.table()["relative_gain"], GAINS / GAINS.mean(), rtol=0.012)
    np.testing.assert_array_equal(calibration.maps[0].values, light_map(PLATE).values)
    assert any("uneven" in sentence for sentence in calibration.summary())


@pytest.mark.parametrize("tags", [[], TAGS, TAGS[:1]], ids=["flood", "tagged", "x alone"])
def test_light_response_is_learned(run, tags):
    def compute_attenuation(x, y):
        corners = 33 * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
        return np.exp(-np.hypot(x[:, None] - corners[:, 0], y[:, None] - corners[:, 1]) / 200)

    sparse = np.random.default_rng(0).binomial(run[SENSORS], compute_attenuation(*run[TAGS].to_numpy().T))
    calibration = calibrate(PLATE, run[tags].assign(**dict(zip(SENSORS, (sparse * GAINS).T, strict=True))), **MUONS)
    points = np.column_stack([np.random.default_rng(1).uniform(-28, 28, (200, 2)), np.zeros(200)])
    truth = light_map(PLATE).at(points) * compute_attenuation(*points.T[:2]) * GAINS
    before, after = (
        np.log(estimate / truth)
        for estimate in (
            light_map(PLATE).at(points) * GAINS,
            calibration.maps[0].at(points) * get_reading_per_photon(calibration),
        )
    )
    assert before.std() > 0.07
    assert after.std() < 0.02
    assert abs(after.mean()) < 0.03


def test_excess_scatter_widens_error_bars(run):
    noisy = run.assign(**(run[SENSORS] * GAINS * np.random.default_rng(0).lognormal(0, 0.1, (len(run), 4))))
    calibration = calibrate(PLATE, noisy[[*SENSORS, *TAGS]][:1000], **MUONS)
    hits = reconstruct(PLATE, noisy[1000:], calibration=calibration, effort=0.1, workers=1, **MUONS)
    errors = np.hypot(hits["x_mm"] - hits["true_x_mm"], hits["y_mm"] - hits["true_y_mm"])
    np.testing.assert_allclose(calibration.spread, 0.1, atol=0.02)
    assert 0.86 < np.mean(errors <= hits["radius_mm"]) < 0.94


@pytest.mark.parametrize(
    ("state", "reading"),
    [
        ("dead", lambda rng, count: np.zeros(count)),
        ("dead", lambda rng, count: rng.normal(20, 2, count)),
        ("dead", lambda rng, count: np.full(count, np.nan)),
        ("hot", lambda rng, count: rng.exponential(300, count)),
    ],
)
def test_faulty_channel_is_masked_and_others_are_fitted(run, state, reading):
    events = (run[SENSORS][:1500] * GAINS).assign(top_left=reading(np.random.default_rng(0), 1500))
    calibration = calibrate(PLATE, events, **MUONS)
    assert calibration.table()["state"].tolist() == ["ok", state, "ok", "ok"]
    np.testing.assert_allclose(get_reading_per_photon(calibration)[~calibration.masked], GAINS[[0, 2, 3]], rtol=0.04)
    assert np.isnan(calibration.to_nominal(events.to_numpy())[:, 1]).all()


def test_saturation_and_zero_suppression_are_detected_and_bias_no_gain(run):
    readings = (run[SENSORS] * GAINS).round().clip(upper=1023)
    calibration = calibrate(PLATE, readings.where(readings >= 120, 0), **MUONS)
    assert (calibration.sipms.adc_max == 1023).all()
    np.testing.assert_allclose(calibration.sipms.threshold, 120, atol=3)
    np.testing.assert_allclose(calibration.table()["relative_gain"], GAINS / GAINS.mean(), rtol=0.012)


def test_stack_is_calibrated_per_plate_with_pedestals_from_dark_events():
    stack = load_detector({"base": "sspd-stack", "count": 3, "pitch": "30 mm"})
    rng, gains = np.random.default_rng(0), np.tile(GAINS, 3) * np.repeat([1, 2, 3], 4)
    events = simulate_muons(stack)[list(stack.channel_names)] * gains + rng.normal(100, 3, (3000, 12))
    events.iloc[:, 4:8] = np.nan
    with pytest.warns(UserWarning, match="Plate 1 is masked"):
        calibration = calibrate(stack, events, **MUONS)
    assert calibration.masked.tolist() == [False] * 4 + [True] * 4 + [False] * 4
    np.testing.assert_allclose(calibration.sipms.pedestal[~calibration.masked], 100, atol=1)
    np.testing.assert_allclose((get_reading_per_photon(calibration) / gains)[~calibration.masked], 1, atol=0.04)


def test_ions_are_rejected_under_default_muon_beam():
    ions = simulate_muons(events=500, particle="O-16", energy="18GeV")
    with pytest.raises(InputError, match="Give the particle"):
        calibrate(PLATE, ions[SENSORS] * GAINS)
    np.testing.assert_allclose(
        get_reading_per_photon(calibrate(PLATE, ions.assign(**ions[SENSORS] * GAINS))), GAINS, rtol=0.03
    )


def test_unusable_run_raises_error_with_cause(run):
    for events, message in (
        (run[:20], "a fit needs 50"),
        (run[SENSORS] * 0, "light above the pedestal"),
        (run.assign(true_x_mm=run["true_x_mm"] + 35), "lie off the plate"),
    ):
        with pytest.raises(InputError, match=message):
            calibrate(PLATE, events)
    with pytest.raises(InputError, match="gains or learned"):
        calibrate(PLATE, run, response="all")


def test_file_round_trips_and_rejects_other_detector(flood, tmp_path):
    flood.save(tmp_path / "a.cal")
    loaded = load_plate_calibration(tmp_path / "a.cal", PLATE)
    assert (loaded.key, loaded.summary()) == (flood.key, flood.summary())
    assert loaded.key != PlateCalibration.from_description(PLATE).key
    with pytest.raises(InputError, match="another detector"):
        load_plate_calibration(tmp_path / "a.cal", load_detector("sspd-stack"))
    replace(flood, spread=np.zeros(3)).save(tmp_path / "b.cal")
    with pytest.raises(InputError, match="do not fit the detector"):
        load_plate_calibration(tmp_path / "b.cal", PLATE)


def test_file_has_fixed_keys(flood, tmp_path):
    flood.save(tmp_path / "a.cal")
    electronics = {"efficiency", "dark", "branching", "cells", "gain", "pedestal", "noise", "threshold", "adc_max"}
    others = {"__header__", "masked", "spread", "scale_error", "map0_low", "map0_step", "map0_values"}
    with np.load(tmp_path / "a.cal") as archive:
        assert set(archive) == electronics | others
        np.testing.assert_array_equal(archive["gain"], flood.sipms.gain)


def test_to_nominal_inverts_gains(run, flood):
    np.testing.assert_allclose(flood.to_nominal(run[SENSORS].to_numpy() * GAINS), run[SENSORS], rtol=0.025)


def test_report_compares_held_out_events(run, tmp_path):
    calibration = calibrate(
        PLATE, run.assign(**run[SENSORS] * GAINS)[:1500], report=tmp_path / "a.html", workers=1, **MUONS
    )
    metrics = calibration.held_out.set_index("figure")
    assert metrics.loc["position RMSE, mm", "after"] < 0.9 * metrics.loc["position RMSE, mm", "before"]
    assert "These 300 events" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("block", ["gain", "scatter", "pedestal", "optics", "shape", "flux"])
def test_gradient_matches_finite_difference(run, block):
    grid, rng = CorrectionGrid(PLATE, PLATE.outline), np.random.default_rng(0)
    readings = run[SENSORS][:200].to_numpy(float, copy=True)
    readings[::7, 2] = np.nan
    sample = PhotonSample.from_readings(
        readings, np.full((200, 2), np.nan), Sipms.from_electronics(PLATE.channel_electronics), np.zeros(4, bool)
    )
    values = {name: rng.normal(0, 0.02, size) for name, size in grid.block_sizes.items()}
    values |= {"gain": values["gain"] + 9.5, "scatter": SCATTER_PRIOR_MEAN + 0.5}
    gradient = compute_log_likelihood(grid, sample, values, (block,)).gradient
    step = 2e-3 * gradient / np.linalg.norm(gradient)
    up, down = (
        compute_log_likelihood(grid, sample, values | {block: values[block] + s}, (block,)).value for s in (step, -step)
    )
    assert (up - down) / 2 == pytest.approx(gradient @ step, rel=0.02)


@given(st.integers(0, 1000), st.floats(0.5, 20), st.floats(0, 0.05))
def test_pedestal_estimate_ignores_triggers_with_light(seed, noise, lit_fraction):
    rng = np.random.default_rng(seed)
    readings = rng.normal(200, noise, (2000, 1)) + (rng.random((2000, 1)) < lit_fraction) * rng.uniform(
        300, 900, (2000, 1)
    )
    level, width = estimate_pedestals(readings)
    assert level[0] == pytest.approx(200, abs=0.1 * noise)
    assert width[0] == pytest.approx(noise, rel=0.1)


def test_unsaturated_events_give_no_adc_limit_and_faint_events_no_pedestal(run):
    readings = run[SENSORS].to_numpy(float)
    assert estimate_adc_limit(readings) == np.inf
    assert select_dark_events(readings) is None
    assert select_dark_events(np.vstack([readings[:1000], 200 * readings[1000:]])) is None
