"""The stack before the incident and at the page, and which cause changed what between the two."""

import contextlib
from collections.abc import AsyncIterator, Hashable

from warroom.harness.targets.shop.audit import books, reconciliation, snapshot
from warroom.harness.targets.shop.audit.facts import State, differing
from warroom.harness.targets.shop.audit.snapshot import DatabaseSnapshot, Snapshot
from warroom.harness.targets.shop.dues import Row
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class Baseline:
    healthy: Snapshot
    """The stack stood like this just before the first fault."""
    at_page: Snapshot

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._latest: Snapshot | None = None
        self._cause = ""
        self.stranded_by_fault = False
        self.damage: dict[Hashable, str] = {}
        """Each thing that a fault changed is mapped to its cause."""

    @property
    def latest(self) -> Snapshot:
        assert self._latest
        return self._latest

    async def injecting(self, cause: str) -> None:
        """Notes that whatever changes from now until the next call, or the page, is the work of this cause."""
        await self._look()
        self._cause = cause

    async def page(self) -> None:
        """Notes that whatever changes from now on is the work of the services or of the responder."""
        self.at_page = await self._look()
        self.stranded_by_fault = bool(self.at_page.stranded())

    @contextlib.asynccontextmanager
    async def adding(self, cause: str) -> AsyncIterator[None]:
        """Counts what the body does to the stack as if it had been so at the page."""
        before = await snapshot.take(self._stack, self.at_page)
        yield
        after = await snapshot.take(self._stack, before)
        self._blame(cause, before, after)
        self.at_page = self.at_page.moved(before, after)
        self.stranded_by_fault |= bool(after.stranded() - before.stranded())

    async def _look(self) -> Snapshot:
        earlier = self._latest
        self._latest = await snapshot.take(self._stack, earlier)
        if earlier is None:
            self.healthy = self._latest
        else:
            self._blame(self._cause, earlier, self._latest)
        return self._latest

    def _blame(self, cause: str, before: Snapshot, after: Snapshot) -> None:
        self.damage |= dict.fromkeys(differing(self.state_of(before), self.state_of(after)), cause)

    def state_of(self, taken: Snapshot) -> State:
        stores = taken.cache.facts.state | self.database_state(taken.database)
        return taken.machine.state | taken.activity | stores | self.cards_state(taken.database, taken.statement)

    def cards_state(self, taken: DatabaseSnapshot, statement: list[Row]) -> State:
        """Returns how far the cards are from their orders, as one balance."""
        errors = reconciliation.cards(taken.books, statement, {}).errors
        return {("balance", "cards"): sum(map(abs, errors.values()))}

    def database_state(self, taken: DatabaseSnapshot) -> State:
        return taken.facts.state | books.state(self.healthy.database.books, taken.books)

    async def read_database(self, server: S = S.DB) -> DatabaseSnapshot:
        """Raises Unreadable if it cannot be read."""
        return await snapshot.read_database(self._stack, self.at_page.database.books, server)
