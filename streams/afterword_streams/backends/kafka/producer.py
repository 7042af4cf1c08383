"""Producing whole batches, and knowing when the broker has them."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import ProducerClosed
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from afterword.errors import Misconfigured, Unavailable
from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.backends.kafka.errors import sorted_errors
from afterword_streams.backends.kafka.pieces import send_in_pieces
from afterword_streams.log.protocol import Beside, Deposed, Outgoing

BATCH_BYTES = 512 * 2**10
CLOSE_SECONDS = 1
_RECORD_FRAMING_BYTES = 24
_READ_BY_OTHERS = ".changes", ".memories", ".control"
"""These are compressed with gzip, which every client reads. KafkaJS, for one, knows no other codec."""

_Place = tuple[str, int]


def _room(max_message_bytes: int) -> int:
    """What is left for records, beside the framing of a batch and a request, and data that compression grows."""
    return max_message_bytes * 63 // 64 - 1024


class Producer:
    """Idempotent, so a batch that was handed over is sent again until it is confirmed, and lands once."""

    def __init__(self, connection: Connection, transactional_id: str | None = None) -> None:
        self._bootstrap, self._transactional = connection.bootstrap, transactional_id is not None
        self._compresses = connection.compression != "none"
        self._client = AIOKafkaProducer(
            **connection.options,
            client_id="afterword",
            enable_idempotence=True,
            transactional_id=transactional_id,
            compression_type=connection.compression if self._compresses else None,
            max_batch_size=BATCH_BYTES,
            max_request_size=connection.max_message_bytes,
            retry_backoff_ms=50,
        )
        self._request_room, self._bytes_in_flight = _room(connection.max_message_bytes), 0
        self._confirmed = asyncio.Event()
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

    async def send(self, topic: str, records: Sequence[Outgoing], max_message_bytes: int) -> int:
        """Returns the offset after the last record, if all go to one partition."""
        by_partition: dict[int, list[Outgoing]] = defaultdict(list)
        for record in records:
            by_partition[record.partition].append(record)
        sending: asyncio.Future[Any] = asyncio.gather(
            *(self._send(topic, *each, _room(max_message_bytes)) for each in by_partition.items())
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

    async def _send(self, topic: str, partition: int, records: Sequence[Outgoing], room: int) -> int:
        """Callers that come while a batch is under way share the next. aiokafka would time most of them out."""
        place = topic, partition
        if place not in self._gathering:
            flush = asyncio.create_task(self._flush(place, room))
            self._flushes.add(flush)
            flush.add_done_callback(self._flushes.discard)
            self._gathering[place] = [], flush
        gathered, flush = self._gathering[place]
        gathered += records
        return await asyncio.shield(flush)

    async def _flush(self, place: _Place, room: int) -> int:
        async with self._turns[place]:
            return await self._send_in_order(place, self._gathering.pop(place)[0], room)

    async def _send_in_order(self, place: _Place, records: Sequence[Outgoing], room: int) -> int:
        # One batch at a time, so that a failure leaves no gap before a later record.
        batch, filled, last = self._new_batch(place), 0, -1
        for _, key, value in records:
            size = len(key) + len(value) + _RECORD_FRAMING_BYTES
            filled += size
            if filled <= room and batch.append(timestamp=None, key=key, value=value):
                continue
            if batch.record_count():
                await self._send_batch(place, batch)
            batch, filled = self._new_batch(place), 0
            if size > room:
                last = await send_in_pieces(key, value, room, partial(self._send_one, place))
            else:
                batch.append(timestamp=None, key=key, value=value)
                filled = size
        return 1 + (await self._send_batch(place, batch) if batch.record_count() else last)

    def _new_batch(self, place: _Place) -> Any:
        if self._compresses and place[0].endswith(_READ_BY_OTHERS):
            return BatchBuilder(
                BATCH_BYTES, DefaultRecordBatch.CODEC_GZIP, is_transactional=self._transactional
            )
        return self._client.create_batch()

    async def _send_one(self, place: _Place, key: bytes, value: bytes) -> int:
        batch = self._new_batch(place)
        batch.append(timestamp=None, key=key, value=value)
        return await self._send_batch(place, batch)

    async def _send_batch(self, place: _Place, batch: Any) -> int:
        """Returns its last offset. aiokafka joins waiting batches into one request, which some services limit too."""
        size = batch.size()
        while self._bytes_in_flight and self._bytes_in_flight + size > self._request_room:
            self._confirmed.clear()
            await self._confirmed.wait()
        self._bytes_in_flight += size
        try:
            confirmed = await (await self._client.send_batch(batch, place[0], partition=place[1]))
        finally:
            self._bytes_in_flight -= size
            self._confirmed.set()
        return int(confirmed.offset + batch.record_count() - 1)


class TransactionalWriter(Producer):
    """Starting it fences every earlier producer with the same topic and partition."""

    def __init__(self, connection: Connection, topic: str, partition: int, max_message_bytes: int) -> None:
        super().__init__(connection, transactional_id=f"{topic}-{partition}")
        self._topic, self._max_message_bytes = topic, max_message_bytes

    async def append(self, records: Sequence[Outgoing], beside: Beside | None = None) -> int:
        # A memory never goes in pieces: its next version would not replace them, and erased text would stay.
        largest = max((len(key) + len(value) for _, key, value in records), default=0)
        if largest + _RECORD_FRAMING_BYTES > _room(self._max_message_bytes):
            raise Misconfigured(
                f"a memory of {largest:,} bytes does not fit {self._topic}; raise its max.message.bytes"
            )
        try:
            with sorted_errors(self._bootstrap, f"commit to {self._topic}"):
                await self._client.begin_transaction()
                # Together, so that one request adds both partitions to the transaction.
                lots = [(self._topic, records), *([beside] if beside else [])]
                end, *_ = await asyncio.gather(*(self.send(*each, self._max_message_bytes) for each in lots))
                await self._client.commit_transaction()
        except Unavailable as error:
            raise Deposed(str(error)) from None
        return end
