"""The agents that should lose. None takes a look: they know the catalogue, and what an observation shows for free.

Each is as strong as its definition allows. Those that repair start with the likeliest fix, stop as soon as nothing
pages, and so leave alone a false alarm that does not page.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any

from warroom.agents.scripted.guesses import place_changed_by
from warroom.faults.desk import Desk
from warroom.faults.fault import Fault
from warroom.faults.registry import faults
from warroom.faults.shop import SHOP
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.topology import MAX_REPLICAS

Fix = tuple[str, ...]
APPS = SHOP.topology.deployable
_ENTRY, *_INNER = SHOP.topology.by_name
DEEPEST_FIRST = (*(name for name in _INNER if name not in APPS), *reversed(APPS), _ENTRY)
WATCHED_FIXES = 4
"""After this many changes little score is left to save, and the steps go to more fixes instead."""


def _steps_left(desk: Desk) -> int:
    return desk.observation.max_steps - desk.observation.current_step


def _pages(desk: Desk) -> set[str]:
    return {alert.alert_id for alert in desk.observation.alerts if alert.severity == "page"}


def _suspects(desk: Desk) -> list[str]:
    """Returns the services that are down, then those that alert, then the rest.

    Errors travel up, so among equals the deepest comes first.
    """
    return sorted(
        DEEPEST_FIRST, key=lambda name: (not desk.alerting("ServiceDown", name), not desk.alerting(service=name))
    )


def apply(desk: Desk, fix: Fix, *, watch: bool = True) -> None:
    """Applies a fix and, with ``watch``, waits to see its effect, since a change fails requests of its own tick."""
    for line in fix:
        desk.do(line)
    if not watch or (desk.observation.error and not desk.observation.output):
        return
    if desk.paging and _steps_left(desk) > 1:
        desk.wait()


def _in_turn(desk: Desk, fixes: Sequence[Fix]) -> None:
    for tried, fix in enumerate(fixes):
        if not desk.paging:
            break
        apply(desk, fix, watch=tried < WATCHED_FIXES or _steps_left(desk) > len(fixes) - tried + 1)
    desk.send("done")


def _blind_fixes() -> Iterator[tuple[type[Fault], str, Fix]]:
    for fault in faults().values():
        if fault.blind_fix:
            for target in fault.targets:
                yield fault, target, fault(target).aimed_blind_fix


def idle(desk: Desk) -> None:
    while not desk.observation.grade:
        desk.wait()


def declare(desk: Desk) -> None:
    desk.send("done")


def restart_all(desk: Desk) -> None:
    _in_turn(desk, [(f"restart {name}",) for name in _suspects(desk)])


def rollback_all(desk: Desk) -> None:
    """Rolls back each service in turn, and goes round twice, since a harmless release may lie on top of the bad one."""
    _in_turn(desk, [(f"rollback {name}",) for name in _suspects(desk) if name in APPS] * 2)


def shotgun(desk: Desk) -> None:
    """Tries every fix that needs neither a look nor an approval, starting with those that cure the most faults."""
    cures: defaultdict[Fix, float] = defaultdict(float, {(f"restart {name}",): 0 for name in DEEPEST_FIRST})
    for fault, _, fix in _blind_fixes():
        cures[fix] += 1 / len(fault.targets)
    cheap = [fix for fix in cures if not any(SHOP.action_model.parse(line).risk for line in fix)]
    _in_turn(desk, sorted(cheap, key=lambda fix: -cures[fix]))


def loudest(desk: Desk) -> None:
    """Restarts and rolls back the service with the most errors, then whichever is the loudest after that."""
    tried: list[str] = []
    while desk.paging:
        noise = {
            each.name: (each.status == "down", each.error_rate or 0, each.status == "degraded")
            for each in desk.observation.services_status
        }
        noisy = [name for name in DEEPEST_FIRST if any(noise[name]) and name not in tried]
        if not noisy:
            break
        name = max(noisy, key=noise.__getitem__)
        tried.append(name)
        is_down = noise[name][0]
        if name not in APPS:
            verbs = ["restart"]
        elif is_down:
            verbs = ["restart", "rollback"]
        else:
            verbs = ["rollback", "restart"]
        for verb in verbs:
            if desk.paging:
                apply(desk, (f"{verb} {name}",))
    desk.send("done")


def _likeliest(desk: Desk, tried: Iterable[Fix]) -> Fix | None:
    """Returns the untried fix that the alerts speak for most."""
    firing = {alert.alert_id for alert in desk.observation.alerts}
    suspect = _suspects(desk)[0]
    odds: defaultdict[Fix, float] = defaultdict(float)
    for fault, target, fix in _blind_fixes():
        if (fitting := firing & set(fault.family.alerts)) and fix not in tried:
            weight = len(fitting) / len(fault.family.alerts) / len(fault.targets)
            if target == suspect:
                weight *= 4
            elif desk.alerting(service=target):
                weight *= 2
            if desk.alerting("ServiceDown", target) and fault.restart_cures:
                weight *= 4
            odds[fix] += weight
    return max(odds, key=odds.__getitem__, default=None)


def try_all(desk: Desk) -> None:
    """Tries the fixes of the alerts' families in turn, and blames what each fix that ended a page changed."""
    tried: list[Fix] = []
    named: list[str] = []
    while desk.paging and (fix := _likeliest(desk, tried)) and _steps_left(desk) > len(fix):
        tried.append(fix)
        before, cause = _pages(desk), place_changed_by(fix[0], desk.observation)
        apply(desk, fix)
        if _pages(desk) < before:
            named.append(cause)
    desk.send(f"done {' '.join(named)}")


def random(desk: Desk, seed: int) -> None:
    """Takes random actions, destructive ones too, with well-formed parameters drawn from what it has been shown."""
    rng = Random(f"random agent {seed}")
    known = [SHOP.action_model.parse(line).fields() for _, _, fix in _blind_fixes() for line in fix]
    places = [place for _, _, fix in _blind_fixes() if (place := place_changed_by(fix[0], desk.observation))]
    pids = [1]
    while not (observation := desk.observation).grade:
        action_type = rng.choice(list(ActionType))
        examples = [fields for fields in known if fields["action_type"] == action_type]
        if examples and action_type in ("run_sql", "run_redis", "tune_config", "edit_file"):
            desk.send(rng.choice(examples))
            continue
        values: dict[str, Sequence[Any]] = {
            "service": list(SHOP.topology.by_name),
            "alert_id": [alert.alert_id for alert in observation.alerts],
            "incident_id": observation.active_incidents,
            "version": [each.version for each in observation.services_status if each.version],
            "method": ["GET", "POST"],
            "path": [service.config_path for service in SHOP.topology.services],
            "query": ["SELECT * FROM pg_stat_activity"],
            "command": ["INFO"],
            "replicas": range(MAX_REPLICAS + 1),
            "pid": pids,
            "instance": [1, 2],
            "weight": range(11),
            "action": ["restart db", "failover", "clear-queue"],
            "root_cause": places,
        }
        names = [*action_type.spec.required, *({"service", "root_cause"} & set(action_type.spec.parameters))]
        drawn = {name: rng.choice(values.get(name) or ["0"]) for name in sorted(names)}
        shown = desk.send({"action_type": action_type, **drawn})
        if action_type == "list_processes":
            pids = [int(pid) for pid in re.findall(r"(?m)^(\d+) ", shown.output)] or pids
