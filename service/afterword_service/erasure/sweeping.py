"""Reads hide erased text. This takes it out of a reader's caches too, though nobody reads that user again."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from functools import partial

import structlog

from afterword.errors import AfterwordError
from afterword.records import Scope
from afterword_core.entries import Entry
from afterword_service.app.waiting import log_deadline
from afterword_sinks.embedders.embedders import BatchingEmbedder
from afterword_sinks.qdrant.shelves import Shelves
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.runtime.containment import describe

logger = structlog.get_logger()

SWEEP_SECONDS = 1

OpenLedger = Callable[[], Awaitable[LogLedger]]
Embedders = Callable[[], Sequence[BatchingEmbedder]]


@contextlib.asynccontextmanager
async def sweeping(shelves: Shelves, open_ledger: OpenLedger, embedders: Embedders) -> AsyncIterator[None]:
    task = asyncio.create_task(_keep_sweeping(shelves, open_ledger, embedders))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_sweeping(shelves: Shelves, open_ledger: OpenLedger, embedders: Embedders) -> None:
    erasures, failing = 0, False
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        try:
            if shelves.bytes or any(each.has_cached for each in embedders()):
                ledger = await open_ledger()
                try:
                    async with log_deadline():
                        await ledger.refresh(())
                finally:  # In an outage, the old ones are still dropped.
                    noted = ledger.erasures_noted
                    await shelves.sweep(noted, partial(_stands, ledger))
                    for each in embedders() if noted != erasures else ():
                        each.clear()
                    erasures = noted
                failing = False
        except (AfterwordError, OSError, sqlite3.Error) as error:
            if not failing:
                logger.warning("erased text may stay in the read cache", cause=describe(error))
            failing = True


def _stands(ledger: LogLedger, scope: Scope, entries: Iterable[Entry]) -> bool:
    return not ledger.concerns(scope) or all(map(ledger.is_whole, entries))
