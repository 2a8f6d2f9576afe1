"""Breaks and heals a server's standing stack. It is also a Chaos Toolkit driver, with actions, probes and a control.

A number may come as text, which is how ``chaos run --var`` passes it.
"""

import math
import os
import time
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from warroom.agents import remote
from warroom.harness.errors import HarnessError, Refused

POLL_S = 0.5
FRESH_TICK_DEADLINE_S = 30
_OWNER = uuid4().hex
"""This token marks the faults that this process injects."""

__all__ = ["alert_is_firing", "heal", "inject", "is_healthy", "success_rate", "undo"]

Status = dict[str, Any]


def _call(method: str, path: str, url: str | None, body: dict[str, Any] | None = None) -> Status:
    port = os.environ.get("WARROOM_PORT") or os.environ.get("PORT") or 7860
    with remote.client(url or os.environ.get("WARROOM_URL") or f"127.0.0.1:{port}") as http:
        answer: Status = remote.call(http, method, path, json=body)
    return answer


def _await_status(url: str | None, wanted: Callable[[Status], bool], within_s: float) -> Status:
    """Returns the first status that is wanted, or the last one when the time is up."""
    deadline = time.monotonic() + within_s
    while not wanted(status := _call("GET", "/standing", url)) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    return status


def _fresh_status(url: str | None) -> Status:
    """Returns the status of a recent tick, waiting out a renewal of the stack or a slow tick."""
    status = _await_status(url, lambda each: not each["stale"], FRESH_TICK_DEADLINE_S)
    if status["stale"]:
        cause = "an episode holds its clock" if status["in_episode"] else "see the server's log"
        raise HarnessError(f"the standing stack played no tick in {FRESH_TICK_DEADLINE_S} s: {cause}")
    return status


def _seconds(name: str, given: float | str) -> float:
    try:
        seconds = float(given or 0)
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise Refused(f"{name} is {given!r}; it takes a number of seconds, 0 or more")
    return seconds


def inject(fault: str, url: str | None = None, seed: int | str | None = None, **aim: float | str | None) -> Status:
    """Action: breaks the standing stack with a fault of the catalogue, or with one on a container or a link.

    The latter takes ``service``, and may take ``caller``, ``duration_s`` and an amount such as ``delay_ms``.
    """
    given = {name: value for name, value in {"seed": seed, **aim}.items() if value not in ("", None)}
    return _call("POST", "/standing/inject", url, given | {"fault": fault, "owner": _OWNER})


def undo(url: str | None = None) -> Status:
    """Action: removes the faults that this process injected. Those of others stay, and so does a drill."""
    return _call("POST", "/standing/undo", url, {"owner": _OWNER})


def heal(url: str | None = None) -> Status:
    """Action: restores the standing stack, whoever is using it. Fails if the stack is not healthy afterwards."""
    status = _call("POST", "/standing/heal", url)
    if not status["healthy"]:
        firing = ", ".join(alert["alert_id"] for alert in status["alerts"]) or "none"
        raise HarnessError(f"the standing stack is still not healthy; alerts: {firing}")
    return status


def success_rate(url: str | None = None) -> float:
    """Probe: the share of customers' requests that got the right answer in the last tick."""
    status = _fresh_status(url)
    if status["success_rate"] is None:
        raise Refused("there is no success rate while a drill or an agent is using the standing stack")
    return float(status["success_rate"])


def is_healthy(url: str | None = None, within_s: float | str = 0) -> bool:
    """Probe: whether no customer is failing and nothing pages, now or within that time."""
    status = _await_status(url, lambda each: each["healthy"], _seconds("within_s", within_s))
    return bool((_fresh_status(url) if status["stale"] else status)["healthy"])


def alert_is_firing(name: str, url: str | None = None) -> bool:
    """Probe: whether an alert fires, named as ``HighErrorRate`` or ``HighErrorRate:payments``."""
    ids = _call("GET", "/standing/alerts", url)["alert_ids"]
    names = list(dict.fromkeys(each.partition(":")[0] for each in ids))
    if name not in names + ids:  # It would never fire, and a hypothesis on it could not fail.
        close = [each for each in ids if each.partition(":")[0] == name.partition(":")[0]]
        raise Refused(f"there is no alert {name!r}; choose from: {', '.join(close or names)}")
    return any(name in (alert["name"], alert["alert_id"]) for alert in _fresh_status(url)["alerts"])


def after_activity_control(context: dict[str, Any], state: dict[str, Any] | None = None) -> None:
    """Control: fails the experiment when an action fails. Chaos Toolkit alone would go on, and pass it."""
    from chaoslib.exceptions import InterruptExecution  # Only Chaos Toolkit calls this, and Warroom does not need it.

    if context.get("type") == "action" and state and state["status"] == "failed":
        raise InterruptExecution(f"the action {context['name']} failed, so the experiment shows nothing")
