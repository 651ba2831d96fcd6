import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from scintloc import InputError, audit, simulate
from scintloc.cli.main import app
from scintloc.simulation.particles import ParticleJob

MUONS = {"detector": "sspd", "particle": "mu-", "energy": "4GeV", "events": 300}
SENSORS = ["top_right", "top_left", "bottom_left", "bottom_right"]


def simulate_exposures(first_phi=0, **options):
    phi = first_phi + 9.0 * np.arange(40)
    positions = pd.DataFrame({"r_mm": 60, "theta_deg": 40, "phi_deg": phi, "emitted": 4000})
    return simulate("yso-array", positions, **options)


def list_failures(*datasets, **options):
    checks = audit(*datasets, **options)
    failed = dict(checks.loc[checks["result"] == "fail", ["check", "detail"]].to_numpy())
    assert checks.attrs["verdict"] == ("fail" if failed else "pass")
    return failed


@pytest.fixture(scope="module")
def unrecorded():
    """Exposures with no provenance."""
    return pd.DataFrame(simulate_exposures(seed=1).to_dict("list"))


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_two_valid_splits_pass_every_check(tmp_path, extension):
    simulate_exposures(seed=1, out=tmp_path / f"train.{extension}")
    simulate_exposures(4, seed=2, out=tmp_path / f"test.{extension}")
    assert set(audit(tmp_path)["result"]) == {"pass"}


@pytest.mark.parametrize(
    "options",
    [
        MUONS,
        MUONS | {"light": "off"},
        MUONS | {"detector": "sspd-stack"},
        MUONS | {"beam": "fixed:90deg", "region": "0mm"},
    ],
)
def test_valid_events_pass_when_shards_and_batches_are_not_aligned(tmp_path, monkeypatch, options):
    monkeypatch.setattr(ParticleJob, "batch_size", 70)
    monkeypatch.setattr("scintloc.io.tables.compute_batch_size", lambda _: 25)
    simulate(**options, seed=1, out=tmp_path / "events.csv")
    assert not list_failures(tmp_path / "events.csv")


def test_a_list_of_hits_has_its_pixels_checked():
    hits = simulate_exposures(seed=1, per_event=True)
    assert not list_failures(hits)
    hits.loc[7, "pixel"] = 144
    assert "row 8: there is no such pixel" in list_failures(hits)["channel indices"]


def test_an_edited_cell_is_traced_to_its_shard(monkeypatch):
    monkeypatch.setattr(ParticleJob, "batch_size", 100)
    events = simulate(**MUONS, seed=1)
    events.loc[150, "top_left"] += 1
    assert list_failures(events) == {"checksums": "table 1: rows 101 to 200 are not as they were written"}


def test_a_truncated_file_fails_at_the_command_line(tmp_path):
    path = tmp_path / "muons.csv"
    simulate(**MUONS, seed=1, out=path)
    assert CliRunner().invoke(app, ["audit", str(path)]).exit_code == 0
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-5]))
    result = CliRunner().invoke(app, ["audit", str(path)])
    assert result.exit_code == 1
    assert "295 rows, of 300 listed" in result.output


def test_runs_with_the_same_seed_fail():
    assert list(list_failures(simulate_exposures(seed=1), simulate_exposures(4, seed=1))) == ["repeated seeds"]


def test_copied_rows_show_a_repeated_seed_with_no_manifest(unrecorded):
    assert list_failures(pd.concat([unrecorded, unrecorded.head(3)])) == {
        "repeated seeds": "3 rows are copies of others"
    }


def test_duplicate_positions_across_files_or_splits_fail(unrecorded):
    assert list_failures(simulate_exposures(seed=1), simulate_exposures(360 - 9 * 45, seed=2)) == {
        "shared positions": "40 positions are in more than one of table 1, table 2"
    }
    labelled = unrecorded.assign(split=["train"] * 39 + ["test"])
    assert not list_failures(labelled)
    labelled.loc[39, "true_phi_deg"] = 360
    assert list(list_failures(labelled)) == ["shared positions"]


def test_mixed_configurations_are_named():
    assert list_failures(simulate_exposures(seed=1), simulate_exposures(4, seed=2, line="12keV")) == {
        "mixed configurations": "table 1 and table 2 differ in line"
    }
    assert "mixed configurations" in list_failures(
        simulate_exposures(seed=1), detector={"base": "yso-array", "thickness": "2 mm"}
    )


@pytest.mark.parametrize(
    ("column", "value", "check", "detail"),
    [
        ("true_theta_deg", 200, "coordinates", "out of range"),
        ("true_r_mm", -60, "coordinates", "out of range"),
        ("true_phi_deg", np.nan, "coordinates", "is missing"),
        ("hits_5", -1, "event counts", "is negative"),
        ("hits_5", 1.5, "event counts", "not an integer"),
        ("hits_65", 0, "event counts", "light and no hits"),
        ("emitted", 1, "event counts", "more hits than photons"),
    ],
)
def test_invalid_cell_is_reported(unrecorded, column, value, check, detail):
    row = int(unrecorded["hits_65"].idxmax())
    table = unrecorded.astype(float)
    table.loc[row, column] = value
    failure = list_failures(table)[check]
    assert f"row {row + 1}" in failure and detail in failure


def test_channels_counted_from_one_are_detected(unrecorded):
    shifted = unrecorded.rename(columns={"hits_0": "hits_144"})
    assert "lacks hits_0 and has hits_144" in list_failures(shifted)["channel indices"]


def test_mirrored_and_transposed_channels_are_detected(unrecorded, examples):
    assert not list_failures(unrecorded, detector="yso-array")
    for phi, expected in (
        (180 - unrecorded["true_phi_deg"], "mirrored"),
        (90 - unrecorded["true_phi_deg"], "transposed"),
    ):
        assert expected in list_failures(unrecorded.assign(true_phi_deg=phi), detector="yso-array")["coordinates"]
    muons = pd.read_csv(examples / "geant4" / "plate-muons.csv")
    assert not list_failures(muons, detector="sspd")
    mirrored = muons.rename(columns=dict(zip(SENSORS, SENSORS[::-1], strict=True)))
    assert "against the true y" in list_failures(mirrored, detector="sspd")["coordinates"]


def test_unauditable_input_is_rejected(tmp_path):
    with pytest.raises(InputError, match="nothing to audit"):
        audit(pd.DataFrame({"price": [1, 2]}))
    simulate(**MUONS, seed=1, out=tmp_path / "muons.csv")
    record = json.loads((tmp_path / "muons.csv.json").read_text())
    del record["manifest"]["shards"][0]["seed"]
    (tmp_path / "muons.csv.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"cannot read the manifest.*seed"):
        audit(tmp_path / "muons.csv")
