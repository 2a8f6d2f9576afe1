from random import Random

from warroom.faults.catalogue import _instances
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship, version_step
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_OLD_HEADERS = {S.AUTH: "x-token", S.PAYMENTS: "x-customer-id"}


class PartialRollout(Fault):
    """One instance missed the release that reads a renamed header, and the gateway now sends only the new name."""

    name = "partial_rollout"
    family = Family.UPSTREAM_ERRORS
    source = "Knight Capital's postmortem, as listed in danluu/post-mortems, https://dougseven.com/2014/04/17/knightmare-a-devops-cautionary-tale/"
    hints = (
        "Only some requests to {target} fail. What do they have in common?",
        "Compare the versions of {target}'s instances. It is the old one that throws.",
        "Deploy the newest version of {target} to every instance.",
    )
    targets = tuple(_OLD_HEADERS)
    touches = ("release:{target}", "process:{target}", "instances:{target}", "release:gateway", "process:gateway")
    blind_fix = ("scale {target} 1",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        missed = await _instances.one_of_several(stack, self.target, rng)
        old, new = _OLD_HEADERS[self.target], f"x-{rng.choice(('subject', 'principal', 'caller', 'identity'))}"
        left_behind = stack.releases[self.target].current
        read = f'request.headers["{old}"]'
        release = stack.releases[self.target].cut({read: f'request.headers.get("{new}") or {read}'}, version_step(rng))
        reached = [each for each in stack.instances[self.target] if each is not missed]
        await stack.deploy(release, release_note(rng), reached)
        renaming = await ship(stack, S.GATEWAY, rng, release_note(rng), {f'"{old}"': f'"{new}"'})
        return [f"instance:{missed.name}", *of_release(release), *of_release(left_behind), *of_release(renaming)]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for service in cls.targets:
            if desk.replicas(service) > 1 and "KeyError" in desk.errors(service):
                failing = [row for row in desk.rows(f"metrics {service}") if row["errors"] not in ("0", "-")]
                newest = desk.version(service)
                if failing and all(row["version"] != newest for row in failing):
                    return desk.do(f"deploy {service} {newest}", cause=f"instance:{failing[0]['instance']}")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"rollback {self.target}")

    def second_repair(self, desk: Desk) -> None:
        rows = desk.rows(f"metrics {self.target}")
        _instances.drain(desk, next(row["instance"] for row in rows if row["version"] != desk.version(self.target)))
