"""Compiled transport kernels on flat arrays: X-rays, charged particles, light and random streams."""
