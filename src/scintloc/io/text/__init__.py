"""Parsing of delimited text: its layout, its rows and its numbers."""
