"""The names and paths on which the services and the harness agree."""

NOBODY = 65534
"""Under root, the servers run as this user and group."""

DATABASE = "shop"
QUEUE_KEY = "queue:settlements"
DEFERRED_KEY = "queue:deferred"
"""Settlements wait here for a scheduled job to move them to the queue."""

PROVIDER = "provider"
PAYOUT_PERIOD_S = 3600

TEST_CUSTOMERS = 20
"""People and load generators use the customers ``test-1`` to ``test-20``, which the stack's own traffic never does."""
TEST_PASSWORD = "test-password"
DIRECT_HEADER = "x-direct"
"""The edge sets this on a request that did not come through the CDN, and so has no X-Forwarded-For."""

# These are relative to the stack's folder.
CLOCK_FILE = "run/clock"
ENDPOINTS_FILE = "run/endpoints.json"
JOBS_FILE = "run/jobs.json"
INIT_SOCKET = "run/links/init"
UNITS_FOLDER = "run/units"
"""A container that starts while no harness is there finds its programs here."""


def job_key(name: str) -> str:
    """Returns the Redis key that holds the number of the period in which a job last ran."""
    return f"job:{name}"
