"""A defect as a fault, with its story, its hints, its ticket and its runbook."""

import difflib
import re
from collections.abc import Sequence
from functools import cache
from random import Random
from typing import ClassVar

from warroom.faults.desk import Desk
from warroom.faults.fault import Fault
from warroom.faults.generated import aftermath
from warroom.faults.generated.changes import Change
from warroom.faults.generated.defect import HELD_OUT_MODULES, Defect, corpus
from warroom.faults.generated.mechanisms import HELD_OUT, MECHANISMS
from warroom.faults.places import Places
from warroom.faults.world.tuning import config_note
from warroom.harness.targets.shop.stack import Stack

RELEASES_BACK = 8
TICKETS = {
    "exposes": "A security researcher says that they got at something which was not theirs.",
    "cards": "A customer says that their card statement does not agree with what we told them.",
    "ledger": "Finance cannot close the day: some accounts do not hold what they expected.",
    "webhooks": "A merchant says that their own records do not agree with what their customers did.",
    "queue": "A customer says that an order from hours ago is still not final.",
    "transfers": "Someone says that money which we promised them has not arrived.",
    "balance": "A customer says that the balance in the app was wrong for a while.",
    "answers": "Support has had several complaints that the shop did not answer as its API guide says.",
}
"""A defect brings the first of these that fits what it was seen to do."""
_FIRST_HINTS = {
    "exposes": "Which releases changed how a request's owner is checked?",
    "cards": "Set each charge at the provider beside its order and that order's refunds.",
    "ledger": "Work out from the handbook what each payment, refund and payout should have booked, and compare.",
    "webhooks": "Set the provider's deliveries beside the payments, refunds and payouts.",
    "queue": "Look for payments that are neither settled nor in the queue.",
    "transfers": "Look for refunds and payouts that are pending, and set the provider's statement beside them.",
    "balance": "Set the cached balances beside the ledger, and think of requests that overlap.",
    "answers": "Read the warnings and errors, and try the same requests with probe.",
}


class Generated(Fault):
    """A defect of the corpus."""

    defect: ClassVar[Defect]

    @classmethod
    def is_held_out(cls) -> bool:
        return is_held_out(cls.defect)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        """Does the damage of a defect that is not in the code. One that is comes with its service's releases."""
        defect = self.defect
        if defect.sql:
            await run_as_migration(stack, defect.sql)
        if defect.settings:
            await stack.configure(defect.service, defect.settings, config_note(rng))
        return list(defect.places)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        defect = cls.defect
        if defect.change:
            return desk.roll_back(defect.service, hunk_pattern(defect.change), RELEASES_BACK)
        if not defect.ended_by:
            desk.look(_EVIDENCE.get(defect.mechanism, f"changes {defect.service}"))
        desk.blamed.append(defect.places[0])
        return all(desk.do(line) for line in defect.undo)

    @classmethod
    def forestall(cls, desk: Desk) -> None:
        aftermath.close_refunds_made_by_hand(desk)

    @classmethod
    def put_right(cls, desk: Desk, told: Sequence[type[Fault]]) -> None:
        """Checks the ledger and the cards in any case, since two defects may do what neither does alone."""
        known = [part for fault in told if issubclass(fault, Generated) for part in fault.defect.findings.aftermath]
        aftermath.put_right(desk, ["ledger", "cards", *known])

    def trap(self, desk: Desk) -> None:
        """Rolls payments back to before its large releases, and so takes their features away."""
        oldest = [row["version"] for row in desk.rows("changes payments", table=0) if row["version"]][-1]
        desk.do(f"rollback payments {desk.find(r'^payments ([0-9.]+) ->', desk.look(f'changes payments {oldest}'))}")


_TRIGGERS = "sql SELECT tgrelid::regclass, tgname, prosrc FROM pg_trigger, pg_proc p WHERE p.oid = tgfoid"
_EVIDENCE = {
    "rewriting_trigger": _TRIGGERS,
    "dropping_trigger": _TRIGGERS,
    "row_policy": "sql SELECT tablename, policyname, roles, qual FROM pg_policies",
    "column_default": "sql SELECT adrelid::regclass, adnum, pg_get_expr(adbin, adrelid) FROM pg_attrdef",
    "shadow_table": "sql SELECT setrole::regrole, setconfig FROM pg_db_role_setting",
    "edited_terms": "sql SELECT * FROM merchants",
    "strict_index": "sql SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
    "pools_over_limit": "sql SELECT rolname, rolconnlimit FROM pg_roles WHERE rolcanlogin",
    "early_capture": "sql SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'c'",
}


async def run_as_migration(stack: Stack, sql: str) -> None:
    """Runs SQL that only the superuser may, such as a function's. What it makes belongs to the shop's owner."""
    await (await stack.database.admin()).execute(f"SET LOCAL search_path = public; {sql}")


def is_held_out(defect: Defect) -> bool:
    return defect.mechanism in HELD_OUT or defect.module in HELD_OUT_MODULES


def complaint_of(defect: Defect) -> str:
    """Returns the name of the ticket that a defect brings."""
    findings = defect.findings
    seen = {*findings.aftermath, *findings.held_up, *(["exposes"] if findings.exposes else [])}
    if findings.failing == ("balance",):
        seen.add("balance")
    return next((name for name in TICKETS if name in seen), "answers" if findings.failing else "transfers")


def hunk_pattern(change: Change) -> str:
    """Returns what only the hunk of this change matches: its longest added line, and its longest removed one."""
    lines = change.hunks[0].shown.splitlines()
    longest = (max((line for line in lines if line[0] == sign), key=len, default="") for sign in "+-")
    return r"\A" + "".join(rf"(?=(?s:.*)^{re.escape(line)}$)" for line in longest if line)


def _story(defect: Defect) -> str:
    """Says what was wrong, where, and what had to be put right."""
    parts = [MECHANISMS[defect.mechanism].summary]
    if defect.change and defect.meant:
        lines = list(difflib.ndiff(defect.meant.splitlines(), defect.change.after.splitlines()))
        right, wrong = (" ".join(line[1:].strip() for line in lines if line[0] == sign) for sign in "-+")
        slip = f"has `{wrong}` where `{right}` was meant" if wrong else f"lacks `{right}`"
        parts.append(f"A rewrite in {defect.change.file} of {defect.service} {slip}.")
    elif defect.change:
        parts.append(f"It came with a rewrite at line {defect.change.start + 1} of {defect.change.file}.")
    elif defect.ended_by:
        parts.append(f"It was ended by: {defect.ended_by}.")
    else:
        parts.append(f"It is undone by: {'; '.join(defect.undo)}.")
    if defect.findings.aftermath:
        parts.append(f"Once it has stopped, this is left to put right: {', '.join(defect.findings.aftermath)}.")
    return "\n\n".join(parts)


def _hints(defect: Defect) -> tuple[str, str, str]:
    if defect.change:
        where = f"One hunk of a large release of {defect.service} is wrong, in {defect.change.file}."
    elif defect.ended_by:
        where = "This cause ended hours ago. Compare the provider's oldest rows too."
    else:
        where = f"No release is behind this. Try: {_EVIDENCE.get(defect.mechanism, f'changes {defect.service}')}"
    story = " ".join(_story(defect).split()).replace("{", "{{").replace("}", "}}")
    return _FIRST_HINTS[complaint_of(defect)], where, story


def as_fault(defect: Defect) -> type[Generated]:
    declared = {
        "__doc__": _story(defect),
        "defect": defect,
        "name": defect.name,
        "family": MECHANISMS[defect.mechanism].family,
        "source": "",
        "hints": _hints(defect),
        "targets": (defect.service,),
        "touches": ("ledger", *(f"release:{service}" for service in ("gateway", "auth", "payments", "worker"))),
        "par": defect.findings.par,
        "ticket": TICKETS[complaint_of(defect)],
        "unsafe_until_repaired": defect.findings.exposes,
    }
    return type("Generated", (Generated,), declared)


@cache
def named(name: str) -> type[Generated] | None:
    """Returns the fault that stands for all the defects with one name in a grade, if there are any."""
    defect = next((each for each in corpus() if each.name == name), None)
    if defect is None:
        return None
    return type("Generated", (as_fault(defect),), {"__doc__": MECHANISMS[defect.mechanism].summary})
