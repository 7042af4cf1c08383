"""An idle consolidator looks at all its partitions in one request, and wakes only those in doubt."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import pytest

from afterword.errors import Unavailable
from afterword_streams.consolidate import idle
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.runtime.lease import Lease
from tests.support.memory_store import MemoryStore
from tests.support.waiting import until

PARTITIONS = [0, 1, 2]


class Rig(MemoryStore):
    """The store and the log of three partitions that have each written five records."""

    def __init__(self):
        super().__init__()
        self.woken, self.busy, self.asked, self.down = set(), set(), [], False
        self.log_ends = dict.fromkeys(PARTITIONS, 5)

    async def positions_of(self, partitions):
        self.asked.append(partitions)
        if self.down:
            raise Unavailable("down")
        return await super().positions_of(partitions)

    async def ends(self, topic, partitions):
        return self.log_ends

    @asynccontextmanager
    async def watched(self):
        context = SimpleNamespace(log=self, topics=SimpleNamespace(memories="memories"))
        checks = idle.IdleChecks(context, self)
        async with AsyncExitStack() as stack:
            for n in PARTITIONS:
                lease, writer = Lease(n, {}, None, None), MemoryWriter(context, self, None, n)
                lease.wake, writer._written = lambda n=n: self.woken.add(n), 5
                await stack.enter_async_context(checks.watching(lease, writer, lambda n=n: n in self.busy))
            yield
        await until(lambda: len(asyncio.all_tasks()) == 1)


@pytest.mark.parametrize(
    ("trouble", "woken"),
    [
        pytest.param(lambda rig: None, set(), id="none"),
        pytest.param(lambda rig: rig.busy.add(0), {0}, id="work to do"),
        pytest.param(lambda rig: rig.claim(1, "restored"), {1}, id="another stamp"),
        pytest.param(lambda rig: rig.log_ends.update({2: 4}), {2}, id="a shorter topic"),
        pytest.param(lambda rig: setattr(rig, "down", True), {0, 1, 2}, id="no answer"),
    ],
)
async def test_only_a_partition_in_doubt_is_woken(monkeypatch, trouble, woken):
    monkeypatch.setattr(idle, "LOOK_SECONDS", 0.001)
    rig = Rig()
    if pending := trouble(rig):
        await pending
    async with rig.watched():
        await until(lambda: len(rig.asked) > idle.LOOKS_PER_LOG_CHECK)
    assert rig.woken == woken
    assert rig.asked[0] == [each for each in PARTITIONS if each not in rig.busy]
