"""A history with no times is dated anew each time it is sent, and still undoes no erasure and no forget."""

import json

import pytest

from afterword.times import wall_clock
from afterword_core.records import Erasure
from afterword_service.app import wiring
from afterword_service.erasure import scrubbing
from afterword_service.operations.publishing import Files, publish_files
from afterword_streams.consolidate.decider import Decider
from afterword_streams.log.commands import send_commands
from afterword_streams.log.protocol import Outgoing
from afterword_streams.runtime.outputs import Outputs
from tests.api.rig import ANA, serving
from tests.pipeline.scripts import answering, fact
from tests.support.events import SCOPE, session, write_events

ERASED = ["I keep quillferns.", "I play oboe. " + "It is a long story. " * 400]


@pytest.fixture(autouse=True)
def _past_the_repeat_horizon(monkeypatch):
    """No stage recognises a turn or a window that it has handled before."""
    monkeypatch.setattr(Outputs, "get", lambda *_: [])


def history(*lines, **fields):
    messages = [{"role": "user", "content": line} for line in lines]
    return SCOPE | {"type": "close", "session_id": "s1", "messages": messages} | fields


async def by_topic(api, *events):
    records = [Outgoing(0, b"", json.dumps(each).encode()) for each in events]
    await (await api.runtime.log()).append(api.runtime.topics.turns, records)
    await api.stack.feed()


async def by_api(api, conversation):
    assert (await api.http.post("/v1/events?wait=true", json=conversation)).status_code == 200


async def by_file(api, conversation):
    path = write_events(api.runtime.data_dir.parent / "history.jsonl", conversation)
    await publish_files(await api.runtime.publisher(), Files([path], print))
    await api.stack.feed()


def read_by(model):
    return [turn.content for each in model.requests if each.purpose == "extract" for turn in each.turns]


@pytest.mark.parametrize(
    ("send", "whom", "on_kafka"),
    [
        (by_topic, "memories", False),
        (by_api, "tenant", False),
        (by_file, "memories", False),
        (by_topic, "tenant", True),
    ],
)
async def test_only_the_new_words_of_an_erased_history_are_read(
    tmp_path, model, request, send, whom, on_kafka
):
    settings = request.getfixturevalue("kafka") if on_kafka else {}
    async with serving(tmp_path, model, **settings) as api:
        await send(api, history(*ERASED))
        assert "Keeps quillferns" in await api.stack.texts()
        query = SCOPE if whom == "memories" else {"tenant_id": "acme"}
        assert (await api.http.delete(f"/v1/{whom}", params=query)).json()["complete"]
    model.requests.clear()
    async with serving(tmp_path, model, **settings) as api:
        await send(api, history(*ERASED, "I keep bees."))
        assert (await api.stack.texts(all=True), read_by(model)) == (["Keeps bees"], ["I keep bees."])
        status = await api.stack.status()
        assert (status.skipped_by_reason["erased"], status.waiting) == (2, 0)
        hashes = str(await api.stack.records("turn_hashes"))
        assert not any(word in hashes for word in ("quillfern", "oboe"))

        await send(api, history(ERASED[0], session_id="wholly new"))
        assert await api.stack.texts() == ["Keeps bees", "Keeps quillferns"]


async def test_a_replay_does_not_read_the_resent_turns(tmp_path, model):
    async with serving(tmp_path, model) as api:
        await by_topic(api, history(*ERASED))
        await api.client.erase(ANA)
        await by_topic(api, history(*ERASED, "I keep bees."))
        await api.replay_from_the_start()
        assert await api.stack.texts(all=True) == ["Keeps bees"]


async def test_turns_from_before_hashes_were_kept_are_known_by_the_memories_that_cite_them(tmp_path, model):
    async with serving(tmp_path, model) as api:
        await by_topic(api, history(ERASED[0]))
        await (await api.runtime.log()).delete([api.runtime.topics.turn_hashes], [])
    async with serving(tmp_path, model) as api:
        assert await api.stack.records("turn_hashes") == []
        await api.client.erase(ANA)
        await by_topic(api, history(ERASED[0], "I keep bees."))
        assert await api.stack.texts(all=True) == ["Keeps bees"]


async def test_cited_turns_are_noted_too_if_the_erasure_arrives_during_a_round(tmp_path, model, monkeypatch):
    async with serving(tmp_path, model) as api:
        await by_topic(api, history(ERASED[0]))
        await (await api.runtime.log()).delete([api.runtime.topics.turn_hashes], [])
    decide, erasures = Decider.decide, [Erasure("acme", "u1", wall_clock())]

    async def interrupted(decider, *arguments):
        await decide(decider, *arguments)
        if erasures:
            await send_commands(decider.context.log, decider.context.generations, [erasures.pop()])

    async with serving(tmp_path, model) as api:
        monkeypatch.setattr(Decider, "decide", interrupted)
        await by_topic(api, history("I play oboe.", session_id="s2"))
        await by_topic(api, history(ERASED[0], "I keep bees."))
        assert sorted(await api.stack.texts(all=True)) == ["Keeps bees", "Plays oboe"]


async def test_a_history_that_was_erased_before_intake_read_it_stays_out(tmp_path, model):
    async with serving(tmp_path, model) as api:
        await api.client.erase(ANA)
        await by_topic(api, history(*ERASED, timestamp="2020-01-01"))
        await by_topic(api, history(*ERASED, "I keep bees."))
        assert await api.stack.texts(all=True) == ["Keeps bees"]


async def test_a_resent_history_does_not_undo_a_forget_however_it_is_quoted(tmp_path, model):
    said = "Well, I keep quillferns at home."
    async with serving(tmp_path, model) as api:
        model.script = answering({said: fact("Keeps quillferns", quote=said)})
        await by_topic(api, history(said))
        [memory] = await api.stack.memories()
        await api.client.forget(ANA, memory.id)
        model.script = answering({said: fact("Keeps quillferns at home", quote="I keep quillferns at home")})
        await by_topic(api, history(said, "I keep bees."))
        assert await api.stack.texts(all=True) == ["Keeps bees"]
        await by_topic(api, history(said, session_id="said anew"))
        assert await api.stack.texts() == ["Keeps bees", "Keeps quillferns at home"]


async def test_a_replay_brings_back_no_erased_turn_whose_record_has_no_time(tmp_path, model, monkeypatch):
    monkeypatch.setattr(scrubbing, "scrub_log", lambda *_: None)  # As on Kafka, the input keeps its text.
    monkeypatch.setattr(wiring, "wall_clock", lambda: wall_clock() - 50_000)  # Every record's time is ahead.
    events = [
        {k: v for k, v in each.items() if k not in ("turn_id", "timestamp")} for each in session(ERASED[0])
    ]
    async with serving(tmp_path, model) as api:
        await by_topic(api, *events)
        assert await api.stack.texts() == ["Keeps quillferns"]
        await api.client.erase(ANA)
        await api.replay_from_the_start()
        assert await api.stack.texts(all=True) == []
