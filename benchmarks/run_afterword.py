"""Afterword as a measured process: what `afterword ingest` runs, once it has started."""

import asyncio
import itertools
import json
import sys
import time
from pathlib import Path

from afterword_service.app.pipeline import Pipeline
from afterword_service.app.process import configure_logs, run_loop
from afterword_service.app.runtime import Runtime
from afterword_service.operations.ingestion import ingest_files
from afterword_service.operations.publishing import Files
from afterword_service.settings import Settings
from afterword_streams.intake.formats.decoding import decode_events
from afterword_streams.log.barrier import settled
from afterword_streams.status import read_generation, summarise
from benchmarks.meter import metered, serve

BEAT_SECONDS = 0.02


class WatchedPipeline(Pipeline):
    """Notes how late a timer fires while the stages run."""

    def __init__(self, runtime, delays):
        super().__init__(runtime)
        self._delays = delays

    async def run(self, *arguments):
        watching = asyncio.create_task(self._watch())
        try:
            await super().run(*arguments)
        finally:
            watching.cancel()

    async def _watch(self):
        while True:
            due = time.perf_counter() + BEAT_SECONDS
            await asyncio.sleep(BEAT_SECONDS)
            self._delays.append(time.perf_counter() - due)


async def backlog(runtime, pipeline, path):
    await ingest_files(runtime, Files([path], sys.exit), pipeline)


async def session_by_session(runtime, pipeline, path):
    """Each session's memories are in the store before the next is sent, so nothing is batched."""
    stop, publisher = asyncio.Event(), await runtime.publisher()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(pipeline.run(stop))
        lines = path.read_bytes().splitlines()
        for session_id, session in itertools.groupby(lines, lambda line: json.loads(line)["session_id"]):
            for [event] in map(decode_events, session):
                await publisher.publish(event)
            await publisher.end_session(event.scope, session_id, seal=True)
            await publisher.flush()
            await settled(await runtime.log(), (await runtime.generations()).topics())
        stop.set()


async def work(events, folder, url, per="backlog", watched=False, **settings):
    endpoints = {
        "model": "scripted",
        "openai_base_url": url,
        "embedding_model": "scripted",
        "embedding_url": url,
    }
    async with Runtime(Settings(data_dir=folder, **endpoints, **settings)) as runtime:
        delays = []
        pipeline = WatchedPipeline(runtime, delays) if watched else Pipeline(runtime)
        await pipeline.prepare()
        with metered() as figures:
            await (backlog if per == "backlog" else session_by_session)(runtime, pipeline, Path(events))
        status = summarise(await read_generation(await runtime.log(), await runtime.generations()))
    if status.extracted != status.turns or any(status.lag.values()):
        raise RuntimeError(f"the run did not finish: {status}")
    return figures | {
        "turns": status.turns,
        "windows": status.windows,
        "memories": status.operations.get("add", 0),
        "loop_delays": sorted(delays),
    }


if __name__ == "__main__":
    configure_logs("error")
    serve(lambda **arguments: run_loop(work(**arguments)))
