"""A record on which the code fails costs that record alone, in every stage."""

import json
from types import SimpleNamespace

import pytest

from afterword.errors import Misconfigured, Rejected
from afterword_core.rules import withdrawal
from afterword_service.operations.publishing import Files, publish_files
from afterword_sinks.qdrant.collection import Collection
from afterword_streams import dead_letters
from afterword_streams.consolidate import commands, decider, extractions
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.intake.formats import event as events
from afterword_streams.intake.formats import inputs as records
from afterword_streams.log.protocol import Outgoing
from afterword_streams.runtime.committer import Committer
from afterword_streams.window import windower as windows
from tests.api.rig import serving
from tests.support.events import SCOPE, event, session, turn, write_events
from tests.support.stack import running, scripted

POISON = "quillfern"
BUGS = {
    "decoding": ("intake", records, "decode_plain"),
    "redacting": ("intake", events, "redact"),
    "cutting": ("window", windows, "estimate_tokens"),
    "naming": ("consolidate", extractions, "mentions_of"),
    "deciding": ("consolidate", Workspace, "accept"),
}


def plant(monkeypatch, owner, name, word=POISON):
    """The function does its work and then fails, quoting its arguments, if they hold the word."""
    sound = getattr(owner, name)

    def faulty(*arguments):
        result = sound(*arguments)
        if word in repr(arguments):
            raise IndexError(repr(arguments))
        return result

    monkeypatch.setattr(owner, name, faulty)


async def append(stack, topic, *values):
    """As a producer of the platform's would, past the publisher's checks."""
    values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in values]
    log, name = await stack.runtime.log(), getattr(await stack.topics(), topic)
    await log.append(name, [Outgoing(0, b"", value) for value in values])


async def letters(stack):
    return await dead_letters.open_letters(await stack.pipeline.context(await stack.topics()))


async def retry(stack):
    context = await stack.pipeline.context(await stack.topics())
    return await dead_letters.retry(context, await letters(stack), stack.runtime.settings.intake)


@pytest.mark.parametrize("bug", BUGS)
async def test_one_users_failing_records_stop_nobody_and_can_be_retried(stack, monkeypatch, bug):
    stage, owner, name = BUGS[bug]
    with monkeypatch.context() as patch:
        plant(patch, owner, name)
        poison = [each for n in range(30) for each in session(f"I keep {POISON} {n}.", id=f"s{n}")]
        await append(
            stack, "turns", *poison, *session("I keep bees.", user_id="u2"), *session("I play oboe.", id="z")
        )
        await stack.feed()
        assert (await stack.texts("u2"), len(await stack.texts(all=True))) == (["Keeps bees"], 1)
        found = [each.content for each in await letters(stack)]
        assert [(each.stage, each.reason) for each in found] == [(stage, "internal_error")] * 30
        assert found[0].detail.startswith("IndexError in ") and "faulty" in found[0].detail
        assert POISON not in str(await stack.records("dead_letters"))
        status = await stack.status()
        assert (status.dead_letters, status.waiting, status.open_turns) == (30, 0, 0)
        assert status.extracted + status.dead_lettered + status.rejected == 32

        assert await retry(stack) == []
        await stack.feed()
        assert len(await letters(stack)) == 30

    assert await retry(stack) == []
    await stack.feed([event("close", session_id=f"s{n}") for n in range(30)])
    status = await stack.status()
    assert (status.turns, status.extracted, status.dead_lettered, await letters(stack)) == (32, 32, 0, [])
    assert len(await stack.texts(all=True)) == 31


@pytest.mark.parametrize("bug", BUGS)
async def test_a_bug_that_fails_every_record_stops_the_stage_and_loses_none(
    tmp_path, model, monkeypatch, bug
):
    stage, owner, name = BUGS[bug]
    with (
        monkeypatch.context() as patch,
        pytest.raises(Misconfigured, match=f"{stage} stage stopped.*IndexError"),
    ):
        plant(patch, owner, name, word="")
        async with running(tmp_path, **scripted(model)) as stack:
            await append(stack, "turns", *session("I keep bees."))
            await stack.feed()
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        assert (await stack.texts(), await letters(stack)) == (["Keeps bees"], [])


async def test_a_failing_command_is_set_aside_and_the_scopes_next_is_applied(stack, monkeypatch):
    with monkeypatch.context() as patch:
        plant(patch, commands, "read_statement")
        await stack.feed(
            event("remember", content=f"I keep {POISON}."), event("remember", content="I play oboe.")
        )
        assert await stack.texts() == ["I play oboe."]
    assert await retry(stack) == []
    await stack.feed()
    assert sorted(await stack.texts()) == [f"I keep {POISON}.", "I play oboe."]


async def test_a_text_that_the_embedder_refuses_is_stored_and_stops_no_write(stack, monkeypatch):
    embed = Collection.embed

    async def refusing(collection, texts):
        if POISON in str(texts):
            raise Rejected("plugin_failed", "the embedder failed")
        return await embed(collection, texts)

    monkeypatch.setattr(Collection, "embed", refusing)
    await stack.feed(
        event("remember", content=f"I keep {POISON}."), event("remember", content="I play oboe.")
    )
    assert sorted(await stack.texts()) == [f"I keep {POISON}.", "I play oboe."]


async def test_a_failing_sweep_costs_no_other_scope(tmp_path, model, monkeypatch):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(event("remember", content="I fly to Rome tomorrow.", timestamp="2020-01-01"))

    async def sweep(*_):
        raise IndexError

    monkeypatch.setattr(decider, "sweep_expired", sweep)
    async with running(tmp_path, **scripted(model), policy={"expired_retention_days": 30}) as stack:
        await stack.feed(session("I keep bees.", user_id="u2"))
        [letter] = await letters(stack)
        assert (letter.content.topic, letter.content.scope.user_id) == ("sweep", "u1")
        assert (await stack.texts("u2"), await retry(stack)) == (["Keeps bees"], [])


@pytest.mark.parametrize("topic", ["log", "windows", "extractions", "commands"])
async def test_a_damaged_record_is_set_aside_and_a_newer_format_stops_the_stage(tmp_path, model, topic):
    async with running(tmp_path, **scripted(model)) as stack:
        await append(stack, topic, b"\xff{")
        await stack.feed(session("I keep bees."))
    with pytest.raises(Misconfigured, match="newer version"):
        async with running(tmp_path, **scripted(model)) as stack:
            await stack.feed(session("I play oboe.", id="s2"))
            assert len(await stack.texts()) == 2
            assert [each.content.reason for each in await letters(stack)] == ["unreadable"]
            await append(stack, topic, {"type": "said.v2"})
            await stack.feed()


async def test_an_erasure_that_fails_stops_the_stage_and_is_applied_after_the_mend(
    tmp_path, model, monkeypatch
):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session(f"I keep {POISON}."))
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        plant(patch, withdrawal, "without")
        async with running(tmp_path, **scripted(model)) as stack:
            await stack.feed(event("erase"))
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        assert (await stack.texts(all=True), await letters(stack)) == ([], [])


async def test_a_damaged_erasure_stops_the_stage(tmp_path, model):
    with pytest.raises(Misconfigured):
        async with running(tmp_path, **scripted(model)) as stack:
            await append(stack, "commands", {"type": "erasure.v1", "tenant_id": "acme"})
            await stack.feed()


async def test_no_text_in_or_beside_an_erasure_keeps_it_from_being_applied(stack, monkeypatch):
    await stack.feed(session("I keep bees."))
    plant(monkeypatch, events, "redact")
    await append(stack, "turns", [turn(POISON), event("erase", content=POISON, name=POISON, memory_all=True)])
    await stack.feed()
    assert await stack.texts(all=True) == []


async def test_a_failing_line_or_message_of_a_file_costs_no_other(stack, tmp_path, monkeypatch):
    plant(monkeypatch, events, "redact")
    messages = [{"role": "user", "content": each} for each in (POISON, "I play oboe.")]
    history = SCOPE | {"session_id": "s2", "messages": messages}
    path, problems = write_events(tmp_path / "in.jsonl", turn(POISON), turn("I keep bees."), history), []
    await publish_files(await stack.runtime.publisher(), Files([path], problems.append))
    assert "no time was recognised" in problems.pop()
    await stack.feed()
    assert len(await stack.texts()) == len(problems) == len(await letters(stack)) == 2
    assert all("IndexError" in each and POISON not in each for each in problems)


async def test_a_failing_event_of_a_request_costs_no_other(tmp_path, model, monkeypatch):
    plant(monkeypatch, events, "redact")
    sent = [turn(POISON), event("remember", content=POISON), *session(POISON, "I keep bees.")]
    async with serving(tmp_path, model) as api:
        reply = await api.http.post("/v1/events?wait=true", json=sent)
        assert [each["reason"] for each in reply.json()["rejected"]] == ["internal_error"] * 3
        assert POISON not in reply.text and await api.stack.texts() == ["Keeps bees"]
        plant(monkeypatch, events, "redact", word="")
        assert (await api.http.post("/v1/events", json=turn("I play oboe."))).status_code == 500


def keepers(count):
    return [turn(f"I keep {POISON}.", user_id=f"k{n}") for n in range(count)]


@pytest.mark.parametrize("bug", ["decoding", "redacting"])
async def test_a_bug_that_spares_only_the_self_test_drains_no_topic(tmp_path, model, monkeypatch, bug):
    with monkeypatch.context() as patch:
        plant(patch, *BUGS[bug][1:])
        async with running(tmp_path, **scripted(model)) as stack:
            await append(stack, "turns", *keepers(40))
            status = await stack.until_status(lambda status: status.waiting_on)
            assert "IndexError" in status.waiting_on["intake"] and POISON not in str(status)
            assert (status.lag["intake"], await letters(stack)) == (40, [])
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        status = await stack.status()
        assert (status.turns, status.waiting_on, await letters(stack)) == (40, {}, [])


async def test_a_run_of_failing_records_holds_up_no_good_one_and_is_then_set_aside(stack, monkeypatch):
    plant(monkeypatch, records, "decode_plain")
    await append(stack, "turns", *keepers(40))
    await stack.until_status(lambda status: status.waiting_on)
    await stack.feed(session("I keep bees."))
    status = await stack.status()
    assert (await stack.texts(), status.rejected, status.waiting_on) == (["Keeps bees"], 40, {})
    assert len(await stack.records("dead_letters")) == 40


async def test_a_letter_that_is_added_while_others_are_sent_is_sent_next():
    sent, error = [], Rejected("unreadable", "damaged")

    async def append(_, records):
        if not sent:
            committer.give_up(committer.letter(error, "damaged", 2))
        sent.extend(json.loads(each.value)["offset"] for each in records)

    log, topics = SimpleNamespace(append=append), SimpleNamespace(dead_letters="d")
    committer = Committer(
        "extract", SimpleNamespace(log=log, topics=topics, clock=int), SimpleNamespace(partition=0)
    )
    committer.give_up(committer.letter(error, "damaged", 1))
    await committer.commit()
    await committer.commit()
    assert sent == [1, 2]


async def test_a_retry_does_not_date_a_record_with_no_time_past_an_erasure(stack, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(await stack.runtime.log(), "_clock", lambda: -1000)  # The record has no time.
        plant(patch, records, "decode_plain")
        await append(stack, "turns", turn(f"I keep {POISON}."))
        await stack.feed()
    await stack.command(event("erase"))
    assert await retry(stack) == []
    await stack.feed(event("close", session_id="s1"))
    assert (await stack.texts(all=True), await letters(stack)) == ([], [])
