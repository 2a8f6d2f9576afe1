"""Finds the changes that people make by psql, in the server's log of the statements that they ran."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from warroom.harness.language.declarations import ActionType
from warroom.harness.target import HandChange, Result
from warroom.harness.targets.shop.by_hand.change import by_hand
from warroom.harness.targets.shop.database import ONCALL
from warroom.harness.targets.shop.handlers import sql_text
from warroom.harness.targets.shop.layout import ServiceName
from warroom.services.host.tail import Tail

_ENTRY = re.compile(rf"^\S+ \S+ \S+ \[(\d+)\] {ONCALL}@.*? (LOG|ERROR|STATEMENT):  (.*(?:\n\t.*)*)", re.MULTILINE)
_COMPLETED = re.compile(r"duration: \S+ ms  (?:statement|execute [^:]*): (.*)", re.DOTALL)
_TELLS_NOTHING = re.compile(r"syntax error|unterminated|permission denied|must be |current transaction is aborted")
_BEGIN = re.compile(r"(begin|start)\b")
_COMMIT = re.compile(r"(commit|end|prepare\s+transaction)\b(?!\s+prepared)")
_ROLLBACK = re.compile(r"(rollback|abort)\b(?!\s+prepared)")
_TO_SAVEPOINT = re.compile(r"rollback\b.*\bto\b", re.DOTALL)


@dataclass
class _Session:
    uncommitted: list[HandChange] = field(default_factory=list)
    in_transaction: bool = False
    aborted: bool = False
    error: str = ""


class PsqlLog:
    def __init__(self, server: ServiceName, path: Path) -> None:
        self.server, self._path = server, path
        self._tail = Tail(str(path))
        self._sessions: defaultdict[str, _Session] = defaultdict(_Session)

    def close(self) -> None:
        self._tail.close()

    def read(self) -> str:
        """Returns the lines that the log has gained. If it was removed, it goes on with the one that a restart made."""
        lines = self._tail.read()
        if self._tail.replaced:
            with contextlib.suppress(OSError):
                earlier, self._tail = self._tail, Tail(str(self._path))
                earlier.close()
        return lines.decode(errors="replace")

    def changes(self, lines: str) -> Iterator[HandChange]:
        """Takes the log's next lines. A change in a transaction is yielded at its commit, and else not at all."""
        for pid, level, logged in _ENTRY.findall(lines):
            session, text = self._sessions[pid], logged.replace("\n\t", "\n")
            if level == "ERROR":
                session.error = text
            elif level == "STATEMENT":
                yield from self._failed(session, text)
            elif completed := _COMPLETED.match(text):
                for statement, bare in sql_text.statements_in(completed[1]):
                    yield from self._completed(session, statement, bare)
            if session == _Session():
                del self._sessions[pid]

    def _change(self, statement: str, result: Result) -> HandChange:
        server = None if self.server is ServiceName.DB else self.server
        return by_hand(ActionType.RUN_SQL, result, query=statement, service=server)

    def _completed(self, session: _Session, statement: str, bare: str) -> Iterator[HandChange]:
        if _BEGIN.match(bare):
            session.in_transaction = True
        elif _TO_SAVEPOINT.match(bare):
            session.aborted = False
        elif _COMMIT.match(bare) or _ROLLBACK.match(bare):
            if _COMMIT.match(bare) and not session.aborted:
                yield from session.uncommitted
            session.uncommitted, session.in_transaction, session.aborted = [], False, False
        elif sql_text.may_change(bare):
            change = self._change(statement, Result("Ran it in psql.", changed=True))
            if session.in_transaction and not sql_text.outlives_failure(bare):
                session.uncommitted.append(change)
            else:
                yield change

    def _failed(self, session: _Session, text: str) -> Iterator[HandChange]:
        error, session.error, session.aborted = session.error, "", session.in_transaction
        writes = [bare for _, bare in sql_text.statements_in(text) if sql_text.may_change(bare)]
        if writes:
            told = not _TELLS_NOTHING.match(error)
            changed = told and any(map(sql_text.outlives_failure, writes))
            yield self._change(text, Result("", changed, error, tried=told and not changed))
