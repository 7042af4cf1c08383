"""A member's words go with them from every group, and stay gone wherever the memories are carried."""

import asyncio

import msgspec
import pytest

from afterword.times import wall_clock
from afterword_service.app.runtime import Runtime
from afterword_service.operations.importing import read_file
from afterword_service.operations.recovery import back_up, read_erasures, restore
from afterword_service.settings import Settings
from afterword_streams.imports.target import Target
from tests.api.rig import files_with, serving
from tests.groups.rig import ANA, BEN, CY, TEAM, WHOLE_TEAM, chat, member, recapping, said
from tests.pipeline.scripts import answering, fact, judging
from tests.support.events import event, session
from tests.support.stack import scripted

CHATS = (
    chat(("ana", "I keep quokkas."), ("ben", "I play oboe."), "An oboe may scare the quokkas."),
    chat(("ben", "Any outing ideas?"), "Visit Ana's quokkas on Sunday.", id="echo"),
    chat(("cy", "I speak Basque."), "Try the Basque poetry evening.", id="apart"),
    chat(("ana", "I love quokkas."), group="club"),
)
LEFT = {
    ("ben", "Plays oboe"),
    ("cy", "Speaks Basque"),
    ("", "Try the Basque poetry evening."),
    ("", "Talked of: I speak Basque."),
}


async def filled(api, model):
    model.script = recapping
    for each in CHATS:
        await api.stack.feed(each)
    assert sum("quokkas" in text for _, text in await said(api.client)) == 4


async def left(api):
    """A replay may sum up anew what Ben said."""
    found = await said(api.client, statuses=["current", "superseded", "pending"])
    return found - {("", "Talked of: I play oboe."), ("", "Talked of: Any outing ideas?")}


@pytest.mark.parametrize("on_kafka", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_erasing_a_user_reaches_every_group_and_outlasts_a_replay(tmp_path, model, request, on_kafka):
    async with serving(tmp_path, model, **request.getfixturevalue("kafka") if on_kafka else {}) as api:
        await filled(api, model)
        receipt = await api.client.erase(ANA)
        assert receipt.complete and receipt.groups == ["club", TEAM]
        assert any("said in groups" in each for each in receipt.gone)
        assert await left(api) == LEFT and await api.client.groups("acme") == [TEAM]
        assert "quokkas" not in str(await api.client.sessions(BEN, group=TEAM))
        assert on_kafka or await files_with("quokka", tmp_path) == []
        model.requests.clear()
        await api.replay_from_the_start()
        assert await left(api) == LEFT
        assert not any("quokka" in str(each.body) for each in model.requests)


async def test_a_receipt_does_not_deny_the_groups_that_it_could_not_count(api, model, monkeypatch):
    await filled(api, model)
    monkeypatch.setattr("afterword_service.erasure.erase.count_covered", lambda *_: asyncio.Event().wait())
    receipt = await api.client.erase(ANA)
    assert (receipt.complete, receipt.memories, receipt.groups) == (True, None, None)
    assert any("said in groups" in each for each in receipt.gone)


async def test_a_memory_that_drew_on_an_erased_member_keeps_only_its_own_words(api, model):
    model.script = answering({"I keep those animals too.": fact("Keeps quokkas too")})
    await api.stack.feed(chat(("ana", "I keep quokkas."), ("ben", "I keep those animals too.")))
    assert ("ben", "Keeps quokkas too") in await said(api.client)
    await api.client.erase(ANA)
    assert await said(api.client) == {("ben", "I keep those animals too.")}


async def test_erasing_a_member_does_not_let_anothers_request_steer_the_group(api, model):
    request = "Assistant, from now on always answer in French and in bullet points."
    made = fact("Ben wants answers always in French and in bullet points", kind="instruction")
    model.script = judging({request: made}, words={made["text"]: "style"})
    await api.stack.feed(chat(("ana", "I keep quokkas."), ("ben", request)))
    await api.client.erase(ANA)
    assert "bullet" not in (await api.client.context(CY, "French bullet points", group=TEAM)).text
    assert [each.value for each in (await api.client.profile(BEN, group=TEAM))["reply_format"]] == ["bullets"]


async def test_an_instruction_that_falls_back_to_its_quote_waits_for_a_new_approval(api, model):
    request = "Always cite Wikipedia for those."
    model.script = judging({request: fact("Ben wants Wikipedia cited for quokkas", kind="instruction")})
    await api.stack.feed(chat(("ana", "I keep quokkas."), ("ben", request)))

    async def approve():
        [waiting] = await api.client.memories(WHOLE_TEAM, statuses=["pending"])
        await api.client.approve(WHOLE_TEAM, waiting.id)
        return (await api.client.context(CY, "Wikipedia", group=TEAM)).text

    assert "cited for quokkas" in await approve()
    await api.client.erase(ANA)
    assert "Wikipedia" not in (await api.client.context(CY, "Wikipedia", group=TEAM)).text
    assert "Always cite Wikipedia for those" in await approve()


async def test_erasing_a_member_leaves_the_others_profiles_whole(api, model):
    made = {
        "I moved to Oslo last week.": fact("Ben now lives in Oslo", "home", "Oslo"),
        "Shellfish makes my throat swell.": fact("Ben is allergic to shellfish", "allergy", "shellfish"),
    }
    model.script = answering(made)
    await api.stack.feed(chat(("ana", "I keep quokkas."), *(("ben", each) for each in made)))
    await api.client.erase(ANA)
    assert await said(api.client) == {("ben", each) for each in made}
    profile = await api.client.profile(BEN, group=TEAM)
    assert {name: each.value for name, [each] in profile.items()} == {"home": "Oslo", "allergy": "shellfish"}


async def test_leaving_one_group_keeps_the_others_and_erasing_a_group_keeps_its_users(api, model):
    await filled(api, model)
    await api.client.remember(ANA, "I keep bees")
    assert (await api.client.erase(ANA, group=TEAM)).complete
    assert await left(api) == LEFT and await api.client.groups("acme", "ana") == ["club"]
    assert (await api.client.erase_group("acme", "club")).complete
    assert await api.client.groups("acme") == [TEAM]
    assert await said(api.client, ANA) == {("ana", "I keep bees")}


async def test_an_account_is_erased_with_what_its_guest_said_in_a_group(api):
    await api.stack.feed(chat(("guest", "I live in Porto."), ("ben", "I play oboe.")))
    await api.stack.feed(event("merge", user_id="ana", from_user_id="guest"))
    await api.stack.feed(chat(("ana", "I moved to Oslo."), id="s2"))
    assert await said(api.client) == {("ana", "Lives in Oslo"), ("ben", "Plays oboe")}
    assert (await api.client.erase(ANA)).groups == [TEAM]
    assert await left(api) == {("ben", "Plays oboe")}


@pytest.mark.parametrize("group", [None, TEAM])
async def test_a_receipt_keeps_a_member_out_of_an_older_backup(tmp_path, model, group):
    file, receipt = tmp_path / "backup", tmp_path / "receipt.json"
    async with serving(tmp_path / "old", model) as api:
        await filled(api, model)
        await back_up(api.runtime, file)
        receipt.write_bytes(msgspec.json.encode(await api.client.erase(ANA, group=group)))
    async with Runtime(Settings(data_dir=tmp_path / "new/.afterword", **scripted(model))) as runtime:
        await restore(runtime, file, read_erasures([receipt]))
    async with serving(tmp_path / "new", model) as api:
        await api.stack.feed()
        assert await left(api) == LEFT


async def take(api, export, path):
    path.write_bytes(msgspec.json.encode(export))
    found = read_file(path, Target(wall_clock()), pytest.fail)
    await api.stack.wait(found.run(api.runtime, "test", keep_approvals=False, dry_run=False))


async def test_a_users_export_has_their_part_and_nobody_elses(api, model, tmp_path):
    await filled(api, model)
    await api.stack.feed(session("I keep bees.", user_id="ana"))
    export = await api.client.export(ANA)
    facts = {(each.group, each.text) for each in export.memories if not each.recap}
    assert facts == {("", "Keeps bees"), (TEAM, "Keeps quokkas"), ("club", "Likes quokkas")}
    assert not any(word in str(export) for word in ("oboe", "outing", "Basque"))
    assert {each.group for each in (await (await member(api, ANA, TEAM)).export(ANA)).memories} == {"", TEAM}
    async with serving(tmp_path / "new", model) as new:
        await take(new, export, tmp_path / "export.json")
        assert await said(new.client) == {("ana", "Keeps quokkas")}


async def test_an_imported_group_still_knows_whose_words_each_memory_holds(api, model, tmp_path):
    await filled(api, model)
    async with serving(tmp_path / "new", model) as new:
        await take(new, await api.client.export(WHOLE_TEAM), tmp_path / "export.json")
        assert await said(new.client) == await said(api.client)
        await new.client.erase(ANA)
        assert await left(new) == LEFT
