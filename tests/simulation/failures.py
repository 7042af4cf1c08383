"""Records on which a stage's code fails, and a coordinator that has to load its offsets again."""

import asyncio
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
from aiokafka.errors import GroupLoadInProgressError

from afterword_streams import dead_letters
from afterword_streams.backends.kafka.log import KafkaLog
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.intake.formats import event
from afterword_streams.intake.stage import Intake
from afterword_streams.window import windower as windows
from tests.simulation.services import Link, SimLog, SimModel
from tests.simulation.workers import context_of

_FALLIBLE = [(event, "redact"), (windows, "estimate_tokens"), (SimModel, "extract"), (Workspace, "accept")]


class Bug(ExitStack):
    """One function of one stage fails on one of `texts`, until the operator mends it and retries."""

    def __init__(self, group, texts):
        super().__init__()
        self._group, random = group, group.random
        if texts and random.random() < group.fault_rate * 10:
            self._plant(*random.choice(_FALLIBLE), random.choice(sorted(texts)))

    def _plant(self, owner, name, text):
        sound = getattr(owner, name)

        def faulty(*arguments):
            if text not in repr(arguments):
                return sound(*arguments)
            if owner is Workspace:
                sound(*arguments)  # Its writes are staged by now, and must be undone.
            raise IndexError(text)

        self.enter_context(patch.object(owner, name, faulty))

    async def mend_and_retry(self):
        """Returns whether any record had failed."""
        self.close()
        log = SimLog(Link(self._group.cluster))
        context = context_of(log, self._group.cluster.topics, self._group.cluster.partitions)
        await context.generations.refresh()
        letters = await dead_letters.open_letters(context)
        assert all(each.content.detail.startswith("IndexError in ") for each in letters), letters
        assert await dead_letters.retry(context, letters, Intake) == []
        self._group.faults["failing record"] += len(letters)
        return bool(letters)


class Coordinator(ExitStack):
    """Answers the real `KafkaLog`'s requests for offsets, as a broker does before and after it has loaded them."""

    def __init__(self, group):
        super().__init__()
        self._group, self._loading = group, False
        kafka = KafkaLog.__new__(KafkaLog)
        kafka._admin, kafka.connection = self, SimpleNamespace(bootstrap="simulated")
        read = SimLog.checkpoints

        async def checkpoints(log, name, topic):
            return await (kafka.checkpoints(name, topic) if self._loading else read(log, name, topic))

        self.enter_context(patch.object(SimLog, "checkpoints", checkpoints))

    async def maybe_restart(self):
        """The group is formed again, so every stage asks for its offsets."""
        group = self._group
        if group.random.random() < group.fault_rate * 10:
            await asyncio.sleep(group.random.uniform(0, 3))
            group.faults["loading coordinator"] += 1
            self._loading = True
            group.rebalance()
            await asyncio.sleep(group.random.uniform(0.2, 2))
            self._loading = False

    async def find_coordinator(self, _):
        return 0

    async def _send_request(self, request, _):
        if self._loading:
            return SimpleNamespace(topics=[], error_code=GroupLoadInProgressError.errno)
        topics = [
            (
                topic,
                [(n, each.offset, msgspec.json.encode(each).decode(), 0) for n, each in committed.items()],
            )
            for (name, topic), committed in self._group.cluster.checkpoints.items()
            if name == request._consumer_group
        ]
        return SimpleNamespace(topics=topics, error_code=0)
