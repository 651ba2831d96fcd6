"""Machine learning that does not depend on a detector: networks, trees, training and serialisation."""
