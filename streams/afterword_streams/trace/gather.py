"""Reading one session's records, by way of the index."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import msgspec

from afterword.records import Boundary, DeadLetter, Extraction, Retried, Said, Scope, Skipped, Tick, Window
from afterword_streams.extract.output import decode_extraction
from afterword_streams.log.protocol import Checkpoint, Codec, Record, Span, partition_of
from afterword_streams.log.topics import STAGES, StageName
from afterword_streams.runtime.context import Context
from afterword_streams.trace.doubts import Doubt, Doubts
from afterword_streams.trace.index import Block, label_of, spans_to_read, trace_partition
from afterword_streams.window.stage import decode_window

T = TypeVar("T")

MAX_LETTERS = 10_000

_decode_trace: Codec[Block | Doubts] = Codec(msgspec.json.Decoder(Block | Doubts))
_decode_item: Codec[Said | Boundary | Tick] = Codec(msgspec.json.Decoder(Said | Boundary | Tick))
_decode_letter: Codec[DeadLetter | Retried] = Codec(msgspec.json.Decoder(DeadLetter | Retried))


class Placed(NamedTuple, Generic[T]):
    offset: int
    appended_us: int
    record: T


@dataclass
class Trail:
    """What the topics hold of a session under one scope. All lists are oldest first."""

    scope: Scope
    checkpoints: dict[StageName, Checkpoint]
    """They were read first, so the output of any record that they count is here."""
    said: list[Placed[Said]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    windows: dict[str, Placed[Window]] = field(default_factory=dict)
    """By id, the newest attempt at each."""
    extractions: dict[str, Placed[Extraction]] = field(default_factory=dict)
    """The same, by window id."""
    doubts: dict[str, Doubt] = field(default_factory=dict)
    """By mention id."""
    letters: dict[tuple[str, int], DeadLetter] = field(default_factory=dict)
    """By stage and offset, those of the windower and the consolidator."""


async def gather(context: Context, scope: Scope, session_id: str, window_ids: Collection[str] = ()) -> Trail:
    """`window_ids` name windows of former ids, whose extractions may have been passed on to this scope."""
    reader, topics = _Reader(context, scope), context.topics
    trail = Trail(scope, {stage: await reader.checkpoint(stage) for stage in reversed(STAGES[1:])})
    trail.doubts = await reader.read_index()
    async for offset, at_us, item in reader.find(topics.log, [session_id], _decode_item):
        if isinstance(item, Said) and item.scope == scope:
            trail.said.append(Placed(offset, at_us, item))
        elif isinstance(item, Tick) and item.skipped and item.skipped.scope == scope:
            trail.skipped.append(item.skipped)
    async for window in reader.find(topics.windows, [session_id], decode_window):
        known = trail.windows.get(window.record.id)
        if window.record.scope != scope:  # An edit that names no namespace goes to that of its turn.
            taken = {turn.offset for turn in window.record.turns}
            trail.said = [each for each in trail.said if each.offset not in taken]
        elif not known or window.record.attempt > known.record.attempt:
            trail.windows[window.record.id] = window
    async for found in reader.find(topics.extractions, [*trail.windows, *window_ids], decode_extraction):
        earlier = trail.extractions.get(found.record.window_id)
        if not earlier or found.record.attempt >= earlier.record.attempt:
            trail.extractions[found.record.window_id] = found
    if _may_have_letters(trail):
        times = [each.appended_us for each in trail.said] + [
            each.appended_us for each in trail.extractions.values()
        ]
        trail.letters = await reader.letters(min(times))
    return trail


def _may_have_letters(trail: Trail) -> bool:
    checkpoints = trail.checkpoints["window"], trail.checkpoints["consolidate"]
    names = (name for each in checkpoints for name in (*each.counts, *each.snapshot))
    return bool(trail.said or trail.extractions) and any(name.startswith("dead_letters:") for name in names)


class _Reader:
    def __init__(self, context: Context, scope: Scope) -> None:
        self._log, self._topics, self._key = context.log, context.topics, scope.key
        self._partition = partition_of(scope, context.partitions)
        self._blocks: dict[str, list[Block]] = {topic: [] for topic in context.topics.traced}

    async def checkpoint(self, stage: StageName) -> Checkpoint:
        found = await self._log.checkpoints(self._topics.group(stage), self._topics.inputs(stage)[-1])
        return found.get(self._partition, Checkpoint())

    async def read_index(self) -> dict[str, Doubt]:
        """Returns the user's doubts, which lie among the blocks. Another generation's refusal stands in for none."""
        topic, doubts, elsewhere = self._topics.trace, dict[str, Doubt](), dict[str, Doubt]()
        place = await trace_partition(self._log, self._topics, self._partition)
        async for record in self._records(topic, place, await self._log.span(topic, place)):
            found = _decode_trace.unless_damaged(record) if record.key in (None, b"", self._key) else None
            if isinstance(found, Doubts) and found.generation == self._topics.generation.number:
                doubts |= {each.mention_id: each for each in found.doubts}
            elif isinstance(found, Doubts):
                elsewhere |= {each.mention_id: each for each in found.doubts if each.refused}
            elif (
                isinstance(found, Block)
                and found.partition == self._partition
                and found.topic in self._blocks
            ):
                self._blocks[found.topic].append(found)
        return elsewhere | doubts

    async def find(self, topic: str, ids: Collection[str], decode: Codec[T]) -> AsyncIterator[Placed[T]]:
        """The user's records with one of these session or window ids."""
        labels, kept = {(self._key, each) for each in ids}, await self._log.span(topic, self._partition)
        for span in spans_to_read(self._blocks[topic], labels, kept) if labels else ():
            async for record in self._records(topic, self._partition, span):
                ours = record.key == self._key and label_of(record) in labels
                if ours and (found := decode.unless_damaged(record)):
                    yield Placed(record.offset, record.timestamp * 1000, found)

    async def letters(self, since_us: int) -> dict[tuple[str, int], DeadLetter]:
        topic, letters = self._topics.dead_letters, {}
        start, end = await self._log.offset_at(topic, 0, since_us), await self._log.end(topic, 0)
        async for record in self._records(topic, 0, Span(start, min(end, start + MAX_LETTERS))):
            found = _decode_letter.unless_damaged(record) if record.key == self._key else None
            if isinstance(found, DeadLetter) and found.topic in (self._topics.log, self._topics.extractions):
                letters[found.stage, found.offset] = found
        return letters

    async def _records(self, topic: str, partition: int, span: Span) -> AsyncIterator[Record]:
        async for batch in self._log.read(topic, partition, span):
            for record in batch.records:
                yield record
