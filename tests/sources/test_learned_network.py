"""The network trained on simulations of the preset."""

import numpy as np
import pandas as pd
import pytest
from array_toys import predict_with_errors

import scintloc
from scintloc.io.coordinates import to_spherical
from scintloc.options.train import ArrayTrainingOptions
from scintloc.sources.learned.data import ExposureSimulator

ARRAY = scintloc.load_detector("yso-array")
SOURCE_RANGE = {"distance": "100mm:1m", "max_polar": "80deg", "counts": "500:1e4"}
PERTURBATIONS = {"gain_spread": "5%", "background": "30%", "dead_channels": "5%", "scale_error": "10%"}


def simulate_exposures(row_count, **options):
    simulator = ExposureSimulator.from_options(ARRAY, ArrayTrainingOptions(**SOURCE_RANGE | options))
    return simulator.draw_exposures(row_count, np.random.default_rng(7))


def to_table(data):
    _, theta, phi = np.degrees(to_spherical(*data.direction.T))
    truth = {"true_r_mm": np.exp(data.log_distance), "true_theta_deg": theta, "true_phi_deg": phi}
    emitted = data.counts.sum(axis=1) / np.exp(data.log_rate)
    return pd.concat(
        [pd.DataFrame(data.counts).add_prefix("hits_"), pd.DataFrame(truth).assign(emitted=emitted)], axis=1
    )


@pytest.fixture(scope="module")
def robust_model():
    return scintloc.train(
        ARRAY, **SOURCE_RANGE, **PERTURBATIONS, events=100_000, settings={"width": 48}, seed=1, workers=1
    )


def test_error_bars_cover_on_perturbed_detector(robust_model):
    results = predict_with_errors(robust_model, to_table(simulate_exposures(3000, **PERTURBATIONS)))
    assert 0.87 < (results["angle_error"] <= results["cone_deg"]).mean() < 0.93
    assert 0.87 < results["is_covered"].mean() < 0.93
    assert (results["status"] == "ok").mean() > 0.98


def test_geant4_sources_are_located_despite_dead_pixel(robust_model, examples):
    table = pd.read_csv(examples / "geant4" / "array-11.6keV.csv")
    intact, with_dead_pixel = (
        predict_with_errors(robust_model, table),
        predict_with_errors(robust_model, table.assign(hits_0=0)),
    )
    assert intact["angle_error"].mean() < 12
    assert intact["distance_error"].mean() < 0.12
    assert with_dead_pixel["angle_error"].mean() < intact["angle_error"].mean() + 0.7


def test_unknown_strength_widens_distance_interval(robust_model):
    table = to_table(simulate_exposures(2000, **PERTURBATIONS))
    with_strength, without_strength = (
        predict_with_errors(robust_model, table),
        predict_with_errors(robust_model, table.assign(emitted=np.nan)),
    )
    assert without_strength["is_covered"].mean() > 0.83
    assert (without_strength["r_high_mm"] / without_strength["r_low_mm"]).median() > 1.5 * (
        with_strength["r_high_mm"] / with_strength["r_low_mm"]
    ).median()
    assert without_strength["r_mm"][without_strength["status"] == "distance not constrained"].isna().all()


def test_total_count_is_uncorrelated_with_distance():
    data = simulate_exposures(5000)
    assert abs(np.corrcoef(np.log(data.counts.sum(axis=1)), data.log_distance)[0, 1]) < 0.05


def test_perturbations_have_requested_magnitude():
    far = {"distance": "990mm:1m", "max_polar": "1deg", "counts": "1e8:1.01e8"}
    clean, gains = simulate_exposures(500, **far), simulate_exposures(500, **far, gain_spread="5%")
    assert np.log(gains.counts).std(axis=0).mean() == pytest.approx(0.05, rel=0.05)
    assert (simulate_exposures(500, **far, dead_channels="10%").counts == 0).mean() == pytest.approx(0.05, rel=0.1)
    assert simulate_exposures(500, **far, scale_error="10%").log_rate.std() == pytest.approx(0.1, rel=0.1)
    fraction = 1 - np.exp(clean.log_rate.mean() - simulate_exposures(500, **far, background="40%").log_rate)
    assert fraction.mean() == pytest.approx(0.2, rel=0.1)
