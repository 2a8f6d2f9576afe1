"""Damage to a user's application that stays until somebody repairs it."""

import re
import shlex
from abc import abstractmethod
from collections.abc import Iterator
from random import Random
from typing import Any, ClassVar

from warroom.faults.containers.survey import Survey
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.docker import engine
from warroom.harness.targets.compose.configs import MIN_MEMORY_MB, settings_of
from warroom.harness.targets.compose.target import ComposeTarget


class Lasting(Fault):
    family = Family.UPSTREAM_ERRORS
    source = ""
    targets = ()
    touches = ("service:{target}",)

    def __init__(self, target: Any, survey: Survey) -> None:
        super().__init__(target)
        self.survey = survey

    @classmethod
    @abstractmethod
    def victims(cls, survey: Survey) -> list[str]:
        """Returns the services of this application that the fault can be aimed at."""

    @abstractmethod
    async def inject(self, target: ComposeTarget, rng: Random) -> list[str]: ...  # type: ignore[override]

    def trap(self, desk: Desk) -> None:
        desk.do(f"rollback {desk.topology.entry.name}" if self.restart_cures else f"restart {self.target}")


def _revive_callers(desk: Desk, service: str) -> bool:
    """Restarts the callers of a service that is back, if they have not noticed that by themselves."""
    if desk.paging:
        desk.wait()
    for caller in desk.topology.services:
        if desk.paging and service in caller.calls:
            desk.do(f"restart {caller.name}")
    return True


class _Halted(Lasting):
    state: ClassVar[str]
    restart_cures = True

    @classmethod
    def victims(cls, survey: Survey) -> list[str]:
        return sorted({callee for _, callee in survey.vital_links}) or survey.services[:1]

    async def inject(self, target: ComposeTarget, rng: Random) -> list[str]:  # type: ignore[override]
        halt = engine.api().pause if self.state == "paused" else engine.api().kill
        instances = target.copy.instances(self.target)
        for each in instances:
            await engine.call(halt, each.id)
        return [f"instance:{name}" for name in (self.target, *(each.name for each in instances[1:]))]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for row in desk.rows("ps"):
            if row["state"].startswith(cls.state) and desk.alerting("ServiceDown", row["service"]):
                desk.do(f"restart {row['service']}", cause=f"instance:{row['service']}")
                return _revive_callers(desk, row["service"])
        return False


class Stopped(_Halted):
    """A dependency's containers were killed, and nothing started them again."""

    name, state = "stopped", "exited"
    hints = ("Which container does not run?", "Look at the state of {target}.", "Restart {target}.")


class Paused(_Halted):
    """A dependency's containers were paused. They accept connections and never answer, so their callers wait."""

    name = state = "paused"
    hints = ("Requests wait, and nothing crashes.", "Look at the state of {target}.", "Restart {target}.")


class _Misconfigured(Lasting):
    hints = ("What was changed?", "Look at the settings of {target}.", "Undo the newest change to {target}.")
    key_pattern: ClassVar[str]

    @abstractmethod
    def mistakes(self, target: ComposeTarget) -> Iterator[tuple[str, str]]:
        """Yields settings with a wrong value each. An application may shrug some of them off."""

    async def inject(self, target: ComposeTarget, rng: Random) -> list[str]:  # type: ignore[override]
        deployment = target.deployment
        mistakes = list(self.mistakes(target))
        rng.shuffle(mistakes)
        for key, value in mistakes:
            await deployment.set(self.target, key, value)
            if not (await target.tick()).clean:
                return [deployment.changes[-1].place]
            await deployment.roll_back(self.target)
            deployment.changes.clear()
        raise HarnessError(f"{self.name} does {self.target} no harm; choose another seed")

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for row in desk.rows("changes"):
            if re.fullmatch(cls.key_pattern, key := row["what"].partition(":")[0]):
                desk.do(f"rollback {row['service']}", cause=f"config:{row['service']}/{key}")
                return _revive_callers(desk, row["service"])
        return False


def _wrong_hosts(survey: Survey, service: str) -> Iterator[tuple[str, str]]:
    """Yields each variable that names a vital callee, with a host that cannot exist in its place."""
    spec = survey.project.services[service]
    variables = {key: value for key, value in settings_of(spec).items() if key in spec.get("environment", {})}
    for callee in (callee for caller, callee in survey.vital_links if caller == service):
        host = re.compile(rf"(?<![\w.-]){re.escape(callee)}(?![\w.-]|://|[^/\s]*@)")
        for key, value in variables.items():
            if host.search(value):
                yield key, host.sub(f"{callee}.staging.invalid", value, count=1)


class WrongAddress(_Misconfigured):
    """An environment variable was pointed at a host that does not exist."""

    name, key_pattern = "wrong_address", r"(?!command$|mem_limit$|networks$).*"

    @classmethod
    def victims(cls, survey: Survey) -> list[str]:
        return [service for service in survey.services if any(_wrong_hosts(survey, service))]

    def mistakes(self, target: ComposeTarget) -> Iterator[tuple[str, str]]:
        return _wrong_hosts(self.survey, self.target)


def _vital_services(survey: Survey) -> list[str]:
    return sorted({survey.services[0], *(service for link in survey.vital_links for service in link)})


class WrongCommand(_Misconfigured):
    """A service was deployed with a slip in its command."""

    name, key_pattern = "wrong_command", "command"

    @classmethod
    def victims(cls, survey: Survey) -> list[str]:
        return _vital_services(survey)

    def mistakes(self, target: ComposeTarget) -> Iterator[tuple[str, str]]:
        words = target.copy.instances(self.target)[0].facts["Config"]["Cmd"] or []
        for position, word in enumerate(words):
            if len(word) > 3 and target.copy.mask(word) == word:  # A secret with a slip in it would not be masked.
                slipped = word[0] + word[2] + word[1] + word[3:]
                if slipped != word:
                    yield "command", shlex.join([*words[:position], slipped, *words[position + 1 :]])
        if not words:
            yield "command", "--staging"


class MemoryTooTight(_Misconfigured):
    """A service was given a memory limit that it cannot live in."""

    name, key_pattern = "memory_too_tight", "mem_limit"

    @classmethod
    def victims(cls, survey: Survey) -> list[str]:
        return _vital_services(survey)

    def mistakes(self, target: ComposeTarget) -> Iterator[tuple[str, str]]:
        yield "mem_limit", f"{MIN_MEMORY_MB}m"


def _cuts(survey: Survey) -> dict[str, str]:
    """Maps each service that can be taken off the networks of a vital link to the networks that it keeps."""
    cuts = {}
    for link in survey.vital_links:
        of_caller, of_callee = (survey.project.services[name]["networks"].keys() for name in link)
        if of_callee <= of_caller:
            cuts[link[1]] = ""
        else:  # The callee's proxy would still reach it by its other networks.
            cuts[link[0]] = ",".join(name for name in of_caller if name not in of_callee)
    return cuts


class LinkCut(_Misconfigured):
    """A service was taken off the network on which it meets another."""

    name, key_pattern = "link_cut", "networks"

    @classmethod
    def victims(cls, survey: Survey) -> list[str]:
        return list(_cuts(survey))

    def mistakes(self, target: ComposeTarget) -> Iterator[tuple[str, str]]:
        yield "networks", _cuts(self.survey)[self.target]


LASTING: tuple[type[Lasting], ...] = (Stopped, Paused, WrongAddress, WrongCommand, MemoryTooTight, LinkCut)
