"""The best accuracy that an array allows."""
