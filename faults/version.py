"""The catalogue's version, which can be read without loading the catalogue."""

CATALOGUE_VERSION = 2
"""This rises whenever a change to the faults, the stack or the grade could change a score."""
