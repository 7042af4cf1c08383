"""Running a generation's stages in a command's own process, and keeping the workers off them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from afterword.errors import Unavailable
from afterword.times import SECOND, wall_clock
from afterword_service.app.live_waits import caught_up
from afterword_service.app.pipeline import point_readers
from afterword_service.app.progress import raise_if_stuck, run_until
from afterword_service.app.wiring import Wiring
from afterword_streams.log.barrier import Excused, commands_applied
from afterword_streams.log.generations import Hold, Pause
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.host import Host
from afterword_streams.transfer.copying import offsets

HOLD_SECONDS = 20


class GenerationRuns(Wiring):
    async def run(self, host: Host, work: Coroutine[Any, Any, None], excused: Excused) -> None:
        topics, stages = host.topics, host.stages

        async def run(stop: asyncio.Event, drain_seconds: float) -> None:
            async with self.exclusive(topics, stages, stop):
                if not stop.is_set():
                    await host.run(stop, drain_seconds)

        raise_if_stuck(await run_until(self.runtime, run, work, topics.generation.number, stages, excused))

    async def apply_commands(self) -> None:
        """Other generations wait for the live one's decisions. With no worker to make them, make them here."""
        log, live = await self.runtime.log(), await self.runtime.live_topics()
        behind = [
            offset < await log.end(live.commands, partition)
            for partition, offset in enumerate(await offsets(log, live, "consolidate", live.commands))
        ]
        if any(behind) and not await log.members(live.group("consolidate")):
            stage = await self.stage("consolidate", live, resting=True)
            host = await self.host(live, {"consolidate": stage})
            await self.run(host, commands_applied(log, live), lambda *_: True)

    async def finish_commands(self) -> None:
        await self.apply_commands()
        if not await caught_up(self.runtime, commands_applied, self.settings.give_up_seconds):
            raise Unavailable(
                "gave up: the live generation is not applying its commands; `afterword status` gives the cause."
                " Nothing is lost, and the next run carries on"
            )

    async def point_readers(self) -> None:
        await point_readers(self.runtime)

    async def require_workers_store(self, topics: Topics) -> None:
        """For a command that writes a store on Kafka without joining a group, which would have checked this."""
        from afterword_streams.backends.kafka.host import KafkaHost

        host = await self.host(topics, {"consolidate": await self.stage("consolidate", topics, resting=True)})
        assert isinstance(host, KafkaHost)
        await host.wait_for_other_stores()

    @contextlib.asynccontextmanager
    async def claiming(self, kind: type[Hold | Pause], number: int) -> AsyncIterator[None]:
        """It lapses by itself if this process is killed."""
        generations = await self.runtime.generations()

        async def renew() -> None:
            while True:
                with contextlib.suppress(Unavailable):
                    await generations.write(kind(number, wall_clock() + HOLD_SECONDS * SECOND))
                await asyncio.sleep(HOLD_SECONDS / 4)

        renewing = asyncio.create_task(renew())
        try:
            yield
        finally:
            renewing.cancel()
            with contextlib.suppress(TimeoutError, Unavailable):
                await asyncio.wait_for(generations.write(kind(number, 0)), HOLD_SECONDS / 4)
