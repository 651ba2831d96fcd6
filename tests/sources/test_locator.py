import numpy as np
import pandas as pd
import pytest

import scintloc
from scintloc import InputError, Locator
from scintloc.detector.array import PixelArray
from scintloc.estimators.base import Estimator
from scintloc.estimators.registry import register_estimator
from scintloc.inference.posterior import Posterior
from scintloc.options.train import MethodOptions

OPTIONS = {"ideal": True, "distance": "100mm:1m", "max_polar": "80deg", "workers": 1}


class CountingArray(PixelArray):
    """The test estimators are registered for this class only, so that other tests do not list them."""


@register_estimator("total-count", CountingArray, "the sum of the counts")
class TotalCount(Estimator):
    def predict(self, batch, workers=None):
        return pd.DataFrame({"total": batch.counts.sum(axis=1), "status": "ok"})


@register_estimator("trained-count", CountingArray, "the sum of the counts", train_options=MethodOptions)
class TrainedCount(TotalCount):
    pass


@pytest.fixture(scope="module")
def exposures(examples):
    return pd.read_csv(examples / "geant4/array-11.6keV.csv").head(3)


@pytest.fixture(scope="module")
def counts(exposures):
    return exposures.filter(regex="^hits_").to_numpy()


@pytest.fixture(scope="module")
def locator():
    return Locator("yso-array", **OPTIONS)


@pytest.fixture(scope="module")
def survey(counts):
    pose = dict.fromkeys(["detector_x_mm", "detector_y_mm", "detector_z_mm"], 0.0)
    pose |= dict.fromkeys(["detector_yaw_deg", "detector_pitch_deg", "detector_roll_deg"], 0.0)
    return pd.DataFrame(counts[[0, 0]]).add_prefix("hits_").assign(**pose, live_time_s=1.0)


def test_predict_matches_locate_for_each_input_type(locator, exposures, counts, survey, tmp_path):
    exposures.to_csv(tmp_path / "exposures.csv", index=False)
    light = exposures.filter(regex="^(light_|emitted)")
    for table in (exposures, counts, counts[0], counts[0].reshape(12, 12), light, survey, tmp_path / "exposures.csv"):
        actual, expected = locator.predict(table), scintloc.locate("yso-array", table, **OPTIONS)
        pd.testing.assert_frame_equal(actual, expected)
        assert actual.attrs == expected.attrs


def test_predict_does_no_setup(counts, monkeypatch):
    locator = Locator("yso-array", background=np.ones((2, 144)), mask="3,17")
    monkeypatch.setattr(locator, "_build_stages", None)
    assert locator.predict(counts)["theta_deg"].notna().all()


def test_background_of_light_selects_light(exposures):
    locator = Locator("yso-array", background={"light": np.ones((2, 144))})
    assert locator.predict(exposures.filter(regex="^light_")).attrs["provenance"]["settings"]["quantity"] == "light"


def test_posterior_matches_predicted_interval(locator, exposures):
    posterior, result = locator.compute_posterior(exposures.head(1)), locator.predict(exposures).iloc[0]
    assert isinstance(posterior, Posterior) and np.isfinite(posterior.log_evidence)
    tolerance = 0.1 * (result["r_high_mm"] - result["r_low_mm"])
    assert posterior.compute_interval("r_mm") == pytest.approx((result["r_low_mm"], result["r_high_mm"]), abs=tolerance)


def test_posterior_accepts_each_form_of_one_exposure(locator, exposures, counts):
    expected = locator.compute_posterior(counts[0]).samples
    row = exposures.drop(columns="emitted").iloc[0]
    for exposure in (counts[:1], counts[0].reshape(12, 12), list(counts[0]), pd.Series(counts[0]), row):
        pd.testing.assert_frame_equal(locator.compute_posterior(exposure).samples, expected)


def test_survey_posterior_matches_predicted_position(locator, survey):
    medians, result = locator.compute_posterior(survey).summarise()["median"], locator.predict(survey).iloc[0]
    for name in ("x_mm", "y_mm", "z_mm"):
        assert medians[name] == pytest.approx(result[name], abs=result["radius_mm"] / 2)


def test_posterior_rejects_several_cases_and_no_counts(locator, counts, survey):
    cases = [
        (counts, "takes one exposure, but the table has 3"),
        (survey.assign(survey=["a", "b"]), "takes one survey, but the table has 2"),
        (np.zeros(144), "no counts"),
        (survey.assign(**{f"hits_{index}": 0 for index in range(144)}), "no source is detected"),
    ]
    for table, message in cases:
        with pytest.raises(InputError, match=message):
            locator.compute_posterior(table)


def test_repr_lists_assumptions():
    text = repr(Locator("yso-array", mask="3", live_time="1min", distance="100mm:1m"))
    for expected in (
        "yso-array",
        "11.6 keV",
        "distance: 100mm:1000mm",
        "scale_error: 0.1",
        "mask: 3",
        "live_time_s: 60",
    ):
        assert expected in text


@pytest.mark.parametrize("trained", [False, True])
def test_registered_estimator_receives_corrected_counts(counts, survey, trained, tmp_path):
    detector = CountingArray.model_construct(**dict(scintloc.load_detector("yso-array")))
    options = {"method": "Total_Count"}
    if trained:
        options = {"model": scintloc.train(detector, method="trained-count")}
    results = scintloc.locate(detector, counts, **options, report=tmp_path / "report.html")
    assert results["total"].tolist() == counts.sum(axis=1).tolist()
    assert results.attrs["provenance"]["settings"]["method"] == ("trained-count" if trained else "total-count")

    locator = Locator(detector, mask="0", **options)
    assert locator.predict([1000] + [1] * 143)["total"].item() == 144
    with pytest.raises(InputError, match="has no posterior"):
        locator.compute_posterior(counts[0])
    with pytest.raises(InputError, match="one exposure at a time"):
        locator.predict(survey)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "guess"}, "unknown method 'guess'(.|\n)*posterior"),
        ({"method": "template"}, "scintloc train"),
        ({"method": "posterior", "model": "a.model"}, "not both"),
        ({"emitted": 1e5, "activity": "1kBq"}, "not both"),
        ({"ideal": True, "scale_error": "5%"}, "takes no background or scale_error"),
        ({"false_alarm": "80%"}, "false_alarm must be"),
        ({"quantity": "charge"}, "quantity must be"),
        ({"mask": "200"}, "cannot mask"),
        ({"shape": "disc"}, "needs a plane"),
    ],
)
def test_invalid_options_fail_at_construction(options, message):
    with pytest.raises(InputError, match=message):
        Locator("yso-array", **options)
