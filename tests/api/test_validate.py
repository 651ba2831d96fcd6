import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner
from with_geant4 import needs_geant4

from scintloc import InputError, validate
from scintloc.cli.main import app


@needs_geant4
def test_plate_passes_and_report_is_written(tmp_path):
    report, out = tmp_path / "report.html", tmp_path / "findings.csv"
    findings = validate("sspd", events=1600, tolerance="6%", estimator=False, seed=1, workers=1, report=report, out=out)
    assert findings.attrs["verdict"] == "pass"
    assert list(pd.read_csv(out)["quantity"]) == list(findings["quantity"])
    assert "PASS" in report.read_text() and "data:image/png" in report.read_text()


@needs_geant4
def test_wrong_density_gives_exit_status_1(tmp_path):
    modified = tmp_path / "wrong.yaml"
    modified.write_text(yaml.safe_dump({"base": "sspd", "scintillator": {"name": "PVT", "density": "1.2 g/cm3"}}))
    arguments = f"validate {modified} --against sspd --events 600 --no-estimator --seed 1 --workers 1"
    result = CliRunner().invoke(app, arguments.split())
    assert result.exit_code == 1
    assert "FAIL: the engines differ in deposit per primary" in result.output


@needs_geant4
def test_wrong_reflectivity_fails_only_light():
    film = {"material": "ESR", "thickness": "0.065 mm", "finish": {"kind": "mirror", "reflectivity": "80%"}}
    modified = {"base": "yso-array", "window": [film]}
    findings = validate(modified, against="yso-array", events=5000, estimator=False, seed=1, workers=1)
    assert list(findings["quantity"][findings["verdict"] == "fail"]) == ["light per MeV"]


@needs_geant4
def test_short_budget_is_inconclusive():
    findings = validate("yso-array", budget="1 ms", seed=1, workers=1).set_index("quantity")
    assert findings.attrs["verdict"] == "too few events"
    assert 0 < findings.at["estimator error", "geant4"] < 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "sspd-stack"}, "cannot be compared"),
        ({"against": "yso-array"}, "cannot be compared"),
        ({"budget": "0 s"}, "a time above zero"),
        ({"budget": "5 mm"}, "time"),
        ({"events": 0}, "events must be from 1"),
        ({"tolerance": "0%"}, "between 0 and 100%"),
        ({"report": "overlays.txt"}, "must end in .html"),
    ],
)
def test_invalid_options_are_rejected_before_simulation(options, message):
    with pytest.raises(InputError, match=message):
        validate("sspd", **options)
