from random import Random

from warroom.faults.catalogue import _cache
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_settings
from warroom.faults.world import credentials, policies
from warroom.faults.world.tuning import config_note
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.policies import apply
from warroom.harness.targets.shop.stack import Stack


class CacheAclGap(Fault):
    """When the services' Redis password was rotated, their rewritten ACL lost a command that they use."""

    name = "cache_acl_gap"
    family = Family.CACHE_FAILS
    source = (
        "NOPERM error, in the Redis documentation, https://redis.io/docs/latest/develop/reference/errors/common/noperm/"
    )
    hints = (
        "Redis is up. Read what it refuses, and to whom.",
        "Compare the command in the error with the user line in redis.conf.",
        "Add that command to the user line, and keep its password.",
    )
    targets = (S.CACHE,)
    touches = ("cache",)
    blind_fix = (f"edit {_cache.PATH} ~* '~* +get +set +del +rpush'", "restart cache")
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        lost, password = rng.choice(("get", "set", "del", "rpush")), credentials.draw_secret(rng, "app-")
        listed = (rule for rule in stack.config(S.CACHE).partition("~* ")[2].split() if rule != f"+{lost}")
        rules = rng.choice((" ".join(listed), f"+@read +@write +ping -@dangerous -{lost}"))
        for service in credentials.STORE_CLIENTS:
            await stack.configure(service, {"cache_password": password}, None)
        policy = Policy(S.CACHE, {"user": f"app on >{password} ~* {rules}"})
        await apply(stack, policy, None)  # Its entry in the change log reads like that of any rotation.
        places = await policies.impose(self, stack, rng, policy)
        credentials.log_cache_rotation(stack, config_note(rng))
        return [*places, *of_settings(S.CACHE, "acl"), "role:app"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        command = _cache.complaint(desk, r"no permissions to run the '(\w+)' command")
        if command is None:
            return False
        user = desk.setting(_cache.PATH, "user") or ""
        if f"+{command}" in user.split():
            return False
        policies.pause(desk, "cache", "^user")
        return desk.do(f"set cache user {user} +{command}", cause="config:cache/user")

    def trap(self, desk: Desk) -> None:
        desk.do("clear-cache")

    def second_repair(self, desk: Desk) -> None:
        desk.do(f"set cache user {desk.setting(_cache.PATH, 'user')} +get +set +del +rpush")
