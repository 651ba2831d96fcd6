import pytest
from typer.testing import CliRunner

import scintloc
from scintloc import InputError
from scintloc.cli.main import app

SMALL_ARRAY_YAML = "base: yso-array\nrows: 5\ncolumns: 4\nmedium: vacuum\n"


def test_mask_fits_envelope_and_all_files_are_written(tmp_path):
    (tmp_path / "small.yaml").write_text(SMALL_ARRAY_YAML)
    arguments = ["design", str(tmp_path / "small.yaml"), "--out", str(tmp_path / "new.yaml"), "--quick"]
    arguments += ["--depth", "6mm", "--width", "5cm", "--materials", "steel", "--distance", "200mm:1m"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    errors = {line[:6]: float(line.split()[-4]) for line in result.output.splitlines() if line[:2] in ("be", "1:")}
    assert errors["1: mas"] < errors["before"] / 5
    assert "0.1 mm sideways" in result.output
    designed = scintloc.load_detector(tmp_path / "new.yaml")
    low, high = designed.geometry.bounds
    assert low[2] >= -6.565 - 1e-9 and max(high - low) <= 50
    assert {box.material.name for box in designed.absorbers} == {"steel"}
    written = {path.name for path in tmp_path.iterdir()} - {"small.yaml"}
    assert written == {"new.yaml", "new.report.html", "new.drawing.png", "new.cut.svg", "new.cut.dxf"}


def test_search_improves_clustered_sensor_positions():
    sensors = [
        {"name": name, "face": "+x", "size": "6.7 mm", "offset": [f"{7 * n} mm", 0]} for n, name in enumerate("abcd")
    ]
    result = scintloc.design({"base": "sspd", "sensors": sensors}, keep="outline, finishes", quick=True)
    errors = result.tables["Finalists"]["error_mm"]
    assert errors[1] < min(errors[0] / 1.5, 6.0)
    assert result.detector.channel_count == 4 and result.detector.outline == scintloc.load_detector("sspd").outline


@pytest.mark.parametrize(
    ("detector", "options", "message"),
    [
        ("yso-array", {"width": "5mm"}, "cannot hold two cells"),
        ("yso-array", {"feature": "50mm"}, "cannot hold two cells"),
        ("yso-array", {"depth": "0.1mm"}, "too small for a sheet"),
        ("yso-array", {"depth": "-1mm"}, "above 0"),
        ("yso-array", {"materials": "air"}, "casts no shadow"),
        ("yso-array", {"materials": "unobtainium"}, "unknown material"),
        ("yso-array", {"distance": "10mm:1m"}, "can lie inside"),
        ("yso-array", {"style": "fins", "width": "60mm"}, "need a width"),
        ("yso-array", {"style": "lens"}, "mask or fins"),
        ("yso-array", {"sensors": 8}, "takes no --sensors"),
        ("yso-array", {"out": "a.csv"}, "must end in .yaml"),
        ("yso-array", {"cut": "a.pdf"}, "must end in .svg or .dxf"),
        ("yso-masked", {}, "--replace-absorbers"),
        ({"base": "yso-array", "rows": 1, "columns": 1}, {}, "at least 4 pixels"),
        ("sspd", {"sensors": 1}, "from 2 to 32"),
        ("sspd", {"width": "50mm"}, "no outline"),
        ("sspd", {"sensor_size": "10mm"}, "does not fit"),
        ("sspd", {"sensor_size": "80mm x 6mm"}, "no way to fit"),
        ("sspd", {"keep": "sensors,finishes"}, "nothing left"),
        ("sspd", {"keep": "colour"}, "keep takes"),
        ("sspd", {"depth": "20mm"}, "takes no --depth"),
        ("sspd-stack", {"width": "20mm", "sensors": 4}, "takes no --width, --sensors"),
        ("sspd-stack", {"depth": "20mm"}, "leaves no gaps"),
    ],
)
def test_infeasible_constraints_raise_specific_error(detector, options, message):
    with pytest.raises(InputError, match=message):
        scintloc.design(detector, **options)


def test_input_description_is_not_overwritten(tmp_path):
    path = tmp_path / "small.yaml"
    path.write_text(SMALL_ARRAY_YAML)
    with pytest.raises(InputError):
        scintloc.design(path, out=path)
    assert path.read_text() == SMALL_ARRAY_YAML
