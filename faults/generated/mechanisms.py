"""The ways in which a generated defect can be wrong, by family."""

from typing import NamedTuple

from warroom.faults.families import Family
from warroom.faults.generated.mutations import SLIPS


class Mechanism(NamedTuple):
    family: Family
    summary: str
    races: tuple[str, ...] = ()
    """It shows only in these kinds of race."""


MECHANISMS = {name: Mechanism(Family.CODE, slip.__doc__ or "") for name, slip in SLIPS.items()} | {
    "double_charge_race": Mechanism(
        Family.RACE, "Two copies of one order both find no earlier payment.", ("a payment sent twice",)
    ),
    "double_refund_race": Mechanism(
        Family.RACE, "Two copies of one refund both find no earlier one.", ("a refund sent twice", "two refunds")
    ),
    "write_skew": Mechanism(
        Family.RACE, "Two refunds each fit in what is left, and together exceed the payment.", ("two refunds",)
    ),
    "stale_cache_fill": Mechanism(
        Family.RACE,
        "A reader caches a balance that a payment has made stale meanwhile.",
        ("a payment during a balance read", "a balance read during a payment"),
    ),
    "early_invalidation": Mechanism(
        Family.RACE,
        "The cached balance is dropped while a reader can still put the old sum back.",
        ("a balance read during a payment", "a balance read during a refund"),
    ),
    "lost_update": Mechanism(
        Family.RACE,
        "Two payments each write the cached balance, and one overwrites the other.",
        ("two payments", "a balance read during a payment"),
    ),
    "job_before_commit": Mechanism(
        Family.RACE,
        "The worker takes a job before its payment has committed, and drops it.",
        ("a worker's turn during a payment",),
    ),
    "one_currency": Mechanism(Family.GRAY, "Only what is paid in euros goes wrong."),
    "one_merchant": Mechanism(Family.GRAY, "Only one merchant's business goes wrong."),
    "unusual_sums": Mechanism(Family.GRAY, "Only very large or very small sums go wrong."),
    "rewriting_trigger": Mechanism(Family.HIDDEN_STATE, "A trigger alters rows as they are written."),
    "dropping_trigger": Mechanism(Family.HIDDEN_STATE, "A trigger discards rows, and the writer is told nothing."),
    "row_policy": Mechanism(Family.HIDDEN_STATE, "A row policy hides some rows from one service."),
    "column_default": Mechanism(Family.HIDDEN_STATE, "A column has the wrong default."),
    "shadow_table": Mechanism(Family.HIDDEN_STATE, "A role's search path finds a copy of a table before the real one."),
    "edited_terms": Mechanism(Family.HIDDEN_STATE, "A merchant's row no longer says what the handbook does."),
    "strict_index": Mechanism(Family.HIDDEN_STATE, "A unique index forbids what the handbook allows."),
    "marked_done_by_hand": Mechanism(Family.ENDED, "Work was stuck for a while, and someone marked it as done."),
    "purged_by_hand": Mechanism(Family.ENDED, "Webhooks were stuck for a while, and someone deleted them."),
    "charged_and_failed": Mechanism(Family.ENDED, "For a while, orders failed after their cards had been captured."),
    "limit_below_demand": Mechanism(Family.CONFIG, "A legal limit is below what today's customers need."),
    "pools_over_limit": Mechanism(Family.CONFIG, "A service needs more connections at once than its role may have."),
    "retried_refusals": Mechanism(Family.CONFIG, "Refusals are retried at once, which uses up the gateway's slots."),
    "early_capture": Mechanism(Family.CONFIG, "Cards are captured before an insert that a constraint may refuse."),
}
HELD_OUT = ("wrong_rounding", "incomplete_key", "wrong_account", "dropped_sign", "write_skew", "row_policy")
"""The ``test`` split has these mechanisms, with every defect in the held-out modules."""
