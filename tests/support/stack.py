"""The whole pipeline inside the test's process: embedded, or on Kafka if the settings say so.

async with running(tmp_path, **scripted(model)) as stack:
    await stack.feed(session("I keep bees."))
    assert await stack.texts() == ["Keeps bees"]
"""

import asyncio
from contextlib import asynccontextmanager
from typing import get_args

import msgspec

from afterword.memory import Status
from afterword.records import Scope
from afterword.times import wall_clock
from afterword_service.app.pipeline import Pipeline
from afterword_service.app.runtime import Runtime
from afterword_service.memories.reading import SERVED, list_all, recall
from afterword_service.settings import Settings
from afterword_streams.log.barrier import passed, settled
from afterword_streams.log.topics import STAGES
from afterword_streams.status import read_generation, summarise
from tests.support.events import decode_event
from tests.support.waiting import PATIENCE_SECONDS, until


def scripted(server, *, embeddings=True):
    """Settings that use a `ModelServer`. Its embeddings are quick, but know only shared words."""
    remote = {"embedding_url": server.url, "embedding_model": "hashed"} if embeddings else {}
    return {"model": "scripted", "openai_base_url": server.url, **remote}


class Stack:
    def __init__(self, runtime, pipeline, stop, task):
        self.runtime, self.pipeline, self.stop, self._task = runtime, pipeline, stop, task

    async def topics(self):
        """Of the live generation."""
        return (await self.runtime.generations()).topics()

    async def publish(self, *events):
        """Each argument is an event or a list of them."""
        publisher = await self.runtime.publisher()
        for group in events:
            for each in group if isinstance(group, list) else [group]:
                await publisher.publish(decode_event(msgspec.json.encode(each)))
        await publisher.flush()

    async def feed(self, *events):
        """Publish, and wait until all of it is in the store or in an open window."""
        await self.publish(*events)
        await self.wait(settled(await self.runtime.log(), await self.topics()))

    async def command(self, *events):
        """Publish, and wait for the commands alone."""
        await self.publish(*events)
        log, topics = await self.runtime.log(), await self.topics()
        await self.wait(passed(log, topics, "intake", topics.turns))
        await self.wait(passed(log, topics, "consolidate", topics.commands))

    async def until(self, condition):
        return await self.wait(until(condition))

    async def until_status(self, condition):
        async def met():
            return status if condition(status := await self.status()) else None

        return await self.until(met)

    async def wait(self, work):
        """Fails at once if a stage does."""
        waiting = asyncio.ensure_future(work)
        try:
            await asyncio.wait([waiting, self._task], timeout=PATIENCE_SECONDS, return_when="FIRST_COMPLETED")
            if self._task.done():
                self._task.result()
            assert waiting.done(), await self.status()
            return waiting.result()
        finally:
            waiting.cancel()

    async def memories(self, user="u1", tenant="acme", *, all=False):
        statuses = get_args(Status) if all else SERVED
        return await list_all(await self.runtime.reader(), Scope(tenant, user), statuses, wall_clock())

    async def texts(self, *scope, **options):
        return [memory.text for memory in await self.memories(*scope, **options)]

    async def search(self, query, user="u1", tenant="acme", **options):
        return await recall(
            await self.runtime.reader(), Scope(tenant, user), query, wall_clock(), 10, **options
        )

    async def status(self):
        return summarise(await read_generation(await self.runtime.log(), await self.runtime.generations()))

    async def records(self, name):
        """The decoded values of a topic, named as in `Topics`."""
        log, topic = await self.runtime.log(), getattr(await self.topics(), name)
        return [
            msgspec.json.decode(record.value)
            for partition in range(await log.partitions(topic))
            async for batch in log.read(topic, partition, await log.span(topic, partition))
            for record in batch.records
        ]


@asynccontextmanager
async def running(folder, stages=STAGES, drain_seconds=1, **settings):
    async with Runtime(Settings(data_dir=folder / ".afterword", **settings)) as runtime:
        pipeline, stop = Pipeline(runtime, stages), asyncio.Event()
        await pipeline.prepare()
        task = asyncio.create_task(pipeline.run(stop, drain_seconds))
        try:
            yield Stack(runtime, pipeline, stop, task)
        finally:
            stop.set()
            await task
