import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scintloc.detector.sensor import Electronics
from scintloc.physics.sipm import Sipms
from scintloc.transport.sipm_readout import sample_sipm_readings

EVENTS = 20_000
REALISTIC_SETTINGS = {
    "efficiency": 0.35,
    "cells": 18980,
    "crosstalk": 0.07,
    "dark_rate": "1.2 MHz",
    "gain": 0.8,
    "pedestal": 100,
}


def build_sipm(**settings):
    return Sipms.from_electronics([Electronics.model_validate(settings)])


def sample_readings(photons, expected=False, **settings):
    return sample_sipm_readings(build_sipm(**settings), np.full((EVENTS, 1), photons), 1, expected=expected)[:, 0]


def test_ideal_sensor_returns_photon_count():
    assert (sample_readings(37) == 37).all()


def test_crosstalk_is_probability_of_multiple_cells_per_photon():
    fired = sample_readings(1, crosstalk=0.2)
    assert np.mean(fired > 1) == pytest.approx(0.2, abs=0.01)
    assert fired.mean() == pytest.approx(1 / (1 + np.log(0.8)), rel=0.015)  # Borel's law


def test_dark_counts_follow_the_rate_and_the_gate():
    assert np.mean(sample_readings(0, dark_rate="5 MHz", gate="200 ns") == 0) == pytest.approx(np.exp(-1), abs=0.012)


@pytest.mark.parametrize(("photons", "cells"), [(10, 20), (30, 100), (150, 100), (400, 100)])
def test_saturation_matches_explicit_cell_occupancy(photons, cells):
    hit_cells = np.sort(np.random.default_rng(0).integers(cells, size=(5000, photons)), axis=1)
    occupied, fired = 1 + (np.diff(hit_cells) > 0).sum(axis=1), sample_readings(photons, cells=cells)
    assert fired.max() <= cells
    assert fired.mean() == pytest.approx(occupied.mean(), abs=0.15)
    assert fired.std() == pytest.approx(occupied.std(), rel=0.08)


@pytest.mark.parametrize("photons", [0, 20, 2000, 100_000])
def test_sample_moments_match_likelihood_model(photons):
    settings = REALISTIC_SETTINGS | {"noise": 1.5, "adc_max": 16383}
    samples, model = sample_readings(photons, expected=True, **settings), build_sipm(**settings)
    assert samples.mean() == pytest.approx(model.compute_mean(photons)[0], abs=4 * samples.std() / np.sqrt(EVENTS))
    assert samples.var() == pytest.approx(model.compute_variance(photons)[0], rel=0.04)


def test_threshold_and_adc_maximum_are_applied():
    settings = {"gain": 2.3, "pedestal": 10, "threshold": 8, "adc_max": 255}
    assert [sample_readings(photons, **settings)[0] for photons in (3, 4, 500)] == [0, 19, 255]
    assert build_sipm(**settings).is_saturated(np.array([[254], [255]])).ravel().tolist() == [False, True]


@given(st.floats(0, 3e5))
def test_photons_are_recovered_from_the_mean_reading(photons):
    model = build_sipm(**REALISTIC_SETTINGS)
    assert model.estimate_photons(model.compute_mean(photons))[0] == pytest.approx(photons, rel=1e-6, abs=1e-6)
