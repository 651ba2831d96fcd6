"""Data frames, masked arrays and records, as a notebook user passes them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import scintloc


@pytest.fixture(params=["locate", "Locator", "reconstruct", "Reconstructor"])
def case(request, examples):
    """A function of one table, and three rows for it."""
    is_array = request.param.lower().startswith("locat")
    detector, options = ("yso-array", {"ideal": True}) if is_array else ("sspd", {"method": "centroid"})
    table = pd.read_csv(examples / "geant4" / ("array-11.6keV.csv" if is_array else "plate-muons.csv")).head(3)
    entry_point = getattr(scintloc, request.param)
    if request.param.islower():
        return partial(entry_point, detector, **options), table
    return entry_point(detector, **options).predict, table


@pytest.mark.parametrize("index_name", [None, "run"])
def test_results_align_with_a_reordered_data_frame(case, index_name):
    predict, table = case
    reordered = table.rename_axis(index_name).iloc[[2, 0, 1]]
    aligned = reordered.copy().assign(estimate=predict(reordered)["x_mm"])
    assert aligned["estimate"].sort_index().to_numpy() == pytest.approx(predict(table)["x_mm"].to_numpy())


def test_a_list_of_records_is_a_table(case):
    predict, table = case
    assert predict(table.to_dict("records"))["x_mm"].to_numpy() == pytest.approx(predict(table)["x_mm"].to_numpy())


def test_a_masked_value_is_never_used():
    readings = np.ma.masked_equal([610, 9999, 183, 218], 9999)
    assert scintloc.Reconstructor("sspd", method="centroid").predict(readings)["status"].tolist() == ["unread"]
    with pytest.raises(scintloc.InputError, match="hits_7"):
        scintloc.locate("yso-array", np.ma.masked_equal(np.arange(144), 7), ideal=True)


def test_an_azimuth_near_zero_has_a_narrow_interval():
    azimuths = (5 + np.linspace(-10, 10, 2001)) % 360
    posterior = scintloc.Posterior(pd.DataFrame({"phi_deg": azimuths, "weight": 1.0}))
    assert posterior.compute_interval("phi_deg") == pytest.approx((-4, 14), abs=0.02)
    assert posterior.summarise().at["phi_deg", "mean"] == pytest.approx(5)
