"""A tenant who is paused or whose model is down, for as long as it takes another tenant to get past it."""

import asyncio
import contextlib
from itertools import count

from afterword.records import Scope
from afterword_streams.log.protocol import partition_of
from afterword_streams.runtime.context import MODEL_DOWN, OVER_BUDGET, PAUSED, Wait
from tests.simulation.services import PARTITIONS

STALLED = Scope("globex", "u4")
NEIGHBOUR = next(
    scope
    for scope in (Scope("acme", f"n{number}") for number in count())
    if partition_of(scope, PARTITIONS) == partition_of(STALLED, PARTITIONS)
)
"""Another tenant's user on the same partition, who speaks last."""
STALLED_MODEL = "globex's model"
_DOWN = Wait(MODEL_DOWN, "The model is down.")


class Stalls:
    def __init__(self, group):
        self._group, self._wait, self._held = group, None, None

    def tenant_wait(self, tenant_id):
        return self._held or self._wait if tenant_id == STALLED.tenant_id else None

    async def until_model_answers(self, policy):
        while _DOWN in (self._wait, self._held) and policy.model == STALLED_MODEL:  # noqa: ASYNC110
            await asyncio.sleep(0.2)

    @contextlib.contextmanager
    def held(self):
        self._held = self._group.random.choice([PAUSED, OVER_BUDGET, _DOWN])
        yield
        self._held = None

    async def maybe_stall(self):
        """The last stall never ends, and the run times out, if the neighbour waits for the stalled tenant."""
        group, random = self._group, self._group.random
        for _ in range(random.choice([0, 1, 1, 3]) if group.fault_rate else 0):
            self._wait = None
            await asyncio.sleep(random.uniform(0, 1))
            group.faults["stalled tenant"] += 1
            self._wait = random.choice([PAUSED, _DOWN])
            await asyncio.sleep(random.uniform(0, 1.5))
        while self._wait and not await group.cluster.store.entries(NEIGHBOUR):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        self._wait = None
