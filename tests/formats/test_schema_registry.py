"""Avro and Protobuf records, as confluent-kafka's own serialisers write them."""

import asyncio
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

from afterword.errors import Misconfigured, Unavailable
from afterword_service.settings import Settings, load_settings
from afterword_streams import dead_letters
from tests.support.events import turn
from tests.support.schema_registry import schema_registry
from tests.support.stack import running, scripted

SAID_AT = datetime(2026, 3, 2, 9, tzinfo=UTC)
PLATFORM = {
    "tenant": "acme",
    "fields": {
        "user_id": "by.id",
        "role": "by.kind",
        "session_id": "room",
        "content": "text",
        "timestamp": "at",
    },
    "roles": {"VISITOR": "user", "BOT": "assistant"},
}
KIND = {"type": "enum", "name": "Kind", "symbols": ["VISITOR", "BOT"]}
AUTHOR = {
    "type": "record",
    "name": "Author",
    "fields": [{"name": "id", "type": "long"}, {"name": "kind", "type": KIND}],
}
FIELDS = [
    {"name": "by", "type": AUTHOR},
    {"name": "room", "type": "string"},
    {"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}]},
    {"name": "text", "type": "string"},
]
BEES = {"by": {"id": 7, "kind": "VISITOR"}, "room": "r", "at": SAID_AT, "text": "I keep bees."}
SOURCES = {
    "people/author.proto": """syntax = "proto3"; package people;
        message Author { enum Kind { VISITOR = 0; BOT = 1; } int64 id = 1; Kind kind = 2; }""",
    "chat.proto": """syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "people/author.proto";
        import "google/protobuf/any.proto";
        message Said { people.Author by = 1; string room = 2; google.protobuf.Timestamp at = 3; string text = 4; }
        message Later {
            message Said { people.Author by = 1; string room = 2; int64 at = 3; string text = 4; bool memory = 5; }
        }
        message Change {
            enum Kind { CREATED = 0; EDITED = 1; DELETED = 2; }
            message Ids { int64 plain = 1; optional int64 declared = 2; string text = 3; google.protobuf.Any more = 4; }
            Kind kind = 1; Ids ids = 2; string text = 3; string bot = 4; map<string, string> labels = 5;
            repeated google.protobuf.Timestamp seen = 6;
        }""",
}


@pytest.fixture
def registry():
    with schema_registry() as each:
        yield each


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protos")
    (folder / "people").mkdir()
    for name, source in SOURCES.items():
        (folder / name).write_text(source)
    known = protoc._get_resource_file_name("grpc_tools", "_proto")
    flags = [f"-I{folder}", f"-I{known}", "--include_imports", f"-o{folder}/set"]
    assert protoc.main(["protoc", *flags, "chat.proto"]) == 0
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file:
        pool.Add(file)
    return lambda name, **fields: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))(**fields)


def written(make, registry, value, conf=None, field=MessageField.VALUE):
    conf = {"subject.name.strategy": topic_subject_name_strategy} | (conf or {})
    context = SerializationContext("chat", field, [])
    with SchemaRegistryClient({"url": registry.url}) as client:
        return SimpleNamespace(value=make(client, conf)(value, context), key=None, headers=context.headers)


def avro(registry, value, fields=FIELDS, references=(), **options):
    text = json.dumps({"type": "record", "name": "Said", "fields": fields} if fields else {"type": "string"})
    schema = Schema(text, "AVRO", list(references))
    return written(lambda client, conf: AvroSerializer(client, schema, conf=conf), registry, value, **options)


def protobuf(registry, message, **options):
    return written(
        lambda client, conf: ProtobufSerializer(type(message), client, conf), registry, message, **options
    )


def reader(registry, table=PLATFORM, **settings):
    settings = Settings(inputs={"chat": table}, schema_registry_url=registry.url, **settings)
    return settings.readers(SimpleNamespace(topics=SimpleNamespace(turns="turns")))["chat"]


async def read(topic, *records):
    read_one = await topic.reader_for(records)
    return [event for record in records for event in read_one(record)]


def gist(event):
    return event.user_id, event.role, event.session_id, event.timestamp, event.content


SAID = "7", "user", "r", SAID_AT, "I keep bees."
FRAMINGS = pytest.mark.parametrize("conf", [{}, {"schema.id.serializer": header_schema_id_serializer}])


@FRAMINGS
async def test_avro_passes_through_the_topics_mapping(registry, conf):
    assert [*map(gist, await read(reader(registry), avro(registry, BEES, conf=conf)))] == [SAID]


@FRAMINGS
async def test_protobuf_passes_through_the_topics_mapping(registry, messages, conf):
    message = messages("Said", by={"id": 7}, room="r", at=SAID_AT, text="I keep bees.")
    assert [*map(gist, await read(reader(registry), protobuf(registry, message, conf=conf)))] == [SAID]


async def test_a_proto_file_is_also_read_from_its_source(registry, messages):
    record = protobuf(registry, messages("Said", by={"id": 7}, room="r", at=SAID_AT, text="I keep bees."))
    options = 'import "confluent/meta.proto"; message Said { option (confluent.message_meta).doc = "a";'
    author, chat = registry.schemas.values()
    author["schema"] = SOURCES["people/author.proto"]
    chat["schema"] = SOURCES["chat.proto"].replace("message Said {", options, 1)
    assert [*map(gist, await read(reader(registry), record))] == [SAID]


async def test_a_false_that_protobuf_leaves_out_still_opts_out_and_an_unset_time_is_none(registry, messages):
    sent = [messages("Later.Said", by={"id": 7}, room="r", text="0", memory=each) for each in (False, True)]
    found = await read(reader(registry), *(protobuf(registry, each) for each in sent))
    assert [(each.memory, each.timestamp, each.content) for each in found] == [
        (False, None, "0"),
        (True, None, "0"),
    ]


async def test_versions_of_a_schema_are_read_side_by_side_and_each_is_fetched_once(registry):
    registry.register("author", {"schema": json.dumps(AUTHOR)})
    added = [{"name": "mood", "type": "string", "default": ""}, *FIELDS]
    renamed = [*FIELDS[:-1], {"name": "body", "type": "string", "aliases": ["text"]}]
    referring = [{"name": "by", "type": "Author"}, *FIELDS[1:]]
    records = [
        avro(registry, BEES),
        avro(registry, BEES | {"mood": "calm"}, added),
        avro(registry, BEES | {"body": BEES["text"]}, renamed),
        avro(registry, BEES, referring, [SchemaReference("Author", "author", 1)]),
    ]
    topic, registry.reads = reader(registry), []
    for _ in range(2):
        assert [*map(gist, await read(topic, *records, *records))] == [SAID] * 8
    assert len(registry.reads) == len(set(registry.reads)) == 5


def changes(turn_id):
    fields = {"type": "kind", "turn_id": turn_id, "memory_namespace": "bot", "memory_tags": "labels"}
    return {"fields": fields | {"content": "text"}, "types": {"EDITED": "edit", "DELETED": "delete"}}


async def test_both_formats_carry_edits_deletes_namespaces_and_tags(registry, messages):
    fields = [{"name": name, "type": "string"} for name in ("kind", "text", "bot")] + [
        {"name": "labels", "type": {"type": "map", "values": "string"}},
        {"name": "ids", "type": {"type": "map", "values": "long"}},
    ]
    edit = {
        "kind": "EDITED",
        "ids": {"declared": 0},
        "text": "Hi",
        "bot": "support",
        "labels": {"plan": "pro"},
    }
    sent = edit, edit | {"kind": "DELETED"}, edit | {"kind": "DELETED", "ids": {}}
    records = [avro(registry, each, fields) for each in sent]
    records += [protobuf(registry, messages("Change", **each)) for each in sent]
    found = await read(reader(registry, changes("ids.declared")), *records)
    assert [(each.type, each.turn_id) for each in found] == [
        ("edit", "0"),
        ("delete", "0"),
        ("delete", None),
    ] * 2
    assert [(each.memory_namespace, each.memory_tags) for each in found] == [("support", {"plan": "pro"})] * 6


async def test_a_delete_of_turn_0_is_never_taken_for_one_of_the_session(registry, messages):
    records = [protobuf(registry, messages("Change", kind="DELETED", ids={"plain": n})) for n in (0, 1)]
    refused, kept = await read(reader(registry, changes("ids.plain")), *records)
    assert (refused.reason, "`optional`" in str(refused), kept.turn_id) == ("missing_turn", True, "1")
    [whole] = await read(reader(registry, changes("ids.text")), records[0])
    assert (whole.type, whole.turn_id) == ("delete", None)


async def test_a_value_with_no_json_fails_a_record_only_if_it_is_mapped(registry, messages):
    ids = {"plain": 4, "more": {"type_url": "type.googleapis.com/elsewhere.Note", "value": b"\10\1"}}
    record = protobuf(registry, messages("Change", kind="DELETED", ids=ids, seen=[{"seconds": 2**60}]))
    assert [each.turn_id for each in await read(reader(registry, changes("ids.plain")), record)] == ["4"]
    for path in ("ids.more.id", "seen.-1"):
        assert [each.reason for each in await read(reader(registry, changes(path)), record)] == ["bad_record"]
    never = {"name": "expires", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    record = avro(registry, BEES | {"expires": 2**63 - 1}, [*FIELDS, never])
    assert [*map(gist, await read(reader(registry), record))] == [SAID]


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (lambda author: author, "by"),
        (lambda author: ["null", KIND, author], "by"),
        (lambda author: ["null", {"type": "array", "items": author}], "by.0"),
        (lambda author: ["null", {"type": "map", "values": author}], "by.first"),
    ],
    ids=["record", "union", "array", "map"],
)
async def test_an_alias_holds_in_its_own_record_alone(registry, kind, path):
    author = AUTHOR | {"fields": [{"name": "id", "type": "string", "aliases": ["user_id"]}]}
    fields = [
        {"name": "by", "type": kind(author)},
        {"name": "for", "type": "Author"},
        {"name": "id", "type": "string", "aliases": ["turn_id"]},
        {"name": "memory_tags", "type": {"type": "map", "values": "string"}},
    ]
    ada = {"id": "ada"}
    by = {"by": ada, "by.0": [ada], "by.first": {"first": ada}}[path]
    record = avro(registry, {"by": by, "for": {"id": "bo"}, "id": "m1", "memory_tags": {"id": "x"}}, fields)
    table = {"fields": {"name": f"{path}.user_id", "session_id": "for.user_id"}}
    [found] = await read(reader(registry, table), record)
    assert (found.user_id, found.turn_id, found.name, found.session_id) == (None, "m1", "ada", "bo")
    assert found.memory_tags == {"id": "x"}


async def test_a_key_with_a_schema_can_name_the_user(registry):
    record = avro(registry, BEES)
    record.key = avro(registry, "ada", None, field=MessageField.KEY).value
    table = PLATFORM | {"fields": PLATFORM["fields"] | {"user_id": "$key"}}
    assert [each.user_id for each in await read(reader(registry, table), record)] == ["ada"]


async def test_a_bad_record_is_refused_alone_and_without_its_text(registry, messages):
    good, other = avro(registry, BEES), protobuf(registry, messages("Said", text="I keep bees."))
    broken = registry.register("broken", {"schema": '{"type": "bees"}'})["id"]
    values = {
        good.value[:-3]: "bad_record",
        good.value + b"\0": "bad_record",
        other.value[:-3]: "bad_record",
        other.value[:5] + b"\2\x7e": "bad_record",
        b"\0\0\0\0\x63" + good.value[5:]: "unknown_schema",
        b"\0\0\0\0" + bytes([broken]) + good.value[5:]: "bad_schema",
    }
    records = [SimpleNamespace(value=each, key=None, headers=[]) for each in values]
    *refused, kept = await read(reader(registry), *records, good)
    assert ([each.reason for each in refused], gist(kept)) == ([*values.values()], SAID)
    assert not any("bees" in str(each) for each in refused)


async def test_json_is_read_with_or_without_a_schema(registry):
    id = registry.register("json", {"schema": "{}", "schemaType": "JSON"})["id"]
    plain = json.dumps(turn("I keep bees.")).encode()
    values = plain, b"\0\0\0\0" + bytes([id]) + plain, b"\0\0\0\0\x63" + plain
    records = [SimpleNamespace(value=each, key=b"\0\0\0\0\0\0\0\1", headers=[]) for each in values]
    assert [each.content for each in await read(reader(registry, {}), *records)] == ["I keep bees."] * 3


def framed(registry, fields, payload, subject="other"):
    id = registry.register(
        subject, {"schema": json.dumps({"type": "record", "name": "R", "fields": fields})}
    )["id"]
    return SimpleNamespace(value=b"\0" + id.to_bytes(4) + payload, key=None, headers=[])


@pytest.mark.parametrize("items", ["null", {"type": "null"}, {"type": "record", "name": "E", "fields": []}])
async def test_billions_of_values_that_take_no_bytes_are_refused_by_the_limit(registry, items):
    fields = [{"name": "a", "type": {"type": "array", "items": items}}]
    millions, billions = (
        framed(registry, fields, n + b"\0") for n in (b"\x80\x80\x80\x02", b"\x80\xd0\xac\xf3\x0e")
    )
    [refused] = await read(reader(registry), millions)
    assert (refused.reason, "1,000,000" in str(refused)) == ("too_large", True)
    [refused] = await read(reader(registry), billions)
    assert refused.reason in ("too_large", "bad_record")  # Newer releases of fastavro refuse it first.


async def test_a_default_of_the_wrong_type_and_a_subject_of_another_name_do_no_harm(registry):
    record = framed(registry, [{"name": "text", "type": "string", "default": None}], b"\4Hi")
    assert [each.content for each in await read(reader(registry), record)] == ["Hi"]


async def test_an_id_is_looked_up_in_the_context_of_its_topic(registry):
    record = avro(registry, BEES)
    registry.register(":.eu:author", {"schema": json.dumps(AUTHOR)})
    own = {"type": "record", "name": "Said", "fields": [{"name": "by", "type": "Author"}, *FIELDS[1:]]}
    references = [{"name": "Author", "subject": "author", "version": 1}]
    schema = {"schema": json.dumps(own), "subject": ":.eu:chat-value", "references": references}
    registry.contexts["chat-value"], registry.schemas[1] = {1: schema}, {"schema": '"string"'}
    assert [*map(gist, await read(reader(registry), record))] == [SAID]


async def test_a_schema_that_the_login_may_not_read_costs_only_its_own_records(registry):
    records = avro(registry, BEES, FIELDS[::-1]), avro(registry, BEES)
    registry.forbidden = {"/schemas/ids/1"}
    refused, kept = await read(reader(registry), *records)
    assert (refused.reason, gist(kept)) == ("forbidden_schema", SAID)
    registry.status = 403
    with pytest.raises(Unavailable, match="refused the login"):
        await read(reader(registry), *records)


async def test_a_wrong_login_makes_intake_wait_and_known_schemas_need_no_registry(registry):
    record, registry.authorization = avro(registry, BEES), "Basic a2V5OmhpZGRlbg=="
    with pytest.raises(Unavailable, match="refused the login"):
        await read(reader(registry), record)
    topic = reader(registry, schema_registry_username="key", schema_registry_password="hidden")
    await read(topic, record)
    registry.status = 503
    assert [*map(gist, await read(topic, record))] == [SAID]


@pytest.mark.parametrize("url", ["http://me:hid/den@127.0.0.1:1", "http://127.0.0.1:99999", "http://[hid"])
def test_a_bad_address_is_refused_at_the_start_without_being_shown(monkeypatch, url):
    monkeypatch.setenv("AFTERWORD_SCHEMA_REGISTRY_URL", url)
    with pytest.raises(Misconfigured, match=r"SCHEMA_REGISTRY_URL.*bad host or port") as refused:
        load_settings()
    assert "hid" not in str(refused.value)


async def test_a_proxy_with_no_registry_behind_it_makes_intake_wait(registry):
    record, registry.status = avro(registry, BEES), 404
    with pytest.raises(Unavailable, match="behind a proxy"):
        await read(reader(registry), record)


async def test_intake_waits_for_the_registry_and_an_unknown_schema_is_retried(
    tmp_path, kafka, model, registry
):
    name = f"{kafka['topic_prefix']}-chat"
    first = avro(registry, BEES)
    second = avro(registry, BEES | {"text": "I play oboe.", "room": "s"}, FIELDS[::-1])
    late, registry.status = registry.schemas.pop(2), 503
    settings = {"inputs": {name: PLATFORM}, "schema_registry_url": registry.url, "idle_seconds": 0.2}

    def produce():
        producer = Producer({"bootstrap.servers": kafka["kafka_bootstrap"]})
        for each in (first, second):
            producer.produce(name, each.value, partition=0)
        assert producer.flush(60) == 0

    async with running(tmp_path, **kafka, **scripted(model), **settings) as stack:
        await asyncio.to_thread(produce)
        status = await stack.until_status(lambda now: "schema registry" in now.waiting_on.get("intake", ""))
        assert not status.dead_letters_by_reason
        registry.status = None
        await stack.feed()
        status = await stack.until_status(lambda now: not now.waiting_on)
        assert (status.turns, status.dead_letters_by_reason) == (1, {"unknown_schema": 1})
        registry.schemas[2], context = late, await stack.pipeline.context(await stack.topics())
        letters = await dead_letters.open_letters(context)
        assert await dead_letters.retry(context, letters, stack.runtime.settings.intake) == []

        async def remembers_both():
            return len(await stack.memories("7")) == 2

        await stack.until(remembers_both)
