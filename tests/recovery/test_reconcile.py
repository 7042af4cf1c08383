"""Copying a store back into the log appends nothing that cannot be read back."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_streams.consolidate.recovery import copy_to_log
from tests.support.events import session
from tests.support.stack import running, scripted


async def test_an_entry_that_could_not_be_read_back_is_not_copied(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        log, topics, store = await stack.runtime.log(), await stack.topics(), await stack.runtime.reader()
        [entry], before = await store.entries(Scope("acme", "u1")), await stack.records("memories")

        async def entries(_):
            return [replace(entry, importance=float("nan"))]

        with pytest.raises(Rejected, match="could not be read back"):
            await copy_to_log(log, topics, SimpleNamespace(scopes=store.scopes, entries=entries), 0)
        assert await stack.records("memories") == before
