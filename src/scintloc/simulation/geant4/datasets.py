"""Find Geant4's data sets, or fetch them from conda-forge."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_data_path

from scintloc.runtime.errors import InputError, create_missing_extra_error


@dataclass(frozen=True)
class DataSet:
    variable: str
    name: str  # as in conda's packages. Geant4's own installer puts G4 before some
    package: str


# The versions that Geant4 11.4 requires. Electromagnetic physics needs no others.
DATA_SETS = (
    DataSet("G4LEDATA", "EMLOW8.8", "geant4-data-emlow=8.8.0"),
    DataSet("G4ENSDFSTATEDATA", "ENSDFSTATE3.0", "geant4-data-ensdfstate=3.0"),
    DataSet("G4LEVELGAMMADATA", "PhotonEvaporation6.1.2", "geant4-data-photonevaporation=6.1.2"),
)
_INSTALLERS = ("micromamba", "mamba", "conda")
_CHANNEL_ARGUMENTS = ("--override-channels", "--channel", "conda-forge")
_DATA_SUBDIRECTORY = Path("share", "Geant4", "data")


def get_install_prefix() -> Path:
    return user_data_path("scintloc") / "geant4"


def _list_search_paths() -> list[Path]:
    """Directories that may contain the data sets, with GEANT4_DATA_DIR first."""
    prefixes = [get_install_prefix(), os.environ.get("CONDA_PREFIX"), sys.prefix]
    if config := shutil.which("geant4-config"):
        prefixes.append(Path(config).resolve().parents[1])
    user_path = os.environ.get("GEANT4_DATA_DIR")
    return [
        *([Path(user_path), Path(user_path) / _DATA_SUBDIRECTORY] if user_path else []),
        *(Path(prefix) / _DATA_SUBDIRECTORY for prefix in prefixes if prefix),
        Path.home() / ".geant4_pybind",
    ]


def _find_data_set(data_set: DataSet, search_paths: list[Path]) -> Path | None:
    names = (data_set.name, f"G4{data_set.name}")
    candidates = [path / name for path in search_paths for name in names]
    # Another Geant4's variable may name another version, which this one cannot read.
    if (variable_path := Path(os.environ.get(data_set.variable, ""))).name in names:
        candidates.insert(0, variable_path)
    return next((directory.absolute() for directory in candidates if directory.is_dir()), None)


def find_data_sets() -> dict[DataSet, Path | None]:
    search_paths = _list_search_paths()
    return {data_set: _find_data_set(data_set, search_paths) for data_set in DATA_SETS}


def require_bindings() -> None:
    """Importing them here could start a download, or abort this process."""
    if find_spec("geant4_pybind") is None:
        raise create_missing_extra_error("geant4_pybind", "geant4")


def get_data_environment() -> dict[str, str]:
    """The variables that give Geant4 the paths of its data."""
    require_bindings()
    directories = find_data_sets()
    if missing := [data_set.name for data_set, directory in directories.items() if directory is None]:
        raise InputError(
            f"Geant4 needs the data sets {', '.join(missing)}. Fetch them with `scintloc geant4 --fetch`, or set "
            "GEANT4_DATA_DIR to the data directory of a Geant4 11.4 installation"
        )
    variables = {data_set.variable: str(directory) for data_set, directory in directories.items()}
    # Without this one, the bindings offer to download every data set.
    return variables | {"GEANT4_DATA_DIR": str(Path(variables[DATA_SETS[0].variable]).parent)}


def fetch_data() -> None:
    """Install the data sets in the user's data directory, unless all are already installed."""
    if all(find_data_sets().values()):
        return
    installer = next(filter(None, map(shutil.which, _INSTALLERS)), None)
    if installer is None:
        raise InputError(
            f"the data sets come from conda-forge, which needs one of {', '.join(_INSTALLERS)} on the PATH. Install "
            "one, set GEANT4_DATA_DIR to the data directory of a Geant4 11.4 installation, or let the bindings "
            'download all of them from CERN: python -c "import geant4_pybind"'
        )
    prefix = get_install_prefix()
    # The directory is renamed only when complete, so that a partial download is never used.
    partial_prefix = prefix.with_suffix(".part")
    shutil.rmtree(partial_prefix, ignore_errors=True)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    command = [installer, "create", "--yes", "--prefix", str(partial_prefix), *_CHANNEL_ARGUMENTS]
    if subprocess.run([*command, *(data_set.package for data_set in DATA_SETS)], check=False).returncode:
        raise InputError(f"{Path(installer).name} could not fetch Geant4's data sets: its message is above")
    shutil.rmtree(prefix, ignore_errors=True)
    partial_prefix.rename(prefix)
