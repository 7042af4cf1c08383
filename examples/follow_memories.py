"""Mirror the live memories from Kafka, across promotions. It needs only aiokafka.

python examples/follow_memories.py 127.0.0.1:9092
"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer, TopicPartition


async def changes(bootstrap, prefix="afterword"):
    """Yields each record of the live `memories` topic, and None whenever the mirror must start afresh."""
    control = TopicPartition(f"{prefix}.control", 0)
    options = {
        "isolation_level": "read_committed",
        "auto_offset_reset": "earliest",
        "enable_auto_commit": False,
    }
    async with AIOKafkaConsumer(bootstrap_servers=bootstrap, **options) as consumer:
        consumer.assign([control])
        following, live, position = None, f"{prefix}.g1.memories", 0
        known = (await consumer.end_offsets([control]))[control]
        while True:
            if live != following and position >= known:
                following = live
                places = [TopicPartition(live, each) for each in await partitions(bootstrap, live)]
                consumer.assign([control, *places])
                consumer.seek(control, position)
                yield None
            record = await consumer.getone()
            if record.topic != control.topic:
                yield json.loads(record.value)
                continue
            position = record.offset + 1
            if record.key == b"live":
                live = json.loads(record.value)["memories_topic"]


async def partitions(bootstrap, topic):
    async with AIOKafkaConsumer(topic, bootstrap_servers=bootstrap) as consumer:
        return consumer.partitions_for_topic(topic)


async def mirror(memories, *source):
    async for record in changes(*source):
        if record is None:
            memories.clear()
        elif record["status"] == "removed":
            memories.pop(record["id"], None)
        else:
            memories[record["id"]] = record
        print(f"{len(memories)} memories", end="\r")


if __name__ == "__main__":
    asyncio.run(mirror({}, *sys.argv[1:]))
