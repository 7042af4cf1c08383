"""Waiting for the live generation, though another may be promoted meanwhile."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_streams.intake.formats.event import Event
from afterword_streams.log.barrier import settled
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics

LOOK_SECONDS = 0.5

Barrier = Callable[[Log, Topics], Coroutine[Any, Any, None]]
"""One of the waits of `log/barrier.py`."""


_NEED_EXTRACTION = ("turn", "edit", "close", "flush")


async def in_live(runtime: Runtime, barrier: Barrier) -> None:
    """A promotion starts the wait again: the old generation's stages have stopped, and readers have left its store."""
    log, topics = await runtime.log(), await runtime.live_topics()
    waiting = asyncio.create_task(barrier(log, topics))
    try:
        while True:
            done, _ = await asyncio.wait([waiting], timeout=LOOK_SECONDS)
            if done:
                waiting.result()
            if (live := await runtime.live_topics()) != topics:
                waiting.cancel()
                topics, waiting = live, asyncio.create_task(barrier(log, live))
            elif done:
                return
    finally:
        waiting.cancel()


async def caught_up(runtime: Runtime, barrier: Barrier, seconds: float | None = None) -> bool:
    """Whether the live generation passed it in time, which is the settings' `wait_seconds` unless it is given."""
    return await within(
        runtime.settings.wait_seconds if seconds is None else seconds, in_live(runtime, barrier)
    )


async def applied(runtime: Runtime, events: Sequence[Event]) -> bool:
    """Whether they took effect in time. Deletes and commands do so even while their tenant's windows wait."""
    named = (Event(each.tenant_id, each.user_id, memory_group=each.memory_group) for each in events)
    scopes = {each.scope for each in named if each.tenant_id and (each.user_id or each.memory_group)}
    tenants = {each.tenant_id for each in scopes}

    def is_held_or_anothers(tenant_id: str, cause: str | None) -> bool:
        return cause is not None or tenant_id not in tenants

    excused = None if any(each.type in _NEED_EXTRACTION for each in events) else is_held_or_anothers
    backfill = any(each.memory_backfill for each in events)
    return await caught_up(runtime, partial(settled, scopes=scopes, excused=excused, backfill=backfill))
