"""Running stages until some work is done, with a progress bar."""

import asyncio
import sys
from collections.abc import Callable, Collection, Coroutine
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from afterword.errors import Unavailable
from afterword_service.app.runtime import Runtime
from afterword_streams.consolidate.agreement import REFILLING
from afterword_streams.log.barrier import Excused
from afterword_streams.log.topics import STAGES, StageName
from afterword_streams.status import Reading, read_generation, summarise

WATCH_SECONDS = 0.25
KAFKA_WATCH_SECONDS = 1
DRAIN_SECONDS = 2

Run = Callable[[asyncio.Event, float], Coroutine[Any, Any, None]]
"""Runs stages until the event is set, and then drains them for so many seconds."""


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


async def run_until(
    runtime: Runtime,
    run: Run,
    work: Coroutine[Any, Any, None],
    generation: int | None = None,
    stages: Collection[StageName] = STAGES,
    excused: Excused | None = None,
) -> Reading | None:
    """Returns the last reading if a stage stayed stuck. Its work stays in the log for the next run."""
    stop, progress = asyncio.Event(), progress_bar()
    running = asyncio.create_task(run(stop, DRAIN_SECONDS))
    done = asyncio.create_task(work)
    stuck = asyncio.create_task(_watch(runtime, progress, generation, stages, excused))
    try:
        with progress:
            await asyncio.wait([running, done, stuck], return_when=asyncio.FIRST_COMPLETED)
        return done.result() if done.done() else stuck.result() if stuck.done() else None
    finally:
        done.cancel()
        stuck.cancel()
        stop.set()
        await running


def raise_if_stuck(reading: Reading | None) -> None:
    """Takes what `run_until` returned."""
    if reading is None:
        return
    for reason in reading.waiting_on.values():
        tenants = ", ".join(each for each, why in reading.waiting_tenants.items() if why == reason)
        whose = f" on tenant {tenants}" if tenants else ""
        raise Unavailable(
            f"gave up{whose}: {reason.rstrip('.')}. Nothing is lost, and the next run carries on"
        )


def waits_unless(excused: Excused | None, reading: Reading) -> dict[StageName, str]:
    """Why each stage waits, leaving out what concerns only the excused tenants."""
    tenants = reading.waiting_tenants
    others = [why for tenant, why in tenants.items() if not (excused and excused(tenant, why))]
    return {
        stage: others[0] if only_excused else why
        for stage, why in reading.waiting_on.items()
        if not (only_excused := why in tenants.values() and why not in others) or others
    }


async def _watch(
    runtime: Runtime,
    progress: Progress,
    generation: int | None,
    stages: Collection[StageName],
    excused: Excused | None,
) -> Reading:
    """Show progress, and return once a stage has been paused for too long."""
    log, now = await runtime.log(), asyncio.get_running_loop().time
    task = progress.add_task("Extracting", total=None)
    moved_at, most, last = now(), 0, None
    while True:
        reading = await read_generation(log, await runtime.generations(), generation)
        # Filling a large store again takes long, and is no reason to give up.
        reading.waiting_on = {
            stage: why
            for stage, why in waits_unless(excused, reading).items()
            if stage in stages and why != REFILLING
        }
        left = summarise(reading).waiting + reading.lag.total()
        # Only a fall in the work left counts as progress, since new input can raise it while a stage is stuck.
        if last is None or left < last or not reading.waiting_on:
            moved_at = now()
        elif now() - moved_at > runtime.settings.give_up_seconds:
            return reading
        most, last = max(most, left), left
        description = "Waiting" if reading.waiting_on else "Extracting"
        progress.update(task, description=description, total=most, completed=most - left)
        await asyncio.sleep(WATCH_SECONDS if runtime.embedded else KAFKA_WATCH_SECONDS)
