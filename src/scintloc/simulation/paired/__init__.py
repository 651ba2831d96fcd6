"""The same exposures or tracks in both engines, for `validate`."""
