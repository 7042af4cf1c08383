import asyncio
import json

import pytest

from afterword_service.operations.doctor import examine
from afterword_service.operations.oversight import language_warning
from afterword_sinks.embedders.embedders import MULTILINGUAL_MODEL
from tests.support.events import session
from tests.support.stack import running

GERMAN = "Ich wohne in Graz und habe eine Katze."


async def test_the_doctor_warns_once_users_write_in_another_language(tmp_path):
    async with running(tmp_path) as stack:
        await stack.feed(session("I keep bees.", f"A: {GERMAN}"))
        assert await language_warning(stack.runtime, await stack.runtime.log(), await stack.topics()) is None
        await stack.feed(session(GERMAN, "我对花生过敏。", id="s2"))
        [finding] = [each for each in await examine(stack.runtime) if MULTILINGUAL_MODEL in each.detail]
    assert finding.verdict == "warning"
    assert finding.detail.startswith("2 of the latest 3 user turns are not English")


@pytest.mark.slow
async def test_status_gives_the_same_warning(tmp_path, cli):
    async with running(tmp_path) as stack:
        await stack.feed(session(GERMAN))
    shown = await asyncio.to_thread(cli.run, "status", "--json", data_dir=tmp_path / ".afterword")
    assert MULTILINGUAL_MODEL in json.loads(shown.stdout)["language_warning"]
