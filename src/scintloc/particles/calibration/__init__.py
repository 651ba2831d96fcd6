"""Calibration of a plate or a stack."""
