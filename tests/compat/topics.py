"""Copying a deployment's topics and committed offsets out of Kafka, and into another cluster."""

import asyncio
from itertools import groupby

import aiokafka
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

SECONDS = 60
STAMPING = "message.timestamp.type"


def dump(bootstrap, prefix):
    admin = AdminClient({"bootstrap.servers": bootstrap})
    topics = {}
    for name, topic in sorted(admin.list_topics(timeout=SECONDS).topics.items()):
        if name.startswith(prefix):
            [described] = admin.describe_configs([ConfigResource("topic", name)]).values()
            topics[name] = {
                "configs": {key: each.value for key, each in described.result().items() if each.source == 1},
                "partitions": [_read(bootstrap, name, partition) for partition in sorted(topic.partitions)],
            }
    groups = sorted(each.group_id for each in admin.list_consumer_groups().result().valid)
    own = [group for group in groups if group.startswith(prefix)]
    return {"topics": topics, "groups": {group: asyncio.run(_offsets(bootstrap, group)) for group in own}}


async def _offsets(bootstrap, group):
    """Offsets go through aiokafka, because confluent-kafka garbles their metadata."""
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
    await admin.start()
    committed = await admin.list_consumer_group_offsets(group)
    await admin.close()
    return sorted([*place, *found] for place, found in committed.items())


def _read(bootstrap, topic, partition):
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": "copy", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
    records = []
    while not (message := consumer.poll(SECONDS)).error():
        key, value = (None if each is None else each.decode() for each in (message.key(), message.value()))
        headers = [[name, text.decode()] for name, text in message.headers() or ()]
        record = {"timestamp": message.timestamp()[1], "key": key, "value": value, "headers": headers}
        records.append([message.offset(), record])
    assert message.error().code() == KafkaError._PARTITION_EOF
    consumer.close()
    return records


async def load(bootstrap, dumped):
    """Every record gets the offset and the time that it had, since checkpoints and the store name them."""
    admin, topics = AdminClient({"bootstrap.servers": bootstrap}), dumped["topics"]
    new = [
        NewTopic(name, len(topic["partitions"]), 1, config=topic["configs"] | {STAMPING: "CreateTime"})
        for name, topic in topics.items()
    ]
    _wait(admin.create_topics(new))
    plain = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for name, topic in topics.items():
        for partition, records in enumerate(topic["partitions"]):
            if name.endswith(".memories"):
                _commit_rounds(bootstrap, name, partition, records)
            else:
                _send(plain, name, partition, records)
    for name, topic in topics.items():
        stamping = topic["configs"].get(STAMPING, "CreateTime")
        entry = ConfigEntry(STAMPING, stamping, incremental_operation=AlterConfigOpType.SET)
        _wait(admin.incremental_alter_configs([ConfigResource("topic", name, incremental_configs=[entry])]))
    for group, places in dumped["groups"].items():
        await _commit_offsets(bootstrap, group, places)


async def _commit_offsets(bootstrap, group, places):
    offsets = {aiokafka.TopicPartition(topic, partition): tuple(rest) for topic, partition, *rest in places}
    async with aiokafka.AIOKafkaConsumer(
        bootstrap_servers=bootstrap, group_id=group, enable_auto_commit=False
    ) as consumer:
        consumer.assign(list(offsets))
        await consumer.commit(offsets)


def _commit_rounds(bootstrap, topic, partition, records):
    """Each run of consecutive offsets was one transaction, and the gap after it is the commit marker."""
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": f"copy.{topic}.{partition}"})
    producer.list_topics(topic, SECONDS)
    producer.init_transactions(SECONDS)
    for _, run in groupby(enumerate(records), lambda each: each[1][0] - each[0]):
        producer.begin_transaction()
        _send(producer, topic, partition, [record for _, record in run])
        producer.commit_transaction(SECONDS)


def _send(producer, topic, partition, records):
    landed = []
    for _, record in records:
        fields = record | {"headers": [tuple(each) for each in record["headers"]]}
        producer.produce(
            topic, partition=partition, on_delivery=lambda _, sent: landed.append(sent.offset()), **fields
        )
    producer.flush(SECONDS)
    assert landed == [offset for offset, _ in records], topic


def _wait(futures):
    for future in futures.values():
        future.result()
