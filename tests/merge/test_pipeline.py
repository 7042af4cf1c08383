"""Merges in a running pipeline."""

import pytest

from afterword.records import Scope
from afterword_service.app.runtime import Runtime
from afterword_service.memories.reading import list_all
from afterword_service.operations.recovery import back_up, restore
from afterword_service.settings import Settings
from afterword_streams.consolidate.decider import Decider
from afterword_streams.consolidate.stage import ConsolidateStage
from afterword_streams.log.generations import Selection
from afterword_streams.log.protocol import partition_of
from tests.merge.rig import GUEST, forget, guest, id_of, left_under, merge, shown
from tests.pipeline.scripts import answering, fact
from tests.replay.test_replay import SOURCES, replay, reworded
from tests.support.events import event, session
from tests.support.model_server import Hold, claim, claims_reply, default_script
from tests.support.stack import running, scripted

ACCOUNT = session("I live in Paris.", "I keep bees.", "I play oboe.", at="2026-01-05")
VISIT = guest(
    "I moved to Berlin.", "I keep bees.", "I play oboe.", "Always answer in rhyme.", at="2026-03-02"
)
MERGED = [
    ("Always answer in rhyme", "pending"),
    ("Keeps bees", "current"),
    ("Lives in Berlin", "current"),
    ("Lives in Paris", "superseded"),
]


async def tell(stack):
    """Both ids use the same session and turn ids."""
    await stack.feed(ACCOUNT, VISIT)
    await forget(stack, "Plays oboe", GUEST)
    await stack.feed(merge())


async def assert_merged(stack):
    assert await shown(stack) == MERGED
    assert await left_under(stack, GUEST) == []
    [bees] = [each for each in await stack.memories() if each.text == "Keeps bees"]
    assert [each.timestamp.month for each in bees.sources] == [1, 3]


async def test_memories_move_by_event_time_and_outlast_every_replay(stack):
    await tell(stack)
    await assert_merged(stack)
    await stack.feed(VISIT, merge())
    for source in SOURCES:
        await replay(stack, source, promote=True, fresh=True)
        await assert_merged(stack)


@pytest.mark.slow
async def test_a_merge_crosses_partitions_and_a_replay_of_the_account_redoes_both_ids(tmp_path, model, kafka):
    assert partition_of(Scope("acme", GUEST), 2) != partition_of(Scope("acme", "u1"), 2)
    model.script = reworded
    async with running(tmp_path, **scripted(model), **kafka) as stack:
        await tell(stack)
        await assert_merged(stack)
        await stack.feed(guest("I speak Basque.", id="late", at="2026-03-03"))
        await replay(stack, "windows", Selection("acme", "u1"), promote=True, model="better")
        assert await shown(stack) == [(f"{text}.", status) for text, status in MERGED] + [
            ("Speaks Basque.", "current")
        ]
        assert await left_under(stack, GUEST) == []


async def test_every_namespace_and_correction_moves(stack):
    await stack.feed(guest("I live in Bonn."), guest("I play harp.", memory_namespace="tutor", id="s2"))
    bonn = await id_of(stack, "Lives in Bonn", GUEST)
    await stack.feed(event("correct", user_id=GUEST, memory_id=bonn, content="I live in Ulm."), merge())
    assert await shown(stack) == [("I live in Ulm.", "current"), ("Lives in Bonn", "superseded")]
    tutor = await list_all(await stack.runtime.reader(), Scope("acme", "u1", "tutor"), ["current"], 0)
    assert [each.text for each in tutor] == ["Plays harp"]
    assert await left_under(stack, GUEST) == []


async def test_open_windows_calls_in_flight_and_late_commands_reach_the_account(stack, model):
    await stack.feed(guest("I like jazz.", id="old"), guest("I keep bees.", id="open", closed=False))
    jazz, hold = await id_of(stack, "Likes jazz", GUEST), Hold()
    model.script = lambda request: default_script(request, hold=hold)
    await stack.publish(guest("I play oboe.", id="flying"))
    await stack.until(hold.reached.is_set)
    await stack.command(merge())
    hold.release()
    await stack.feed(
        event("close", session_id="open"),
        event("forget", user_id=GUEST, memory_id=jazz),
        event("remember", user_id=GUEST, content="I am allergic to kiwi."),
    )
    assert sorted(await stack.texts()) == ["I am allergic to kiwi.", "Keeps bees", "Plays oboe"]
    assert await left_under(stack, GUEST) == []


async def test_a_forget_holds_for_what_arrives_later_under_the_other_id_and_no_model_sees_it(stack, model):
    await stack.feed(guest("I keep bees.", at="2026-03-02"), session("I keep goats.", "I play oboe."))
    await forget(stack, "Keeps bees", GUEST)
    await forget(stack, "Plays oboe", "u1")
    await stack.feed(merge())
    model.requests.clear()
    await stack.feed(
        session("I keep bees.", id="late", at="2026-02-01"), guest("I play oboe.", id="late", at="2026-02-01")
    )
    assert await stack.texts() == ["Keeps goats"]
    assert not [each for each in model.requests if each.purpose == "arbiter"]
    await stack.feed(session("I keep bees.", id="anew"))
    assert await stack.texts() == ["Keeps goats", "Keeps bees"]


async def test_forgotten_words_stay_out_of_a_moved_memorys_quote_through_a_replay(stack, model):
    def one_quote_for_both(request):
        if request.purpose == "arbiter":
            return default_script(request)
        [turn] = request.turns
        texts = "Keeps bees", "Keeps axolotls"
        return claims_reply(*(claim(turn, each, quote=turn.content) for each in texts))

    model.script = one_quote_for_both
    await stack.feed(guest("I keep bees and I keep axolotls."))
    await forget(stack, "Keeps axolotls", GUEST)
    await stack.feed(merge())
    await replay(stack, "extractions", promote=True)
    [kept] = await stack.memories(all=True)
    assert kept.text == "Keeps bees" and "axolotl" not in kept.sources[0].quote


@pytest.mark.parametrize(("forgetting", "quoting"), [(GUEST, "u1"), ("u1", GUEST)])
async def test_a_forget_from_before_the_merge_trims_the_other_ids_quotes(stack, model, forgetting, quoting):
    aside, since = "I live in Leeds with my blue axolotls.", "I play oboe to the blue axolotls."
    model.script = answering({aside: fact("Lives in Leeds"), since: fact("Plays oboe")})
    await stack.feed(session("I keep blue axolotls.", user_id=forgetting, at="2026-01-01"))
    await stack.feed(session(aside, id="s2", user_id=quoting, at="2026-01-02"))
    await forget(stack, "Keeps blue axolotls", forgetting)
    await stack.feed(session(since, id="s3", user_id=quoting))
    await stack.feed(merge())
    for _ in range(2):
        assert [each.sources[0].quote for each in await stack.memories()] == ["I live in Leeds …", since]
        await replay(stack, "turns", promote=True, fresh=True)


async def test_a_chain_ends_in_the_last_account_and_a_contradiction_is_counted(stack):
    await stack.feed(guest("I keep bees."), session("I play oboe.", user_id="middle"))
    await stack.feed(merge(GUEST, "middle"), merge("middle"), merge(GUEST, "stranger"), merge("u1", GUEST))
    await stack.feed(guest("I like jazz.", id="late"))
    assert sorted(await stack.texts()) == ["Keeps bees", "Likes jazz", "Plays oboe"]
    assert [await left_under(stack, each) for each in (GUEST, "middle", "stranger")] == [[], [], []]
    assert (await stack.status()).commands_refused_by_reason == {"already_merged": 1, "merge_cycle": 1}


async def test_what_was_erased_before_the_merge_stays_erased_and_the_account_keeps_its_own(stack):
    undated = guest("I keep bees.")
    await stack.feed(ACCOUNT[:1] + ACCOUNT[-1:], undated)
    await stack.feed(event("erase", user_id=GUEST))
    await stack.feed(guest("I play oboe.", id="since"), merge())
    await stack.feed(undated)
    await replay(stack, "turns", promote=True, fresh=True)
    assert await stack.texts() == ["Lives in Paris", "Plays oboe"]


@pytest.mark.parametrize("step", ["before the tombstones", "before the account takes it"])
async def test_a_crash_in_the_middle_loses_nothing_and_neither_does_a_backup(
    tmp_path, model, monkeypatch, step
):
    async def crash(*_):
        raise SystemError

    async def write(self, writer, entries, *_):
        if any(each.scope.user_id == GUEST for each in entries):
            await crash()

    async def decide(self, workspace, *rest, real=Decider.decide):
        await (real(self, workspace, *rest) if workspace.scope.user_id == GUEST else crash())

    with pytest.raises((SystemError, ExceptionGroup)):
        async with running(tmp_path, **scripted(model)) as stack:
            await stack.feed(ACCOUNT, VISIT)
            await forget(stack, "Plays oboe", GUEST)
            if step == "before the tombstones":
                monkeypatch.setattr(ConsolidateStage, "write", write)
            else:
                monkeypatch.setattr(Decider, "decide", decide)
            await stack.feed(merge())
    monkeypatch.undo()
    async with Runtime(Settings(data_dir=tmp_path / ".afterword")) as runtime:
        assert (await back_up(runtime, tmp_path / "backup"))["moved"] == 1
    async with Runtime(Settings(data_dir=tmp_path / "restored" / ".afterword")) as runtime:
        await restore(runtime, tmp_path / "backup")
    for folder in (tmp_path, tmp_path / "restored"):
        async with running(folder, **scripted(model)) as stack:
            await stack.feed(guest("I play oboe.", id="late", at="2026-03-01"))
            await assert_merged(stack)
