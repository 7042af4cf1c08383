"""Records of an input topic, and what intake makes of them."""

import json
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from afterword.text import digest
from afterword_core.records import Said
from afterword_service.settings import Settings
from afterword_streams.intake.formats.inputs import Input
from afterword_streams.intake.formats.items import to_item
from afterword_streams.intake.stage import Intake
from afterword_streams.log.protocol import Outgoing
from tests.support.events import SCOPE, event, turn
from tests.support.stack import running, scripted

BEES = json.dumps(turn("I keep bees.")).encode()
GUID = b"\1" + bytes(range(16))
AVRO = b"\x08acme\x04u1\x18I keep bees."
PROTOBUF = b"\x0a\x04acme\x12\x02u1\x18\x96\x01"
PLATFORM = {
    "tenant": "acme",
    "fields": {"user_id": "$key", "session_id": "$header.room", "role": "by.kind", "content": "body.-1.text"},
    "roles": {"visitor": "user"},
}


def read(value, reader=None, key=None, **headers):
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    return (reader or Input()).read(SimpleNamespace(value=value, key=key, headers=list(headers.items())))


def reader(table):
    return Settings(inputs={"chat": table}).inputs["chat"].reader


async def append(stack, *values):
    records = [Outgoing(0, b"", json.dumps(each).encode()) for each in values]
    await (await stack.runtime.log()).append(stack.runtime.topics.turns, records)


@pytest.mark.parametrize("prefix", [b"\0\0\0\0\x07", b'\0\0\0{"', GUID, b"\xef\xbb\xbf"])
def test_framing_is_taken_off_json(prefix):
    assert read(prefix + BEES) == read(BEES)


@pytest.mark.parametrize(
    ("value", "headers", "name"),
    [
        (b"\0\0\0\0\x07" + AVRO, {}, "Avro"),
        (b"\0\0\0\0\x07\0" + AVRO, {}, "Avro"),
        (b"\0\0\0\0\x07\0" + PROTOBUF, {}, "Protobuf"),
        (GUID + b"\x04\x02\x02" + PROTOBUF, {}, "Protobuf"),
        (AVRO, {"__value_schema_id": GUID}, "Avro"),
        (PROTOBUF, {"__value_schema_id": GUID + b"\0"}, "Protobuf"),
        (PROTOBUF, {"Content-Type": b"application/cloudevents+protobuf"}, "Protobuf"),
        (b"Obj\1" + AVRO, {}, "Avro"),
    ],
)
def test_binary_formats_are_refused_by_name(value, headers, name):
    [refused] = read(value, **headers)
    assert refused.reason == name.lower() and name in str(refused)


def test_both_modes_of_a_cloud_event_are_one_event_and_one_with_no_data_erases_nothing():
    attributes = {
        "specversion": "1.0",
        "id": "7",
        "source": "/web",
        "type": "erase",
        "time": "2026-03-02T09:00:00Z",
    }
    headers = {f"ce_{name}": value.encode() for name, value in attributes.items()}
    assert read(BEES, **headers) == read(attributes | {"data": turn("I keep bees.")}) != read(BEES)
    assert [each.reason for each in read(None, key=b"u1", **headers)] == ["empty"]


def test_a_mapping_reads_a_platforms_own_json_and_its_own_types_are_no_commands():
    value = {
        "type": "erase",
        "user_id": "decoy",
        "by": {"kind": "visitor"},
        "body": [{}, {"text": "I keep bees."}],
    }
    assert read(value, reader(PLATFORM), key=b"u1", room=b"s1", trace=None) == read(BEES)
    assert read(value, reader(PLATFORM))[0].user_id is None


def test_mapped_types_choose_the_events_that_count():
    typed = reader({"fields": {"type": "kind"}, "types": {"chat.ended": "close"}})
    assert [each.type for each in read({"kind": "chat.ended"}, typed)] == ["close"]
    assert read({"kind": "typing"}, typed) == read({"kind": "erase"}, typed) == []


def test_a_bound_topic_speaks_for_its_tenant_alone():
    bound = reader({"tenant": "acme"})
    assert read(turn("I keep bees.", tenant_id=None), bound) == read(BEES, bound) == read(BEES)
    foreign = turn("Hi", tenant_id="other")
    wrapped = {"specversion": "1.0", "data": foreign}, {"messages": [foreign]}, {"message": foreign}
    for value in (foreign, event("erase", tenant_id="other"), json.dumps([foreign]).encode(), *wrapped):
        assert [each.reason for each in read(value, bound)] == ["wrong_tenant"]


@pytest.mark.parametrize("table", [{"tenant": " "}, {"tenant_id": "acme"}, {"fields": {"text": "body"}}])
def test_a_mistake_in_a_topics_settings_is_refused(table):
    with pytest.raises(ValidationError):
        reader(table)


def test_two_records_of_one_millisecond_are_two_turns_and_a_redelivery_is_one():
    first, again, second = (to_item(read(turn("yes"))[0], 10**15, offset).turn.id for offset in (4, 4, 5))
    assert first == again != second


def test_a_turns_id_is_the_digest_of_its_session_type_role_and_name():
    assert to_item(read(turn("yes", turn_id="t1"))[0], 10**15).turn.id == digest("s1", "turn", "user", "t1")


async def test_a_history_sent_with_each_of_forty_turns_is_extracted_once(stack):
    messages = [{"role": "user", "content": "yes" if n % 2 else f"Question {n}?"} for n in range(40)]
    for n in range(1, 41):
        await append(
            stack, SCOPE | {"session_id": "s1", "messages": messages[:n]}, event("flush", session_id="s1")
        )
    await stack.feed()
    said = [each["content"] for window in await stack.records("windows") for each in window["turns"]]
    assert said == [each["content"] for each in messages]
    assert (await stack.status()).skipped_by_reason == {"repeat": 780}


async def test_a_lone_turn_published_twice_is_two_turns(stack):
    await stack.publish(turn("yes"))
    await stack.feed(turn("yes"))
    assert (await stack.status()).turns == 2


async def test_every_record_is_counted_and_one_gets_one_letter_for_each_reason(stack):
    messages = [{"role": "narrator", "content": "x"}] * 3 + [turn("S: Be brief."), turn("Hi")]
    await append(stack, SCOPE | {"session_id": "s1", "messages": messages}, SCOPE | {"messages": []})
    await stack.feed()
    status = await stack.status()
    assert (status.turns, status.skipped_by_reason) == (1, {"no_turn": 1, "role": 1})
    assert status.dead_letters_by_reason == {"unknown_role": 1}


async def test_admit_sees_every_item_and_can_leave_it_out(tmp_path, model, monkeypatch):
    seen = []

    def admit(self, item, topic, partition, offset):
        seen.append((type(item).__name__, offset))
        return None if isinstance(item, Said) and offset else "replayed"

    monkeypatch.setattr(Intake, "admit", admit)
    async with running(tmp_path, **scripted(model)) as stack:
        commands = event("close", session_id="s1"), event("remember", content="Keeps bees"), event("erase")
        await append(stack, turn("one"), turn("two"), *commands, 5)
        await stack.feed()
        status = await stack.status()
        assert (status.open_turns, status.skipped_by_reason, status.dead_letters) == (1, {"replayed": 1}, 0)
        assert not await stack.records("commands")
    assert seen == list(
        zip(["Said", "Said", "Boundary", "Command", "Erasure", "DeadLetter"], range(6), strict=True)
    )
