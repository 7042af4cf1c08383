"""Runs each stage as a Faust app with its own consumer group, so `--stages` can change freely."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import structlog
from faust.types import TP

from afterword.errors import Misconfigured, Unavailable
from afterword_streams.backends.kafka.errors import sorted_errors
from afterword_streams.backends.kafka.faust_internals import SHARE_SECONDS, BatchApp, Delivery, Feed
from afterword_streams.backends.kafka.log import KafkaLog
from afterword_streams.log.protocol import Checkpoint, Deposed
from afterword_streams.log.topics import StageName, Topics
from afterword_streams.runtime.host import Host
from afterword_streams.runtime.lease import Lease, Owner, Stage

logger = structlog.get_logger()

CHECK_SECONDS = 2
LEAVE_SECONDS = 5
_STORE_PREFIX = "afterword-store-"


class KafkaHost(Host):
    def __init__(
        self,
        log: KafkaLog,
        topics: Topics,
        stages: Mapping[StageName, Stage],
        store_id: str = "",
        live: Topics | None = None,
    ) -> None:
        """`store_id` names the store that this worker consolidates into. The `live` generation must be in it too."""
        super().__init__(log, topics, stages)
        self.kafka = log
        log.share_for(SHARE_SECONDS)
        self._consolidators = {each.group("consolidate") for each in (topics, live or topics)}
        self._store_client = _STORE_PREFIX + store_id
        self._members: list[_Member] = []
        self._unreachable = ""

    @property
    def joined(self) -> bool:
        return len(self._members) == len(self.stages) and all(member.joined for member in self._members)

    @property
    def problem(self) -> str:
        return self._unreachable or (super().problem if self.joined else "joining the consumer groups")

    async def _start(self) -> None:
        if "consolidate" in self.stages:
            await self.wait_for_other_stores()
        for stage in self.stages:
            self._members.append(
                _Member(self, stage, self._store_client if stage == "consolidate" else "afterword")
            )
            self.keep(self._members[-1].run())
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            try:
                async with asyncio.timeout(2 * CHECK_SECONDS):
                    await self.log.end(self.topics.control, 0)
                self._unreachable = ""
            except (Unavailable, TimeoutError):
                connection = self.kafka.connection
                self._unreachable = (
                    connection.sign_in_problem or f"cannot reach Kafka at {connection.bootstrap}"
                )

    async def _stop(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LEAVE_SECONDS):
                await asyncio.gather(*(member.app.stop() for member in self._members), return_exceptions=True)

    async def wait_for_other_stores(self) -> None:
        """A killed worker stays in the group for one session, and may be this one before it lost its store."""
        deadline = asyncio.get_running_loop().time() + self.kafka.connection.session_seconds + CHECK_SECONDS
        while await self._other_stores():
            if asyncio.get_running_loop().time() > deadline:
                raise self._split_stores()
            await asyncio.sleep(0.5)

    async def refuse_split_stores(self) -> None:
        """Of two workers that started at once on different stores, one stays."""
        with contextlib.suppress(Unavailable):
            if any(other < self._store_client for other in await self._other_stores()):
                raise self._split_stores()

    async def _other_stores(self) -> set[str]:
        members = [await self.kafka.members(group) for group in self._consolidators]
        return {member for group in members for member in group} - {self._store_client}

    def _split_stores(self) -> Misconfigured:
        return Misconfigured(
            "another worker consolidates into a different store, and users would be split between the two;"
            " give all workers one Qdrant server (AFTERWORD_QDRANT_URL), or leave `consolidate` out of --stages"
        )


class _Member:
    """One stage's membership of its group."""

    def __init__(self, host: KafkaHost, stage: StageName, client_id: str) -> None:
        self.joined = False
        self._host, self._stage = host, stage
        self._owners: list[Owner] = []
        group = host.topics.group(stage)
        kafka, urgent = host.kafka, stage == "consolidate"
        self.app = BatchApp(
            Feed(kafka.connection, group, client_id, self._leases, self._fail, kafka.whole_records, urgent)
        )
        self.app.on_partitions_revoked.connect(self._revoked)
        self.app.on_partitions_assigned.connect(self._assigned)

        @self.app.agent(self.app.batches(host.topics.inputs(stage)), name=stage)
        async def agent(deliveries: Any) -> None:
            delivery: Delivery
            async for delivery in deliveries:
                delivery.lease.offer(delivery.topic, delivery.start, delivery.batch)

    async def run(self) -> None:
        self.app.finalize()
        # A start waits for the first assignment, so it never ends if the broker refuses the join.
        starting = asyncio.create_task(self.app.start())
        try:
            with sorted_errors(self._host.kafka.connection.bootstrap, f"join {self.app.feed.group}"):
                while not self.app.crash_reason:
                    await asyncio.sleep(CHECK_SECONDS)
                    if starting.done():
                        starting.result()
                    await self.app.check_group()
                raise self.app.crash_reason
        finally:
            starting.cancel()

    def _leases(self) -> list[Lease]:
        return [owner.lease for owner in self._owners if owner.lease]

    def _fail(self, error: BaseException) -> None:
        try:
            with sorted_errors(self._host.kafka.connection.bootstrap, f"fetch for {self.app.feed.group}"):
                raise error
        except Exception as final:
            self._host.fail(final)

    async def _revoked(self, *_: Any, **__: Any) -> None:
        """Rebalances are eager: every partition is revoked, and its state dropped, before any is assigned."""
        self.joined = False
        owners, self._owners = self._owners, []
        if self._stage == "extract":  # Its work is paid for. The group waits for a whole session.
            await self._host.drain(owners, self._host.kafka.connection.session_seconds / 3)
        await self._host.revoke(owners)

    async def _assigned(self, *args: Any, **_: Any) -> None:
        assigned: set[TP] = args[1]
        await self._revoked()
        if self._stage == "consolidate":
            try:
                await self._host.refuse_split_stores()
            except Misconfigured as error:
                self._host.fail(error)
                return
        inputs: dict[int, list[str]] = defaultdict(list)
        for topic, partition in sorted(assigned):
            inputs[partition].append(topic)
        if not self._host.stopping:
            self._owners = [
                self._host.assign(self._stage, partition, tuple(topics), self._commit, self.app.fetch_again)
                for partition, topics in inputs.items()
            ]
        self.joined = True
        logger.info("assigned", group=self.app.feed.group, partitions=sorted(inputs))

    async def _commit(self, topic: str, partition: int, checkpoint: Checkpoint) -> None:
        try:
            await self.app.commit_checkpoint(topic, partition, checkpoint)
        except Unavailable as error:
            raise Deposed(str(error)) from None
