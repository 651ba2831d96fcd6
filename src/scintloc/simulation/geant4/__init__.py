"""The Geant4 engine, built from the same solids as the fast engine. Only worker processes import the bindings."""
