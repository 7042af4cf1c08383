"""Running files through the embedded pipeline to the end."""

import asyncio
import contextlib

from msgspec.structs import replace

from afterword_service.app.housekeeping import housekeeping
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.progress import raise_if_stuck, run_until
from afterword_service.app.runtime import Runtime
from afterword_service.operations.publishing import Files, publish_files
from afterword_streams.status import Reading, Status, passed, read_generation, settled, summarise


async def ingest_files(runtime: Runtime, files: Files, pipeline: Pipeline | None = None) -> Status:
    """Returns the figures of this run alone. Their `waiting_on` is set if it gave up before the end."""
    files.check()
    pipeline = pipeline or Pipeline(runtime)
    await pipeline.prepare()
    log, publisher = await runtime.log(), await runtime.publisher()
    before = await read_generation(log, await runtime.generations())
    await publish_files(publisher, files)
    await publisher.close_sessions()
    await publisher.flush()
    stuck = await _work_off(runtime, pipeline)
    after = await read_generation(log, await runtime.generations())
    status = summarise(after.since(before))
    return replace(
        status, rejected=status.rejected + publisher.rejected, waiting_on=stuck.waiting_on if stuck else {}
    )


async def finish(runtime: Runtime) -> None:
    """Run the embedded pipeline until its log is worked off."""
    raise_if_stuck(await _work_off(runtime, Pipeline(runtime)))


async def _work_off(runtime: Runtime, pipeline: Pipeline) -> Reading | None:
    async with housekeeping(runtime):
        return await run_until(runtime, pipeline.run, _all_settled(runtime))


async def _all_settled(runtime: Runtime) -> None:
    log, generations = await runtime.log(), await runtime.generations()
    await settled(log, generations.topics())
    # An erasure among the events must reach the other generations too.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(runtime.settings.give_up_seconds):
            for topics in map(generations.topics, generations.kept):
                await passed(log, topics, "consolidate", topics.commands)
