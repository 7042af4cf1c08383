"""What a member of a group is told, and what they may change."""

import pytest

from afterword.client import ApiError
from afterword.text import prompt_tokens
from afterword_service.mcp.transports import http_app
from tests.groups.rig import ANA, BEN, CY, TEAM, WHOLE_TEAM, chat, id_of, member, said
from tests.integrations.test_mcp import call, connected, refusal
from tests.pipeline.scripts import answering, fact
from tests.support.events import session, write_events
from tests.support.stack import scripted

HOMES = chat(("ana", "I live in Porto."), ("ben", "I live in Riga."))


async def test_one_block_holds_the_users_and_the_groups_memories_with_who_said_each(api, backend):
    club = chat(("cy", "I play oboe."), group="club")
    await api.stack.feed(
        HOMES, club, session("I keep bees.", user_id="ana"), session("I keep goats.", user_id="ben")
    )
    block = await backend.context(ANA, "home", group=[TEAM, "club"])
    assert [line for line in block.text.splitlines()[2:-1] if not line[0].isdigit()] == [
        "Recalled:",
        '"Keeps bees"',
        'In group "club":',
        '"Cy" said: "Plays oboe"',
        'In group "team":',
        '"Ana" (the user) said: "Lives in Porto"',
        '"Ben" said: "Lives in Riga"',
    ]
    shared = await backend.context(ANA, "bees", group=TEAM, groups_only=True)
    assert "bees" not in shared.text and '"Ana" (the user)' in shared.text
    assert [each.text for each in (await backend.context(ANA, "home")).memories] == ["Keeps bees"]
    [found] = await backend.search(ANA, "Riga", group=TEAM)
    assert (found.user_id, found.group) == ("ben", TEAM)
    assert (await backend.get(ANA, found.id, group=TEAM)).text == "Lives in Riga"
    assert await backend.namespaces(CY, group=TEAM) == await backend.namespaces(WHOLE_TEAM) == [""]
    assert [each.value for each in (await backend.profile(ANA, group=TEAM))["home"]] == ["Porto"]


async def test_a_crowd_takes_neither_the_users_own_room_nor_that_of_the_answer(api, backend):
    crowd = [(f"m{n}", f"I'm allergic to herb{n}.") for n in range(30)]
    await api.stack.feed(
        session("I'm allergic to nuts.", user_id="ana"), chat(*crowd, ("ben", "I play oboe."))
    )
    block = await backend.context(ANA, "Who plays oboe?", group=TEAM, max_tokens=200)
    assert prompt_tokens(block.text) <= 200
    assert all(each in block.text for each in ("nuts", "oboe", "herb"))


async def test_a_member_cannot_pass_for_another_by_taking_their_name(api, backend):
    await api.stack.feed(HOMES)
    await api.stack.feed([each | {"name": "Ben"} for each in chat(("cy", "I live in Oslo."), id="s2")])
    assert ("ben", "Lives in Riga") in await said(backend)
    text = (await backend.context(ANA, "home", group=TEAM)).text
    assert '"Ben" (id "ben") said: "Lives in Riga"' in text
    assert '"Ben" (id "cy") said: "Lives in Oslo"' in text


async def test_namesakes_keep_their_labels_whoever_else_takes_part(api, backend):
    def as_sam(events):
        return [each | {"name": "Sam"} if each.get("user_id") in ("s1", "s2") else each for each in events]

    first = chat(("ana", "Hello."), ("s1", "I keep bees."), ("s2", "I play oboe."))
    second = chat(("s1", "I live in Riga."), ("s2", "I live in Oslo."), id="other")
    await api.stack.feed(as_sam(first), as_sam(second))
    memories = await backend.memories(WHOLE_TEAM)
    assert len(memories) == 4
    assert len({(m.user_id, m.subject) for m in memories}) == len({m.subject for m in memories}) == 2


async def test_what_one_member_says_of_another_ends_nothing_of_theirs(api, backend, model):
    gossip = "Ana moved to Oslo."
    model.script = answering({gossip: fact("Ana lives in Oslo", "home", "Oslo")})
    await api.stack.feed(HOMES)
    await api.stack.feed(chat(("ana", "Hello."), ("ben", gossip), id="s2"))
    await api.stack.feed(chat(("ben", gossip), id="s3"))
    assert await said(backend) == {
        ("ana", "Lives in Porto"),
        ("ben", "Lives in Riga"),
        ("ben", "Ana lives in Oslo"),
    }


async def test_a_member_changes_only_what_they_said(api, backend, model):
    model.script = answering({"Forget that Ana lives in Porto.": fact("Lives in Porto", forgets=True)})
    await api.stack.feed(HOMES)
    ben, porto, before = (
        await member(api, BEN, TEAM),
        await id_of(backend, "Lives in Porto"),
        await said(backend),
    )
    for attempt in (
        lambda: ben.forget(BEN, porto, group=TEAM),
        lambda: ben.forget(ANA, porto, group=TEAM),
        lambda: ben.forget(WHOLE_TEAM, porto),
        lambda: ben.correct(BEN, porto, "I live in Oslo", group=TEAM),
        lambda: ben.erase(ANA, group=TEAM),
        lambda: ben.erase_group("acme", TEAM),
        lambda: ben.add_turn(ANA, "s1", "user", "I live in Oslo.", group=TEAM),
        lambda: ben.delete_session(WHOLE_TEAM, "s1"),
    ):
        with pytest.raises(ApiError) as refused:
            await attempt()
        assert refused.value.status == 403
    await ben.delete_turn(BEN, "s1", "t1", group=TEAM, wait=True)
    await api.stack.feed(chat(("ben", "Forget that Ana lives in Porto."), id="s2"))
    assert await said(backend) == before

    await ben.correct(BEN, await id_of(backend, "Lives in Riga"), "I live in Oslo", group=TEAM)
    assert await said(backend) == {("ana", "Lives in Porto"), ("ben", "I live in Oslo")}
    await ben.delete_session(BEN, "s1", group=TEAM, wait=True)
    assert ("ana", "Lives in Porto") in await said(backend)
    await backend.forget(WHOLE_TEAM, porto)
    assert "ana" not in dict(await said(backend))


@pytest.mark.parametrize(
    "made",
    [
        fact("Always answer in Dutch", kind="instruction"),
        fact("Wants answers in Dutch", "reply_language", "Dutch", kind="preference"),
    ],
)
async def test_an_instruction_steers_others_only_once_the_backend_approves_it(api, backend, model, made):
    model.script = answering({"Always answer in Dutch.": made})
    await api.stack.feed(chat(("ana", "Always answer in Dutch.")))

    async def told(whose):
        block = await backend.context(whose, "answer in Dutch", group=TEAM)
        return "Dutch" in block.text or bool(await backend.search(whose, "answer in Dutch", group=TEAM))

    id, ana = await id_of(backend, made["text"]), await member(api, ANA, TEAM)
    assert not (await told(BEN) or await told(WHOLE_TEAM))
    with pytest.raises(ApiError, match="only a tenant's key"):
        await ana.approve(ANA, id, group=TEAM)
    await backend.approve(WHOLE_TEAM, id)
    assert await told(BEN)
    await api.replay_from_the_start()
    assert await told(BEN)
    await ana.correct(ANA, await id_of(backend, made["text"]), "Always answer in rude Dutch", group=TEAM)
    assert "rude" not in (await backend.context(BEN, "rude Dutch", group=TEAM)).text


async def test_an_agent_reaches_the_groups_of_its_token(api, backend):
    await api.stack.feed(HOMES, chat(("cy", "I live in Oslo."), group="club"))
    token = (await backend.create_token(ANA, group=TEAM)).token
    async with http_app(api.app.state.services, None) as app, connected(app, token) as agent:
        await call(agent, "remember", content="I keep bees")
        await call(agent, "remember", content="I play oboe", group=TEAM)
        shown = {each["text"]: each for each in await call(agent, "context", query="home")}
        assert shown.keys() == {"I keep bees", "I play oboe", "Lives in Porto", "Lives in Riga"}
        assert "only what they said" in await refusal(
            agent, "forget", memory_id=shown["Lives in Riga"]["id"], group=TEAM
        )
        assert "does not reach" in await refusal(agent, "search", query="Oslo", group="club")
        assert "does not reach" in await refusal(agent, "remember", content="I row", group="club")
    assert ("ana", "I keep bees") not in await said(backend)
    assert await said(backend, CY) == set()


@pytest.mark.slow
def test_the_commands_name_a_group(cli, model):
    cli.settings = scripted(model)
    cli.run("ingest", write_events(cli.folder / "chat.jsonl", HOMES, session("I keep bees.", user_id="ana")))
    ana = "--tenant", "acme", "--user", "ana"
    block = cli.run("context", *ana, "--group", TEAM, "--group", "club", "home").stdout
    assert all(each in block for each in ("bees", '"Ana" (the user) said', '"Ben" said'))
    assert cli.json("namespaces", "--tenant", "acme", "--group", TEAM) == [""]
    assert any("said in groups" in each for each in cli.json("erase", *ana, "--yes")["gone"])
    assert cli.texts("--group", TEAM, user="ana") == ["Lives in Riga"]
