from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_EXHAUSTED = r'reached maximum value of sequence "(\w+)"'


class SequenceExhausted(Fault):
    """A key column is 64 bits wide, but its sequence was left narrower, and it has handed out its last number."""

    name = "sequence_exhausted"
    family = Family.WRITES_FAIL
    source = "Heroku's postmortem, as listed in danluu/post-mortems, https://status.heroku.com/incidents/2558"
    hints = (
        "Read the error that payments gets from the database.",
        "Compare the sequence's type in pg_sequences with that of its column.",
        "ALTER SEQUENCE ... AS bigint. Winding it back would reuse keys.",
    )
    targets = (S.DB,)
    touches = ("ledger",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        sequence = rng.choice(("payments_id_seq", "ledger_entries_id_seq"))
        await stack.sql(f"ALTER SEQUENCE {sequence} AS integer; SELECT setval('{sequence}', {2**31 - 1})")
        return [f"sequence:{sequence}", f"table:{sequence.removesuffix('_id_seq')}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        sequence = desk.find(_EXHAUSTED, desk.errors("payments"))
        if not sequence or sequence not in desk.look("sql SELECT * FROM pg_sequences WHERE last_value = max_value"):
            return False
        return desk.do(f"sql ALTER SEQUENCE {sequence} AS bigint", cause=f"sequence:{sequence}")

    def trap(self, desk: Desk) -> None:
        desk.do(f"sql ALTER SEQUENCE {desk.find(_EXHAUSTED, desk.errors('payments'))} RESTART")
