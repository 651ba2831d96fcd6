"""Transport of optical photons."""
