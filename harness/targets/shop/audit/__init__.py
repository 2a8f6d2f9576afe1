"""Compares the shop before the incident, at the page and at the end."""
