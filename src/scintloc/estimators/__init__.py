"""The interface that every estimator implements, and the registry of estimators."""
