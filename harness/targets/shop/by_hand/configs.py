"""Finds the edits that people make to the config files."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator

from warroom.harness.errors import Refused
from warroom.harness.language.declarations import ActionType
from warroom.harness.runtimes.folders import wipe
from warroom.harness.target import HandChange, Result
from warroom.harness.targets.shop.by_hand.change import by_hand
from warroom.harness.targets.shop.layout import CONFIGS, POSTGRES, effect_of_edit
from warroom.harness.targets.shop.settings import MAX_CONFIG_CHARS, check_config
from warroom.harness.targets.shop.stack import Stack

SAVED_AFTER_S = 0.1
"""A file that was written more lately than this may be half saved."""

logger = logging.getLogger(__name__)


def replacement(before: str, after: str) -> tuple[str, str]:
    """Returns the fewest whole lines that stand once in the text before, and what replaces them in the text after."""
    old, new = before.splitlines(True), after.splitlines(True)
    shortest = min(len(old), len(new))
    head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - head) if old[-1 - n] != new[-1 - n]), shortest - head)
    while True:
        text = "".join(old[head : len(old) - tail])
        if (text.strip() and before.count(text) == 1) or not (head or tail):
            return text, "".join(new[head : len(new) - tail])
        head, tail = (head - 1, tail) if head else (0, tail - 1)


def _checked(path: str, text: str) -> str:
    if not text.strip():
        raise Refused("the file was emptied or removed")
    check_config(CONFIGS[path], text)
    return text


class ConfigWatch:
    def __init__(self, stack: Stack, found: Callable[[HandChange], None]) -> None:
        self._stack, self._found = stack, found
        self._excused: set[str] = set()

    @contextlib.contextmanager
    def excusing(self, paths: Iterable[str]) -> Iterator[None]:
        """Takes what happens to these files meanwhile as the stack's own doing."""
        if excused := set(paths):
            self.scan()
        self._excused |= excused
        try:
            yield
        finally:
            self._excused -= excused
            for path in excused:
                with contextlib.suppress(Refused):  # The next scan undoes it.
                    self._stack.files.last_written[path] = _checked(path, self._read(path))

    def scan(self) -> bool:
        """Reports each edit, and undoes one that ``edit_file`` would refuse. Returns False if one is being saved."""
        files, saved = self._stack.files, True
        for path in CONFIGS.keys() - self._excused:
            if (text := self._read(path)) != files.last_written[path]:
                if 0 <= time.time() - self._written_at_s(path) < SAVED_AFTER_S:
                    saved = False
                else:
                    self._take(path, files.last_written[path], text)
        return saved

    def _read(self, path: str) -> str:
        """Returns a file's text, or nothing if no plain file is there."""
        with contextlib.suppress(OSError, Refused):
            if (real := self._stack.files.path(path)).is_file():
                with real.open(encoding="utf-8", errors="replace") as file:
                    return file.read(MAX_CONFIG_CHARS + 2)
        return ""

    def _written_at_s(self, path: str) -> float:
        """Looks at the folder too, since an editor may move the file away before it writes the new one."""
        real = self._stack.runtime.root / path.lstrip("/")
        return max((each.stat().st_mtime for each in (real, real.parent) if each.exists()), default=0)

    def _take(self, path: str, before: str, text: str) -> None:
        stack, service, after = self._stack, CONFIGS[path], text.removeprefix("\ufeff")
        try:
            _checked(path, after)
        except Refused as refusal:
            result = Result("", error=f"the edit to {path} was undone: {refusal}")
            logger.warning("warroom: %s", result.error)
            wipe(stack.runtime.root / path.lstrip("/"))
            stack.files.write(path, before)
        else:
            result = Result(f"Edited {path}. {effect_of_edit(service)}", changed=True)
            stack.record_config(service, before, after, "edited by hand")
            stack.files.last_written[path] = after
            if after != text:
                stack.files.write(path, after)
            if service in POSTGRES:  # A reload by hand reads this file.
                stack.drivers[service].write_full_config()
        if after != before:
            old, new = replacement(before, after)
            self._found(by_hand(ActionType.EDIT_FILE, result, path=path, old=old, new=new))
