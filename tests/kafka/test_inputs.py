"""Input topics, written by librdkafka's producers."""

import asyncio
import json
import shutil
import subprocess
import time

from confluent_kafka import Producer

from tests.support.events import event, session, turn
from tests.support.stack import running, scripted

CODECS = "none", "gzip", "snappy", "lz4", "zstd"


def producer(kafka, **options):
    return Producer({"bootstrap.servers": kafka["kafka_bootstrap"], "linger.ms": 50} | options)


def send(sender, topic, *values, **options):
    for value in values:
        sender.produce(topic, json.dumps(value) if isinstance(value, dict) else value, partition=0, **options)
    assert sender.flush(60) == 0


async def said(stack):
    """The first word of each turn that intake passed on, by tenant and user."""
    found = {}
    for item in await stack.records("log"):
        if "turn" in item:
            found.setdefault(tuple(item["scope"].values()), []).append(item["turn"]["content"].split()[0])
    return found


async def test_codecs_transactions_and_envelopes_of_confluent_kafka(tmp_path, kafka, model):
    def produce(topic):
        for codec in CODECS:
            send(producer(kafka, **{"compression.type": codec}), topic, turn(f"{codec} {'padding ' * 200}"))
        sender = producer(kafka, **{"transactional.id": kafka["topic_prefix"]})
        sender.init_transactions(60)
        for word, end in (("aborted", sender.abort_transaction), ("committed", sender.commit_transaction)):
            sender.begin_transaction()
            send(sender, topic, turn(word))
            end(60)
        sender = producer(kafka)
        attributes = {"specversion": "1.0", "source": "/web", "type": "chat.turn", "id": "1"}
        binary = {f"ce_{name}": value for name, value in attributes.items()}
        structured = {"content-type": "Application/CloudEvents+json; charset=UTF-8"}
        send(sender, topic, turn("binary"), turn("binary"), None, headers=binary)
        send(sender, topic, attributes | {"id": "2", "data": turn("structured")}, headers=structured)
        frame = b"\0\0\0\0\x2a"
        send(
            sender,
            topic,
            frame + json.dumps(turn("framed")).encode(),
            frame + b"\x08acme",
            frame + b"\0\x0a\x01a",
        )
        send(
            sender,
            topic,
            turn("yes"),
            turn("yes"),
            timestamp=time.time_ns() // 10**6,
            headers={"trace": None},
        )

    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await asyncio.to_thread(produce, stack.runtime.topics.turns)
        await stack.feed()
        status = await stack.status()
        words = [*CODECS, "committed", "binary", "binary", "structured", "framed", "yes", "yes"]
        assert await said(stack) == {("acme", "u1"): words}
        assert (status.turns, status.skipped_by_reason) == (11, {"repeat": 1})
        assert status.dead_letters_by_reason == {"avro": 1, "empty": 1, "protobuf": 1}


async def test_kcat_writes_to_a_bound_topic_and_a_mapped_one(tmp_path, kafka, model, require):
    require([] if shutil.which("kcat") else ["kcat"])
    bound, mapped = (f"{kafka['topic_prefix']}-{name}" for name in ("bound", "mapped"))
    fields = {"tenant_id": "org", "user_id": "$key", "session_id": "chat.id", "role": "by", "content": "body"}
    types = {"message": "turn", "ended": "close"}
    inputs = {bound: {"tenant": "acme"}, mapped: {"fields": fields, "types": types}}

    def kcat(topic, lines, *flags):
        command = ["kcat", "-P", "-b", kafka["kafka_bootstrap"], "-t", topic, "-p", "1", *flags]
        subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True, timeout=60)

    own = {"org": "globex", "chat": {"id": 5}, "by": "Human", "body": "I play oboe."}
    foreign = turn("I keep goats.", tenant_id="globex"), event("erase", tenant_id="globex", user_id="7")
    async with running(tmp_path, **kafka, **scripted(model), inputs=inputs) as stack:
        lines = [f"7|{json.dumps(own | {'type': kind})}" for kind in ("message", "typing", "ended")]
        await asyncio.to_thread(kcat, mapped, [*lines, "7|"], "-K", "|", "-Z", "-z", "lz4")
        await asyncio.to_thread(
            kcat, bound, map(json.dumps, [*foreign, *session("I keep bees.", tenant_id=None)])
        )
        await stack.feed()
        assert (await stack.texts(), await stack.texts("7", "globex")) == (["Keeps bees"], ["Plays oboe"])
        assert await stack.texts("u1", "globex") == []
        letters = await stack.records("dead_letters")
        assert sorted((each["topic"], each["reason"], each.get("scope")) for each in letters) == [
            (bound, "wrong_tenant", None),
            (bound, "wrong_tenant", None),
            (mapped, "empty", None),
        ]
