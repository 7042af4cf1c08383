"""An `ingest`, a delete or a backup, beside tenants that wait."""

import pytest

from afterword.tenants import PolicyChange
from afterword_service.app.runtime import Runtime
from afterword_service.operations.ingestion import amend, ingest_files
from afterword_service.operations.publishing import Files
from afterword_service.operations.recovery import back_up, restore
from afterword_service.settings import Settings
from afterword_streams.intake.formats.event import Event
from tests.api.rig import files_with
from tests.support.events import session, write_events
from tests.support.model_server import default_script, error_reply
from tests.support.stack import scripted
from tests.tenants.rig import chats, operator


async def ingest(settings, folder, *events):
    async with Runtime(settings) as runtime:
        return await ingest_files(runtime, Files([write_events(folder / "in.jsonl", *events)], print))


async def set_fields(settings, **fields):
    async with operator(settings) as admin:
        await admin.change("test", "globex", PolicyChange(fields))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"paused": True}, "paused"), ({"daily_tokens": 0}, "budget"), ({"model": "typo"}, "404")],
)
async def test_ingest_finishes_its_own_tenants_and_names_the_one_that_waits(tmp_path, model, fields, cause):
    settings = Settings(data_dir=tmp_path / "data", give_up_seconds=0.3, **scripted(model))
    model.script = lambda each: (
        error_reply(404) if each.body["model"] == "typo" else default_script(each, delay_seconds=delay)
    )
    await set_fields(settings, **fields)
    delay = 0
    own = await ingest(settings, tmp_path, chats(2))
    assert cause in own.waiting_on["extract"] and own.waiting == 2
    delay = 0.9  # Longer than it waits for a stage that is stuck.
    other = await ingest(settings, tmp_path, chats(1, "acme"))
    assert (other.extracted, other.operations["add"], other.waiting_on) == (1, 1, {})
    assert cause in other.waiting_tenants["globex"]
    delay = 0
    async with operator(settings) as admin:
        await admin.reset("test", "globex")
    later = await ingest(settings, tmp_path, chats(1, "acme", first=1))
    assert (later.extracted, later.waiting_tenants) == (3, {})


@pytest.mark.parametrize("tenant", ["acme", "globex"])
async def test_a_delete_by_command_waits_for_no_budget(tmp_path, model, tenant):
    settings = Settings(data_dir=tmp_path / "data", give_up_seconds=0.3, **scripted(model))
    await ingest(settings, tmp_path, session("I keep bees.", tenant_id=tenant))
    await set_fields(settings, daily_tokens=0)
    await ingest(settings, tmp_path, chats(2))
    async with Runtime(settings) as runtime:
        assert await amend(runtime, Event(tenant, "u1", "delete", "s1", "t1"), wait=True)
    assert await files_with("keep bees", tmp_path / "data") == []


async def test_a_backup_keeps_the_changes_and_the_days_spend(tmp_path, model):
    old, new = (Settings(data_dir=tmp_path / name, **scripted(model)) for name in ("old", "new"))
    await ingest(old, tmp_path, chats(1))
    await set_fields(old, guidance="Gone again.", daily_tokens=10)
    async with operator(old) as admin:
        before = await admin.change("test", "globex", PolicyChange({"kinds": ["fact"]}, ["guidance"]))
    async with Runtime(old) as source, Runtime(new) as target:
        await back_up(source, tmp_path / "backup")
        await restore(target, tmp_path / "backup")
    async with operator(new) as admin:
        assert await admin.all() == [before]
    assert before.spend.exhausted and before.changes == {"daily_tokens": 10, "kinds": ["fact"]}
