"""Calibration of an array, or of a network of detectors."""
