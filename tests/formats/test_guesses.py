"""A missing, unknown or doubtful input does not widen an act or end a fact."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_service.cli.render import work_rows
from afterword_service.operations.doctor import examine
from afterword_service.operations.publishing import Files, publish_files
from afterword_streams.intake.formats.decoding import decode_events
from afterword_streams.intake.formats.event import prepare
from afterword_streams.intake.formats.inputs import Input
from afterword_streams.intake.formats.mapping import Mapping
from tests.api.rig import serving
from tests.formats.rig import publish
from tests.formats.test_files import jsonl, table
from tests.support.events import SCOPE, delete, event, session, turn, write_events
from tests.support.stack import running


def from_topic(sent, mapping=None):
    record = SimpleNamespace(value=json.dumps(sent).encode(), key=None, headers=[])
    [found] = Input(mapping=mapping).read(record)
    prepare(found)
    return found


def from_api(sent):
    [found] = decode_events(json.dumps([sent]).encode())
    prepare(found)
    return found


NARROWED = [
    *(
        delete() | {name: "m1"}
        for name in ("message_id", "id", "msgId", "turnID", "uuid", "role", "namespace")
    ),
    *(
        delete() | {name: "m1"}
        for name in ("ts", "wamid", "user_msg_id", "nachricht", "name", "created_before")
    ),
    *(delete() | {name: "m1"} for name in ("event_id", "eventId", "source_id", "client_event_id")),
    delete() | {"event": {"id": "m1"}},
    delete() | {"turn_id": None},
    delete() | {"ids": []},
    delete() | {"line": 0},
    delete() | {"metadata": {"post": 7}},
    event("erase", persona="a"),
    event("erase", filter={"source": "web"}),
    event("erase", dry_run=True),
    event("erase", memoryNamespace=""),
    delete() | {"message_id": None},
    delete() | {"turn_ids": ["m1"]},
    delete() | {"message": {"id": 7}},
    *(
        event("erase", **{name: "a"})
        for name in ("namespace", "agent_id", "session_id", "memory_id", "before")
    ),
    event("erase", memory_namespace=None),
    event("erase", memory_namespace=""),
    event("erase", memory_tags={"plan": "pro"}),
    event("erase", filter={"project": "a"}),
    event("merge", from_user_id="guest") | {"memory_namespace": "a"},
]


@pytest.mark.parametrize("read", [from_topic, from_api])
@pytest.mark.parametrize("sent", NARROWED, ids=lambda each: f"{each['type']} {list(each)[-1]}")
def test_a_wide_act_with_a_field_that_looks_meant_to_narrow_it_is_refused(read, sent):
    if "role" in sent:
        sent = sent | {"role": "user"}
    with pytest.raises(Rejected, match=rf"`{list(sent)[-1]}.*memory_all") as refused:
        read(sent)
    assert refused.value.reason == "unclear_reach"
    assert read(sent | {"memory_all": True}).is_wide


@pytest.mark.parametrize("sent", [delete(), event("erase"), event("merge", from_user_id="guest")])
def test_fields_about_the_request_itself_narrow_nothing(sent):
    about = {
        "reason": "asked",
        "request_id": "r1",
        "traceId": "t",
        "event_type": "chat.removed",
        "actor": {"id": 3},
        "created_at": 1,
        "note": None,
        "user_agent": "curl",
        "X-Request-ID": "r1",
        "metadata": {"ip_address": "::1", "app_version": 3},
        "anything": False,
    }
    assert from_topic(sent | about).is_wide


def test_only_the_released_publishers_own_null_deletes_a_session():
    time = "2026-03-02T09:00:00.123456+00:00"
    sent = SCOPE | {"session_id": "s1", "turn_id": None, "timestamp": time, "type": "delete"}
    assert from_api(sent).is_wide
    for read, other in (
        (from_topic, sent),
        (from_api, {"reason": "asked"} | sent),
        (from_api, sent | {"timestamp": "2026-03-02T09:00:00Z"}),
        (from_api, sent | {"timestamp": None}),
    ):
        with pytest.raises(Rejected, match="`turn_id` may be meant"):
            read(other)


def test_a_mistyped_path_deletes_no_session_and_a_type_can_say_all():
    types = {"removed": "delete", "closed": "delete_all"}
    mapping = Mapping({"type": "kind", "session_id": "chat.id", "turn_id": "mesage.id"}, types=types)
    sent = SCOPE | {"kind": "removed", "chat": {"id": "c", "title": "Bees"}}
    assert from_topic(sent, mapping).is_wide
    with pytest.raises(Rejected, match=r"message\.id"):
        from_topic(sent | {"message": {"id": "m1"}}, mapping)
    assert from_topic(sent | {"kind": "closed", "message": {"id": "m1"}}, mapping).is_wide


@pytest.mark.parametrize("write", [jsonl, table])
@pytest.mark.parametrize("sent", [delete() | {"id": "m1"}, event("erase", namespace="a")])
async def test_a_file_is_told_which_field_would_not_narrow_its_act(tmp_path, write, sent):
    found = await publish(tmp_path, write([sent | {"content": ""}]))
    assert not found.events and f"`{list(sent)[-1]}` may be meant" in found.reports[0]


@pytest.mark.parametrize(
    "write", [jsonl, table, lambda rows: jsonl([{"agent_id": "a", "messages": rows} | SCOPE])]
)
async def test_a_namespace_that_is_not_read_is_told_of(tmp_path, write):
    content = write([turn("Hi", agent_id="a", timestamp="2026-03-02T09:00:00Z")])
    assert "--field memory_namespace=agent" in (await publish(tmp_path, content)).reports[0]
    assert not (await publish(tmp_path, content, fields={"memory_namespace": "agent_id"})).reports


@pytest.mark.parametrize(
    ("pieces", "texts"),
    [
        (["Sure.", " Do you", " like peni", "cillin", "?"], ["Sure. Do you like penicillin?"]),
        (["I keep", " bees.", "I keep bees."], ["I keep bees."]),
        (["I am ", "allergic to ", "penicillin."], ["I am allergic to penicillin."]),
        (["I am aller", "gic to peni", "cillin."], ["I am allergic to penicillin."]),
        (["我对", "青霉素", "过敏。"], ["我对青霉素过敏。"]),
        (
            ["i live in rome ", "i live in oslo", "i live in bern"],
            ["i live in rome", "i live in oslo", "i live in bern"],
        ),
        (["I keep bees. ", "My cat is Luna."], ["I keep bees.", "My cat is Luna."]),
        (["I live in Paris.", " I keep bees."], ["I live in Paris. I keep bees."]),
        (["I live in Paris.", " I live in Oslo."], ["I live in Paris.", "I live in Oslo."]),
        ([" I keep", " I keep bees."], ["I keep", "I keep bees."]),
    ],
)
async def test_deltas_under_one_id_are_joined_and_versions_are_not(tmp_path, pieces, texts):
    assert (await publish(tmp_path, jsonl([turn(each, turn_id="r1") for each in pieces]))).texts == texts


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "Hi", "next": turn("I keep bees.")},
        {"content": [{"type": "markdown", "text": "I keep bees."}]},
    ],
)
async def test_words_in_a_nested_message_or_an_unknown_part_are_told_of(tmp_path, fields):
    found = await publish(tmp_path, jsonl([SCOPE | {"messages": [{"role": "user"} | fields]}]))
    assert f"`{list(fields)[-1]}` holds words that are not read" in found.reports[0]


def test_terminal_codes_are_no_part_of_the_text():
    sent = turn("\x1b[1;32mI live\x1b[0m in \x1b]8;;file:///a\x07Lyon\x1b]8;;\x07.\x1b7")
    assert from_topic(sent).content == "I live in Lyon."


@pytest.mark.parametrize("ids", [{"session_id": "s1"}, {}])
def test_an_opted_out_message_has_the_id_that_it_would_have_otherwise(ids):
    def ids_of(**flag):
        messages = [
            {"role": "user", "content": "I have lupus."} | flag,
            {"role": "assistant", "content": "Oh."},
        ]
        found = decode_events(json.dumps(SCOPE | ids | {"messages": messages}).encode())
        return [(each.session_id, each.turn_id) for each in found]

    assert ids_of(memory=False) == ids_of()


def hours(count):
    return (datetime.now(UTC) + timedelta(hours=count)).isoformat()


@pytest.fixture
async def stack(tmp_path, model):
    async with running(tmp_path, embedding_url=model.url, embedding_model="hashed") as each:
        yield each


@pytest.fixture
def ingest(stack, tmp_path):
    async def run(*lines):
        files = Files([write_events(tmp_path / "file", *lines)], lambda line: None)
        await publish_files(await stack.runtime.publisher(), files)
        await stack.feed()

    return run


async def homes(stack):
    return {each.value: each.status for each in await stack.memories() if each.attribute == "home"}


@pytest.mark.parametrize("old", ["I live in Paris.", "I no longer live in Berlin."])
async def test_a_guessed_time_ends_no_dated_fact(stack, ingest, old):
    await ingest(session("I live in Berlin.", at="2026-03-02"))
    await ingest(session(old, id="old"))
    assert "Berlin" in await homes(stack)
    for each in await stack.memories():
        if each.value == "Paris":
            await stack.command(event("forget", memory_id=each.id))
    assert await homes(stack) == {"Berlin": "current"}


def lists(*cities, **ids):
    return [
        SCOPE | ids | {"messages": [{"role": "user", "content": f"I live in {each}."}]} for each in cities
    ]


@pytest.mark.parametrize("ids", [{"session_id": "s1"}, {}])
async def test_the_last_word_of_a_file_counts_and_the_file_can_be_read_again(stack, ingest, ids):
    for _ in range(2):
        await ingest(lists("Paris", "Berlin", "Paris", **ids))
        assert (await homes(stack), (await stack.status()).turns) == ({"Paris": "current"}, 3)


@pytest.mark.parametrize(
    "later", [session("I moved to Berlin.", id="s2"), event("remember", content="I live in Berlin.")]
)
async def test_nothing_was_said_later_than_it_arrived(stack, later):
    await stack.feed(session("I live in Paris.", at=hours(9)))
    await stack.feed(later)
    assert await homes(stack) == {"Berlin": "current"}


async def test_a_clock_that_is_ahead_outranks_no_later_line_or_file(stack, ingest):
    await ingest(
        session("I live in Paris.", at=hours(9)), session("I moved to Berlin.", id="s2", at=hours(-1))
    )
    assert await homes(stack) == {"Berlin": "current"}
    await ingest(session("I moved to Rome.", id="s3", at=hours(9)))
    await ingest(session("I moved to Oslo.", id="s4"))
    assert await homes(stack) == {"Oslo": "current"}


async def test_a_clock_that_is_ahead_outranks_no_later_event_of_its_request(tmp_path, model):
    sent = session("I live in Paris.", at=hours(9)) + session("I moved to Berlin.", id="s2", at=hours(-1))
    async with serving(tmp_path, model) as api:
        client = api.client_for(await api.key("acme"))
        for _ in range(2):
            await client.publish(sent, wait=True)
            assert [each.value for each in await client.memories(Scope("acme", "u1"))] == ["Berlin"]


async def test_an_erasure_out_of_history_covers_the_lines_above_it_and_no_later_chat(stack, ingest):
    await stack.feed(session("I live in Berlin."))
    await ingest(
        session("I am allergic to nuts.", id="old"), event("erase", timestamp="2025-01-01T00:00:00Z")
    )
    assert [each.value for each in await stack.memories()] == ["Berlin"]


@pytest.mark.parametrize("ids", [{"session_id": "s1"}, {}])
async def test_the_last_word_counts_among_lists_of_one_message_and_a_retry_adds_nothing(stack, ids):
    for sent in lists("Paris", "Berlin", "Paris", "Paris", **ids):
        [said] = decode_events(json.dumps(sent).encode())
        publisher = await stack.runtime.publisher()
        await publisher.publish(said)
        await publisher.close_sessions()
        await publisher.flush()
        await stack.feed()
    assert (await homes(stack), (await stack.status()).turns) == ({"Paris": "current"}, 3)


@pytest.mark.parametrize(
    ("texts", "home", "skipped"),
    [
        (["I live in Paris", " these days", "."], "Paris", {"delta": 2}),
        (["I live in Paris ", "these ", "days."], "Paris", {"delta": 2}),
        (["I live in Paris. ", "I keep bees. ", "I sing in a choir."], "Paris", {"delta": 2}),
        (["I live ", "in ", "Paris.", "I live in Paris."], "Paris", {"delta": 2, "edited": 1}),
        (["I live in Paris ", "I live in Oslo"], "Oslo", {"edited": 1}),
        (["I live in Paris.", " I moved to Oslo."], "Oslo", {"edited": 1}),
    ],
)
async def test_a_delta_in_a_record_of_its_own_is_skipped_by_name_and_an_edit_is_not(
    stack, texts, home, skipped
):
    await stack.feed([turn(each, turn_id="m1") for each in texts], event("close", session_id="s1"))
    assert (await homes(stack), (await stack.status()).skipped_by_reason) == ({home: "current"}, skipped)


@pytest.mark.parametrize("ahead", [0.01, 9, 900])
async def test_a_command_with_no_time_beats_all_that_arrived_before_it(tmp_path, model, ahead):
    async with serving(tmp_path, model) as api:
        client, ana = api.client_for(await api.key("acme")), Scope("acme", "u1")

        async def told(city):
            await client.publish(session(f"I live in {city}.", id=city, at=hours(ahead)), wait=True)
            [home] = await client.memories(ana)
            assert home.value == city
            return home.id

        await told("Paris")
        await client.remember(ana, "I live in Berlin.")
        assert [each.value for each in await client.memories(ana)] == ["Berlin"]
        await client.correct(ana, await told("Rome"), "I live in Oslo.")
        assert [each.value for each in await client.memories(ana)] == ["Oslo"]
        await client.forget(ana, await told("Graz"))
        assert "Graz" not in [each.value for each in await client.memories(ana)]


async def test_status_and_doctor_tell_of_turns_whose_namespace_was_not_read(stack):
    await stack.feed(
        turn("Hi", namespace="a"), turn("Ho", agent_id=7), turn("Ha", agent_id=7, memory_namespace="a")
    )
    warning = dict(work_rows(await stack.status()))["Namespaces"]
    assert warning.startswith("2 turns") and warning in [each.detail for each in await examine(stack.runtime)]


@pytest.mark.parametrize("act", [event("erase"), delete()])
async def test_a_wide_act_that_is_stamped_early_covers_all_that_arrived_before_it(stack, act):
    await stack.feed(session("I live in Berlin."))
    await stack.feed(act | {"timestamp": hours(-8)})
    assert await stack.texts() == []
