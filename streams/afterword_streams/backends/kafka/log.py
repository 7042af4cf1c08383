"""The log on Apache Kafka."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from tenacity import AsyncRetrying

from afterword.errors import Misconfigured, Unavailable
from afterword_core.backoff import Backoff
from afterword_core.sharing import SharedRequest
from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.backends.kafka.creation import create
from afterword_streams.backends.kafka.errors import sorted_errors
from afterword_streams.backends.kafka.patches import as_fetched, patch_aiokafka
from afterword_streams.backends.kafka.pieces import joined
from afterword_streams.backends.kafka.producer import Producer, TransactionalWriter
from afterword_streams.log.checkpoints import commit_what_fits, from_metadata
from afterword_streams.log.protocol import (
    Batch,
    Checkpoint,
    FencedWriter,
    Outgoing,
    Partitions,
    Span,
    TopicSpec,
)
from afterword_streams.log.topic_settings import require_safe_settings

logger = structlog.get_logger()

_Offsets = dict[str, list[tuple[int, int, str]]]
"""By topic, each partition with its offset and the metadata of that."""

CONNECT_SECONDS = 10
COORDINATOR_SECONDS = 60
"""How long to wait for a group's coordinator, which has to load its offsets after a restart."""
METADATA_SECONDS = 5


def _patiently(seconds: float = float("inf")) -> AsyncRetrying:
    return Backoff().retrying(Unavailable, seconds=seconds)


class KafkaLog:
    def __init__(self, connection: Connection) -> None:
        patch_aiokafka()
        self.connection = connection
        self._admin = AIOKafkaAdminClient(**connection.options, client_id="afterword")
        self._offsets = self._consumer()
        self._producer = Producer(connection)
        self._renewing = asyncio.Lock()
        self._sizes: dict[str, int] = {}
        self._sized_at = self._share_seconds = 0.0
        self._ends: dict[tuple[str, ...], SharedRequest[Partitions, dict[tuple[str, int], int]]] = {}
        self._message_bytes: dict[str, asyncio.Task[int]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, connection: Connection) -> AsyncIterator["KafkaLog"]:
        if connection.tokens:
            await connection.tokens.valid_token()
        log = cls(connection)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(log._admin.close)
            stack.push_async_callback(log._offsets.stop)
            stack.push_async_callback(lambda: log._producer.close())
            try:
                with sorted_errors(connection.bootstrap, "connect"):
                    async with asyncio.timeout(CONNECT_SECONDS):
                        await log._admin.start()
                        await log._offsets.start()
                        await log._producer.start()
            except Unavailable:
                cause = connection.sign_in_problem or "check the address and the TLS and SASL settings"
                raise Unavailable(f"cannot reach Kafka at {connection.bootstrap}; {cause}") from None
            yield log

    def share_for(self, seconds: float) -> None:
        """Let callers who ask for the ends of topics wait so long for each other, to spare requests."""
        self._share_seconds, self._ends = seconds, {}

    async def ensure(self, specs: Sequence[TopicSpec]) -> None:
        sizes = await self._describe([spec.name for spec in specs])
        missing = [spec for spec in specs if not sizes.get(spec.name)]
        if not missing:
            return
        with sorted_errors(self.connection.bootstrap, "create topics"):
            await create(self._admin, self.connection, missing)
        for spec in missing:
            await _patiently(30)(self._require, spec.name)
        await require_safe_settings(self, missing)  # A service may ignore a setting, and not refuse it.

    async def delete(self, topics: Collection[str], groups: Collection[str]) -> None:
        """Kafka's retention heeds no group, and it drops an empty one by itself."""
        if found := sorted((await self._describe(topics)).keys() & topics):
            with sorted_errors(self.connection.bootstrap, "delete topics"):
                for name, code in (await self._admin.delete_topics(found)).topic_error_codes:
                    if code not in (0, errors.UnknownTopicOrPartitionError.errno):
                        raise errors.for_code(code)(name)
            with suppress(Unavailable):  # Another client may have made one anew.
                await _patiently(CONNECT_SECONDS)(self._require_gone, found)
        self._sizes, self._message_bytes = {}, {}

    async def partitions(self, topic: str) -> int:
        recent = time.monotonic() - self._sized_at < METADATA_SECONDS
        return (recent and self._sizes.get(topic)) or (await self._describe([topic])).get(topic, 0)

    async def append(self, topic: str, records: Sequence[Outgoing]) -> None:
        if records:
            try:
                await self._append(topic, records)
            except Unavailable:  # Setting up the retries costs as much as a small write.
                await _patiently()(self._append, topic, records)

    async def fence(self, topic: str, partition: int) -> FencedWriter:
        writer = TransactionalWriter(self.connection, topic, partition, await self._max_message_bytes(topic))
        await writer.start()
        return writer

    async def span(self, topic: str, partition: int) -> Span:
        place = TopicPartition(topic, partition)
        with sorted_errors(self.connection.bootstrap, f"read {topic}"):
            start = (await self._offsets.beginning_offsets([place]))[place]
        return Span(start, await self.end(topic, partition))

    async def end(self, topic: str, partition: int) -> int:
        return (await self.ends(topic, [partition]))[partition]

    async def ends(self, topic: str, partitions: Collection[int]) -> dict[int, int]:
        return (await self.ends_in({topic: partitions}))[topic]

    async def ends_in(self, topics: Partitions) -> dict[str, dict[int, int]]:
        """Only those who name the same topics share a request, so a topic that is gone holds up no other."""
        if (names := tuple(topics)) not in self._ends:
            self._ends[names] = SharedRequest(self._ask_ends, self._share_seconds)
        found = await self._ends[names](topics)
        return {topic: {n: found[topic, n] for n in partitions} for topic, partitions in topics.items()}

    async def _ask_ends(self, asked: list[Partitions]) -> dict[tuple[str, int], int]:
        places = {TopicPartition(topic, n) for each in asked for topic in each for n in each[topic]}
        with sorted_errors(self.connection.bootstrap, f"read {' and '.join(asked[0])}"):
            return dict(await self._offsets.end_offsets(list(places)))

    async def offset_at(self, topic: str, partition: int, at_us: int) -> int:
        place, end = TopicPartition(topic, partition), await self.end(topic, partition)
        with sorted_errors(self.connection.bootstrap, f"read {topic}"):
            found = (await self._offsets.offsets_for_times({place: max(0, at_us // 1000)}))[place]
        return min(end, found.offset) if found else end

    async def read(self, topic: str, partition: int, span: Span) -> AsyncGenerator[Batch]:
        async with aclosing(self._read_as_stored(topic, partition, span)) as batches:
            async for batch in batches:
                yield await self.whole_records(topic, partition, batch)

    async def whole_records(self, topic: str, partition: int, batch: Batch) -> Batch:
        return await joined(batch, partial(self._read_as_stored, topic, partition))

    async def _read_as_stored(self, topic: str, partition: int, span: Span) -> AsyncGenerator[Batch]:
        if span.start >= span.end:
            return
        place, consumer, position = TopicPartition(topic, partition), self._consumer(), span.start
        try:
            with sorted_errors(self.connection.bootstrap, f"read {topic}"):
                await consumer.start()
                consumer.assign([place])
                consumer.seek(place, position)
                while position < span.end:
                    fetched = await consumer.getmany(timeout_ms=50, max_records=span.end - position)
                    records = fetched.get(place, [])
                    if (reached := min(await consumer.position(place), span.end)) > position:
                        position = reached
                        yield Batch([record for record in records if record.offset < reached], reached)
        finally:
            await consumer.stop()

    async def checkpoints(self, group: str, topic: str) -> dict[int, Checkpoint]:
        rows = (await self._committed(group)).get(topic, [])
        return {partition: from_metadata(offset, metadata) for partition, offset, metadata in rows}

    async def inputs_of(self, group: str) -> list[str]:
        return sorted(topic for topic, rows in (await self._committed(group)).items() if rows)

    async def commit(self, group: str, topic: str, partition: int, checkpoint: Checkpoint) -> None:
        async def commit(metadata: str) -> None:
            await _patiently(CONNECT_SECONDS)(
                self._commit, group, topic, (partition, checkpoint.offset, metadata)
            )

        await commit_what_fits(checkpoint, commit)

    async def members(self, group: str) -> list[str]:
        return await _patiently(CONNECT_SECONDS)(self._members, group)

    async def configs(self, topic: str) -> dict[str, str]:
        with sorted_errors(self.connection.bootstrap, f"describe {topic}"):
            [response] = await self._admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
            [described] = response.to_object()["resources"]
            if described["error_code"]:
                raise errors.for_code(described["error_code"])(topic)
        entries = ((each["config_names"], each["config_value"]) for each in described["config_entries"])
        return {name: value for name, value in entries if value is not None}

    async def _max_message_bytes(self, topic: str) -> int:
        """The setting, or what the topic really takes if that is less. Its first writers share one request."""
        asked = self._message_bytes.get(topic)
        if asked is None or (asked.done() and asked.exception()):
            asked = self._message_bytes[topic] = asyncio.create_task(self._ask_message_bytes(topic))
        return await asyncio.shield(asked)

    async def _ask_message_bytes(self, topic: str) -> int:
        limit = self.connection.max_message_bytes
        with suppress(Misconfigured, KeyError, ValueError):  # The broker may not say.
            return min(limit, int((await self.configs(topic))["max.message.bytes"]))
        return limit

    async def _describe(self, topics: Collection[str]) -> dict[str, int]:
        """The partition counts of these and of all topics found before. A cluster may have thousands of others."""
        request = MetadataRequest(sorted({*self._sizes, *topics}), allow_auto_topic_creation=False)
        with sorted_errors(self.connection.bootstrap, "list topics"):
            reply = await self._admin._send_request(request)
        self._sizes = {name: len(partitions) for _, name, *_, partitions in reply.topics if partitions}
        self._sized_at = time.monotonic()
        return self._sizes

    async def _committed(self, group: str) -> _Offsets:
        # On a new cluster the first request only makes Kafka create its offsets topic.
        return await _patiently(CONNECT_SECONDS)(self._once_loaded, group)

    async def _once_loaded(self, group: str) -> _Offsets:
        with sorted_errors(self.connection.bootstrap, f"read the offsets of {group}"):
            loading = Backoff(0.05, 1).retrying(errors.GroupLoadInProgressError, seconds=COORDINATOR_SECONDS)
            return await loading(self._fetch_offsets, group)

    async def _fetch_offsets(self, group: str) -> _Offsets:
        """aiokafka's own call ignores the reply's top-level error, so a loading coordinator seems to have none."""
        coordinator = await self._admin.find_coordinator(group)
        reply = await self._admin._send_request(OffsetFetchRequest(group, None), coordinator)
        for code in (reply.error_code, *(code for _, rows in reply.topics for *_, code in rows)):
            if code:
                raise errors.for_code(code)(group)
        return {
            topic: [(partition, offset, metadata) for partition, offset, metadata, _ in rows if offset >= 0]
            for topic, rows in reply.topics
        }

    async def _commit(self, group: str, topic: str, row: tuple[int, int, str]) -> None:
        kind = OffsetCommitRequest
        request = kind(group, kind.DEFAULT_GENERATION_ID, "", kind.DEFAULT_RETENTION_TIME, [(topic, [row])])
        with sorted_errors(self.connection.bootstrap, f"commit for {group}"):
            reply = await self._admin._send_request(request, await self._admin.find_coordinator(group))
            [(_, [(_, code)])] = reply.topics
            if code:
                raise errors.for_code(code)(group)

    async def _members(self, group: str) -> list[str]:
        with sorted_errors(self.connection.bootstrap, f"describe {group}"):
            [response] = await self._admin.describe_consumer_groups([group])
            [described] = response.to_object()["groups"]
            if described["error_code"] not in (0, errors.GroupIdNotFound.errno):
                raise errors.for_code(described["error_code"])()
        return [member["client_id"] for member in described["members"]]

    async def _append(self, topic: str, records: Sequence[Outgoing]) -> None:
        producer = self._producer
        try:
            await producer.send(topic, records, await self._max_message_bytes(topic))
        except Unavailable as error:
            # After some errors an idempotent producer is of no further use, so any error replaces it.
            async with self._renewing:
                if self._producer is producer:
                    logger.warning("write waits", cause=str(error))
                    fresh = Producer(self.connection)
                    await fresh.start()
                    self._producer = fresh
                    await producer.close()
            raise

    async def _require(self, topic: str) -> None:
        if not await self.partitions(topic):
            raise Unavailable(f"Kafka has not yet created {topic}")

    async def _require_gone(self, topics: Collection[str]) -> None:
        """Brokers hear of a deletion a moment after it is confirmed."""
        if (await self._describe(topics)).keys() & topics:
            raise Unavailable("Kafka has not yet deleted the topics")

    def _consumer(self) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **self.connection.options,
            client_id="afterword",
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=100,
            value_deserializer=as_fetched,
        )
