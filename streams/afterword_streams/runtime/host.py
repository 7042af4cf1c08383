"""What the hosts share: running owners, ending on the first unexpected error, and stopping in order."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any

from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import StageName, Topics
from afterword_streams.runtime.lease import Commit, Owner, Stage, Starts

DRAIN_SECONDS = 20


class Host:
    def __init__(self, log: Log, topics: Topics, stages: Mapping[StageName, Stage]) -> None:
        self.log, self.topics, self.stages = log, topics, stages
        self.owners: dict[Owner, asyncio.Task[None]] = {}
        self.starts: Starts = {}
        self.stopping = False
        self._side_tasks: list[asyncio.Task[None]] = []
        self._failure: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    @property
    def problem(self) -> str:
        """Why the host is not ready, or nothing."""
        return next((owner.waiting_on for owner in self.owners if owner.waiting_on), "")

    @property
    def joined(self) -> bool:
        """Whether each stage knows which partitions are its own."""
        return True

    async def run(self, stop: asyncio.Event, drain_seconds: float = DRAIN_SECONDS) -> None:
        """Returns once stopped, or raises a stage's error. Work cut short is done again by the next owner."""
        stopped: asyncio.Future[Any] = asyncio.ensure_future(stop.wait())
        self.keep(self._start())
        try:
            await asyncio.wait([stopped, self._failure], return_when=asyncio.FIRST_COMPLETED)
            self.stopping = True
            if not self._failure.done():
                await self.drain(self.owners, drain_seconds)
        finally:
            self.stopping = True
            stopped.cancel()
            await _cancel(self._side_tasks)
            await self.revoke(list(self.owners))
            await self._stop()
        if self._failure.done():
            raise self._failure.result()

    def assign(
        self,
        stage: StageName,
        partition: int,
        inputs: tuple[str, ...],
        commit: Commit,
        on_room: Callable[[], None],
    ) -> Owner:
        group, counts = self.topics.group(stage), self.topics.tenant_counts
        owner = Owner(
            self.stages[stage], self.log, group, inputs, partition, commit, on_room, self.starts, counts
        )
        self.owners[owner] = self._watch(owner.run())
        return owner

    async def drain(self, owners: Iterable[Owner], seconds: float) -> None:
        """Lets their stages finish what they have begun, for so long at most."""
        if running := {owner: self.owners[owner] for owner in owners if owner in self.owners}:
            for owner in running:
                owner.drain()
            await asyncio.wait(running.values(), timeout=seconds)

    async def revoke(self, owners: Iterable[Owner]) -> None:
        """On return their stages have ended, and will write and commit nothing more."""
        await _cancel([self.owners.pop(owner) for owner in owners if owner in self.owners])

    def keep(self, side_task: Coroutine[Any, Any, None]) -> None:
        """Run something beside the stages, until the host stops. Its failure ends the host."""
        self._side_tasks.append(self._watch(side_task))

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    async def _start(self) -> None:
        raise NotImplementedError

    async def _stop(self) -> None:
        """Release what `_start` took."""

    def _watch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        return task


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    # A library may swallow one cancellation, so ask until each task has ended.
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            task.cancel()
        await asyncio.wait(running, timeout=2)
