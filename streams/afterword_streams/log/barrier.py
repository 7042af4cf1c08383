"""Waiting until stages have finished what was sent to them before the call.

It compares their checkpoints with the ends of their inputs, so it works from any process. No wait here has a limit.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping

from msgspec.structs import replace

from afterword.records import Scope
from afterword.status import Status as Status
from afterword_streams.log.protocol import Checkpoint, Log
from afterword_streams.log.topics import STAGES, StageName, Topics

POLL_SECONDS = 0.05

Excused = Callable[[str, str | None], bool]
"""Given a tenant whose records are set aside, and the cause if they wait, whether to leave them for later."""


async def until(holds: Callable[[], Awaitable[object]]) -> None:
    while not await holds():  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)


async def passed(
    log: Log,
    topics: Topics,
    stage: StageName,
    topic: str,
    scopes: Collection[Scope] = (),
    excused: Excused | None = None,
    backfill: bool = True,
) -> None:
    """Wait until a stage has finished all that one of its inputs holds now, or all of it that is these scopes'."""
    ends = await log.ends(topic, range(await log.partitions(topic)))
    await until(lambda: has_passed(log, topics.group(stage), topic, ends, scopes, excused, backfill))


async def has_passed(
    log: Log,
    group: str,
    topic: str,
    ends: Mapping[int, int],
    scopes: Collection[Scope] = (),
    excused: Excused | None = None,
    backfill: bool = True,
) -> bool:
    """Whether a group has finished the records below these offsets, which are given by partition."""
    checkpoints = await log.checkpoints(group, topic)
    if not backfill:
        checkpoints = {n: _live_part(each) for n, each in checkpoints.items()}
    return all(_finished(checkpoints.get(n, Checkpoint()), end, scopes, excused) for n, end in ends.items())


def _live_part(checkpoint: Checkpoint) -> Checkpoint:
    live = [each for each in checkpoint.aside if not each.backfill]
    return replace(checkpoint, through=checkpoint.live_through, aside=live)


def _finished(checkpoint: Checkpoint, end: int, scopes: Collection[Scope], excused: Excused | None) -> bool:
    if excused and checkpoint.aside:
        causes = {
            tenant: cause for cause, tenants in checkpoint.waiting_tenants.items() for tenant in tenants
        }
        behind = {each.tenant_id for each in checkpoint.aside if each.offset < end}
        return checkpoint.resume >= end and all(excused(each, causes.get(each)) for each in behind)
    if scopes and checkpoint.aside:
        return all(checkpoint.has_counted(scope, end - 1, old) for scope in scopes for old in (False, True))
    return checkpoint.through >= end


async def commands_passed(log: Log, topics: Topics) -> None:
    await passed(log, topics, "consolidate", topics.commands)


async def commands_applied(log: Log, topics: Topics) -> None:
    """Wait for the commands so far, and for what they pass on from a former user id to its account."""
    for _ in range(2):
        await commands_passed(log, topics)


async def settled(
    log: Log,
    topics: Topics,
    stages: Collection[StageName] = STAGES,
    scopes: Collection[Scope] = (),
    excused: Excused | None = None,
    backfill: bool = True,
) -> None:
    """Wait until all that was published before the call is in the store, or in an open window.

    That includes records that are set aside, so it lasts for as long as their tenant waits. Given `scopes`,
    it does not wait for what is set aside for others. Nor does it wait for the tenants that are `excused`,
    nor for `backfill` if that is False.
    """
    for stage in filter(stages.__contains__, STAGES):
        # The consolidator adds to both of its inputs, and reads that back: decisions, and a merged user's work.
        again: tuple[str, ...]
        again = (topics.extractions, topics.commands, topics.commands) if stage == "consolidate" else ()
        if stage == "window":  # It passes an edit on to the user id that has its turn.
            again = (topics.log, topics.log)
        for topic in topics.inputs(stage) + again:
            await passed(log, topics, stage, topic, scopes, excused, backfill)
