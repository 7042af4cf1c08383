"""Every touch of the private parts of Faust and of aiokafka's consumer. Both are pinned for that reason.

Faust keeps the group, fetches, and runs the agents. Its own acknowledgements and commits can
pass records that were never handled, so here a lease says what to fetch and what to commit.
Faust also starts several tasks for each event, so here one event is a whole batch.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from afterword.errors import Unavailable
from afterword_core.sharing import SharedRequest
from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.backends.kafka.errors import sorted_errors
from afterword_streams.backends.kafka.patches import as_fetched
from afterword_streams.log.checkpoints import MetadataTooLarge, commit_what_fits
from afterword_streams.log.protocol import Batch, Checkpoint, Record
from afterword_streams.runtime.lease import Lease
from afterword_streams.runtime.traffic import GATHER_BYTES, GATHER_SECONDS, Traffic

T = TypeVar("T")


class _Poll(NamedTuple):
    """The broker answers a fetch once it has so many bytes, or after so long."""

    min_bytes: int
    max_wait_ms: int


BUSY_POLL = _Poll(64 * 2**10, 100)
"""The broker gathers a steady trickle into batches, which share their writes and commits."""
STEADY_POLL = _Poll(GATHER_BYTES, int(GATHER_SECONDS * 1000))
IDLE_POLL = _Poll(1, 4000)
"""The first record ends it. A rebalance or a restarted stage may have to wait it out."""
BUSY_FOR_SECONDS = 3
SHARE_SECONDS = 0.05
"""How long a busy worker's partitions wait to commit, or to look at the ledger, in one request."""
RETRY_SECONDS = 0.25
REDELIVER_SECONDS = 5
# A worker with no partitions does not poll, and aiokafka would take it out of the group for good.
NEVER_MS = 2**31 - 1


class Delivery(NamedTuple):
    """The value of a Faust event."""

    lease: Lease
    topic: str
    start: int
    batch: Batch


@dataclass(frozen=True)
class Feed:
    """What one app's consumer needs from the host."""

    connection: Connection
    group: str
    client_id: str
    leases: Callable[[], Iterable[Lease]]
    on_error: Callable[[BaseException], None]
    whole_records: Callable[[str, int, Batch], Awaitable[Batch]]
    urgent: bool = False
    """Whether someone may be waiting for each record, as for a command."""


class _Thread(driver.AIOKafkaConsumerThread):
    async def _keepalive2(self) -> None:
        """It would wake the main loop four times a second, only to check that it had woken."""

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        feed: Feed = self.app.feed  # type: ignore[attr-defined]
        session_ms = int(feed.connection.session_seconds * 1000)
        return AIOKafkaConsumer(
            **feed.connection.options,
            group_id=feed.group,
            client_id=feed.client_id,
            # Ranges give a worker the same partitions of `commands` and `extractions`.
            partition_assignment_strategy=[RangePartitionAssignor],
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            value_deserializer=as_fetched,
            fetch_min_bytes=BUSY_POLL.min_bytes,
            fetch_max_wait_ms=BUSY_POLL.max_wait_ms,
            # Before it is decompressed and decoded. A larger record still comes whole.
            max_partition_fetch_bytes=128 * 2**10,
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=session_ms,
            heartbeat_interval_ms=min(2000, session_ms // 6),
            max_poll_interval_ms=NEVER_MS,
            metadata_max_age_ms=30_000,
        )


class _Consumer(driver.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Faust drops an event whose offset is below one that it has seen, so events get a count instead.
        self._serial = itertools.count(1)
        session_ms = int(self.app.feed.connection.session_seconds * 1000)  # type: ignore[attr-defined]
        # A rebalance must end within one session.
        self._idle_poll = IDLE_POLL._replace(max_wait_ms=min(IDLE_POLL.max_wait_ms, session_ms // 3))
        self._traffic = Traffic()
        self._fetched: dict[TopicPartition, tuple[Lease, int, float]] = {}

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """Leases hold the positions."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would log a stall for each partition, since it sees no commits."""

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:  # noqa: ASYNC109
        app: BatchApp = self.app  # type: ignore[assignment]
        feed, changed = app.feed, app.next_change()
        leases = {
            TopicPartition(topic, each.partition): each for each in feed.leases() for topic in each.positions
        }
        wanted = {
            place: (lease, lease.positions[place.topic])
            for place, lease in leases.items()
            if lease.wants(place.topic) and not self._in_transit(place, lease)
        }
        quiet_seconds = time.monotonic() - app.changed_at
        if self._traffic.is_steady(time.monotonic()) and not feed.urgent:
            poll, seconds = STEADY_POLL, 1.0
        elif quiet_seconds < BUSY_FOR_SECONDS:
            poll, seconds = BUSY_POLL, BUSY_FOR_SECONDS - quiet_seconds
        else:
            poll, seconds = self._idle_poll, REDELIVER_SECONDS
        starts = {place: start for place, (_, start) in wanted.items()}
        try:
            batches = await _in_thread(app, lambda consumer: _fetch(consumer, starts, poll, seconds, changed))
            for place, batch in batches.items():
                batches[place] = await feed.whole_records(place.topic, place.partition, batch)
        except Exception as error:
            if not (self.app.should_stop or isinstance(error, Unavailable)):
                feed.on_error(error)
            await asyncio.sleep(RETRY_SECONDS)
            return {}
        return {TP(*place): [self._event(place, *wanted[place], batch)] for place, batch in batches.items()}

    def _in_transit(self, place: TopicPartition, lease: Lease) -> bool:
        """Whether a batch is still on its way to the agent. One that Faust dropped is fetched again."""
        fetched_for, end, at = self._fetched.get(place, (None, 0, 0.0))
        return (
            fetched_for is lease
            and lease.positions[place.topic] < end
            and time.monotonic() - at < REDELIVER_SECONDS
        )

    def _event(self, place: TopicPartition, lease: Lease, start: int, batch: Batch) -> ConsumerRecord:
        now = self.app.changed_at = time.monotonic()  # type: ignore[attr-defined]
        self._fetched[place] = lease, batch.end, now
        self._traffic.note(batch, now)
        delivery = Delivery(lease, place.topic, start, batch)
        return ConsumerRecord(*place, next(self._serial), 0, 0, None, delivery, None, 0, 0, ())


async def _fetch(
    consumer: AIOKafkaConsumer,
    starts: dict[TopicPartition, int],
    poll: _Poll,
    seconds: float,
    changed: Future[None],
) -> dict[Any, Batch]:
    """Runs in the consumer's thread, for `seconds` at most or until `changed`. Gives nothing during a rebalance."""
    _set_poll(consumer, poll)
    consumer._coordinator.check_errors()
    subscriptions = consumer._subscription
    if subscriptions.reassignment_in_progress or not all(map(subscriptions.is_assigned, starts)):
        await asyncio.sleep(RETRY_SECONDS)
        return {}
    if not starts:
        await asyncio.wait([asyncio.wrap_future(changed)], timeout=seconds)
        return {}
    assignment = subscriptions.subscription.assignment
    states = {place: assignment.state_value(place) for place in starts}
    for place, state in states.items():
        if not state.has_valid_position or state.position != starts[place]:
            consumer.seek(place, starts[place])
    with subscriptions.fetch_context():
        records = await _records(consumer, set(starts), seconds, changed)
    if not assignment.active:
        return {}
    for place, state in states.items():
        if state.awaiting_reset:  # The lease's position has expired: wait for the earliest offset.
            await asyncio.wait([state.wait_for_position()], timeout=REDELIVER_SECONDS)
            records.pop(place, None)
    batches = {
        place: Batch(records.get(place, ()), state.position)
        for place, state in states.items()
        if state.has_valid_position and state.position > starts[place]
    }
    # A gap is either transaction markers or records that have expired.
    gaps = [
        place for place, each in batches.items() if not each.records or each.records[0].offset > starts[place]
    ]
    for place, oldest in (await consumer.beginning_offsets(gaps) if gaps else {}).items():
        batches[place] = batches[place]._replace(expired=max(0, oldest - starts[place]))
    return batches


async def _records(
    consumer: AIOKafkaConsumer, places: set[TopicPartition], seconds: float, changed: Future[None]
) -> dict[TopicPartition, list[Record]]:
    fetcher = consumer._fetcher
    records: dict[TopicPartition, list[Record]] = await fetcher.fetched_records(places)
    if not records:
        arrived = fetcher._create_fetch_waiter()
        waits = [arrived, asyncio.wrap_future(changed)]
        try:
            await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            arrived.cancel()
        if not arrived.cancelled():
            arrived.result()  # Raises if the broker refused the fetch.
        if not consumer._subscription.reassignment_in_progress:
            records = await fetcher.fetched_records(places)
    if records and consumer._fetcher._fetch_min_bytes == IDLE_POLL.min_bytes:
        _set_poll(consumer, BUSY_POLL)  # Now, since the fetcher sends its next request at once.
    return records


def _set_poll(consumer: AIOKafkaConsumer, poll: _Poll) -> None:
    fetcher = consumer._fetcher
    fetcher._fetch_min_bytes, fetcher._fetch_max_wait_ms = poll
    # How often it goes over every partition while it has heard nothing.
    fetcher._fetcher_timeout = 2 * poll.max_wait_ms / 1000


async def _in_thread(app: Any, call: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, T]]) -> T:
    thread = app.consumer._thread
    return await asyncio.wrap_future(
        asyncio.run_coroutine_threadsafe(call(thread._consumer), thread.thread_loop)
    )


class _Boot(faust.App.BootStrategy):  # type: ignore[misc, valid-type]
    enable_kafka_producer = False
    enable_web = False
    enable_sensors = False


class BatchApp(faust.App):
    """A Faust app whose events carry a `Delivery`. It has no tables, producer, web server or files."""

    BootStrategy = _Boot

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.changed_at = time.monotonic()
        """When a batch last came, or a lease last found room."""
        self._change: Future[None] = Future()
        self._commit_together = SharedRequest(self._commit, SHARE_SECONDS)
        super().__init__(
            feed.group,
            # Only to choose the driver: `_Thread` makes the connection.
            broker="kafka://unused",
            loop=asyncio.get_running_loop(),
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0.0,
            broker_commit_interval=NEVER_MS / 1000,
            broker_session_timeout=max(60, feed.connection.session_seconds),
        )
        self.transport.Consumer = _Consumer  # type: ignore[misc]
        self.tables.recovery.stats_interval = NEVER_MS / 1000  # type: ignore[attr-defined]

    def next_change(self) -> Future[None]:
        """Done at the next `fetch_again`. The consumer's thread may wait on it."""
        self._change = Future()
        return self._change

    def fetch_again(self) -> None:
        """Ends the present fetch, since a lease has begun or has found room."""
        self.changed_at = time.monotonic()
        if not self._change.done():
            self._change.set_result(None)

    def batches(self, topics: Iterable[str]) -> Any:
        return self.topic(*topics, acks=False, schema=_Unopened())

    async def commit_checkpoint(self, topic: str, partition: int, checkpoint: Checkpoint) -> None:
        async def commit(metadata: str) -> None:
            row = TopicPartition(topic, partition), (checkpoint.offset, metadata)
            try:
                await self._commit_together(row)
            except MetadataTooLarge:  # It may have been another partition's.
                await self._commit([row])

        await commit_what_fits(checkpoint, commit)

    async def _commit(self, rows: list[tuple[TopicPartition, tuple[int, str]]]) -> None:
        with sorted_errors(self.feed.connection.bootstrap, f"commit for {self.feed.group}"):
            await _in_thread(self, lambda consumer: consumer.commit(dict(rows)))

    async def check_group(self) -> None:
        """Raises an error that has left the consumer alive but out of its group."""

        async def check(consumer: AIOKafkaConsumer) -> None:
            consumer._coordinator.check_errors()

        consumer = self.consumer._thread._consumer  # type: ignore[attr-defined]
        if consumer and consumer._coordinator:
            await _in_thread(self, check)

    def _create_directories(self) -> None:
        """There are no tables to keep."""


class _Unopened(faust.Schema):  # type: ignore[type-arg]
    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value
