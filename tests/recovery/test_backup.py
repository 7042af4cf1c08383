"""The manual's backup and restore procedures, run as they are written."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
from uuid import uuid4

import pytest

from afterword.errors import Misconfigured, Unavailable
from afterword_core.records import Erasure, TurnHashes
from afterword_service.app.housekeeping import housekeeping
from afterword_service.app.runtime import Runtime
from afterword_service.operations.recovery import back_up, read_erasures, restore
from afterword_service.settings import Settings
from tests.kafka.test_topic_checks import grow
from tests.pipeline.test_agreement import until_ready
from tests.recovery.rig import chat_calls
from tests.sinks.test_embedded import files_with
from tests.support.cli import COMMAND, ROOT
from tests.support.damage import damage
from tests.support.events import event, session
from tests.support.stack import running, scripted
from tests.support.waiting import wait_for

PAGE = (ROOT / "docs/reference/operations.md").read_text()


def commands_under(heading):
    section = re.split(r"\n##+ ", PAGE.partition(f"### {heading}\n")[2])[0]
    return re.findall(r"(?s)```sh\n(.*?)```", section)


[EXPORT] = commands_under("Keep erasures apart")
COPY_FOLDER, RESTORE_FOLDER = commands_under("An embedded folder")
BACK_UP, RESTORE = commands_under("Kafka and a Qdrant server")
ERASE = "erase", "--tenant", "acme", "--user", "u1", "--yes"


def follow(cli, commands, **settings):
    script = f'set -e\nafterword() {{ {shlex.join(COMMAND)} "$@"; }}\n{commands}'
    options = cli.command([], settings) | {"args": ["bash", "-c", script]}
    done = subprocess.run(**options, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def server():
    """Settings for the Qdrant server that AFTERWORD_TEST_QDRANT_URL names, or none for the embedded store."""
    url = os.environ.get("AFTERWORD_TEST_QDRANT_URL")
    return {"qdrant_url": url} if url else {}


@pytest.mark.slow
def test_a_restored_folder_keeps_out_a_user_who_was_erased_after_the_backup(filled, model):
    follow(filled, COPY_FOLDER)
    filled.run(*ERASE)
    follow(filled, EXPORT + RESTORE_FOLDER)
    assert (filled.texts("--all"), filled.texts(user="u2")) == ([], ["Speaks Basque"])
    assert files_with(filled.folder / ".afterword", b" bees") == []
    assert not chat_calls(model)


async def test_a_store_folder_from_before_an_erasure_is_scrubbed_again(filled, model, ingested):
    data = filled.folder / ".afterword"
    async with running(filled.folder, **scripted(model)) as stack, housekeeping(stack.runtime):
        await stack.command(event("erase"))
    assert files_with(data, b" bees") == []
    shutil.rmtree(data / "store")
    await asyncio.to_thread(subprocess.run, ["cp", "-a", ingested / ".afterword/store", data], check=True)
    async with running(filled.folder, **scripted(model)) as stack, housekeeping(stack.runtime):
        await stack.feed(session("I keep goats.", user_id="u3"))
    assert files_with(data, b" bees") == []


@pytest.mark.slow
async def test_topics_that_were_grown_are_restored_under_a_new_prefix(cli, kafka, model, server):
    cli.settings |= kafka | scripted(model) | server
    async with running(cli.folder, **cli.settings) as stack:
        await stack.feed(
            session("I keep bees."), *(session("I play oboe.", user_id=f"u{n}") for n in range(2, 7))
        )
    follow(cli, BACK_UP)

    async def erase_and_grow():
        async with running(cli.folder, **cli.settings) as stack:
            await stack.command(event("erase"))
            await grow(await stack.runtime.log(), stack.runtime.topics.by_scope, 4)
            await stack.until(lambda: False)

    with pytest.raises(Misconfigured, match="has 4 partitions"):  # The running worker notices.
        await erase_and_grow()
    async with Runtime(Settings(data_dir=cli.folder, **cli.settings)) as runtime:
        assert (await back_up(runtime, cli.folder / "grown.backup"))["erasures"] == 1
    follow(cli, EXPORT)
    cli.settings |= {"topic_prefix": f"t{uuid4().hex[:12]}", "partitions": 3}
    calls = chat_calls(model)
    follow(cli, RESTORE)
    async with running(cli.folder, **cli.settings) as stack:
        await stack.feed()
        assert [await stack.texts(f"u{n}", all=True) for n in range(1, 7)] == [[]] + [["Plays oboe"]] * 5
        assert chat_calls(model) == calls
        await stack.command(*(event("erase", user_id=f"u{n}") for n in range(2, 6)))
        assert [await stack.texts(f"u{n}") for n in range(2, 7)] == [[]] * 4 + [["Plays oboe"]]


@pytest.mark.slow
def test_a_backup_carries_keys_and_the_audit_log(filled):
    key = filled.json("keys", "create", "--tenant", "acme")
    follow(filled, BACK_UP + EXPORT)
    follow(filled, RESTORE, data_dir="new")
    assert [each["id"] for each in filled.json("keys", "list", data_dir="new")] == [key["id"]]
    assert [each["action"] for each in filled.json("audit", "--tenant", "acme", data_dir="new")] == [
        "create_key"
    ]
    assert filled.texts(user="u2", data_dir="new") == ["Speaks Basque"]


@pytest.mark.slow
def test_a_following_export_and_a_receipt_name_the_same_erasure(filled):
    export = filled.start("erasures", "export", "--follow")
    (receipt := filled.folder / "receipt.json").write_text(filled.run(*ERASE, "--json").stdout)
    wait_for(lambda: export.log.read_text().endswith("\n"))
    [erasure] = (each for each in read_erasures([export.log, receipt]) if isinstance(each, Erasure))
    assert (erasure.tenant_id, erasure.user_id) == ("acme", "u1")


async def test_a_restore_refuses_topics_in_use_and_a_damaged_file(filled, model):
    file = filled.folder / "backup"
    async with Runtime(Settings(data_dir=filled.folder / ".afterword", **scripted(model))) as runtime:
        assert (await back_up(runtime, file))["memories"] == 3
        assert file.stat().st_mode & 0o077 == 0
        with pytest.raises(Misconfigured, match="is not empty"):
            await restore(runtime, file)
        for how in ("truncated", "garbage", "empty"):
            damage(filled.folder, "backup", how)
            with pytest.raises(Misconfigured, match="is damaged"):
                await restore(runtime, file)


async def test_a_restored_user_is_not_ready_and_never_empty_while_the_store_is_filled(tmp_path, model):
    file, folder = tmp_path / "backup", tmp_path / "new"
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        await back_up(stack.runtime, file)
    async with Runtime(Settings(data_dir=folder / ".afterword", **scripted(model))) as runtime:
        await restore(runtime, file)
    async with running(folder, stages=["window"], **scripted(model)) as stack:
        with pytest.raises(Unavailable, match="not ready"):
            await stack.texts()
    async with running(folder, **scripted(model)) as stack:
        assert await until_ready(stack) == ["Keeps bees"]


def test_a_file_of_erasures_is_read_whole_or_its_bad_line_is_named(tmp_path):
    line = json.dumps({"type": "erasure.v1", "tenant_id": "acme", "user_id": None, "until_us": 5})
    (file := tmp_path / "erasures").write_text(f"\ufeff{line}\r\n\r\n{line}")
    assert read_erasures([file]) == [Erasure("acme", None, 5)]
    for bad, reason in (
        (line[:30], "line 2 of"),
        ("[]", "line 2 of"),
        (line.replace("5", "9" * 17), "future"),
    ):
        file.write_text(f"{line}\n{bad}")
        with pytest.raises(Misconfigured, match=reason):
            read_erasures([file])


async def test_hashes_that_name_no_user_reach_every_partition_through_a_second_backup(tmp_path, kafka, model):
    file, settings = tmp_path / "backup", scripted(model)
    async with running(tmp_path, **settings) as stack:
        await (await stack.runtime.ledger()).send([TurnHashes({"0123456789abcdef": 1})])
        await back_up(stack.runtime, file)
    for name in "ab":
        place = kafka | {"topic_prefix": kafka["topic_prefix"] + name, "partitions": 2}
        async with Runtime(Settings(data_dir=tmp_path / name, **settings, **place)) as runtime:
            await restore(runtime, file)
            log = await runtime.log()
            assert await log.ends(runtime.topics.turn_hashes, [0, 1]) == {0: 1, 1: 1}
            await back_up(runtime, file)
