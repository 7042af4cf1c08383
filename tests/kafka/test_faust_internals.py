"""Each touch of Faust's and aiokafka's private parts, against a real broker."""

import asyncio
import os
from contextlib import asynccontextmanager
from random import Random

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.admin import RecordsToDelete

from afterword.errors import Misconfigured
from afterword_streams.backends.kafka import faust_internals
from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.backends.kafka.host import KafkaHost
from afterword_streams.backends.kafka.log import KafkaLog
from afterword_streams.log.protocol import Checkpoint, Deposed, Outgoing
from afterword_streams.log.topics import Topics, create_topics
from afterword_streams.runtime.tally import NOBODY, Tally
from tests.support.waiting import until


class Spy:
    """A stage that takes batches while `open`, and commits only when told to."""

    def __init__(self, log, topics):
        self.log, self.topics = log, topics
        self.batches, self.lease, self.open = [], None, True

    async def __call__(self, lease):
        self.lease = lease
        while not lease.draining:
            await lease.wait(0.02)
            if self.open and (batch := lease.take(self.topics.turns)):
                self.batches.append([record.offset for record in batch.records])

    @property
    def offsets(self):
        return [offset for batch in self.batches for offset in batch]

    async def send(self, count):
        await self.log.append(self.topics.turns, [Outgoing(0, b"", b"not json")] * count)

    async def committed(self):
        return await self.log.checkpoints(self.topics.group("intake"), self.topics.turns)

    @asynccontextmanager
    async def hosted(self):
        self.batches, self.lease = [], None
        self.host, stop = KafkaHost(self.log, self.topics, {"intake": self}), asyncio.Event()
        self.task = asyncio.create_task(self.host.run(stop))
        try:
            await until(lambda: self.lease)
            yield
        finally:
            stop.set()
            await self.task


@pytest.fixture
async def spy(kafka, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with KafkaLog.open(Connection(kafka["kafka_bootstrap"])) as log:
        topics = Topics(kafka["topic_prefix"])
        await create_topics(log, topics, 1)
        yield Spy(log, topics)


async def test_a_fetch_is_one_event_and_only_the_stage_commits(spy):
    await spy.send(500)
    async with spy.hosted():
        await until(lambda: spy.batches)
        assert spy.batches == [list(range(500))]
    assert await spy.committed() == {0: Checkpoint()}
    assert not os.listdir(), "Faust made a folder"


async def test_records_larger_than_a_fetch_arrive_on_every_partition(kafka):
    values, seen = [Random(n).randbytes(2**20) for n in range(6)], []

    async def collect(lease):
        while not lease.draining:
            await lease.wait()
            if batch := lease.take(topics.turns):
                seen.extend(record.value for record in batch.records)

    async with KafkaLog.open(Connection(kafka["kafka_bootstrap"])) as log:
        topics, stop = Topics(kafka["topic_prefix"]), asyncio.Event()
        await create_topics(log, topics, 3)
        await log.append(topics.turns, [Outgoing(n % 3, b"", value) for n, value in enumerate(values)])
        running = asyncio.create_task(KafkaHost(log, topics, {"intake": collect}).run(stop))
        try:
            await until(lambda: len(seen) >= len(values) or running.done())
        finally:
            stop.set()
            await running
    assert sorted(seen) == sorted(values)


async def test_a_checkpoint_below_what_was_read_is_where_the_next_owner_starts(spy):
    await spy.send(10)
    tally = Tally()
    tally[NOBODY]["turns"] = 10
    async with spy.hosted():
        await until(lambda: spy.batches)
        await spy.lease.commit(spy.topics.turns, Checkpoint(4, 10), tally)
    assert await spy.committed() == {0: Checkpoint(4, 10, {"turns": 10})}
    async with spy.hosted():
        assert await until(lambda: spy.offsets) == list(range(4, 10))


async def test_a_full_stage_holds_one_batch_and_then_gets_the_rest_in_order(spy):
    spy.open = False
    async with spy.hosted():
        await spy.send(1)
        await until(lambda: not spy.lease.wants(spy.topics.turns))
        await spy.send(5)
        assert spy.lease.positions[spy.topics.turns] == 1
        spy.open = True
        await until(lambda: len(spy.offsets) >= 6)
        assert spy.offsets == list(range(6))


async def test_records_that_expire_under_a_running_stage_are_counted_and_reading_goes_on(spy):
    await spy.send(10)
    await spy.log._admin.delete_records({TopicPartition(spy.topics.turns, 0): RecordsToDelete(7)})
    async with spy.hosted():
        await until(lambda: spy.batches)
        spy.lease.positions[spy.topics.turns] = 2
        await spy.send(1)
        await until(lambda: 10 in spy.offsets)
        assert spy.offsets == [7, 8, 9, 7, 8, 9, 10]
        await spy.lease.commit(spy.topics.turns, Checkpoint(11, 11))
    assert (await spy.committed())[0].counts == {"expired_unread": 5}


async def test_a_fatal_group_error_ends_the_host(spy):
    async def break_group(consumer):
        consumer._coordinator._push_error_to_user(errors.GroupAuthorizationFailedError("group")).close()

    with pytest.raises(Misconfigured, match="GroupAuthorizationFailed"):
        async with spy.hosted():
            await faust_internals._in_thread(spy.host._members[0].app, break_group)
            await until(spy.task.done)


async def test_a_join_that_the_broker_refuses_ends_the_host(spy):
    spy.log.connection = Connection(spy.log.connection.bootstrap, session_seconds=0.5)
    with pytest.raises(Misconfigured, match="InvalidSessionTimeout"):
        await KafkaHost(spy.log, spy.topics, {"intake": spy}).run(asyncio.Event())


async def test_many_writers_to_one_partition_share_batches(spy):
    await asyncio.gather(*(spy.send(1) for _ in range(2000)))
    batches = spy.log.read(spy.topics.turns, 0, await spy.log.span(spy.topics.turns, 0))
    stamps = [record.timestamp async for batch in batches for record in batch.records]
    assert len(stamps) == 2000 and len(set(stamps)) < 20


async def test_a_new_writer_fences_the_old_one(spy):
    topic, record = spy.topics.memories, Outgoing(0, b"k", b"old")
    old = await spy.log.fence(topic, 0)
    await old.append([record])
    new = await spy.log.fence(topic, 0)
    with pytest.raises(Deposed):
        await old.append([record._replace(value=b"stale")])
    await new.append([record._replace(value=b"new")])
    await asyncio.gather(old.close(), new.close())

    async def values():
        batches = spy.log.read(topic, 0, await spy.log.span(topic, 0))
        found = [record.value async for batch in batches for record in batch.records]
        return b"new" in found and found

    assert await until(values) == [b"old", b"new"]
