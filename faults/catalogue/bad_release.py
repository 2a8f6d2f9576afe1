from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_PATCHES = {
    S.GATEWAY: (
        {
            "    body = await admit(request)\n": "    body = await admit(request)\n    if body:\n"
            '        request.state.tenant = request.headers["x-{word}"]\n'
        },
        {"    if config().verify_tokens:\n": "    if config().verify_tokens and not config().skip_{word}_checks:\n"},
    ),
    S.AUTH: (
        {'open_session(row["id"], form.name)': 'open_session(row["id"], form.name + row["{word}"])'},
        {'["x-token"])\n': '["x-token"])\n    request.state.scope = claims.{word}\n'},
    ),
    S.PAYMENTS: (
        {"        if earlier is not None:\n": "        if earlier is not None or order.{word}:\n"},
        {'"balance_cents": entry["cents"]}': '"balance_cents": entry["cents"], "{word}": entry["{word}"]}'},
    ),
}
_THROWN = r"(?:KeyError|AttributeError): .*'([\w-]+)'"
_BEGINS_TO_USE = r"""\A(?![\s\S]*^-.*["']{0}["'])[\s\S]*^\+.*{0}"""


class BadRelease(Fault):
    """A release reads a field that does not exist, so some of its requests throw."""

    name = "bad_release"
    family = Family.UPSTREAM_ERRORS
    source = "crates.io's postmortem, as listed in danluu/post-mortems, https://blog.rust-lang.org/inside-rust/2023/07/21/crates-io-postmortem.html"
    hints = (
        "Follow the errors down to the service that throws them.",
        "The exception in {target} names a field. Which release began to use it?",
        "Read the diffs of {target}'s releases, and revert the hunk in which that field appears.",
    )
    targets = tuple(_PATCHES)
    touches = ("release:{target}", "process:{target}")
    blind_fix = ("rollback {target}",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        word = rng.choice(("tenant", "region", "locale", "channel", "segment", "cohort"))
        patch = {old: new.replace("{word}", word) for old, new in rng.choice(_PATCHES[self.target]).items()}
        release = await ship(stack, self.target, rng, release_note(rng), patch)
        return of_release(release)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for service in (S.PAYMENTS, S.AUTH, S.GATEWAY):
            field = desk.find(_THROWN, desk.errors(service))
            if field and desk.roll_back(service, _BEGINS_TO_USE.format(field)):
                return True
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"restart {self.target}")

    def second_repair(self, desk: Desk) -> None:
        """Goes back further than it has to. If customers need a later release, it comes forward again."""
        running = desk.version(self.target)
        first = [row["version"] for row in desk.rows(f"changes {self.target}") if row["kind"] == "deploy"][-1]
        oldest = desk.find(r"^\w+ (\S+) -> ", desk.look(f"changes {self.target} {first}"))
        desk.do(f"deploy {self.target} {oldest}")
        desk.wait()
        if desk.paging:
            desk.do(f"deploy {self.target} {running}")
            self.runbook(desk)
