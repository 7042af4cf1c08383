"""A stage's hold on one partition, and the loop that keeps the stage running under it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from afterword.errors import Unavailable
from afterword_core import metrics
from afterword_core.backoff import Backoff
from afterword_streams.log.protocol import Batch, Checkpoint, Deposed, Log
from afterword_streams.runtime.tally import Tally, TenantCounts, added

logger = structlog.get_logger()

Commit = Callable[[str, int, Checkpoint], Awaitable[None]]
"""Stores a checkpoint for a topic and partition. Raises `Deposed`."""

Starts = Mapping[str, Sequence[int]]
"""By topic and partition, where a group with no checkpoint begins, if not at the oldest record."""

RESTARTS = Backoff(0.1, 5)
LOOK_AGAIN_SECONDS = 1
EXPIRED = "expired_unread"


class Finished(NamedTuple):
    """How far a stage has come in one input, and what it has counted there since its last commit."""

    topic: str
    checkpoint: Checkpoint
    tally: Tally | None = None


class Lease:
    """The host offers one batch a topic at a time, and the stage takes it when it has room.

    That is all the backpressure there is. All of a stage's state dies with its lease.
    """

    def __init__(
        self, partition: int, checkpoints: dict[str, Checkpoint], commit: Commit, on_room: Callable[[], None]
    ) -> None:
        self.partition = partition
        self.checkpoints = checkpoints
        self.positions = {topic: checkpoint.resume for topic, checkpoint in checkpoints.items()}
        self.draining = False
        """Once set, the stage finishes what it has begun, commits and returns."""
        self.beats = 0
        self.idle = False
        """True while the stage is in `wait`, and so is not stuck however long that lasts."""
        self.on_take: dict[str, Callable[[Batch], None]] = {}
        self.workable: dict[str, Callable[[int], int]] = {}
        """For an input whose records may be set aside: given its end, how many the stage could work on now."""
        self.tenant_counts: Mapping[str, TenantCounts] = {}
        """By input. Without one, its counts by tenant all stay in the checkpoint."""
        self._commit, self._on_room = commit, on_room
        self._expired = {topic: each.counts.get(EXPIRED, 0) for topic, each in checkpoints.items()}
        self._inbox: dict[str, Batch] = {}
        self._woken = asyncio.Event()

    def wants(self, topic: str) -> bool:
        return topic not in self._inbox and not self.draining

    def offer(self, topic: str, start: int, batch: Batch) -> None:
        """A batch that does not continue the last one is ignored, so none is skipped or doubled."""
        if start == self.positions[topic] and self.wants(topic):
            self._inbox[topic], self.positions[topic] = batch, batch.end
            if batch.expired:
                self.note_expired(topic, batch.expired)
            self.wake()

    def note_expired(self, topic: str, records: int) -> None:
        self._expired[topic] += records
        report_expired(topic, self.partition, records)

    def take(self, topic: str) -> Batch | None:
        batch = self._inbox.pop(topic, None)
        if batch:
            self._on_room()
            if observe := self.on_take.get(topic):
                observe(batch)
        return batch

    def beat(self) -> None:
        """Tell the watchdog that the stage is not stuck."""
        self.beats += 1

    def wake(self) -> None:
        self._woken.set()

    async def wait(self, seconds: float | None = LOOK_AGAIN_SECONDS) -> None:
        """Until a batch is offered, `wake` is called, or the time is up.

        With None there is no timer, unless a batch is still to be taken.
        """
        self.beat()
        if seconds is None and self._inbox:
            seconds = LOOK_AGAIN_SECONDS
        self.idle = True
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._woken.wait()
        finally:
            self.idle = False
        self._woken.clear()

    async def report(self, topic: str, waiting_on: str) -> None:
        """Tell `afterword status` what keeps the stage from going on, or that nothing does. No offset moves."""
        await self.commit(topic, replace(self.checkpoints[topic], waiting_on=waiting_on))

    async def commit(self, topic: str, checkpoint: Checkpoint, tally: Tally | None = None) -> None:
        """The last step of `Committer.commit`. The stored counts are those of the last checkpoint and the tally."""
        before, tally = self.checkpoints[topic], tally or Tally()
        counts = dict(Counter(before.counts) + tally.total())
        if self._expired[topic]:
            counts[EXPIRED] = self._expired[topic]
        tenants = added([before.tenants, tally.of_tenants()]) if tally else before.tenants
        checkpoint = replace(checkpoint, counts=counts, tenants=tenants, chain=before.chain)
        if checkpoint != before:
            if topic in self.tenant_counts:
                checkpoint = await self.tenant_counts[topic].fitted(checkpoint)
            await self._commit(topic, self.partition, checkpoint)
            self.checkpoints[topic] = checkpoint


Stage = Callable[[Lease], Awaitable[None]]


class Owner:
    """Runs a stage on a partition. When a service fails, it starts again from the checkpoints."""

    def __init__(
        self,
        stage: Stage,
        log: Log,
        group: str,
        inputs: tuple[str, ...],
        partition: int,
        commit: Commit,
        on_room: Callable[[], None],
        starts: Starts,
        counts_topic: str,
    ) -> None:
        self.group, self.partition, self.inputs = group, partition, inputs
        self.runs = 0
        self.lease: Lease | None = None
        self._stage, self._log, self._starts = stage, log, starts
        self._commit, self._on_room = commit, on_room
        self._tenant_counts = {
            each: TenantCounts(log, counts_topic, group, each, partition) for each in inputs
        }
        self._draining = False
        self._problem = ""

    @property
    def waiting_on(self) -> str:
        checkpoints = self.lease.checkpoints.values() if self.lease else ()
        return next(
            (each.waiting_on for each in checkpoints if each.waiting_on), "" if self.lease else self._problem
        )

    def drain(self) -> None:
        self._draining = True
        if self.lease:
            self.lease.draining = True
            self.lease.wake()

    async def run(self) -> None:
        """Returns after `drain`. Any error but `Unavailable` is raised, and must end the process."""
        failures = 0
        while not self._draining:
            self.runs += 1
            started = asyncio.get_running_loop().time()
            try:
                await self._run_once()
            except Unavailable as error:
                if str(error) != self._problem:
                    logger.warning(
                        "stage waits", group=self.group, partition=self.partition, cause=str(error)
                    )
                self._problem = str(error)
                worked = asyncio.get_running_loop().time() - started > RESTARTS.longest_seconds
                failures = 0 if worked else failures + 1
                await asyncio.sleep(RESTARTS.seconds(failures))

    async def _run_once(self) -> None:
        checkpoints = {topic: await self._checkpoint(topic) for topic in self.inputs}
        self.lease = lease = Lease(self.partition, checkpoints, self._commit, self._on_room)
        lease.draining, lease.tenant_counts = self._draining, self._tenant_counts
        self._on_room()
        try:
            await self._stage(lease)
        except Unavailable as error:
            if not isinstance(error, Deposed):
                await lease.report(self.inputs[-1], str(error)[:300])
            raise
        finally:
            self.lease = None

    async def _checkpoint(self, topic: str) -> Checkpoint:
        found = (await self._log.checkpoints(self.group, topic)).get(self.partition)
        oldest = (await self._log.span(topic, self.partition)).start
        first = self._starts[topic][self.partition] if topic in self._starts else oldest
        checkpoint = found or Checkpoint(first, first)
        # If only records that were set aside have expired, the stage finds that out when it goes back for them.
        if oldest > checkpoint.resume:
            lost = oldest - checkpoint.offset
            report_expired(topic, self.partition, lost)
            counts = dict(Counter(checkpoint.counts) + Counter({EXPIRED: lost}))
            through, tenants, chain = max(checkpoint.through, oldest), checkpoint.tenants, checkpoint.chain
            checkpoint = Checkpoint(oldest, through, counts, tenants=tenants, chain=chain)
        if checkpoint != found:
            await self._commit(topic, self.partition, checkpoint)
        return checkpoint


def report_expired(topic: str, partition: int, records: int) -> None:
    logger.error("records expired before they were read", topic=topic, partition=partition, records=records)
    metrics.EXPIRED_UNREAD.inc(records)
