"""Figures and reports on hits, tracks and plates."""
