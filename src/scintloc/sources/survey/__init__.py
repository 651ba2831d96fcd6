"""The posterior of a source from exposures at several poses."""
