"""Plays many episodes, and reports their results."""
