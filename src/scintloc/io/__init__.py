"""Tables, acquisition files, provenance and stored formats."""
