"""Photon sources seen by an array: the model of the counts, location, calibration, limits and design."""
