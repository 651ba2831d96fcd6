"""Figures and reports on photon sources and arrays."""
