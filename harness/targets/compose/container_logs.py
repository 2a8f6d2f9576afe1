"""Copies the containers' output into a folder of log files, masked, where a responder's looks read it."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from warroom.harness.targets.compose.containers import Container
from warroom.observability.logs import timestamp

_LEVELS = {
    "error": re.compile(r"(?i)error|exception|traceback|fatal|panic|\bcrit|\bemerg|\" 5\d\d\b"),
    "warning": re.compile(r"(?i)\bwarn"),
}


class ContainerLogs:
    def __init__(self, folder: Path, mask: Callable[[str], str]) -> None:
        self._folder, self._mask = folder, mask
        self._read_until: dict[str, datetime] = {}

    async def collect(self, container: Container) -> None:
        """Appends what the container has written since the last call. A line's level is guessed from its words."""
        last = self._read_until.get(container.id)
        lines = await container.log(last.timestamp() if last else 0)
        with (self._folder / f"{container.name}.log").open("a") as file:
            for time, text in lines:
                moment = datetime.fromisoformat(time)
                if last is None or moment > last:
                    level = next((name for name, words in _LEVELS.items() if words.search(text)), "info")
                    fields = {"@timestamp": timestamp(moment), "log.level": level, "message": self._mask(text)}
                    print(json.dumps(fields), file=file)
                    self._read_until[container.id] = max(moment, self._read_until.get(container.id, moment))
