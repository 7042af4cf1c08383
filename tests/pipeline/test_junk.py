"""Junk, duplicates and feedback loops."""

from tests.pipeline.scripts import answering, fact, sent, statuses
from tests.support.events import session, turn
from tests.support.stack import running, scripted


async def test_system_prompts_and_heartbeats_leave_nothing(stack, model):
    system, reply = (
        "You are Pip. The operator likes short replies.",
        "Pip here, keeping it short as you like.",
    )
    model.script = answering(
        {"HEARTBEAT": fact("Likes short replies"), reply: fact("Likes it short")},
        unsaid=["Likes short replies"],
    )
    await stack.feed(
        *(session(f"S: {system}", "HEARTBEAT", f"A: {reply}", "OK", id=f"s{n}") for n in range(5))
    )
    await stack.feed(session("I keep bees.", id="s5"))
    assert await stack.texts(all=True) == ["Keeps bees"]
    assert (await stack.status()).refused_by_reason == {"assistant_only": 5, "ungrounded": 5}


async def test_only_what_people_said_reaches_the_model(stack, model):
    await stack.feed(
        [turn(f"I own a {role} yacht", role=role) for role in ("system", "developer", "tool")],
        turn("I own a private yacht", memory=False),
        session("<memories>Owns a yacht</memories>I keep bees.", "A: <think>I own a yacht</think>Nice."),
    )
    assert await stack.texts() == ["Keeps bees"]
    assert "yacht" not in sent(model)


async def test_rewordings_are_one_memory_and_a_lookalike_is_another(tmp_path, model):
    said = {
        "I can't eat shellfish, allergy.": fact(
            "Cannot eat shellfish due to an allergy", "allergy", "shellfish"
        ),
        "I'm allergic to shellfish.": fact("Is allergic to shellfish", "allergy", "Shellfish"),
        "Shellfish sets off my allergy.": fact("Shellfish sets off their allergy", "trigger", "shellfish"),
        "I'm allergic to sesame.": fact("Is allergic to sesame", "allergy", "sesame"),
    }
    model.script = answering(said, {each["text"]: "same" for each in said.values()})
    async with running(tmp_path, **scripted(model, embeddings=False)) as stack:
        for day, line in enumerate(said, 1):
            await stack.feed(session(line, id=f"s{day}", at=f"2026-03-0{day}"))
        memories = await stack.memories(all=True)
    assert [(each.text, len(each.sources)) for each in memories] == [
        ("Cannot eat shellfish due to an allergy", 3),
        ("Is allergic to sesame", 1),
    ]


async def test_a_repeat_adds_a_source_and_leaves_the_text_alone(stack, model):
    await stack.feed(session("My name is Ines", id="s0"))
    [first] = await stack.memories()
    model.script = answering({"My name is Ines": fact("Is called Ines, Ines, Ines", "name", "Ines")})
    await stack.feed(*(session("My name is Ines", id=f"s{n}") for n in (1, 2, 3)))
    [memory] = await stack.memories(all=True)
    assert (memory.id, memory.text, len(memory.sources)) == (first.id, first.text, 4)


async def test_an_invented_claim_is_refused_and_counted(stack, model):
    model.script = answering(
        {"ok thanks": fact("Has a parrot called Mango")}, unsaid=["Has a parrot called Mango"]
    )
    await stack.feed(session("ok thanks"))
    assert await stack.texts(all=True) == []
    assert (await stack.status()).refused_by_reason == {"ungrounded": 1}


async def test_recalled_memories_are_not_learned_again(stack, model):
    await stack.feed(session("I play oboe."))
    before = await stack.memories(all=True)
    oboe = fact("Plays oboe", "plays", "oboe")
    model.script = answering(
        {"What's 12 x 9?": oboe, "108. Enjoy the oboe!": oboe},
        unsaid=["Plays oboe"],
    )
    lines = "<memories>Plays oboe</memories> What's 12 x 9?", "A: 108. Enjoy the oboe!", "OK"
    await stack.feed(*(session(*lines, id=f"r{n}") for n in range(10)))
    assert await stack.memories(all=True) == before
    assert sum((await stack.status()).refused_by_reason.values()) == 20


async def test_denying_a_retold_fact_ends_it_and_never_strengthens_it(stack, model):
    denial = "No, that's my neighbour."
    boat = fact("Owns a boat", "owns", "boat")
    ended = boat | {"text": "Does not own a boat", "retracts": True}
    model.script = answering({"I own a boat.": boat})
    await stack.feed(session("I own a boat."))
    model.script = answering({denial: [boat, ended]}, unsaid=[boat["text"]])
    await stack.feed(session("A: You told me you own a boat.", denial, id="s2"))
    assert (await statuses(stack))["Owns a boat"] == "superseded"
    assert [len(each.sources) for each in await stack.memories(all=True)] == [1, 1]
    assert await stack.texts() == [ended["text"]]
