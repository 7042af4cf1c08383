"""Reads hide erased text. This takes it out of a reader's caches too, though nobody reads that user again."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial

from afterword.errors import AfterwordError
from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_service.app.waiting import LOG_SECONDS, within
from afterword_sinks.qdrant.shelves import Shelves
from afterword_streams.ledger.topics import LogLedger

SWEEP_SECONDS = 1


@contextlib.asynccontextmanager
async def sweeping(
    shelves: Shelves, open_ledger: Callable[[], Awaitable[LogLedger]], clear_vectors: Callable[[], None]
) -> AsyncIterator[None]:
    task = asyncio.create_task(_keep_sweeping(shelves, open_ledger, clear_vectors))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_sweeping(
    shelves: Shelves, open_ledger: Callable[[], Awaitable[LogLedger]], clear_vectors: Callable[[], None]
) -> None:
    erasures = 0
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        if not shelves.bytes:
            continue
        with contextlib.suppress(AfterwordError, OSError, sqlite3.Error):
            ledger = await open_ledger()
            await within(LOG_SECONDS, ledger.refresh(()))  # In an outage, the old ones are still dropped.
            await shelves.sweep(ledger.erasures_noted, partial(_stands, ledger))
            if erasures != (erasures := ledger.erasures_noted):
                clear_vectors()


def _stands(ledger: LogLedger, scope: Scope, entries: Iterable[Entry]) -> bool:
    return not ledger.concerns(scope) or all(map(ledger.is_whole, entries))
