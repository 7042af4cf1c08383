"""Refusals that mean "later". A real broker's answers are changed to those that the services' documents give."""

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest

from tests.support.events import session
from tests.support.stack import running, scripted

POLICY_VIOLATION, THROTTLING_QUOTA_EXCEEDED = 44, 89


async def test_throttled_writes_and_new_topics_wait_on_kafka(kafka, tmp_path, model, monkeypatch):
    send, create_topics, refused = AIOKafkaClient.send, AIOKafkaAdminClient.create_topics, set()

    async def throttled_send(self, node, request, **options):
        reply = await send(self, node, request, **options)
        if isinstance(request, ProduceRequest):
            for topic, partitions in reply.topics:
                if topic not in refused:
                    refused.add(topic)
                    partitions[:] = [(each[0], POLICY_VIOLATION, *each[2:]) for each in partitions]
        return reply

    async def throttled_creation(self, topics):
        if len(topics) < 3 or "creation" in refused:
            return await create_topics(self, topics)
        refused.add("creation")
        reply = await create_topics(self, topics[:1])
        reply.topic_errors += [(each.name, THROTTLING_QUOTA_EXCEEDED, None) for each in topics[1:]]
        return reply

    monkeypatch.setattr(AIOKafkaClient, "send", throttled_send)
    monkeypatch.setattr(AIOKafkaAdminClient, "create_topics", throttled_creation)
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        assert await stack.texts() == ["Keeps bees"]
        topics = await stack.topics()
        assert refused >= {"creation", topics.turns, topics.windows, topics.memories}
