"""Running files through the embedded pipeline to the end."""

import asyncio

from msgspec.structs import replace
from rich.progress import Progress

from service.pipeline import Pipeline
from service.publishing import Files, progress_bar, publish_files
from service.runtime import Runtime
from streams.status import Reading, Status, settled, summarise, take_reading

WATCH_SECONDS = 0.25


async def ingest_files(runtime: Runtime, files: Files, pipeline: Pipeline | None = None) -> Status:
    """What changed in the data folder meanwhile. `waiting_on` is set if it gave up before the end."""
    files.check()
    pipeline = pipeline or Pipeline(runtime)
    await pipeline.prepare()
    log, publisher = await runtime.log(), await runtime.publisher()
    before = await take_reading(log, runtime.topics)
    with progress_bar() as progress:
        await publish_files(publisher, files, progress)
        await publisher.close_sessions()
        await publisher.flush()
        stuck = await run_until_settled(runtime, pipeline, progress)
    after = await take_reading(log, runtime.topics)
    status = summarise(after.since(before))
    return replace(
        status, rejected=status.rejected + publisher.rejected, waiting_on=stuck.waiting_on if stuck else {}
    )


async def run_until_settled(runtime: Runtime, pipeline: Pipeline, progress: Progress) -> Reading | None:
    """Returns the last reading if a stage stayed stuck. Its work stays in the log for the next run."""
    stop = asyncio.Event()
    running = asyncio.create_task(pipeline.run(stop, drain_seconds=2))
    done = asyncio.create_task(settled(await runtime.log(), runtime.topics))
    stuck = asyncio.create_task(_watch(runtime, progress))
    try:
        await asyncio.wait([running, done, stuck], return_when=asyncio.FIRST_COMPLETED)
        return done.result() if done.done() else stuck.result() if stuck.done() else None
    finally:
        done.cancel()
        stuck.cancel()
        stop.set()
        await running


async def _watch(runtime: Runtime, progress: Progress) -> Reading:
    """Show progress, and return once a stage has been paused for too long."""
    log, now = await runtime.log(), asyncio.get_running_loop().time
    task = progress.add_task("Extracting", total=None)
    moved_at, most, last = now(), 0, None
    while True:
        reading = await take_reading(log, runtime.topics)
        left = summarise(reading).waiting + reading.lag.total()
        if left != last or not reading.waiting_on:
            moved_at, most, last = now(), max(most, left), left
        elif now() - moved_at > runtime.settings.give_up_seconds:
            return reading
        description = "Waiting" if reading.waiting_on else "Extracting"
        progress.update(task, description=description, total=most, completed=most - left)
        await asyncio.sleep(WATCH_SECONDS)
