"""Runs a process's stages, and follows promotions.

It runs the live generation. It also keeps every other generation up to date with commands and
erasures, unless a replay is running that one.
"""

import asyncio
import contextlib
from collections.abc import Collection
from typing import NamedTuple

import structlog

from afterword.errors import AfterwordError, Misconfigured, Rejected, Unavailable
from afterword.times import DAY, SECOND, wall_clock
from afterword_core import metrics
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_sinks.qdrant.position import TrackedStore
from afterword_streams.consolidate.agreement import StoreAhead, partitions_ahead
from afterword_streams.log.generations import Generations
from afterword_streams.log.topics import STAGES, StageName, Topics
from afterword_streams.replay.policy import filed
from afterword_streams.runtime.host import DRAIN_SECONDS, Host
from afterword_streams.runtime.lease import Stage
from afterword_streams.runtime.tasks import all_finished
from afterword_streams.runtime.watch import Watch
from afterword_streams.usage import begin_day

logger = structlog.get_logger()

FOLLOW_SECONDS = 1
ALIAS_SECONDS = 1
RETRY_SECONDS = 5


class _Duty(NamedTuple):
    generation: int
    live: bool


class Pipeline(Wiring):
    def __init__(self, runtime: Runtime, stages: Collection[StageName] = STAGES) -> None:
        super().__init__(runtime)
        self._names = [name for name in STAGES if name in stages]
        self._prepared = False
        self._live_host: Host | None = None
        self._standing_by = self._paused = False

    @property
    def problem(self) -> str:
        """Why it is not ready, or nothing."""
        if self._live_host:
            return self._live_host.problem
        if self._paused:
            return "paused while a replay moves to another partition count"
        return "" if self._standing_by else "the stages have not started"

    async def prepare(self) -> None:
        """Open and check everything, so that bad settings stop a command before it has written anything."""
        if not self._prepared:
            generations = await self.runtime.generations()
            if "consolidate" in self._names:
                await self._refuse_if_ahead(await self.own_store(generations.live.generation))
            for name in self._names:
                await self.stage(name, generations.topics())
            if "extract" in self._names and generations.filed != (own := filed(self.settings.policies)):
                await generations.write(own)
            metrics.RETENTION.set(self.runtime.retention_us / SECOND)
            self._prepared = True

    async def run(self, stop: asyncio.Event, drain_seconds: float = DRAIN_SECONDS) -> None:
        """Run until `stop` is set. Embedded, it stands by while another process runs the data folder's stages."""
        await self.prepare()
        generations = await self.runtime.generations()
        day = await _begin_day(self.runtime)
        running: dict[_Duty, tuple[asyncio.Event, asyncio.Task[None]]] = {}
        side_tasks = [asyncio.create_task(stop.wait()), asyncio.create_task(_follow(self.runtime, day))]
        if "consolidate" in self._names:
            side_tasks.append(asyncio.create_task(_keep_pointing_readers(self.runtime, generations)))
        try:
            while not stop.is_set():
                duties, self._paused = self._duties(generations), generations.paused(wall_clock())
                await _end([running.pop(duty) for duty in running.keys() - duties])
                for duty in duties - running.keys():
                    own_stop = asyncio.Event()
                    running[duty] = own_stop, asyncio.create_task(self._keep(duty, own_stop, drain_seconds))
                tasks = [*side_tasks, *(task for _, task in running.values())]
                done, _ = await asyncio.wait(
                    tasks, timeout=FOLLOW_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    task.result()
        finally:
            for side_task in side_tasks:
                side_task.cancel()
            await _end(list(running.values()))

    async def _refuse_if_ahead(self, store: TrackedStore) -> None:
        """On Kafka this is left to each partition's owner: only after fencing is a topic's end certain."""
        log, topics = await self.runtime.log(), await self.runtime.live_topics()
        for partition in await partitions_ahead(log, topics, store) if self.runtime.embedded else ():
            raise StoreAhead(topics.memories, partition)

    def _duties(self, generations: Generations) -> set[_Duty]:
        live, now_us = generations.live.generation, wall_clock()
        others = [each for each in generations.kept if each != live and not generations.held(each, now_us)]
        resting = {_Duty(each, False) for each in others if "consolidate" in self._names}
        return resting if generations.paused(now_us) else resting | {_Duty(live, True)}

    async def _keep(self, duty: _Duty, stop: asyncio.Event, drain_seconds: float) -> None:
        """A fault of a generation that is not live must not end the live one."""
        passing = (Unavailable,) if duty.live else (Unavailable, Misconfigured)
        while not stop.is_set():
            try:
                await self._serve(duty, stop, drain_seconds)
            except passing as error:
                logger.warning("generation waits", generation=duty.generation, cause=str(error))
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), RETRY_SECONDS)

    async def _serve(self, duty: _Duty, stop: asyncio.Event, drain_seconds: float) -> None:
        generations = await self.runtime.generations()
        if duty not in self._duties(generations):
            await stop.wait()
            return None
        topics = generations.topics(duty.generation)
        names: list[StageName] = self._names if duty.live else ["consolidate"]
        host = await self.host(
            topics, {name: await self.stage(name, topics, not duty.live) for name in names}
        )
        if not duty.live:
            async with self.exclusive(topics, names, stop):
                return None if stop.is_set() else await host.run(stop, drain_seconds)
        if "consolidate" in names:
            await point_readers(self.runtime)
        metrics.GENERATION.set(duty.generation)
        self._standing_by = self.runtime.embedded
        async with self.exclusive(topics, names, stop):
            if stop.is_set():
                return None
            self._live_host, self._standing_by = host, False
            host.keep(Watch(host, self.settings.stuck_seconds, wall_clock).run())
            try:
                await host.run(stop, drain_seconds)
            finally:
                self._live_host = None


class OneShot(Pipeline):
    """The consolidator that a command runs for itself on an embedded log."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime, ["consolidate"])

    async def prepare(self) -> None:
        """Skip the checks at start, which call the embedder: forgetting and erasing must work while it is down."""


class Resting(OneShot):
    """Fills the store and applies commands. It takes no extractions and does no upkeep, so it calls no model."""

    async def stage(self, name: StageName, topics: Topics, resting: bool = False) -> Stage:
        return await super().stage(name, topics, resting=True)


async def point_readers(runtime: Runtime) -> None:
    """The `control` topic says which generation is live. The alias follows it, also in a store that was lost."""
    catalog = await runtime.catalog()
    while await catalog.live_generation() != (live := (await runtime.generations()).live.generation):
        await catalog.promote(live)


async def _keep_pointing_readers(runtime: Runtime, generations: Generations) -> None:
    """Deleting a collection deletes its alias, and restoring a snapshot may bring back an old one."""
    while True:
        await asyncio.sleep(ALIAS_SECONDS)
        with contextlib.suppress(AfterwordError):  # The consolidator reports what is wrong with the store.
            if await (await runtime.catalog()).live_generation() != generations.live.generation:
                await point_readers(runtime)


async def _begin_day(runtime: Runtime) -> int | None:
    """Returns the day, unless its start is still to be noted."""
    now_us = wall_clock()
    try:
        await begin_day(await runtime.log(), await runtime.generations(), now_us)
    except Unavailable:
        return None
    except Rejected as error:
        logger.error("this day's usage counts for the day before", cause=str(error))
    return now_us // DAY


async def _follow(runtime: Runtime, day: int | None) -> None:
    """Keeps the generations and the day up to date, and raises once a topic's partition count has changed."""
    while True:
        await asyncio.sleep(FOLLOW_SECONDS)
        with contextlib.suppress(Unavailable):
            await runtime.partitions()
        if day != wall_clock() // DAY:
            day = await _begin_day(runtime)


async def _end(running: list[tuple[asyncio.Event, asyncio.Task[None]]]) -> None:
    for stop, _ in running:
        stop.set()
    await all_finished(task for _, task in running)
