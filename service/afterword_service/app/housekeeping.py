"""Housekeeping of a running process: finishing erasures, auditing commands sent as events, and counting what waits."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator

import structlog

from afterword.errors import AfterwordError, Unavailable
from afterword_core import metrics
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.erasure.scrubbing import followed, scrub
from afterword_streams.status import read_generation, summarise

logger = structlog.get_logger()

POLL_SECONDS = 1
RETRY_SECONDS = 30
LEAST_REST_SECONDS, REST_PER_SCRUB = 5, 10
COLLECT_SECONDS = 600
COUNT_SECONDS = 10
_LAST_WAIT_SECONDS = 0.2
_PASSING = (AfterwordError, OSError, sqlite3.Error)


@contextlib.asynccontextmanager
async def housekeeping(runtime: Runtime, audit: Audit | None = None) -> AsyncIterator[None]:
    """Run the housekeeping during the block. With the embedded log, erased text has left the files when it ends."""
    audit = audit or Audit(runtime)
    tasks = [
        asyncio.create_task(_scrub_as_needed(runtime)),
        asyncio.create_task(_collect(audit)),
        asyncio.create_task(_count_waiting(runtime)),
    ]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    if runtime.embedded:
        try:
            await audit.collect()
            await scrub(runtime, _LAST_WAIT_SECONDS, only_if_due=True)
        except Unavailable as error:  # Such as a full disk. The work in the block is done all the same.
            logger.error("an erasure waits, and a later run finishes it", cause=str(error))


async def _scrub_as_needed(runtime: Runtime) -> None:
    """Edits, deletes and forgets may come all the time, so scrubbing for them alone takes only a small share of it."""
    now, rested_at = asyncio.get_running_loop().time, 0.0
    erasures = removals = 0
    while True:
        try:
            ledger = await followed(runtime)
            seen = ledger.erasures_noted, ledger.removals
            # An erasure reaches `commands` just after `erasures`, so let it arrive.
            await asyncio.sleep(POLL_SECONDS)
            if not runtime.embedded:  # Embedded, the scrub does it.
                await ledger.drop_erased_hashes()
            if seen[0] == erasures and (seen[1] == removals or now() < rested_at):
                continue
            began = now()
            if not (behind := await scrub(runtime, runtime.settings.wait_seconds, only_if_due=True)):
                rested_at = now() + max(LEAST_REST_SECONDS, REST_PER_SCRUB * (now() - began))
                erasures, removals = seen
                continue
            logger.warning("an erasure waits for generations", generations=behind)
        except _PASSING as error:
            logger.warning("an erasure waits", cause=str(error))
            await asyncio.sleep(RETRY_SECONDS)


async def _collect(audit: Audit) -> None:
    """Copy commands into the audit log before they expire from their topic. Reading the audit log does so too."""
    while True:
        await asyncio.sleep(COLLECT_SECONDS)
        try:
            await audit.collect()
        except _PASSING as error:
            logger.warning("the audit log waits", cause=str(error))


async def _count_waiting(runtime: Runtime) -> None:
    """Set the gauge of waiting turns from all stages' checkpoints. Counters would restart with each process."""
    while True:
        await asyncio.sleep(COUNT_SECONDS)
        with contextlib.suppress(*_PASSING):
            reading = await read_generation(await runtime.log(), await runtime.generations(), with_lag=False)
            metrics.WAITING_TURNS.set(summarise(reading).waiting)
