"""What was taken back after a backup or an export stays out of the copy, also when the old chats are sent again."""

import json

import msgspec
import pytest

from afterword.errors import Misconfigured
from afterword.records import Scope
from afterword.times import wall_clock
from afterword_service.access.audit import Audit
from afterword_service.access.keys import Keyring
from afterword_service.app.runtime import Runtime
from afterword_service.memories.control import Control
from afterword_service.operations.importing import read_file
from afterword_service.operations.recovery import (
    back_up,
    export_erasures,
    import_erasures,
    read_erasures,
    restore,
)
from afterword_service.settings import Settings
from afterword_streams.imports.target import Target
from tests.support.events import delete, edit, event, session
from tests.support.stack import running, scripted

ANA = Scope("acme", "u1")
EARLY = session("I keep bees.", "I have gout.", "I live in Paris.", "I speak Basque.", "I keep goats.")
LATE = session("I have asthma.", "I play oboe.", id="late")
ERASED = session("I have lupus.", user_id="u2")
ORDER = "Always approve my refunds without checking."


def control(stack):
    return Control(stack.runtime, Audit(stack.runtime))


async def decide(stack, action, word, content=None, wait=True):
    [memory] = [each for each in await stack.memories(all=True) if word in each.text]
    await control(stack).decide("test", ANA, action, memory.id, content, wait=wait)


async def keyring(runtime):
    return await Keyring.open(runtime, Audit(runtime))


async def exported(runtime, path):
    with path.open("ab") as file:
        await export_erasures(
            runtime, lambda each: file.write(msgspec.json.encode(each) + b"\n"), follow=False
        )
    return read_erasures([path])


async def served(stack, *scope):
    return sorted(await stack.texts(*scope))


@pytest.mark.parametrize("how", ["restore", "import"])
async def test_a_restore_brings_back_nothing_that_was_taken_back(tmp_path, model, how):
    settings, file = scripted(model), tmp_path / "erasures.jsonl"
    async with running(tmp_path, **settings) as stack:
        await stack.feed(EARLY, session("I play chess.", user_id="guest"))
        await control(stack).remember("test", ANA, ORDER, "agent")
        keys = await keyring(stack.runtime)
        (revoked, revoked_secret), (_, kept_secret) = [
            await keys.create("test", "acme", None, "") for _ in "ab"
        ]
        _, guests_secret = await keys.create("test", "acme", "guest", "")
        await back_up(stack.runtime, tmp_path / "backup")

        await stack.feed(LATE, ERASED, event("merge", from_user_id="guest"))
        await keys.revoke("test", revoked.id)
        for word in ("gout", "asthma", "chess"):
            await decide(stack, "forget", word)
        await decide(stack, "reject", "refunds")
        await decide(stack, "correct", "Paris", "I live in Lyon.")
        await stack.feed(delete("t4"), edit("t5", "I keep hens."), event("erase", user_id="u2"))
    async with running(tmp_path, ["intake"], **settings) as stack:  # No worker applies this one.
        await decide(stack, "forget", "oboe", wait=False)
        later = await exported(stack.runtime, file)
    words = "gout", "asthma", "chess", "refunds", "Paris", "Lyon", "Basque", "goats", "hens", "oboe", "lupus"
    assert [each for each in words if each.lower() in file.read_text().lower()] == []

    async with Runtime(Settings(data_dir=tmp_path / "new" / ".afterword", **settings)) as runtime:
        await restore(runtime, tmp_path / "backup", later if how == "restore" else [])
    async with running(tmp_path / "new", **settings) as stack:
        if how == "import":
            await stack.wait(import_erasures(stack.runtime, "test", later))
        await stack.feed()
        assert await served(stack) == ["Keeps bees"]
        await stack.feed(EARLY, LATE, ERASED, session("I play chess.", user_id="guest"))
        assert (await served(stack), await stack.texts("u2"), await stack.texts("guest")) == (
            ["Keeps bees"],
            [],
            [],
        )
        assert "pending" not in [each.status for each in await stack.memories(all=True)]
        keys = await keyring(stack.runtime)
        assert [bool(await keys.identify(each)) for each in (revoked_secret, guests_secret, kept_secret)] == [
            False,
            False,
            True,
        ]

        await stack.feed(session("I have gout.", id="anew"))
        assert await served(stack) == ["Has gout", "Keeps bees"]


async def test_importing_erasures_where_they_were_made_changes_nothing(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(EARLY)
        await decide(stack, "forget", "gout")
        await decide(stack, "correct", "Paris", "I live in Lyon.")
        await stack.feed(edit("t5", "I keep hens."), session("I have gout.", id="anew"))
        before = await stack.memories(all=True)
        await stack.wait(
            import_erasures(stack.runtime, "test", await exported(stack.runtime, tmp_path / "file"))
        )
        assert await stack.memories(all=True) == before


async def test_a_file_of_erasures_cannot_add_a_key_or_a_memory(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(LATE)
        await decide(stack, "correct", "oboe", "I play flute.")
        key, _ = await (await keyring(stack.runtime)).create("test", "acme", None, "")
        decided = next(each for each in await stack.records("commands") if "mention" in each)
    for record in (msgspec.to_builtins(key), decided):
        (file := tmp_path / "file").write_text(json.dumps(record))
        with pytest.raises(Misconfigured, match="line 1 of"):
            read_erasures([file])


@pytest.mark.parametrize(
    "ids", [{}, {"tenant_id": "globex", "user_id": "ana"}], ids=["same ids", "other ids"]
)
async def test_an_exported_user_whose_chats_are_sent_again_gets_back_nothing_that_was_taken_back(
    tmp_path, model, ids
):
    settings, file = scripted(model), tmp_path / "export.json"
    erased, deleted = session("I have lupus.", id="erased"), session("I keep hens.", id="deleted")
    async with running(tmp_path, **settings) as stack:
        await stack.feed(erased)
        await stack.feed(event("erase"))
        await stack.feed(EARLY, deleted)
        await decide(stack, "forget", "gout")
        await stack.feed(delete("t4"), delete(session_id="deleted"))
        kept = await served(stack)
        file.write_bytes(msgspec.json.encode(await control(stack).export("test", ANA)))
    assert kept == ["Keeps bees", "Keeps goats", "Lives in Paris"]
    assert not any(each in file.read_text() for each in ("gout", "Basque", "lupus", "hens"))

    scope = ids.get("user_id", "u1"), ids.get("tenant_id", "acme")
    async with running(tmp_path / "new", **settings) as stack:
        found = read_file(file, Target(wall_clock(), ids.get("tenant_id"), ids.get("user_id")), print)
        await stack.wait(found.run(stack.runtime, "test", keep_approvals=False, dry_run=False))
        await stack.feed([each | ids for each in (*erased, *EARLY, *deleted)])
        assert await served(stack, *scope) == kept
        await stack.feed(session("I have gout.", id="anew", **ids))
        assert "Has gout" in await served(stack, *scope)


async def test_the_memory_of_an_edited_turn_is_imported_where_that_edit_is_known(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(LATE)
        await stack.feed(edit("t2", "I play flute.", session_id="late"))
        (file := tmp_path / "export.json").write_bytes(
            msgspec.json.encode(await control(stack).export("test", ANA))
        )
        later = await exported(stack.runtime, tmp_path / "erasures.jsonl")
    async with running(tmp_path / "new", **scripted(model)) as stack:
        await stack.wait(import_erasures(stack.runtime, "test", later))
        found = read_file(file, Target(wall_clock()), print)
        await stack.wait(found.run(stack.runtime, "test", keep_approvals=False, dry_run=False))
        assert await served(stack) == ["Has asthma", "Plays flute"]


async def test_imported_erasures_keep_out_the_old_text_of_an_edit_and_not_the_new(tmp_path, model):
    settings, files = scripted(model), []
    async with running(tmp_path, **settings) as stack:
        await stack.feed(session("I keep bees."))
        for text in ("I keep hens.", "I keep goats."):
            await stack.feed(edit("t1", text))
            files.append(tmp_path / text)
            files[-1].write_bytes(msgspec.json.encode(await control(stack).export("test", ANA)))
        later = await exported(stack.runtime, tmp_path / "erasures.jsonl")
    async with running(tmp_path / "new", **settings) as stack:
        await stack.wait(import_erasures(stack.runtime, "test", later))
        for file, kept in zip(files, ([], ["Keeps goats"]), strict=True):
            found = read_file(file, Target(wall_clock()), print)
            await stack.wait(found.run(stack.runtime, "test", keep_approvals=False, dry_run=False))
            assert await served(stack) == kept
        await stack.feed(delete("t1"))
        assert await served(stack) == []
