"""Locate a source from one exposure. A batch of exposures runs in one compiled kernel.

From the bottom up: `coordinates` maps the sampled parameters to a source, `density` evaluates the posterior, `scoring`
finds a mode, `nodes` chooses where to start, `sampler` is the kernel, and `estimator` is the Python interface.
"""
