"""Tests that run Geant4 skip where its data sets are missing. `scintloc geant4 --fetch` gets them."""

from importlib.util import find_spec

import pytest

from scintloc.simulation.geant4.datasets import find_data_sets

needs_geant4 = pytest.mark.skipif(
    not (find_spec("geant4_pybind") and all(find_data_sets().values())), reason="Geant4's data sets are not installed"
)
