"""Keeping from every read what the ledger has taken back, whether or not a worker has removed it yet."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence

from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_service.app.waiting import Lately, log_deadline
from afterword_streams.ledger.topics import LogLedger


class Hiding:
    def __init__(self, open_ledger: Callable[[], Awaitable[LogLedger]], cache_seconds: float) -> None:
        """With `cache_seconds`, it asks the log no more often, and goes by its last answer in an outage."""
        self._open, self._cache_seconds = open_ledger, cache_seconds
        self._refreshes: defaultdict[frozenset[int], Lately[None]] = defaultdict(Lately)
        """By the partitions of the ledger that they read."""

    async def close(self) -> None:
        for each in list(self._refreshes.values()):
            await each.close()

    async def __call__(self, entries: Sequence[Entry]) -> list[Entry]:
        if not entries:
            return []
        ledger = await self.ledger(scopes := {each.scope for each in entries})
        if not any(map(ledger.concerns, scopes)):
            return list(entries)
        return list(filter(None, map(ledger.visible, entries)))

    async def ledger(self, scopes: Collection[Scope]) -> LogLedger:
        """With the erasures, and these persons' edits and deletes, whose calls have returned."""
        ledger = await self._open()
        if self._cache_seconds:
            partitions = frozenset(await ledger.partitions_of(scopes))
            await self._refreshes[partitions].get(lambda: ledger.refresh(scopes), self._cache_seconds)
            # Being behind is no outage: something was taken back, and it may be among these.
            if ledger.is_behind(partitions):
                async with log_deadline():
                    await ledger.refresh(scopes)
        else:
            await ledger.refresh(scopes)
        return ledger
