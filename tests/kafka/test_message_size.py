"""Records that are larger than their topic allows, on a real broker."""

import asyncio
from contextlib import aclosing
from random import Random

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from afterword.errors import Misconfigured
from afterword.times import DAY
from afterword_streams.backends.kafka.connection import MIN_MESSAGE_BYTES, Connection
from afterword_streams.backends.kafka.log import KafkaLog
from afterword_streams.backends.kafka.pieces import send_in_pieces
from afterword_streams.log.protocol import Outgoing, Span, TopicSpec, record_at

noise = Random(1).randbytes


@pytest.fixture
async def topic(kafka):
    async with KafkaLog.open(
        Connection(kafka["kafka_bootstrap"], max_message_bytes=MIN_MESSAGE_BYTES)
    ) as log:
        await log.ensure([TopicSpec(kafka["topic_prefix"], 3, DAY)])
    return kafka["topic_prefix"]


@pytest.fixture
async def log(bootstrap):
    """With the default size, so it must find out the topic's."""
    async with KafkaLog.open(Connection(bootstrap)) as opened:
        yield opened


async def read(log, topic, partition=0, start=0):
    async with aclosing(log.read(topic, partition, Span(start, await log.end(topic, partition)))) as batches:
        return [record async for batch in batches for record in batch.records]


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
async def test_records_of_any_size_come_back_whole_and_in_order(bootstrap, topic, compression):
    sizes = (10, 2_100_000, 400_000, 400_000, 983_000, 983_400, MIN_MESSAGE_BYTES, 10)
    records = [Outgoing(0, b"k%d" % n, noise(size)) for n, size in enumerate(sizes)]
    async with KafkaLog.open(Connection(bootstrap, compression=compression)) as log:
        await log.append(topic, records)
        assert [Outgoing(0, each.key, each.value) for each in await read(log, topic)] == records


async def test_a_record_is_whole_between_other_writers_and_from_any_offset(log, topic):
    async def send(key, value):
        await log.append(topic, [Outgoing(0, key, value), Outgoing(0, b"", b"between")])
        return await log.end(topic, 0) - 2

    async def die_midway(key, value):
        if await send(key, value):
            raise ConnectionError
        return 0

    with pytest.raises(ConnectionError):
        await send_in_pieces(b"k", noise(3000), 1000, die_midway)
    offset = await send_in_pieces(b"k", value := noise(3000), 1000, send)
    assert [each.value for each in await read(log, topic) if each.value != b"between"] == [value]
    assert (await record_at(log, topic, 0, offset)).value == value

    await log._admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(offset - 2)})
    batches = [batch async for batch in log.read(topic, 0, Span(offset, offset + 1))]
    assert [(batch.records, batch.expired) for batch in batches] == [([], 1)]


async def test_batches_of_several_partitions_make_no_request_past_the_size(bootstrap, topic, monkeypatch):
    async with KafkaLog.open(Connection(bootstrap, max_message_bytes=MIN_MESSAGE_BYTES)) as log:
        client, sizes = log._producer._client.client, []
        send = client.send

        async def measured(node, request, **options):
            sizes.append(len(request.prepare(log._admin._client._conns[node, 0]._versions).encode()))
            return await send(node, request, **options)

        monkeypatch.setattr(client, "send", measured)
        await asyncio.gather(*(log.append(topic, [Outgoing(n, b"", noise(450_000))]) for n in range(3)))
    assert 450_000 < max(sizes) < MIN_MESSAGE_BYTES


async def test_a_memory_never_goes_in_pieces(log, topic):
    writer = await log.fence(topic, 0)
    with pytest.raises(Misconfigured, match=r"raise its max\.message\.bytes"):
        await writer.append([Outgoing(0, b"id", noise(MIN_MESSAGE_BYTES))])
    await writer.close()
    assert await log.end(topic, 0) == 0
