"""Statistics that do not depend on a detector: likelihood terms, optimisation, sampling and posteriors."""
