"""Plays an incident on any target: the steps, the hold, oversight and drift."""
