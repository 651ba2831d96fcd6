import inspect
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import scintloc
from scintloc.detector.plate import PlateDetector
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import register_estimator
from scintloc.io.coordinates import compute_angle_between
from scintloc.response.plate_calibration import PlateCalibration

MUONS = {"particle": "mu-", "energy": "4GeV", "max_zenith": "60deg"}
OPTIONS = {**MUONS, "effort": 0.1, "workers": 1}
simulate = partial(scintloc.simulate, events=40, seed=2, workers=1, **MUONS)


@pytest.fixture(scope="module")
def plate():
    return scintloc.Reconstructor("sspd", **OPTIONS)


@pytest.fixture(scope="module")
def stack():
    return scintloc.Reconstructor("sspd-stack", **OPTIONS)


def compute_angles(samples, row):
    """Degrees between each sample's line and the row's."""
    angles = np.radians(samples[["theta_deg", "phi_deg"]].to_numpy().T)
    degrees = np.degrees(compute_angle_between(*angles, np.radians(row["theta_deg"]), np.radians(row["phi_deg"])))
    return np.minimum(degrees, 180 - degrees)


def test_options_are_those_of_reconstruct_without_files():
    class_options, function_options = (
        set(inspect.signature(item).parameters) for item in (scintloc.Reconstructor, scintloc.reconstruct)
    )
    assert class_options == function_options - {"events", "out", "report", "keep"}


@pytest.mark.parametrize("method", ["posterior", "analytic"])
@pytest.mark.parametrize("detector", ["sspd", "sspd-stack"])
def test_predict_equals_reconstruct_for_each_input_type(detector, method, tmp_path):
    reconstructor, table = scintloc.Reconstructor(detector, method=method, **OPTIONS), simulate(detector)
    array = table[list(reconstructor.detector.channel_names)].to_numpy()
    table.to_csv(tmp_path / "events.csv", index=False)
    for readings in (table, tmp_path / "events.csv", array, array[0], array.tolist(), array * [[np.nan]]):
        results = reconstructor.predict(readings)
        expected = scintloc.reconstruct(detector, readings, method=method, **OPTIONS)
        pd.testing.assert_frame_equal(results, expected)
        assert results.attrs == expected.attrs


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        ([[1, 2, 3]], "4 channels"),
        ([[1, 2, 3, -4]], "column bottom_right: '-4' is negative"),
        ([1, 2, 3, np.inf], "not finite"),
        (np.zeros((0, 4)), "no rows"),
    ],
)
def test_predict_rejects_invalid_array(plate, readings, message):
    with pytest.raises(scintloc.InputError, match=message):
        plate.predict(np.array(readings))


@pytest.mark.parametrize("name", ["plate", "stack"])
def test_posterior_reproduces_row_of_predict(name, request):
    reconstructor = request.getfixturevalue(name)
    events, effective_sizes = simulate(reconstructor.detector), []
    for index, row in reconstructor.predict(events).iterrows():
        posterior = reconstructor.compute_posterior(events.iloc[index])
        offsets = posterior.samples[["x_mm", "y_mm"]].to_numpy() - row[["x_mm", "y_mm"]].to_numpy(float)
        assert posterior.status == row["status"]
        assert np.hypot(*posterior.weights @ offsets) < 0.01 * row["radius_mm"]
        assert posterior.weights @ (np.hypot(*offsets.T) <= row["radius_mm"]) == pytest.approx(0.9, abs=0.01)
        for template in ("deposit{}_mev", "let{}_mev_per_mm"):
            expected = [row[template.format(end)] for end in ("_low", "", "_high")]
            assert posterior.compute_quantiles(template.format(""), [0.05, 0.5, 0.95]) == pytest.approx(expected, 0.02)
        if np.isfinite(row.get("cone_deg", np.nan)):
            in_cone = compute_angles(posterior.samples, row) <= row["cone_deg"]
            assert posterior.weights @ in_cone == pytest.approx(0.9, abs=0.01)
        assert np.isfinite(posterior.log_evidence) == (name == "stack")
        effective_sizes.append(posterior.effective_sample_size)
    assert np.median(effective_sizes) > 2000


def test_posterior_is_deterministic_and_inside_plate(plate):
    first, second = (plate.compute_posterior(readings) for readings in ([900, 150, 120, 160], [[900, 150, 120, 160]]))
    pd.testing.assert_frame_equal(first.samples, second.samples)
    assert first.parameters == ["x_mm", "y_mm", "deposit_mev", "let_mev_per_mm"]
    assert first.samples[["x_mm", "y_mm"]].abs().max(axis=None) < 35


def test_posterior_of_event_that_contradicts_prior_comes_from_fallback(plate):
    readings = [3e4, 3e4, 3e4, 3e4]
    posterior, row = plate.compute_posterior(readings), plate.predict(readings).iloc[0]
    assert posterior.status == "unexpected light" and "status unexpected light" in repr(posterior)
    assert posterior.summarise()["mean"][:2].tolist() == pytest.approx([row["x_mm"], row["y_mm"]], abs=0.05)


def test_posterior_of_saturated_event_is_uniform_and_has_no_deposit(examples):
    reconstructor = scintloc.Reconstructor(examples / "sspd-realistic.yaml", effort=0.1, workers=1)
    posterior = reconstructor.compute_posterior([16383] * 4)
    assert posterior.parameters == ["x_mm", "y_mm"]
    assert posterior.summarise()["std"].tolist() == pytest.approx([70 / 12**0.5] * 2, rel=0.05)


@pytest.mark.parametrize(
    ("readings", "message"),
    [([0, 0, 0, 0], "no signal"), ([np.nan, 300, 300, 300], "unread"), ([[300] * 4] * 2, "one event.*has 2")],
)
def test_compute_posterior_rejects_event_without_posterior(plate, readings, message):
    with pytest.raises(scintloc.InputError, match=message):
        plate.compute_posterior(readings)


def test_compute_posterior_rejects_point_method():
    with pytest.raises(scintloc.InputError, match="centroid has no posterior"):
        scintloc.Reconstructor("sspd", method="centroid").compute_posterior([300] * 4)


def test_constructor_rejects_array_detector_and_method_with_model():
    with pytest.raises(scintloc.InputError, match="plate or stack"):
        scintloc.Reconstructor("yso-array")
    with pytest.raises(scintloc.InputError, match="not both"):
        scintloc.Reconstructor("sspd", method="centroid", model="any.model")


def test_repr_names_detector_method_and_prior(plate):
    for text in (repr(plate), plate._repr_html_()):
        assert all(part in text for part in ("sspd", "posterior", "particle mu-", "60°", "Calibration: none"))


def test_plug_in_method_receives_prior_and_nominal_readings(tmp_path):
    @register_estimator("test-total-light", PlateDetector, "The sum of the readings")
    class TotalLight(Estimator):
        @classmethod
        def fit(cls, setup):
            assert setup.prior.particle == "mu-"
            return cls()

        def predict(self, batch, workers=None):
            return pd.DataFrame({"deposit_mev": batch.readings.sum(axis=1), "status": "ok"})

    nominal = PlateCalibration.from_description(scintloc.load_detector("sspd"))
    calibration = replace(nominal, sipms=nominal.sipms._replace(gain=np.full(4, 2.0)))
    options = {"method": "Test Total Light", "calibration": calibration, "report": tmp_path / "hits.html", **MUONS}
    results = scintloc.reconstruct("sspd", [[2, 4, 6, 8]], **options)
    assert results["deposit_mev"].tolist() == [10]
    assert results.attrs["provenance"]["settings"]["method"] == "test-total-light"


def test_stack_with_fully_masked_plate_is_fitted_from_other_plates():
    detector = scintloc.load_detector({"base": "sspd-stack", "count": 3})
    calibration = replace(PlateCalibration.from_description(detector), masked=np.arange(12) // 4 == 1)
    reconstructor = scintloc.Reconstructor(detector, calibration=calibration, **OPTIONS)
    readings = np.full(12, 350.0)
    row = reconstructor.predict(readings).iloc[0]
    assert row["plates_hit"] == 2 and np.isnan(row["deposit_mev"]) and abs(row["x_mm"]) < 2
    assert "deposit_mev" not in reconstructor.compute_posterior(readings).parameters


def test_posterior_of_one_plate_event_has_no_weight_far_from_stack(stack):
    events = simulate("sspd-stack", events=300)
    readings = events[list(stack.detector.channel_names)].to_numpy(float)
    one_plate_readings = readings[stack.predict(readings)["status"] == "one plate"][:3]
    assert len(one_plate_readings)
    for event in one_plate_readings:
        samples = stack.compute_posterior(event).samples
        is_far = samples[["x_mm", "y_mm"]].abs().max(axis=1) > 150
        assert samples["weight"][is_far].sum() < 0.01
