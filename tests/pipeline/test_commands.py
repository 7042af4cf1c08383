"""Remember, correct, forget, approve and reject, as events."""

from tests.pipeline.scripts import statuses
from tests.support.events import event, session
from tests.support.model_server import Reply


async def test_remember_needs_no_model_and_joins_what_was_extracted(stack, model):
    await stack.feed(session("I live in Paris.", "I'm allergic to nuts."))
    model.script = lambda request: Reply(status=503)
    await stack.command(
        event("remember", content="I live in Rome"),
        event("remember", content="I am allergic to nuts"),
        event("remember", content="The user plays oboe", origin="agent"),
    )
    assert [(each.text, each.origin, len(each.sources)) for each in await stack.memories()] == [
        ("Is allergic to nuts", "user", 2),
        ("I live in Rome", "user", 1),
        ("The user plays oboe", "agent", 1),
    ]


async def test_a_correction_keeps_the_id_and_the_history_and_outranks_earlier_inferences(stack):
    await stack.feed(session("I live in Paris.", at="2026-03-02"))
    [memory] = await stack.memories()
    await stack.command(event("correct", memory_id=memory.id, content="Lives in Lyon"))
    old, new = await stack.memories(all=True)
    assert (new.id, new.text, new.origin, new.status) == (memory.id, "Lives in Lyon", "user", "current")
    assert (old.text, old.superseded_by, old.sources) == (memory.text, memory.id, memory.sources)
    await stack.feed(session("I live in Oslo.", id="s2", at="2026-03-03"))
    assert await stack.memories() == [new]


async def test_a_forgotten_fact_stays_away_until_it_is_said_anew(stack):
    await stack.feed(session("I keep bees.", at="2026-03-02"))
    [memory] = await stack.memories()
    await stack.command(event("forget", memory_id=memory.id))
    await stack.feed(session("As I said, I keep bees.", id="late", at="2026-03-03"))
    assert await stack.texts(all=True) == []
    latest = {each["id"]: each for each in await stack.records("memories")}
    assert "bees" not in str(latest)
    await stack.feed(session("I keep bees.", id="anew"))
    [anew] = await stack.memories(all=True)
    assert [each.session_id for each in anew.sources] == ["anew"]


async def test_only_a_person_approves_and_a_rejection_removes(stack):
    await stack.feed(session("Always show your working.", "Always cite sources."))
    working, sources = await stack.memories(all=True)
    await stack.command(event("approve", memory_id=working.id, origin="agent", turn_id="by-agent"))
    assert await stack.texts() == []
    await stack.command(event("approve", memory_id=working.id), event("reject", memory_id=sources.id))
    assert [(each.id, each.status) for each in await stack.memories(all=True)] == [(working.id, "current")]
    assert (await stack.status()).commands_refused_by_reason == {"agent_approval": 1}


async def test_a_command_that_cannot_apply_is_counted_and_changes_nothing(stack):
    await stack.feed(session("I live in Paris.", "I moved to Rome.", "Always cite sources."))
    before = paris, rome, pending = await stack.memories(all=True)
    await stack.command(
        event("forget", memory_id="nonsense"),
        event("forget", memory_id=rome.id, user_id="u2"),
        event("reject", memory_id=rome.id),
        event("correct", memory_id=paris.id, content="I live in Lyon"),
        event("correct", memory_id=pending.id, content="Likes sources"),
        event("remember", content="bees " * 300),
    )
    assert await stack.memories(all=True) == before
    assert await statuses(stack, "u2") == {}
    assert (await stack.status()).commands_refused_by_reason == {
        "unknown_memory": 2,
        "not_pending": 1,
        "superseded": 1,
        "pending": 1,
        "too_long": 1,
    }
