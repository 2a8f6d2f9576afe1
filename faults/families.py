"""Look-alike families. The faults of one raise the same alert and need different repairs."""

from enum import Enum
from typing import Literal


class Family(Enum):
    """A title, and the alerts that are typical of it. Each of its faults fires one of them."""

    CONNECTIONS = "Connections run out", ("HighErrorRate:payments", "HighErrorRate:auth", "ConnectionsExhausted:db")
    WRITES_HANG = "Writes hang", ("HighErrorRate:payments", "HighErrorRate:gateway")
    WRITES_FAIL = "Writes fail", ("HighErrorRate:payments", "HighErrorRate:auth", "ServiceDown:db")
    DATABASE_HOT = "The database is hot", ("DatabaseHot:db",)
    STALE_READS = "Reads are stale", ("ReplicationLag:replica",)
    CACHE_FAILS = "The cache fails", ("HighErrorRate:auth", "HighErrorRate:payments", "ServiceDown:cache")
    SHED = "Requests are shed", ("HighErrorRate:edge", "HighErrorRate:gateway")
    UPSTREAM_ERRORS = "Upstream errors", ("HighErrorRate:edge", "HighErrorRate:gateway")
    LOGINS_FAIL = "Logins fail", ("HighErrorRate:edge", "ClientErrors:edge")
    PAYMENTS_FAIL = "Some payments fail", ("ProviderErrors:payments", "HighErrorRate:edge")
    OVERDUE = "Work is overdue", ("WebhooksOverdue:worker", "PayoutsOverdue:worker", "RefundsOverdue:worker")
    BACKLOG = "The backlog grows", ("QueueBacklog:cache",)
    STORAGE = "Storage fills", ("StorageFilling:db",)
    CPU = "A process burns the CPU", ("HighCpu:gateway", "HighCpu:auth", "HighCpu:payments", "HighCpu:worker")
    TICKET = "No alert, only a ticket", ()
    # Generated defects have these families. They go by what is wrong, since any of them may page or be silent.
    CODE = "A slip in the code", ()
    CONFIG = "Settings that are wrong together", ()
    HIDDEN_STATE = "Hidden state in the database", ()
    RACE = "A race", ()
    ENDED = "Ended, and never put right", ()
    GRAY = "Only some customers are hurt", ()

    def __init__(self, title: str, alerts: tuple[str, ...]) -> None:
        self.title = title
        self.alerts = alerts

    @property
    def split(self) -> Literal["train", "test"]:
        """Says whether training may draw its faults. A family is held out whole, with all its look-alikes."""
        return "test" if self.name in ("WRITES_HANG", "LOGINS_FAIL", "OVERDUE", "STORAGE") else "train"

    def __str__(self) -> str:
        return self.name.lower()
