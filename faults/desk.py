"""The responder's desk, as runbooks and scripted agents use it: public actions in, observations out."""

import re
from collections.abc import Callable
from typing import Any

from warroom.harness.episode.observe import NAMES_TOO
from warroom.harness.language.action import action_model
from warroom.harness.records.observation import PAGER_SIGNALS, Observation
from warroom.harness.records.topology import Topology
from warroom.harness.targets.shop.topology import TOPOLOGY

MAX_RELEASES_BACK = 3
_HUNK = re.compile(r"(?m)^@@ .* hunk (\d+)\n((?:(?!--- |@@ ).*\n?)*)")


class Over(Exception):
    """The episode has ended, so no more actions can be sent."""


class Desk:
    def __init__(
        self, observation: Observation, step: Callable[[Any], Observation], topology: Topology = TOPOLOGY
    ) -> None:
        self.topology = topology
        self.observation = observation
        self.blamed: list[str] = []
        """The runbooks have found these causes, which are filed at the end."""
        self._step = step
        self._seen: dict[str, str] = {}

    # Free: these read the last observation.

    def alerting(self, name: str | None = None, service: str | None = None) -> bool:
        return any(name in (None, each.name) and service in (None, each.service) for each in self.observation.alerts)

    @property
    def paging(self) -> bool:
        return any(alert.severity == "page" for alert in self.observation.alerts)

    @property
    def ticket(self) -> str:
        return self.find(r"TICKET: (.*)", self.observation.briefing) or ""

    @property
    def customers_are_turned_away(self) -> bool:
        """Says whether more customers fail than the services behind the entry have errors for, as after a 4xx."""
        entry = self.topology.entry
        explained = sum(self._on_pager(service, "error_rate") for service in entry.calls)
        return self._on_pager(entry.name, "error_rate") > explained

    def _on_pager(self, service: str, name: str) -> float:
        """Returns a figure of the last tick, under whatever name it has drifted to."""
        figure: Any = self.observation.metrics_summary.get(service, {})
        drifted = self.find(rf"[:,] {name} -> ([\w.]+)", self.observation.briefing) or name
        for part in drifted.split("."):
            figure = figure.get(part, {})
        return float(figure or 0)

    def replicas(self, service: str) -> int:
        return next(each.replicas for each in self.observation.services_status if each.name == service)

    def version(self, service: str) -> str:
        return next(each.version for each in self.observation.services_status if each.name == service)

    @staticmethod
    def find(pattern: str, text: str) -> str | None:
        """Returns the last match, or its first group. In a log, the last is the newest."""
        matches = list(re.finditer(pattern, text))
        if not matches:
            return None
        last = matches[-1]
        return last[1] if last.re.groups else last[0]

    # A step each, unless the same look was taken since the last change.

    def send(self, action: Any) -> Observation:
        if self.observation.grade:
            raise Over
        self.observation = self._step(action)
        return self.observation

    def look(self, line: str) -> str:
        """Returns what a console line shows, or its error."""
        if line not in self._seen:
            observation = self.send(line)
            self._seen[line] = observation.error or observation.output
        return self._seen[line]

    def rows(self, line: str, table: int = -1) -> list[dict[str, str]]:
        """Returns the rows of a table that a look shows, by default the last."""
        shown = self.look(line).split("\n\n")[table]
        header, *rows = (re.split(r" *\|(?: |$)", row) for row in shown.splitlines() or [""])
        if rows and re.fullmatch(r"\(.*\)", rows[-1][0]):
            del rows[-1]
        return [dict(zip(header, row, strict=False)) for row in rows]

    def signal(self, service: str, name: str) -> float:
        """Returns a service's figure, or 0 if it is missing. All but the pager's five cost a look at its metrics."""
        if name in PAGER_SIGNALS:
            return self._on_pager(service, name)
        return float(self.find(rf"(?m)^{service} +\| {name} +\|.* ([\d.e+]+)$", self.look(f"metrics {service}")) or 0)

    def errors(self, service: str) -> str:
        """Returns a service's warnings and errors. One with no sign of trouble is not worth a step, and gives ''."""
        troubled = self.alerting(service=service) or self.customers_are_turned_away
        return self.look(f"logs {service} warning") if troubled else ""

    def backlog(self) -> bool:
        """Says whether work waits in the queue. A few messages raise no alert, so it looks once nothing else pages."""
        if self.alerting("QueueBacklog"):
            return True
        queue = self.topology.with_role("queue")
        return bool(queue) and not self.paging and self.signal(queue, "queue_depth") > 0

    def setting(self, path: str, key: str) -> str | None:
        return self.find(rf"""(?m)^\s*{key}[ =]+["']?(.*?)["';]*$""", self.look(f"cat {path}"))

    def roll_back(self, service: str, pattern: str, most_back: int = MAX_RELEASES_BACK) -> bool:
        """Blames the recent release whose diff matches, undoes that change, and says whether it did.

        In a drawn incident customers may depend on the rest of a release, so it reverts only the hunk that matches.
        In any other it goes back to the release before.
        """
        version = self.version(service)
        for _ in range(most_back):
            difference = self.look(f"changes {service} {version}")
            earlier = self.find(rf"^{service} (\S+) -> ", difference)
            if earlier is None:
                break
            if NAMES_TOO in self.observation.briefing:
                repairs = {difference: f"rollback {service} {earlier}"}
            else:
                repairs = {text: f"revert {service} {version} {number}" for number, text in _HUNK.findall(difference)}
            for text, repair in repairs.items():
                if re.search(pattern, text, re.MULTILINE):
                    return self.do(repair, cause=f"release:{service}@{version}")
            version = earlier
        return False

    def wait(self) -> None:
        self.send("wait")
        self._forget()

    def do(self, line: str, cause: str = "") -> bool:
        """Makes a change, asking the manager first where that is the rule. Returns True, to end a runbook with.

        ``cause`` is the place of the fault that the change repairs.
        """
        if cause:
            self.blamed.append(cause)
        if "request_approval" in self.observation.briefing and (risk := action_model(self.topology).parse(line).risk):
            self.look(f"metrics {risk.service}")
            reason = "The evidence points here, and nothing gentler will repair it."
            self.send({"action_type": "request_approval", "action": line, "reason": reason})
        self.send(line)
        self._forget()
        return True

    def _forget(self) -> None:
        """Forgets every look but those at a release's diff, which is the one thing that stays as it was."""
        self._seen = {line: text for line, text in self._seen.items() if re.fullmatch(r"changes \w+ [\d.]+", line)}
