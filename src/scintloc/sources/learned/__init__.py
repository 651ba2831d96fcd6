"""Learned estimators for arrays, including the array paper's methods."""
