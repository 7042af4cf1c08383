"""An erasure on a disk that has no room for a copy of the store."""

import shutil

import pytest

from afterword.errors import Unavailable
from afterword_service.access.audit import Audit
from afterword_service.app.housekeeping import housekeeping
from afterword_service.erasure.erase import erase
from afterword_service.memories.control import Control
from afterword_sinks.qdrant.embedded.disk import MIB
from tests.sinks.support import ANA, entry, texts
from tests.sinks.test_embedded import files_with, opened
from tests.support.stack import running, scripted


def leave_free(monkeypatch, free):
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


async def test_an_erasure_says_that_room_is_short_and_is_finished_once_there_is_some(
    filled, model, monkeypatch
):
    data = filled.folder / ".afterword"
    shards = list(data.glob("store/shards/*"))
    leave_free(monkeypatch, 8 * MIB)
    async with running(filled.folder, **scripted(model)) as stack, housekeeping(stack.runtime):
        receipt = await erase(
            stack.runtime, Control(stack.runtime, Audit(stack.runtime)), "test", "acme", "u1"
        )
        assert not receipt.complete
        assert "not enough disk space to copy the store" in receipt.remains[0].note
        assert (await stack.texts(), await stack.texts("u2")) == ([], ["Speaks Basque"])
    assert list(data.glob("store/shards/*")) == shards
    assert files_with(data, b"eeps bees")
    monkeypatch.undo()
    async with running(filled.folder, **scripted(model)) as stack, housekeeping(stack.runtime):
        pass
    assert files_with(data, b"eeps bees") == []


async def test_a_write_that_might_not_fit_is_refused_and_harms_nothing(tmp_path, monkeypatch):
    async with opened(tmp_path) as (_, store):
        await store.write([entry("Has a dog")])
        leave_free(monkeypatch, MIB // 2)
        with pytest.raises(Unavailable, match="not enough disk space to write to the store"):
            await store.write([entry("Has a cat")])
        assert texts(await store.entries(ANA)) == ["Has a dog"]
