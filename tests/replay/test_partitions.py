"""Moving to another partition count and back, on a real broker."""

import asyncio
import itertools
import json
from functools import partial

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from msgspec.structs import replace

from afterword.errors import Misconfigured, Unavailable
from afterword.records import Scope
from afterword.times import DAY, wall_clock
from afterword_core.records import Tick
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_service.operations.doctor import examine
from afterword_service.operations.repair import reconcile
from afterword_service.settings import Settings
from afterword_streams import dead_letters
from afterword_streams.log.generations import Build, Generations, Live, Selection
from afterword_streams.log.protocol import Outgoing, encode
from afterword_streams.log.topics import Generation, Topics, create_topics
from afterword_streams.tenant_status import tenant_status
from afterword_streams.transfer.leftovers import Leftovers
from afterword_streams.transfer.switch import Switch
from tests.api.rig import ANA, serving
from tests.replay.test_replay import diff, memory, operator, promote, replay
from tests.support.events import delete, edit, event, session
from tests.support.model_server import Reply, default_script
from tests.support.stack import running, scripted
from tests.support.waiting import PATIENCE_SECONDS, until

USERS = [f"u{n}" for n in range(1, 9)]


async def move(stack, partitions, promoting=True, **changes):
    async with operator(stack, **changes) as replayer:
        build = await replayer.plan("memories", Selection(), False, partitions)
        await stack.wait(replayer.build(build, promoting))


async def is_deleted(settings, topic):
    """The broker shows it a moment late, and a connection remembers what it was shown."""
    async with Runtime(settings) as runtime:
        return not await (await runtime.connection()).partitions(topic)


async def everyone(stack, **options):
    return {user: await stack.memories(user, **options) for user in USERS}


async def totals(stack):
    """Of all tenants, and of one."""
    own = await tenant_status(await stack.runtime.log(), await stack.runtime.generations(), "acme")
    names = ("turns", "open_turns", "waiting", "extracted", "skipped", "model_calls")
    return [tuple(getattr(status, name) for name in names) for status in (await stack.status(), own)]


async def test_memories_open_windows_and_totals_move_with_no_model_call_and_move_back(tmp_path, model, kafka):
    async with serving(tmp_path, model, **kafka) as api:
        stack = api.stack
        await stack.feed(
            *(session("I live in Paris.", "I keep bees.", at="2026-01-05", user_id=each) for each in USERS),
            *(
                session("I play oboe.", "I play oboe.", id="open", closed=False, user_id=each)
                for each in USERS
            ),
            session("I play oboe.", id="open", closed=False),
        )
        await api.client.forget(ANA, (await memory(stack, "bees")).id)
        await stack.feed()  # The arbiter looks for the fact in other words.
        before, calls = await everyone(stack, all=True), model.calls.copy()

        await move(stack, 5, promoting=False)
        assert ((await stack.status()).generation, await diff(stack, 1, 2)) == (1, (0, 0, 0, 15))
        log = await stack.runtime.log()
        await stack.until(lambda: log.members(kafka["topic_prefix"] + ".g2.consolidate"))
        await promote(stack, 2)
        await move(stack, 5)
        assert (await stack.runtime.generations()).kept == [1, 2]
        await stack.feed()
        topics = await stack.topics()
        assert [await log.partitions(each) for each in topics.by_scope] == [5] * 5
        assert await everyone(stack, all=True) == before
        assert (model.calls["extract"], model.calls["arbiter"]) == (calls["extract"], calls["arbiter"])
        assert await totals(stack) == [(32, 16, 0, 16, 1, calls["extract"] + calls["arbiter"])] * 2

        await stack.feed([event("close", session_id="open", user_id=each) for each in USERS[:4]])
        await api.client.forget(ANA, (await memory(stack, "Paris")).id)
        assert (await api.client.erase(Scope("acme", "u2"))).complete
        grown = await everyone(stack, all=True)

        await promote(stack, 1)
        assert await everyone(stack, all=True) == grown
        await stack.feed([event("close", session_id="open", user_id=each) for each in USERS])
        assert (await stack.texts(), await stack.texts("u2")) == (["Plays oboe"], [])
        for user in USERS[2:]:
            assert sorted(await stack.texts(user)) == ["Keeps bees", "Lives in Paris", "Plays oboe"]
        assert model.calls["extract"] == 16
        assert [each[:5] for each in await totals(stack)] == [(32, 0, 0, 32, 1)] * 2


@pytest.mark.slow
async def test_under_traffic_every_window_is_extracted_once_and_every_command_holds(tmp_path, model, kafka):
    model.script = lambda request: default_script(request, delay_seconds=0.3)
    async with serving(tmp_path, model, **kafka) as api:
        stack, done, expected = api.stack, asyncio.Event(), {}

        async def talk():
            """Each session is closed, and each anonymous id merged, three rounds after it began."""
            for n in itertools.count():
                user, earlier = f"u{n}", f"u{n - 3}"
                await stack.publish(
                    session("I keep bees.", closed=False, user_id=user),
                    event("remember", content="I speak Basque.", user_id=f"anonymous-{user}"),
                )
                expected[user] = 2
                if n >= 3:
                    await stack.publish(
                        event("close", session_id="s1", user_id=earlier),
                        event("merge", from_user_id=f"anonymous-{earlier}", user_id=earlier),
                        [event("erase", user_id=earlier)] * (n % 5 == 0),
                    )
                    expected[earlier] *= n % 5 != 0
                if done.is_set():
                    break
                await asyncio.sleep(0.2)
            return n - 2

        talking = asyncio.create_task(talk())
        await move(stack, 3)
        await promote(stack, 1)
        await promote(stack, 2)
        done.set()
        closed = await talking
        await stack.feed()
        assert closed > 10
        found = {f"u{n}": len(await stack.memories(f"u{n}")) for n in range(closed)}
        assert found == {user: expected[user] for user in found}
        status = await stack.status()
        assert (status.turns + status.skipped, status.open_turns, status.waiting) == (closed + 3, 3, 0)
        assert model.calls["extract"] == status.extracted


@pytest.mark.slow
async def test_waiting_work_moves_though_a_switch_was_cut_short(tmp_path, model, kafka, monkeypatch):
    async def killed(*_):
        raise Unavailable("killed")

    settings = scripted(model) | kafka
    async with running(tmp_path, ["intake", "window", "extract"], **settings) as stack:
        await stack.publish(session("I keep bees."), session("I keep goats.", user_id="u2"))
        await stack.until_status(lambda status: status.extracted == 2)
    async with running(tmp_path, ["intake", "window"], **settings) as stack:
        await stack.publish(
            session("I play oboe.", "I have asthma.", id="sealed"),
            session("I speak Basque.", "I have gout.", id="open", closed=False),
            [delete("t2", session_id=each) for each in ("sealed", "open")],
            event("erase", user_id="u2"),
        )
        await stack.until_status(
            lambda status: status.turns == 6 and not status.lag["intake"] + status.lag["window"]
        )
        with monkeypatch.context() as patch, pytest.raises(Unavailable, match="killed"):
            patch.setattr(Switch, "_go_live", killed)
            await move(stack, 3)
        await promote(stack, 2)
        moved = str([await stack.records(name) for name in ("log", "windows", "extractions")])
        assert [word in moved for word in ("Basque", "oboe", "bees", "gout", "asthma", "goats")] == [
            True
        ] * 3 + [False] * 3
    async with running(tmp_path, **settings) as stack:
        await stack.feed(event("close", session_id="open"))
        assert sorted(await stack.texts()) == ["Keeps bees", "Plays oboe", "Speaks Basque"]
        status = await stack.status()
        assert (status.waiting, status.open_turns, status.turns + status.skipped) == (0, 0, 6)
        assert model.calls["extract"] == 5  # Four windows, and the delete has the sealed one read again.


@pytest.mark.slow
async def test_what_came_before_the_move_can_be_edited_traced_and_retried_after_it(tmp_path, model, kafka):
    def refusing(request):
        return Reply(refusal="no") if "oboe" in request.text else default_script(request)

    model.script = refusing
    async with serving(tmp_path, model, model_max_calls=1, **kafka) as api:
        stack, erased = api.stack, session("I have gout.", user_id="u2")
        await stack.feed(
            session("I live in Paris.", "A: Nice.", at="2026-01-05"), session("I play oboe.", id="s2"), erased
        )
        await api.client.erase(Scope("acme", "u2"))
        await stack.command(event("erase", user_id="u3"))
        traced = await api.client.trace(ANA, "s1")
        await move(stack, 3)
        after = await api.client.trace(ANA, "s1")
        assert (after.turns, after.windows) == (traced.turns, traced.windows)

        model.script = default_script
        context = await stack.pipeline.context(await stack.topics())
        letters = await dead_letters.open_letters(context)
        assert await dead_letters.retry(context, letters, stack.runtime.settings.intake) == []
        await stack.feed(edit("t1", "I live in Lyon."), erased)
        assert (sorted(await stack.texts()), await stack.texts("u2")) == (["Lives in Lyon", "Plays oboe"], [])
        assert (await memory(stack, "Lyon")).valid_from.date().isoformat() == "2026-01-05"

        async with operator(stack) as replayer:
            await stack.wait(replayer.drop(1))
        await stack.until(partial(is_deleted, stack.runtime.settings, stack.runtime.topics.commands))
        assert [each.action for each in (await Audit(stack.runtime).page("acme", "u3", None, 9)).entries] == [
            "erase"
        ]
        await replay(stack, "windows", promote=True)
        await api.client.forget(ANA, (await memory(stack, "oboe")).id)
        assert await stack.texts() == ["Lives in Lyon"]
        assert [each.detail for each in await examine(stack.runtime) if each.verdict == "broken"] == []
        assert [each[:4] for each in await totals(stack)] == [(5, 0, 0, 5)] * 2


@pytest.mark.slow
async def test_callers_that_wait_through_the_pause_are_answered(tmp_path, model, kafka, monkeypatch):
    async with serving(tmp_path, model, wait_seconds=80, **kafka) as api:
        stack, calls, switch = api.stack, [], Switch._go_live

        async def switch_while_callers_wait(*arguments):
            calls.append(asyncio.create_task(api.client.publish(session("I keep bees."), wait=True)))
            calls.append(asyncio.create_task(api.client.remember(ANA, "I play oboe.")))
            await stack.until_status(lambda status: status.lag["intake"] == 2 and status.lag["consolidate"])
            await stack.until(lambda: "another partition count" in stack.pipeline.problem)
            await switch(*arguments)

        monkeypatch.setattr(Switch, "_go_live", switch_while_callers_wait)
        await move(stack, 3)
        published, remembered = await asyncio.gather(*calls)
        assert published.applied
        assert [each.text for each in remembered.memories] == ["I play oboe."]
        assert len(await stack.texts()) == 2


@pytest.mark.slow
async def test_a_window_that_a_late_worker_seals_survives_a_rollback(tmp_path, model, kafka, monkeypatch):
    let_go = Wiring.let_go

    async def without_waiting_for_the_first(self, topics, stages):
        await let_go(self, topics, stages if topics.generation.number > 1 else ())

    async with running(tmp_path, **scripted(model), **kafka) as stack:
        await stack.feed(session("I keep bees.", closed=False))

        async def seal_as_idle(*_):
            tick = encode(Tick(replayed_until_us=wall_clock() + DAY))
            await (await stack.runtime.log()).append(
                stack.runtime.topics.log, [Outgoing(each, b"", tick) for each in range(2)]
            )
            await stack.feed()
            monkeypatch.undo()

        monkeypatch.setattr(Generations, "paused", lambda *_: False)
        monkeypatch.setattr(Wiring, "let_go", without_waiting_for_the_first)
        monkeypatch.setattr(Leftovers, "send_moves", seal_as_idle)
        await move(stack, 3)
        await promote(stack, 1)
        await stack.feed(event("close", session_id="s1"))
        assert (await stack.texts(), model.calls["extract"]) == (["Keeps bees"], 1)


@pytest.mark.slow
async def test_an_input_topic_that_only_the_workers_are_told_of_is_not_read_again(tmp_path, model, kafka):
    topic = kafka["topic_prefix"] + "-chats"
    async with running(tmp_path, inputs={topic: {}}, **scripted(model), **kafka) as stack:
        events = [Outgoing(0, b"", json.dumps(each).encode()) for each in session("I keep bees.")]
        await (await stack.runtime.log()).append(topic, events)
        await stack.feed()
        before = await totals(stack)
        await move(stack, 3, inputs={})
        await stack.feed()
        assert (model.calls["extract"], await totals(stack)) == (1, before)


@pytest.mark.slow
async def test_generations_that_would_lose_something_are_not_promoted(tmp_path, model, kafka):
    async with running(tmp_path, **scripted(model), **kafka) as stack:
        await stack.feed(session("I keep bees."))
        sibling = await replay(stack, "memories")
        await move(stack, 3)
        with pytest.raises(Misconfigured, match="neither was made from the other"):
            await promote(stack, sibling)
        await promote(stack, 1)
        with pytest.raises(Misconfigured, match="lacks the turns that came under another partition count"):
            await promote(stack, sibling)


@pytest.mark.slow
async def test_each_generation_is_reconciled_under_its_own_count(tmp_path, model, kafka):
    async with running(tmp_path, **scripted(model), **kafka) as stack:
        await stack.feed(*(session("I keep bees.", user_id=each) for each in USERS))
        await move(stack, 3)
        await stack.feed()
    async with Runtime(stack.runtime.settings) as runtime, asyncio.timeout(PATIENCE_SECONDS):
        log, old = await runtime.log(), (await runtime.generations()).topics(1)
        assert await reconcile(runtime, "store") == []
        await log.delete([old.memories], [])
        await until(partial(is_deleted, runtime.settings, old.memories))
        await create_topics(log, old, 2)
        assert await reconcile(runtime, "store") == [1]
        assert len(await (await runtime.existing_store(1)).scopes()) == len(USERS)


async def test_a_generation_from_before_counts_were_recorded_keeps_the_first_count(tmp_path):
    """The release replayed once, so the count was recorded for generation 2. `turn-hashes` goes by the first's."""
    async with Runtime(Settings(data_dir=tmp_path)) as runtime:
        log, topics = await runtime.connection(), Topics("released")
        await create_topics(log, topics, 1)
        generations = Generations(log, topics)
        await generations.write(Build(Generation(2), parent=1, partitions=2))
        await generations.write(Build(Generation(3, 3, 3, 3, layout=3), parent=2, partitions=4))
        await generations.write(Live(3))
        await generations.write(replace(generations.builds[1], state="dropped"))
        assert [generations.partitions(each) for each in (1, 2, 3)] == [2, 2, 4]


async def test_other_replays_cannot_change_the_count(tmp_path, model, kafka, stack):
    async with operator(stack) as replayer:
        with pytest.raises(Misconfigured, match="is for Kafka"):
            await replayer.plan("memories", Selection(), False, 2)
    async with operator(stack, **kafka) as replayer:
        assert (await replayer.plan("windows", Selection(), False, 2)).generation.layout == 1
        for source, selection in [("windows", Selection()), ("memories", Selection("acme"))]:
            with pytest.raises(Misconfigured, match="needs --from memories and all users"):
                await replayer.plan(source, selection, False, 3)


@pytest.mark.slow
async def test_unfinished_records_that_cannot_move_are_reported(tmp_path, model, kafka):
    async with running(tmp_path, ["intake"], **scripted(model), **kafka) as stack:
        log, topics = await stack.runtime.log(), await stack.topics()
        await log.append(topics.windows, [Outgoing(0, b"", b"damaged")] * 3)
        await log._admin.delete_records({TopicPartition(topics.windows, 0): RecordsToDelete(2)})
        await move(stack, 3)
        status = await stack.status()
        assert (status.expired_unread, status.dead_letters_by_reason) == (2, {"unreadable": 1})
        [letter] = await stack.records("dead_letters")
        assert (letter["stage"], letter["topic"], letter["offset"]) == ("extract", topics.windows, 2)
