"""One module per file format. Each registers itself."""
