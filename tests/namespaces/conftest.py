import pytest

from tests.api.rig import ANA, serving
from tests.namespaces.rig import chats


@pytest.fixture
async def api(tmp_path, model):
    """The API, once Ana's three chats are in the store."""
    async with serving(tmp_path, model, partitions=1) as started:
        await started.stack.feed(chats(ANA))
        yield started
