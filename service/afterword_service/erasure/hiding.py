"""Keeping from every read what the ledger has taken back, whether or not a worker has removed it yet."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from afterword_core.entries import Entry
from afterword_service.app.waiting import log_deadline
from afterword_streams.ledger.topics import LogLedger

_PATIENCE_SECONDS = 1


class Hiding:
    def __init__(self, open_ledger: Callable[[], Awaitable[LogLedger]], cache_seconds: float) -> None:
        """With `cache_seconds`, it asks the log no more often, and goes by its last answer in an outage."""
        self._open, self._cache_seconds = open_ledger, cache_seconds
        self._asking: dict[frozenset[int], tuple[float, asyncio.Task[None]]] = {}
        self._answered: set[frozenset[int]] = set()

    async def close(self) -> None:
        for _, task in self._asking.values():
            task.cancel()
        await asyncio.gather(*(task for _, task in self._asking.values()), return_exceptions=True)

    async def __call__(self, entries: Sequence[Entry]) -> list[Entry]:
        if not entries:
            return []
        ledger, scopes = await self._open(), {each.scope for each in entries}
        if self._cache_seconds:
            await self._lately(frozenset(await ledger.partitions_of(scopes)), lambda: ledger.refresh(scopes))
        else:
            await ledger.refresh(scopes)
        if not any(map(ledger.concerns, scopes)):
            return list(entries)
        return list(filter(None, map(ledger.visible, entries)))

    async def _lately(self, partitions: frozenset[int], refresh: Callable[[], Awaitable[None]]) -> None:
        async def ask() -> None:
            async with log_deadline():
                await refresh()
            self._answered.add(partitions)

        asked_at, task = self._asking.get(partitions, (0.0, None))
        is_due = partitions not in self._answered or time.monotonic() - asked_at >= self._cache_seconds
        if task is None or (task.done() and is_due):
            asked_at, task = self._asking[partitions] = time.monotonic(), asyncio.create_task(ask())
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        if partitions not in self._answered:
            await asyncio.shield(task)
        elif not task.done():
            await asyncio.wait([task], timeout=asked_at + _PATIENCE_SECONDS - time.monotonic())
