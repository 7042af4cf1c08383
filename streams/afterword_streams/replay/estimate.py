"""What a replay would cost. Nothing is written, and no model is called."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from afterword.records import Window
from afterword_extractors.llm.usage import Price
from afterword_streams.dead_letters import run_once
from afterword_streams.extract.estimate import Estimate
from afterword_streams.extract.stage import ExtractStage
from afterword_streams.log.generations import Build
from afterword_streams.log.items import decode_extraction, decode_window, read_item
from afterword_streams.log.protocol import Log, Outgoing, partition_of
from afterword_streams.replay.reuse import Reuse
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Stage
from afterword_streams.window.stage import DryWindower


async def estimate_extraction(
    windows: AsyncIterator[Window],
    stage: ExtractStage,
    reuse: Reuse,
    prices: Mapping[str, Price],
    completion_tokens: int,
) -> Estimate:
    context, total = stage.context, Estimate()
    async for window in windows:
        total.windows += 1
        scope, policy = window.scope, context.policies.of(window.scope.tenant_id)
        kept = [each for each in window.turns if not context.ledger.fate(scope, window.session_id, each)]
        if not any(turn.role == "user" for turn in kept):
            continue
        window.turns = kept
        partition = partition_of(scope, context.partitions)
        if await reuse.findings(window, partition, stage.fingerprint(window)):
            total.reused += 1
        else:
            total.add_call([window], policy, prices, completion_tokens)
    return total


async def estimate_consolidation(context: Context, build: Build) -> Estimate:
    log, topic, total = context.log, context.topics.extractions, Estimate()
    for partition, start in enumerate(build.starts[topic]):
        async for found in decode_extraction.all_in(log, topic, partition, start):
            total.windows += 1
            redone = any(build.selection.covers(found.scope, each.evidence.said_us) for each in found.claims)
            total.arbiter_calls_at_most += redone and bool(context.policies.of(found.scope.tenant_id).model)
    total.reused = total.windows
    return total


async def stored_windows(context: Context, build: Build) -> AsyncIterator[Window]:
    log, topic = context.log, context.topics.windows
    for partition, start in enumerate(build.starts[topic]):
        async for window in decode_window.all_in(log, topic, partition, start):
            yield window


async def recut_windows(context: Context, make_intake: Callable[[Context], Stage]) -> AsyncIterator[Window]:
    """The windows that the real intake and windower cut from the input topics."""
    log, dry_run = context.log, _DryRunLog(context.log, context.topics.log)
    intake = make_intake(replace(context, log=cast(Log, dry_run)))
    with contextlib.closing(DryWindower(context.policies)) as windower:
        for topic in context.topics.inputs("intake"):
            for partition in range(await log.partitions(topic)):
                async for batch in log.read(topic, partition, await log.span(topic, partition)):
                    await run_once(intake, topic, partition, 0, batch)
                    for window in windower.cut(map(read_item, dry_run.take())):
                        yield window
        for window in windower.cut_the_rest():
            yield window


class _DryRunLog:
    """A log that can be read as usual. It keeps what is appended to one topic, and writes nothing."""

    def __init__(self, log: Log, topic: str) -> None:
        self._log, self._topic = log, topic
        self._values: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    async def append(self, topic: str, records: Sequence[Outgoing]) -> None:
        if topic == self._topic:
            self._values += (record.value for record in records)

    def take(self) -> list[bytes]:
        values, self._values = self._values, []
        return values
