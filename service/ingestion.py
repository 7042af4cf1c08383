"""Publishing files, and running them through the embedded pipeline to the end."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from afterword.errors import Misconfigured, Rejected
from service.pipeline import Pipeline
from service.runtime import Runtime
from streams.formats.files import read_events
from streams.publisher import Publisher
from streams.status import Reading, Status, settled, summarise, take_reading

MAX_REPORTED_LINES = 100
WATCH_SECONDS = 0.25


@dataclass
class Files:
    paths: Sequence[Path]
    report: Callable[[str], None]
    """Given one line for each problem."""
    tenant: str | None = None
    user: str | None = None
    problems: int = 0

    def check(self) -> None:
        for path in self.paths:
            try:
                path.open("rb").close()
            except OSError as error:
                raise Misconfigured(f"cannot read {path}: {error.strerror}") from None

    def problem(self, message: str) -> None:
        self.problems += 1
        if self.problems <= MAX_REPORTED_LINES:
            self.report(message)
        elif self.problems == MAX_REPORTED_LINES + 1:
            self.report("more lines are bad; they are in the dead letters")


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


async def publish_files(publisher: Publisher, files: Files, progress: Progress) -> None:
    for path in files.paths:
        publisher.start_source()
        before = publisher.events
        with progress.wrap_file(path.open("rb"), total=path.stat().st_size, description="Reading") as file:
            for line, event in read_events(file):
                try:
                    if isinstance(event, Rejected):
                        raise event
                    event.tenant_id, event.user_id = (
                        event.tenant_id or files.tenant,
                        event.user_id or files.user,
                    )
                    await publisher.publish(event)
                except Rejected as error:
                    publisher.reject(error, str(path), line, None if isinstance(event, Rejected) else event)
                    files.problem(f"{path}:{line}: {error}")
        if publisher.events == before:
            files.problem(f"{path} holds no usable turn")
    await publisher.flush()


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
