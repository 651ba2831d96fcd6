"""From lists of hits to events and exposures."""
