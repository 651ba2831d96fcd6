"""Learned estimators for plates and stacks, including the plate paper's methods."""
