"""What may run ahead, and what may wait."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from afterword.errors import Withdrawn
from afterword.policy import Policy
from afterword.records import Scope
from afterword_core.metrics import REGISTRY
from afterword_extractors.builtin import BuiltinExtractor
from afterword_extractors.router import Router
from afterword_service.access.audit import Audit
from afterword_service.app import housekeeping
from afterword_service.app.wiring import Wiring
from afterword_service.memories.control import Control
from afterword_streams.backends.embedded import host
from afterword_streams.backends.embedded.log import SqliteLog
from afterword_streams.consolidate.decider import Decider
from afterword_streams.runtime.traffic import Traffic
from tests.extractors.rig import window
from tests.support.events import event, session
from tests.support.model_server import Hold, default_script
from tests.support.stack import running, scripted


async def test_the_model_works_on_during_a_write_but_only_so_far(tmp_path, model, monkeypatch):
    writable, append = asyncio.Event(), SqliteLog.append

    async def held(log, topic, *records):
        if topic.endswith("extractions"):
            await writable.wait()
        await append(log, topic, *records)

    monkeypatch.setattr(SqliteLog, "append", held)
    async with running(tmp_path, model_concurrency=2, **scripted(model)) as stack:
        await stack.publish(*(session("I keep bees.", user_id=f"u{n}") for n in range(9)))
        await stack.until(lambda: model.calls["extract"] >= 4)
        await stack.command(event("erase", user_id="nobody"))
        assert model.calls["extract"] == 4
        writable.set()
        await stack.feed()
        assert (model.calls["extract"], await stack.texts("u8")) == (9, ["Keeps bees"])


async def test_extractions_gather_while_commands_pass(tmp_path, model, monkeypatch):
    first_context = Wiring._first_context

    async def gathering(wiring, topics):
        return replace(await first_context(wiring, topics), gather_seconds=3600)

    async def judge_and_note(*arguments):
        answered.append(await judge(*arguments))

    judge, answered = Decider._judge, []
    monkeypatch.setattr(Decider, "_judge", judge_and_note)
    monkeypatch.setattr(Wiring, "_first_context", gathering)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        await stack.publish(session("I play oboe.", id="s2"))
        await stack.until_status(lambda status: status.extracted == status.turns == 2)
        await stack.command(event("remember", content="I have a son, Eli"))
        assert await stack.texts() == ["Keeps bees", "I have a son, Eli"]
        # With the waiting window and the review of the command, these are enough to start a round.
        await stack.publish(*(session("I keep bees.", user_id=f"other{n}") for n in range(30)))
        await stack.until(lambda: stack.texts("other0"))
        await stack.until_status(lambda status: status.operations["add"] == 32)
        # The arbiter's answer about the oboe gathers too.
        await stack.until(lambda: answered)
        await stack.command(event("erase", user_id="nobody"))
        assert "Plays oboe" not in await stack.texts()
        await stack.publish(*(session("I keep bees.", user_id=f"more{n}") for n in range(32)))
        await stack.until_status(lambda status: status.operations["add"] > 33)
        assert "Plays oboe" in await stack.texts()


async def test_steady_turns_gather_on_the_embedded_log_while_commands_pass(tmp_path, model, monkeypatch):
    first = {}
    monkeypatch.setattr(Traffic, "is_steady", lambda self, _: self is first.setdefault(0, self))
    monkeypatch.setattr(host, "GATHER_SECONDS", 3600)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        await stack.publish(session("I play oboe.", id="s2"))
        control, [bees] = Control(stack.runtime, Audit(stack.runtime)), await stack.memories()
        assert (await control.decide("test", Scope("acme", "u1"), "forget", bees.id)).applied
        assert (await stack.texts(), model.calls["extract"]) == ([], 1)
        monkeypatch.setattr(host, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3600))
        await stack.feed()
        assert await stack.texts() == ["Plays oboe"]
        # Only one request had gathered, so the next does not wait.
        await stack.feed(session("I keep goats.", id="s3"))
        assert len(await stack.texts()) == 2


async def test_the_metrics_show_the_turns_that_wait(stack, model, monkeypatch):
    monkeypatch.setattr(housekeeping, "COUNT_SECONDS", 0.01)
    hold, waiting = Hold(), partial(REGISTRY.get_sample_value, "afterword_waiting_turns")
    model.script = partial(default_script, hold=hold)
    async with housekeeping.housekeeping(stack.runtime):
        await stack.publish(session("I keep bees.", "I play oboe."))
        await stack.until(lambda: hold.reached.is_set() and waiting() == 2)
        hold.release()
        await stack.until(lambda: waiting() == 0)


@pytest.mark.parametrize("gate", [False, True])
async def test_the_classifier_asks_about_erasures_before_it_reads(gate):
    async def erased():
        raise Withdrawn("a turn was erased")

    policy = Policy(model="scripted" if gate else None, gate=gate)
    with pytest.raises(Withdrawn):
        await Router(BuiltinExtractor(None), object()).extract(window("I keep bees."), policy, erased)
