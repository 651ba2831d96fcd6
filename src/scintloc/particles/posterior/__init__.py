"""Posteriors of hits and tracks, from networks fitted to simulated events."""
