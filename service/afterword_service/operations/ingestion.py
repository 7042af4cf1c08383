"""Running files through the embedded pipeline to the end."""

import asyncio
import contextlib

from msgspec.structs import replace
from rich.progress import Progress

from afterword_service.app.housekeeping import housekeeping
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.progress import gave_up, run_until
from afterword_service.app.runtime import Runtime
from afterword_service.operations.publishing import Files, progress_bar, publish_files
from afterword_streams.status import Reading, Status, passed, read_generation, settled, summarise


async def ingest_files(runtime: Runtime, files: Files, pipeline: Pipeline | None = None) -> Status:
    """Returns the figures of this run alone. Their `waiting_on` is set if it gave up before the end."""
    files.check()
    pipeline = pipeline or Pipeline(runtime)
    await pipeline.prepare()
    log, publisher = await runtime.log(), await runtime.publisher()
    before = await read_generation(log, await runtime.generations())
    with progress_bar() as progress:
        await publish_files(publisher, files, progress)
        await publisher.close_sessions()
        await publisher.flush()
        stuck = await _work_off(runtime, pipeline, progress)
    after = await read_generation(log, await runtime.generations())
    status = summarise(after.since(before))
    return replace(
        status, rejected=status.rejected + publisher.rejected, waiting_on=stuck.waiting_on if stuck else {}
    )


async def finish(runtime: Runtime) -> None:
    """Run the embedded pipeline until its log is worked off."""
    with progress_bar() as progress:
        if stuck := await _work_off(runtime, Pipeline(runtime), progress):
            raise gave_up(stuck)


async def _work_off(runtime: Runtime, pipeline: Pipeline, progress: Progress) -> Reading | None:
    async with housekeeping(runtime):
        return await run_until(runtime, pipeline.run, _all_settled(runtime), progress)


async def _all_settled(runtime: Runtime) -> None:
    log, generations = await runtime.log(), await runtime.generations()
    await settled(log, generations.topics())
    # An erasure among the events must reach the other generations too.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(runtime.settings.give_up_seconds):
            for topics in map(generations.topics, generations.kept):
                await passed(log, topics, "consolidate", topics.commands)
