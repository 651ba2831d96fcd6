"""Simulation jobs, the engines that run them, and their shards."""
