from random import Random

import orjson

from warroom.faults.catalogue import _cache
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, version_step
from warroom.harness.targets.shop.customers import OPENING_CENTS
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.db.template import CUSTOMERS

_PREFIXES = {S.AUTH: "session:", S.PAYMENTS: "balance:"}
_PATCHES = {
    S.AUTH: {
        '{"customer_id": customer_id, "name": name}': "[customer_id, name]",
        'orjson.loads(session)["customer_id"]': "orjson.loads(session)[0]",
    },
    S.PAYMENTS: {
        "orjson.loads(cached)": 'dict(zip(("cents", "at"), orjson.loads(cached)))',
        "orjson.dumps(entry)": "orjson.dumps(list(entry.values()))",
    },
}


class CacheFormatMismatch(Fault):
    """A release that cached values in a new form was rolled back. Its values stayed, and the old code throws on them.

    Redis also holds payments that wait to be settled, and a flush loses them.
    """

    name = "cache_format_mismatch"
    family = Family.CACHE_FAILS
    source = "Upgrading Ruby on Rails, on a new cache serialization format, https://guides.rubyonrails.org/upgrading_ruby_on_rails.html"
    hints = (
        "{target} was rolled back, and still throws. What outlives a rollback?",
        "Read the values that {target} keeps in Redis, and the diff of the release that was withdrawn.",
        "Clear only the prefix that {target} caches under.",
    )
    targets = tuple(_PATCHES)
    touches = ("cache", "queue", "release:{target}")
    blind_fix = ("clear-cache session:", "clear-cache balance:")
    can_be_buried = False

    async def set_scene(self, stack: Stack, rng: Random) -> None:
        await _cache.defer_settlements(stack)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        releases = stack.releases[self.target]
        running = releases.current
        withdrawn = releases.cut(_PATCHES[self.target], version_step(rng))
        stack.record_deploy(withdrawn, release_note(rng))
        stack.record_deploy(running, "Roll back")
        prefix = stack.cache_namespace + _PREFIXES[self.target]
        pairs: list[str | bytes] = []
        for number in range(1, CUSTOMERS + 1):
            session = orjson.dumps([number, f"customer-{number}"])
            balance = orjson.dumps([OPENING_CENTS, stack.now_s - 3600])
            pairs += (f"{prefix}{number}", session if self.target is S.AUTH else balance)
        await stack.redis("MSET", *pairs)
        return [f"key:{prefix}", *of_release(withdrawn)]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for service, kind in _PREFIXES.items():
            if "TypeError: list indices" in desk.errors(service):
                prefix = _cache.prefix_of(desk, kind)
                values = desk.look(f"redis MGET {' '.join(f'{prefix}{number}' for number in range(1, 9))}")
                if desk.find(r"(?m)^\[", values):
                    return desk.do(f"clear-cache {prefix}", cause=f"key:{prefix}")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"rollback {self.target}")
