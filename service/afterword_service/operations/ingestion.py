"""Sending files, edits and deletes from the command line, and running the embedded pipeline to their end."""

import asyncio
import contextlib
from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from afterword.times import to_datetime, wall_clock
from afterword_service.app.housekeeping import housekeeping
from afterword_service.app.live_waits import applied, in_live
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.progress import raise_if_stuck, run_until, waits_unless
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline
from afterword_service.erasure.scrubbing import scrub
from afterword_service.operations.publishing import Files, publish_files
from afterword_streams.intake.formats.event import Event
from afterword_streams.log.barrier import Excused, commands_passed, settled
from afterword_streams.runtime.context import OVER_BUDGET, PAUSED
from afterword_streams.status import Reading, Status, read_generation, summarise


async def ingest_files(runtime: Runtime, files: Files, pipeline: Pipeline | None = None) -> Status:
    """Returns the figures of this run alone. Their `waiting_on` is set if some of its own work is left."""
    files.check()
    pipeline = pipeline or Pipeline(runtime)
    await pipeline.prepare()
    log, publisher = await runtime.log(), await runtime.publisher()
    before = await read_generation(log, await runtime.generations())
    await publish_files(publisher, files)
    await publisher.close_sessions()
    await publisher.flush()
    stuck = await _work_off(runtime, pipeline, publisher.tenants)
    after = await read_generation(log, await runtime.generations())
    status = summarise(after.since(before))
    left = (
        stuck.waiting_on if stuck else waits_unless(lambda tenant, _: tenant not in publisher.tenants, after)
    )
    own_left = stuck or publisher.tenants & after.waiting_tenants.keys()
    return replace(status, rejected=status.rejected + publisher.rejected, waiting_on=left if own_left else {})


async def finish(runtime: Runtime, own: Collection[str], backfill: bool = True) -> None:
    """Run the embedded pipeline until its log is worked off, as far as `_work_off` says."""
    raise_if_stuck(await _work_off(runtime, Pipeline(runtime), own, backfill))


async def _work_off(
    runtime: Runtime, pipeline: Pipeline, own: Collection[str], backfill: bool = True
) -> Reading | None:
    """It waits for the model or the budget of its `own` tenants alone, and for no tenant that is paused."""
    context = await pipeline.context(await runtime.live_topics())

    def excused(tenant_id: str, cause: str | None) -> bool:
        wait = context.tenant_wait(tenant_id)
        if tenant_id in own:
            return cause is not None and wait is PAUSED
        # A checkpoint from before this run may name a pause or a budget that has since been lifted.
        return wait is not None or cause not in (None, PAUSED.detail, OVER_BUDGET.detail)

    async with housekeeping(runtime):
        return await run_until(
            runtime, pipeline.run, _all_settled(runtime, excused, backfill), excused=excused
        )


async def _all_settled(runtime: Runtime, excused: Excused, backfill: bool) -> None:
    log, generations = await runtime.log(), await runtime.generations()
    await in_live(runtime, partial(settled, excused=excused, backfill=backfill))
    # An erasure among the events must reach the other generations too.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(runtime.settings.give_up_seconds):
            for topics in map(generations.topics, generations.kept):
                await commands_passed(log, topics)


async def amend(runtime: Runtime, event: Event, wait: bool) -> bool:
    """Returns whether it was seen to be applied. An edit also seals its window, so that its memories can be read."""
    event.timestamp = to_datetime(wall_clock())
    async with log_deadline():
        publisher = await runtime.publisher()
        await publisher.publish(event)
        await publisher.close_sessions()
        await publisher.flush()
    if not wait:
        await runtime.until_readers_know()
        return False
    if runtime.embedded:
        await finish(runtime, [] if event.type == "delete" else [event.scope.tenant_id], backfill=False)
        return True
    return await applied(runtime, [event]) and not await scrub(runtime, runtime.settings.wait_seconds)
