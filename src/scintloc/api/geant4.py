"""`geant4`: find or fetch Geant4's data sets, and export a detector as GDML."""

from pathlib import Path

import pandas as pd

from scintloc.detector.loading import load_detector
from scintloc.io.paths import check_outputs
from scintloc.options.base import accept_options
from scintloc.options.geant4 import Geant4Options
from scintloc.runtime.errors import InputError
from scintloc.simulation.geant4.datasets import fetch_data, find_data_sets
from scintloc.simulation.geant4.engine import export_gdml


@accept_options(Geant4Options)
def geant4(options: Geant4Options) -> pd.DataFrame:
    """Find or fetch Geant4's data sets, or export a detector as GDML.

    Returns
    -------
    pandas.DataFrame
        A row per data set, with its directory or "missing".
    """
    detector, gdml = options.detector, options.gdml
    if (detector is None) != (gdml is None):
        raise InputError("to export a detector, give both it and --gdml FILE.gdml")
    if gdml is not None and Path(gdml).suffix.lower() not in (".gdml", ".xml"):
        raise InputError(f"cannot write {gdml}: its name must end in .gdml")
    check_outputs(detector, files=[gdml])
    if options.fetch:
        fetch_data()
    if detector is not None and gdml is not None:
        export_gdml(load_detector(detector), gdml)
    rows = [(data_set.name, str(directory or "missing")) for data_set, directory in find_data_sets().items()]
    return pd.DataFrame(rows, columns=["data set", "folder"])
