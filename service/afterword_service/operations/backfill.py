"""Two other ways to publish files: no faster than the workers cut them, and not at all, for an estimate."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Sequence
from typing import cast

import msgspec

from afterword.errors import Unavailable
from afterword.policy import Policies
from afterword.times import wall_clock
from afterword_core.records import Boundary, Said
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_service.operations.publishing import Files, publish_files
from afterword_streams.backends.embedded.log import LOG_FILE
from afterword_streams.extract.estimate import FileEstimate, Rehearsal
from afterword_streams.intake.amending import said_of
from afterword_streams.intake.formats.event import BOUNDARIES, Event
from afterword_streams.intake.formats.items import to_item
from afterword_streams.intake.publisher import Publisher
from afterword_streams.log.barrier import settled
from afterword_streams.log.protocol import Log, Outgoing
from afterword_streams.log.topics import StageName
from afterword_streams.status import take_reading
from afterword_streams.tenants.registry import Registry
from afterword_streams.window.stage import DryWindower

PATIENCE_SECONDS = 3
_IN_ONE_LINE: Collection[StageName] = ("intake", "window")

_decode_event = msgspec.json.Decoder(Event).decode


class Pace:
    """Intake and the windower serve all records in one line. So backfill is sent a piece at a time, as they take it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._any_worker = runtime, True

    async def __call__(self) -> None:
        """Wait until they have all that was sent, and as long again, which leaves the line free for live turns.

        If they stand still, this and all later calls return.
        """
        log, topics, before = await self._runtime.log(), await self._runtime.live_topics(), None
        began = time.monotonic()
        while self._any_worker and not await within(PATIENCE_SECONDS, settled(log, topics, _IN_ONE_LINE)):
            counts = (await take_reading(log, topics, with_lag=False)).counts
            self._any_worker, before = counts["received"] != before, counts["received"]
        if self._any_worker:
            await asyncio.sleep(min(time.monotonic() - began, PATIENCE_SECONDS))


async def estimate_files(runtime: Runtime, files: Files) -> FileEstimate:
    """It knows nothing of what was sent before, and writes nothing."""
    settings, topics, policies = runtime.settings, runtime.topics, await _policies(runtime, files)
    rehearsal = Rehearsal(policies, settings.prices, settings.model_flex, settings.model_backfill_flex)
    with contextlib.closing(DryWindower(policies)) as windower:
        log = cast(Log, _RehearsedLog(topics.turns, windower, rehearsal))
        await publish_files(Publisher(log, topics, 1, wall_clock), files)
        for window in windower.cut_the_rest():
            rehearsal.add(window)
    return rehearsal.estimate()


async def _policies(runtime: Runtime, files: Files) -> Policies:
    """With what was set at run time, if there is a log yet. Files can be priced where no broker is in reach."""
    filed, topic = runtime.settings.policies, runtime.topics.tenants
    if runtime.embedded and not (runtime.settings.data_dir / LOG_FILE).exists():
        return filed
    try:
        registry = Registry(log := await runtime.connection(), topic, filed)
        if await log.partitions(topic):
            await registry.refresh()
    except Unavailable as error:
        files.report(f"the estimate leaves out what `afterword tenants` has set: {error}")
        return filed
    return registry.policies


class _RehearsedLog:
    """As much of a log as a `Publisher` needs. It cuts the events into windows, and writes nothing."""

    def __init__(self, topic: str, windower: DryWindower, rehearsal: Rehearsal) -> None:
        self._topic, self._windower, self._rehearsal = topic, windower, rehearsal

    async def append(self, topic: str, records: Sequence[Outgoing]) -> None:
        events = [_decode_event(each.value) for each in records if topic == self._topic]
        for window in self._windower.cut(filter(None, map(_to_be_cut, events))):
            self._rehearsal.add(window)


def _to_be_cut(event: Event) -> Said | Boundary | None:
    if event.type in BOUNDARIES:
        return cast(Boundary, to_item(event, event.sent_us or 0))
    return said_of(event, event.sent_us or 0) if event.type in ("turn", "edit") and event.content else None
