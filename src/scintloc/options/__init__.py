"""The options of every command, each declared once with its type, default and help.

The command line, the Python keywords and their docstrings are all generated from these classes. These modules import
nothing heavy, so that `--help` is fast.
"""
