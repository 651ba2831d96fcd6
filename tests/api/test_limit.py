from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from html_reports import assert_figures, assert_table
from typer.testing import CliRunner

import scintloc
from scintloc import InputError
from scintloc.api.limit import compute_limits
from scintloc.cli.main import app
from scintloc.detector.description import Description
from scintloc.io.coordinates import compute_angle_between
from scintloc.io.findings import Limits
from scintloc.sources.prior import SourcePrior


@pytest.fixture(scope="module")
def limits():
    return scintloc.limit("yso-array", at="300mm", target="3deg", trials=1500, workers=1)


def simulate_direction_error(r, emitted):
    """Use photon transport and `locate`, which are independent of the random numbers and the code of `limit`."""
    sources = SourcePrior(r, r, np.radians(80)).draw_sources(200, np.random.default_rng(1))
    positions = pd.DataFrame(sources, columns=["x_mm", "y_mm", "z_mm"]).assign(emitted=round(emitted))
    exposures = scintloc.simulate("yso-array", positions, seed=1)
    result = scintloc.locate("yso-array", exposures, ideal=True, distance="100mm:1m", max_polar="80deg")
    angles = np.radians(result[["theta_deg", "phi_deg", "true_theta_deg", "true_phi_deg"]].to_numpy().T)
    return np.degrees(compute_angle_between(*angles).mean())


def test_predicted_time_and_reach_achieve_target(limits):
    by_distance, reach = limits.tables.values()
    assert simulate_direction_error(300, 1e5 * by_distance["time_needed_s"][0]) == pytest.approx(3, rel=0.2)
    assert simulate_direction_error(reach["reach_mm"][1], 1e5 * 10) == pytest.approx(3, rel=0.2)
    assert reach["reach_mm"].is_monotonic_increasing


def test_posterior_error_approaches_bound_at_high_counts(limits):
    by_time = limits.map[limits.map["theta_high_deg"] - limits.map["theta_low_deg"] > 70]
    ratios = (by_time["error_deg"] / by_time["bound_deg"]).to_numpy()
    assert ratios[-1] == pytest.approx(1, abs=0.25)
    assert ratios[0] < 0.8  # The prior limits the error.
    assert "time_needed_s" in repr(limits)


def test_report_compares_several_arrays(tmp_path):
    markup_path = tmp_path / "markup.yaml"
    markup_path.write_text('base: yso-array\nname: "<script>$x^$"')
    arguments = ["--at", "2m", "--background", "20/s", "--unknown-activity", "--line", "11.6keV", "--trials", "200"]
    files = ["--report", str(tmp_path / "a.html"), "--out", str(tmp_path / "a.csv")]
    result = CliRunner().invoke(
        app, ["limit", "yso-array", str(markup_path), *arguments, *files], catch_exceptions=False
    )
    assert "Its strength is unknown" in result.output and "2500 mm" in result.output
    page, table = (tmp_path / "a.html").read_text(), pd.read_csv(tmp_path / "a.csv")
    assert "<script>" not in page and "&lt;script&gt;$x^$" in page
    assert_figures(page, ["photons/s for 10 s", *["Direction, bound.*Distance, simulated", "Bound by θ and φ"] * 2])
    assert table["detector"].nunique() == 2
    assert table.loc[table["time_s"] == 10, "bound_mm"].isna().all()


def test_plate_limit_maps_face(tmp_path):
    result = scintloc.limit("sspd", trials=4000, report=tmp_path / "a.html", workers=1)
    errors = result.tables["Accuracy"].set_index("particles")["error_mm"]
    assert errors["all"] == pytest.approx(5.6, abs=0.5)
    assert errors["centre"] < errors["rim"]
    assert result.map["events"].sum() == 4000 and result.map["x_mm"].abs().max() > 25
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert_figures(page, ["sspd"])
    assert_table(page, result.tables["Accuracy"])


@pytest.mark.parametrize(
    ("detectors", "options", "message"),
    [
        ((), {}, "from 1 to 10 detectors"),
        (("yso-array", "sspd"), {}, "cannot be compared"),
        (("sspd",), {"time": "1s"}, "takes no --time"),
        (("yso-array",), {"particle": "mu-"}, "takes no --particle"),
        (("yso-array",), {"activity": "1MBq"}, "no yield per decay"),
        (("yso-array",), {"time": "10"}, "has no unit"),
        (("yso-array",), {"time": "-1s"}, "above 0"),
        (("yso-array",), {"at": "2m", "distance": "100mm:1m"}, "must lie within"),
        (("yso-array",), {"emission": "1e17/s"}, "past the limit"),
        (("yso-array",), {"trials": 1e9}, "whole number"),
        (("yso-array",), {"report": "a.txt"}, "must end in .html"),
    ],
)
def test_invalid_options_raise_specific_error(detectors, options, message):
    with pytest.raises(InputError, match=message):
        scintloc.limit(*detectors, **options)


def test_new_kind_needs_and_uses_its_own_registration():
    class Scaler(Description):
        channel_count: ClassVar[int] = 1
        channel_names: ClassVar[tuple[str, ...]] = ("counts",)

        def build_solids(self):
            return []

    detector = Scaler(kind="scaler")
    for command in (scintloc.limit, scintloc.design):
        with pytest.raises(InputError, match="does not support detector, which is of kind scaler"):
            command(detector)
    compute_limits.register(Scaler, lambda _, detectors, options: (Limits(list(detectors), {}, pd.DataFrame(), 0), []))
    assert scintloc.limit(detector, [detector]).notes == ["detector (1)", "detector (2)"]
