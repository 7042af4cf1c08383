"""The windows of a partition that wait for a model, and the room for calls that all partitions share."""

import asyncio
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from afterword.policy import Policy
from afterword.records import Scope, Window
from afterword_extractors.llm.throttle import Slots
from afterword_extractors.prompts.transcript import shown_tokens
from afterword_streams.extract.output import window_key
from afterword_streams.log.protocol import Whose
from afterword_streams.runtime.fair_queue import FairQueue
from afterword_streams.runtime.tasks import SpareTime

MOST_WINDOWS = 8
"""How many of one user's windows may share a call, and so pay for the instructions once."""


def may_share(policy: Policy) -> bool:
    return bool(policy.model and not policy.extractor)


class Job(NamedTuple):
    window: Window
    offset: int

    @property
    def key(self) -> str:
        return window_key(self.window.id, self.window.attempt)

    @property
    def line(self) -> tuple[Scope, bool]:
        """The jobs of one line start in order."""
        return self.window.scope, self.window.backfill


class WindowQueue:
    """Serves tenants in turn, and the users of each in turn, so that neither can starve the others."""

    def __init__(self) -> None:
        self._tenants: OrderedDict[str, FairQueue[Scope, Job]] = OrderedDict()
        self._filled = asyncio.Event()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    async def wait(self) -> None:
        """Until it holds a window."""
        while not self._tenants:
            self._filled.clear()
            await self._filled.wait()

    def push(self, job: Job) -> None:
        scope = job.window.scope
        self._tenants.setdefault(scope.tenant_id, FairQueue()).push(scope, job)
        self._length += 1
        self._filled.set()

    @property
    def next_scope(self) -> Scope:
        """Whose window `pop` would give."""
        return next(iter(self._tenants.values())).next_key

    def pop(self, shared_under: Policy | None = None) -> list[Job]:
        """The next job. Given its tenant's policy, also those of the same user that may share its call."""
        tenant_id, users = self._tenants.popitem(last=False)
        scope, jobs = users.pop(MOST_WINDOWS if shared_under else 1)
        if shared_under and len(jobs) > 1:
            count = _sharing([job.window for job in jobs], shared_under)
            users.put_back(scope, jobs[count:])
            del jobs[count:]
        self._length -= len(jobs)
        if users:
            self._tenants[tenant_id] = users
        return jobs

    def remove(self, whose: Whose) -> list[Job]:
        if (users := self._tenants.get(whose.tenant_id)) is None:
            return []
        jobs = users.remove(whose.covers)
        self._length -= len(jobs)
        if not users:
            del self._tenants[whose.tenant_id]
        return jobs


def _sharing(waiting: Sequence[Window], policy: Policy) -> int:
    """How many windows, from the first on, go in the next call. Together they are no larger than one may be."""
    room = policy.window_tokens
    for count, window in enumerate(waiting):
        tokens = sum(map(shown_tokens, window.turns))
        # A window that failed before could fail the rest.
        alone = window.attempt or 2 * tokens > policy.window_tokens
        if alone or tokens > room:
            return max(count, 1)
        room -= tokens
    return len(waiting)


def engine_of(policy: Policy) -> str:
    """The name of what extracts for a tenant. It is empty for the built-in extractor."""
    if policy.endpoint and policy.model and not policy.extractor:
        return f"{policy.model} at {policy.endpoint}"
    return policy.extractor or policy.model or ""


class Calls:
    """Each model has `concurrency` slots of its own, so one that is down takes none from another.

    As many results again may wait to be written. That keeps the model busy during a write, and stops
    paying it while the log is down.
    """

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._slots: dict[tuple[str, bool], Slots] = defaultdict(lambda: Slots(concurrency))
        self.in_flight: Counter[tuple[str, bool]] = Counter()
        """By engine, and by whether they are of backfill."""
        self.unwritten = asyncio.Semaphore(concurrency)
        self.spare_time = SpareTime()

    def slots(self, engine: str, backfill: bool) -> Slots:
        """A single slot cannot be halved, and a call to the flex tier could hold it for minutes."""
        return self._slots[engine, backfill and self._concurrency == 1]

    def free(self, engine: str) -> int:
        return self._concurrency - self.in_flight[engine, False] - self.in_flight[engine, True]
