"""Lets a person watch an agent's episode. The answer comes only with the grade."""

import secrets
from typing import Any

from warroom.env_api.drills.debrief import debrief, frames, harm
from warroom.env_api.drills.rooms import Rooms
from warroom.env_api.hosting.sessions import Sessions
from warroom.harness.errors import Refused
from warroom.harness.records.history import History

MAX_KEPT = 64


class Watching:
    def __init__(self, sessions: Sessions, rooms: Rooms) -> None:
        self._sessions, self._rooms = sessions, rooms
        self._known: dict[str, History] = {}
        """Histories stay for a while after their end, or a watcher would miss the grade of an agent that resets."""

    def _running(self) -> list[History]:
        """Returns the running episodes, except drills, which are for those who have their link."""
        return [each.history for each in self._sessions.all if each.running and not self._rooms.holds(each)]

    def episodes(self) -> list[dict[str, Any]]:
        listed = []
        for history in sorted(self._running(), key=lambda each: each.started_at)[-MAX_KEPT:]:
            name = next((name for name, each in self._known.items() if each is history), secrets.token_hex(8))
            self._known[name] = self._known.pop(name, history)
            steps, limit = len(history.steps), history.rules.max_steps
            listed.append({"id": name, "started_at": history.started_at, "steps": steps, "limit": limit})
        self._known = dict(list(self._known.items())[-MAX_KEPT:])
        return listed

    def view(self, name: str, since: int) -> dict[str, Any]:
        if (history := self._known.get(name)) is None:
            raise Refused("that episode is no longer here to watch")
        return {
            "frames": frames(history, since),
            "harm": harm(history),
            "live": history.rules.live,
            "running": any(each is history for each in self._running()),
            "debrief": debrief(history, self._sessions.application).model_dump() if history.grade else None,
        }
