"""Search for a plate's sensor layout or a stack's spacing."""
