"""A `memories` topic that is lost together with its store."""

import shutil

import pytest

from afterword.errors import Misconfigured
from afterword_service.app.runtime import Runtime
from afterword_service.operations.repair import reconcile
from afterword_service.settings import Settings
from tests.recovery.test_taken_back import EARLY, decide, served
from tests.support.stack import running, scripted


async def test_the_retained_extractions_and_commands_make_up_for_both(tmp_path, model):
    settings = Settings(data_dir=tmp_path / ".afterword", **scripted(model))
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(EARLY)
        await decide(stack, "forget", "gout")
        kept, calls = await served(stack), model.calls["extract"]
    async with running(tmp_path, ["intake"], **scripted(model)) as stack:  # No worker applies this one.
        await decide(stack, "forget", "bees", wait=False)
        await (await stack.runtime.log()).delete([stack.runtime.topics.memories], [])
    shutil.rmtree(settings.data_dir / "store")

    with pytest.raises(Misconfigured, match="afterword reconcile"):
        async with running(tmp_path, **scripted(model)):
            pass
    async with Runtime(settings) as runtime:
        assert await reconcile(runtime, "store") == [1]
    async with running(tmp_path, **scripted(model)) as stack:
        assert await served(stack) == [each for each in kept if each != "Keeps bees"] != kept
    assert model.calls["extract"] == calls
