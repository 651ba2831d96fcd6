"""Search for an array's mask or fins."""
