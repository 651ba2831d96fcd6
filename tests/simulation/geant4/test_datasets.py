import pytest

from scintloc import InputError, geant4, simulate
from scintloc.simulation.geant4 import datasets
from scintloc.simulation.geant4.datasets import DATA_SETS, find_data_sets, get_data_environment

pytestmark = pytest.mark.skipif(not datasets.find_spec("geant4_pybind"), reason="the geant4 extra is not installed")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    for name in ("GEANT4_DATA_DIR", "CONDA_PREFIX", *(data_set.variable for data_set in DATA_SETS)):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "PATH", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(datasets.sys, "prefix", str(tmp_path))


def write_fake_installer(directory, status):
    """The installer creates the data sets' directories under its --prefix argument."""
    paths = " ".join(f'"$4/share/Geant4/data/{data_set.name}"' for data_set in DATA_SETS)
    (directory / "micromamba").write_text(f"#!/bin/sh\n/bin/mkdir -p {paths}\nexit {status}\n")
    (directory / "micromamba").chmod(0o755)


def test_missing_data_error_names_fetch_command(tmp_path):
    with pytest.raises(InputError, match=r"EMLOW8\.8.*scintloc geant4 --fetch"):
        simulate("sspd", particle="mu-", energy="4GeV", events=1, engine="geant4", out=tmp_path / "muons.csv")
    assert not list(tmp_path.iterdir())


def test_missing_bindings_error_names_extra(monkeypatch):
    monkeypatch.setattr(datasets, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"\[geant4\]"):
        simulate("sspd", particle="mu-", energy="4GeV", events=1, engine="geant4")


def test_data_set_of_other_version_is_ignored(tmp_path, monkeypatch):
    for name in ("G4EMLOW8.8", "G4EMLOW8.6.1", "G4ENSDFSTATE3.0", "PhotonEvaporation6.1.2"):
        (tmp_path / "data" / name).mkdir(parents=True)
    monkeypatch.setenv("GEANT4_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("G4LEDATA", str(tmp_path / "data" / "G4EMLOW8.6.1"))
    assert get_data_environment()["G4LEDATA"] == str(tmp_path / "data" / "G4EMLOW8.8")


def test_failed_fetch_installs_nothing(tmp_path):
    with pytest.raises(InputError, match="micromamba, mamba, conda"):
        geant4(fetch=True)
    write_fake_installer(tmp_path, 1)
    with pytest.raises(InputError, match="could not fetch"):
        geant4(fetch=True)
    assert not any(find_data_sets().values())
    write_fake_installer(tmp_path, 0)
    assert "missing" not in set(geant4(fetch=True)["folder"])
