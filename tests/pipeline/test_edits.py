"""A turn that is edited or deleted, wherever it is by then. The built-in extractor reads these."""

import json
from itertools import permutations

import pytest

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_streams.intake.formats.event import prepare
from tests.support.events import decode_event, delete, edit, event, session, turn
from tests.support.stack import running

CLOSE = event("close", session_id="s1")


def balanced(status):
    return (status.turns, status.waiting, status.open_turns) == (status.extracted, 0, 0)


async def test_a_deleted_turn_is_as_if_never_said(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(session("I live in Paris.", id="old", at="2026-01-01"))
        [paris] = await stack.memories()
        await stack.feed(session("I live in Berlin.", "I have a cat.", at="2026-02-01"))
        await stack.command(delete("t1"))
        memories = await stack.memories(all=True)
        assert paris in memories and [each.sources[0].quote for each in memories if each != paris] == [
            "I have a cat."
        ]
        await stack.feed(session("I live in Berlin.", "I have a cat.", at="2026-02-01"))
        assert await stack.memories(all=True) == memories


async def test_a_memory_with_other_sources_keeps_those_and_their_words(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(session("I moved to Berlin.", at="2026-01-01"))
        await stack.feed(session("I live in Berlin.", id="s2", at="2026-02-01"))
        await stack.feed(session("I live in Berlin.", id="s2", at="2026-02-01", user_id="u2"))
        assert [len(each.sources) for each in await stack.memories()] == [2]
        await stack.command(delete("t1"))
        [kept], [alone] = await stack.memories(all=True), await stack.memories("u2")
        assert (kept.text, kept.sources, kept.valid_from) == (alone.text, alone.sources, alone.valid_from)


async def test_what_a_deleted_retraction_or_a_forgotten_turn_had_ended_holds_again(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(session("I live in Paris.", "I like jazz.", id="old", at="2026-01-01"))
        before = await stack.memories(all=True)
        await stack.feed(session("I live in Berlin.", "I no longer like jazz.", at="2026-02-01"))
        [berlin] = [each for each in await stack.memories() if "Berlin" in each.text]
        await stack.command(event("forget", memory_id=berlin.id))
        await stack.command(delete())
        assert await stack.memories(all=True) == before


async def test_a_session_goes_on_after_its_delete(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(turn("I have a cat."), delete(), turn("I live in Rome."), CLOSE)
        assert [each.value for each in await stack.memories(all=True)] == ["Rome"]
        status = await stack.status()
        assert balanced(status) and status.skipped_by_reason == {"deleted": 1}


@pytest.mark.parametrize("sealing", [[], [CLOSE]], ids=["open", "sealed"])
async def test_the_latest_edit_holds_at_its_turns_time_in_any_order(tmp_path, sealing):
    said = turn("I live in Paris.", turn_id="t1", timestamp="2026-01-01T10:00:00Z")
    rome = edit("t1", "I live in Rome.", timestamp="2026-03-01T10:00:00Z")
    oslo = edit("t1", "I live in Oslo.", timestamp="2026-04-01T10:00:00Z")
    orders = dict(zip("abcdef", permutations([said, rome, oslo]), strict=True))
    async with running(tmp_path) as stack:
        await stack.feed(
            *(session("I live in Lima.", id="s2", at="2026-02-01", user_id=each) for each in orders)
        )
        for step in range(3):
            await stack.feed(
                [
                    each | {"user_id": user}
                    for user, order in orders.items()
                    for each in (order[step], *sealing)
                ]
            )
        await stack.feed([each | {"user_id": user} for user in orders for each in (rome, CLOSE)])
        for user in orders:
            found = [(m.value, m.status, m.valid_from.month) for m in await stack.memories(user, all=True)]
            assert sorted(found) == [("Lima", "current", 2), ("Oslo", "superseded", 1)], user
        assert balanced(await stack.status())


async def test_a_text_may_be_changed_back_and_a_delete_is_final(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(session("I live in Paris."))
        for town in ("Rome", "Paris", "Rome"):
            await stack.feed(edit("t1", f"I live in {town}."))
            assert [each.value for each in await stack.memories(all=True)] == [town]
        await stack.feed(delete("t1"), edit("t1", "I live in Oslo."))
        assert await stack.memories(all=True) == []


@pytest.mark.parametrize("sealed", [False, True])
async def test_a_regenerated_reply_is_the_context_of_its_answer(tmp_path, sealed):
    chat = session("A: What is your favourite colour?", "Berlin", closed=sealed)
    async with running(tmp_path) as stack:
        await stack.feed(chat)
        await stack.feed(edit("t1", "A: Where do you live?"), CLOSE)
        assert [(each.attribute, each.value) for each in await stack.memories(all=True)] == [
            ("home", "Berlin")
        ]
        await stack.feed(edit("t2", "Porto"))
        assert [(each.attribute, each.value) for each in await stack.memories(all=True)] == [
            ("home", "Porto")
        ]
        await stack.feed(delete("t1"))
        assert await stack.memories(all=True) == []
        assert balanced(await stack.status())


async def test_every_part_of_a_split_turn_is_replaced(tmp_path):
    def long(first, last):
        return f"{first} {'The weather was grey all week. ' * 60}{last}"

    async with running(tmp_path, window_tokens=200) as stack:
        await stack.feed(session(long("I live in Paris.", "I like jazz.")))
        await stack.feed(edit("t1", long("I live in Rome.", "I like chess.")))
        assert sorted(each.value for each in await stack.memories(all=True)) == ["Rome", "chess"]
        await stack.feed(delete("t1"))
        assert await stack.memories(all=True) == [] and (await stack.status()).turns == 2


@pytest.mark.parametrize("sealed", [False, True])
async def test_an_event_that_names_no_namespace_finds_its_turn(tmp_path, sealed):
    labels = {"memory_namespace": "support", "memory_tags": {"channel": "web"}}
    async with running(tmp_path) as stack:
        await stack.feed(
            session("I live in Paris.", "I like jazz.", "I like chess.", closed=sealed, **labels)
        )
        await stack.feed(
            edit("t1", "I live in Rome."), delete("t2"), delete("t3", memory_namespace="other"), CLOSE
        )
        entries = await (await stack.runtime.reader()).entries(Scope("acme", "u1", "support"))
        found = sorted((each.value, each.tags) for each in entries if each.status != "removed")
        assert found == [("Rome", (("channel", "web"),)), ("chess", (("channel", "web"),))]
        assert await stack.memories(all=True) == []


async def test_an_edit_with_nothing_to_remember_still_takes_the_old_text_back(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(session("I live in Paris."))
        await stack.feed(edit("t1", "I live in Rome.", memory=False))
        assert await stack.memories(all=True) == []
        assert (await stack.status()).skipped_by_reason == {"opted_out": 1}


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (edit("t1", ""), "missing_content"),
        (edit(None, "Hello"), "missing_turn"),
        (edit("t1", "Hello", role=None), "missing_role"),
        (delete(""), "missing_turn"),
        (delete(session_id=None), "missing_session"),
    ],
)
def test_an_incomplete_event_is_refused_and_never_taken_for_a_wider_one(bad, reason):
    with pytest.raises(Rejected) as refusal:
        prepare(decode_event(json.dumps(bad).encode()))
    assert refusal.value.reason == reason
