"""Faults for any compose application: on a container, or on the link between two services."""
