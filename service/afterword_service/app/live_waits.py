"""Waiting for the live generation, though another may be promoted meanwhile."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from afterword_service.app.runtime import Runtime
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics
from afterword_streams.status import passed

LOOK_SECONDS = 0.5


async def in_live(runtime: Runtime, wait: Callable[[Log, Topics], Coroutine[Any, Any, None]]) -> None:
    """A promotion starts the wait again: the old generation's stages have stopped, and readers have left its store."""
    log, topics = await runtime.log(), await runtime.live_topics()
    waiting = asyncio.create_task(wait(log, topics))
    try:
        while True:
            done, _ = await asyncio.wait([waiting], timeout=LOOK_SECONDS)
            if done:
                waiting.result()
            if (live := await runtime.live_topics()) != topics:
                waiting.cancel()
                topics, waiting = live, asyncio.create_task(wait(log, live))
            elif done:
                return
    finally:
        waiting.cancel()


async def commands_passed(runtime: Runtime) -> None:
    """The commands so far, without what they pass on to accounts."""
    await in_live(runtime, lambda log, topics: passed(log, topics, "consolidate", topics.commands))
