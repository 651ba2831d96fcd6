"""Charged particles in plates: reconstruction, calibration, limits and design."""
