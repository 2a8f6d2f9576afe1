"""The names and paths on which the services and the harness agree."""

NOBODY = 65534
"""Under root, the servers run as this user and group."""

DATABASE = "shop"
QUEUE_KEY = "queue:settlements"
DEFERRED_KEY = "queue:deferred"
"""Settlements wait here for a scheduled job to move them to the queue."""

# These are relative to the stack's folder.
CLOCK_FILE = "run/clock"
ENDPOINTS_FILE = "run/endpoints.json"
JOBS_FILE = "run/jobs.json"
