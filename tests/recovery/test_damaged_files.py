"""What can be rebuilt in a data folder is rebuilt. Otherwise one line names the file and the mend."""

import shutil

import pytest

from afterword.errors import Misconfigured
from afterword_service.operations.doctor import examine
from afterword_service.operations.repair import RefillingRuntime
from afterword_service.settings import Settings
from tests.recovery.rig import chat_calls
from tests.support.damage import DAMAGE, PAST_THE_HEADER, damage
from tests.support.events import session
from tests.support.stack import running, scripted

ERASE = "erase", "--tenant", "acme", "--user", "u1", "--yes"


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["store", "store/shards/*/segments", "store/shards/*/wal"])
def test_a_list_rebuilds_a_lost_store_with_no_model_call(filled, model, lost):
    [path] = (filled.folder / ".afterword").glob(lost)
    shutil.rmtree(path)
    assert sorted(filled.texts()) == ["Keeps bees", "Plays oboe"]
    assert not chat_calls(model)


@pytest.mark.slow
def test_an_erasure_is_not_blocked_by_what_can_be_rebuilt(filled, model):
    for name in ("store/manifest.json", "outputs.sqlite"):
        damage(filled.folder / ".afterword", name, "garbage")
    assert filled.json(*ERASE)["complete"]
    assert (filled.texts(), filled.texts(user="u2"), chat_calls(model)) == ([], ["Speaks Basque"], 0)


@pytest.mark.parametrize("how", DAMAGE | PAST_THE_HEADER)
async def test_a_damaged_outputs_cache_is_read_again_from_the_log(filled, model, how):
    damage(filled.folder / ".afterword", "outputs.sqlite", how)
    async with running(filled.folder, **scripted(model)) as stack:
        await stack.feed(session("I keep bees.", "I play oboe."))
    assert not chat_calls(model)


async def test_an_outputs_cache_that_is_ahead_of_the_log_loses_no_turn(filled, model):
    data, older = filled.folder / ".afterword", filled.folder / "older.sqlite"
    shutil.copy(data / "log.sqlite", older)
    for _ in range(2):
        async with running(filled.folder, **scripted(model)) as stack:
            await stack.feed(session("I keep goats.", id="s2", user_id="u3"))
            assert await stack.texts("u3") == ["Keeps goats"]
        shutil.copy(older, data / "log.sqlite")
        shutil.rmtree(data / "store")


@pytest.mark.parametrize("how", DAMAGE | PAST_THE_HEADER)
async def test_a_damaged_log_is_named_with_its_mend_and_is_not_replaced(filled, model, how):
    data = filled.folder / ".afterword"
    damage(data, "log.sqlite", how)
    async with RefillingRuntime(Settings(data_dir=data, **scripted(model))) as runtime:
        for opening in (runtime.reader, runtime.log):
            with pytest.raises(
                Misconfigured, match=r"log\.sqlite is .* restore the data folder from a backup"
            ):
                await opening()
        finding = (await examine(runtime))[0]
    assert (finding.verdict, "log.sqlite" in finding.detail) == ("broken", True)


@pytest.mark.slow
def test_a_command_on_a_damaged_log_prints_one_line(filled):
    damage(filled.folder / ".afterword", "log.sqlite", "garbage past the header")
    for command in (ERASE, ("list", *ERASE[1:5]), ("status",), ("ingest", "events.jsonl")):
        [line] = filled.run(*command, code=2).stderr.splitlines()
        assert "log.sqlite is damaged" in line
