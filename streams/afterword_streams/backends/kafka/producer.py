"""Producing whole batches, and knowing when the broker has them."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import ProducerClosed

from afterword.errors import Unavailable
from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.backends.kafka.errors import sorted_errors
from afterword_streams.log.protocol import MAX_RECORD_BYTES, Deposed, Outgoing

BATCH_BYTES = 512 * 2**10
CLOSE_SECONDS = 1

_Place = tuple[str, int]


class Producer:
    """Idempotent, so a batch that was handed over is sent again until it is confirmed, and lands once."""

    def __init__(self, connection: Connection, transactional_id: str | None = None) -> None:
        self._bootstrap = connection.bootstrap
        self._client = AIOKafkaProducer(
            **connection.options,
            client_id="afterword",
            enable_idempotence=True,
            transactional_id=transactional_id,
            compression_type="lz4",
            max_batch_size=BATCH_BYTES,
            max_request_size=MAX_RECORD_BYTES,
            retry_backoff_ms=50,
        )
        self._turns: dict[_Place, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._gathering: dict[_Place, tuple[list[Outgoing], asyncio.Task[int]]] = {}
        self._flushes: set[asyncio.Task[int]] = set()
        self._closed: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    async def start(self) -> None:
        try:
            with sorted_errors(self._bootstrap, "connect"):
                await self._client.start()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Does not wait for a broker that is down: whatever is unconfirmed was never checkpointed."""
        with contextlib.suppress(Exception):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._client.stop()
        if not self._closed.done():
            self._closed.set_result(None)
        for flush in self._flushes:
            flush.cancel()
        await self._client.client.close()

    async def send(self, topic: str, records: Sequence[Outgoing]) -> int:
        """Returns the offset after the last record, if all go to one partition."""
        by_partition: dict[int, list[Outgoing]] = defaultdict(list)
        for record in records:
            by_partition[record.partition].append(record)
        sending: asyncio.Future[Any] = asyncio.gather(
            *(self._send(topic, *each) for each in by_partition.items())
        )
        try:
            # aiokafka leaves its callers waiting for ever if it is closed under them.
            await asyncio.wait([sending, self._closed], return_when=asyncio.FIRST_COMPLETED)
            with sorted_errors(self._bootstrap, f"write to {topic}"):
                if self._closed.done():
                    raise ProducerClosed
                return int(max(sending.result(), default=0))
        finally:
            sending.cancel()

    async def _send(self, topic: str, partition: int, records: Sequence[Outgoing]) -> int:
        """Callers that come while a batch is under way share the next. aiokafka would time most of them out."""
        place = topic, partition
        if place not in self._gathering:
            flush = asyncio.create_task(self._flush(place))
            self._flushes.add(flush)
            flush.add_done_callback(self._flushes.discard)
            self._gathering[place] = [], flush
        gathered, flush = self._gathering[place]
        gathered += records
        return await asyncio.shield(flush)

    async def _flush(self, place: _Place) -> int:
        async with self._turns[place]:
            return await self._send_in_order(*place, self._gathering.pop(place)[0])

    async def _send_in_order(self, topic: str, partition: int, records: Sequence[Outgoing]) -> int:
        # One batch at a time, so that a failure leaves no gap before a later record.
        end = 0
        for batch in self._batches(records):
            confirmed = await (await self._client.send_batch(batch, topic, partition=partition))
            end = confirmed.offset + batch.record_count()
        return end

    def _batches(self, records: Sequence[Outgoing]) -> Iterator[Any]:
        batch = self._client.create_batch()
        for _, key, value in records:
            if batch.append(timestamp=None, key=key, value=value) is None:
                yield batch
                batch = self._client.create_batch()
                batch.append(timestamp=None, key=key, value=value)
        yield batch


class TransactionalWriter(Producer):
    """Starting it fences every earlier producer with the same topic and partition."""

    def __init__(self, connection: Connection, topic: str, partition: int) -> None:
        super().__init__(connection, transactional_id=f"{topic}-{partition}")
        self._topic = topic

    async def append(self, records: Sequence[Outgoing]) -> int:
        try:
            with sorted_errors(self._bootstrap, f"commit to {self._topic}"):
                await self._client.begin_transaction()
                end = await self.send(self._topic, records)
                await self._client.commit_transaction()
        except Unavailable as error:
            raise Deposed(str(error)) from None
        return end
