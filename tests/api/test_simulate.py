import pandas as pd
import pytest

from scintloc import InputError, simulate

MUONS = {"detector": "sspd", "particle": "mu-", "energy": "4GeV", "events": 50, "light": "off"}
POSITIONS = {"r_mm": [60, 90], "theta_deg": [10, 50], "phi_deg": [0, 200], "emitted": [3000, 5000]}
EXPOSURES = {"detector": "yso-array", "positions": POSITIONS, "nuclide": "Pu-238"}


@pytest.mark.parametrize(("options", "extension"), [(MUONS, "csv"), (EXPOSURES, "parquet")])
def test_repeat_reproduces_output_bytes(tmp_path, options, extension):
    first, repeated = tmp_path / f"first.{extension}", tmp_path / f"again.{extension}"
    simulate(**options, out=first)
    simulate(repeat=first, out=repeated)
    assert first.read_bytes() == repeated.read_bytes()


def test_runs_with_no_seed_differ():
    one, other = simulate(**MUONS), simulate(**MUONS)
    assert one.attrs["provenance"]["seed"] != other.attrs["provenance"]["seed"]
    assert not set(one["true_x_mm"]) & set(other["true_x_mm"])


def test_short_run_is_prefix_of_long_run():
    pd.testing.assert_frame_equal(simulate(**MUONS, seed=3), simulate(**MUONS | {"events": 80}, seed=3).head(50))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (MUONS | {"engine": "fluka"}, "unknown engine 'fluka': use fast or geant4"),
        (MUONS | {"seed": -1}, "the seed must be a whole number"),
        (MUONS | {"workers": 0}, "workers must be at least 1"),
        (MUONS | {"line": "20keV"}, "is of kind plate.*takes no --line"),
        (MUONS | {"engine": "geant4", "cone": True}, "takes no --cone"),
        (MUONS | {"engine": "geant4", "device": "cuda"}, "only on the CPU"),
        (MUONS | {"out": "muons.xlsx"}, "must end in .csv or .parquet"),
        (MUONS | {"repeat": "muons.csv"}, "give none"),
        (EXPOSURES | {"cone": True}, "only --engine geant4 takes --cone"),
        (EXPOSURES | {"engine": "geant4", "light": "dim"}, "must be trace or off"),
        (EXPOSURES | {"particle": "mu-"}, "is of kind array.*takes no --particle"),
        ({"detector": "yso-array"}, "give --positions"),
        ({}, "give a detector"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        simulate(**options)


def test_output_cannot_overwrite_positions(tmp_path):
    path = tmp_path / "positions.csv"
    pd.DataFrame(POSITIONS).to_csv(path, index=False)
    with pytest.raises(InputError, match="would overwrite"):
        simulate("yso-array", path, out=path)
    assert list(pd.read_csv(path)) == list(POSITIONS)


@pytest.mark.parametrize("settings", [None, {"colour": "blue"}, {"seed": 1}])
def test_repeat_rejects_invalid_settings(settings):
    table = simulate(**MUONS, seed=3)
    table.attrs["provenance"]["settings"] = settings
    with pytest.raises(InputError, match="settings in the provenance"):
        simulate(repeat=table)
