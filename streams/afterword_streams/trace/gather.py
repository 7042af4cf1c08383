"""Reading one session's records, by way of the index."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import msgspec

from afterword.records import Scope, Turn, Window
from afterword_core.records import (
    Amendment,
    DeadLetter,
    Extraction,
    LogItem,
    Said,
    Skipped,
)
from afterword_core.turns import TurnId
from afterword_streams.intake.formats.items import id_of_turn
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.items import decode_extraction, decode_item, decode_letter, decode_window
from afterword_streams.log.protocol import Checkpoint, Codec, partition_of, read_records
from afterword_streams.log.topics import STAGES, StageName
from afterword_streams.runtime.context import Context
from afterword_streams.trace.index import (
    ANY_SESSION,
    Block,
    Doubt,
    Doubts,
    label_of,
    spans_to_read,
    trace_partition,
)

T = TypeVar("T")

MAX_LETTERS = 10_000

_decode_trace: Codec[Block | Doubts] = Codec(msgspec.json.Decoder(Block | Doubts))


class Placed(NamedTuple, Generic[T]):
    offset: int
    appended_us: int
    record: T


class LeftOut(NamedTuple):
    """A turn, or the text of an edit, that intake did not pass on."""

    id: str
    """The `Turn.id` that it would have had."""
    note: Skipped


@dataclass
class Trail:
    """What the topics hold of a session under one scope. All lists are oldest first."""

    scope: Scope
    checkpoints: dict[StageName, Checkpoint]
    """They were read first, so the output of any record that they count is here."""
    said: list[Placed[Said]] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    elsewhere: list[Said | Skipped] = field(default_factory=list)
    """The session's turns in the user's other namespaces."""
    homes: dict[str, Scope] = field(default_factory=dict)
    """By the id of an edit: the scope of its turn, if that was sent under this user id, in whichever namespace."""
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
    items = [each async for each in reader.find(topics.log, [session_id], decode_item)]
    home_of = _Homes(context.ledger, session_id, [each.record for each in items])
    trail.homes = home_of.edits
    for offset, at_us, item in items:
        if isinstance(item, Said | Skipped) and item.scope != scope:
            trail.elsewhere.append(item)
        if isinstance(item, Said) and home_of(item.scope, item.turn.id) == scope:
            trail.said.append(Placed(offset, at_us, item))
        elif isinstance(item, Skipped):
            id = str(TurnId(id_of_turn(session_id, item.role, item.turn_id, item.author), item.version))
            if home_of(item.scope, id) == scope:
                trail.left_out.append(LeftOut(id, item))
    async for window in reader.find(topics.windows, [session_id], decode_window):
        known = trail.windows.get(window.record.id)
        if window.record.scope != scope:  # `_Homes` misses an edit whose turn is past the retention.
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


async def items_of(context: Context, user: Scope) -> AsyncIterator[LogItem]:
    """What `log` holds under a user id, in any session and namespace."""
    reader = _Reader(context, user)
    await reader.read_index()
    async for found in reader.find(context.topics.log, [ANY_SESSION], decode_item):
        yield found.record


async def windows_of(context: Context, scope: Scope, session_id: str) -> list[Window]:
    """A session's windows under another partition count, oldest first. Nobody extracts one that came too late."""
    ends = context.generations.builds[context.topics.generation.number].left_at.get(context.topics.windows)
    end = ends[partition_of(scope, context.partitions)] if ends else math.inf
    return [each.record for each in await _windows(context, scope, session_id) if each.offset < end]


async def sealed_turns(context: Context, scope: Scope, session_id: str) -> list[Turn]:
    """Those of all of a session's windows, under any partition count."""
    layouts = context, *other_layouts(context)
    windows = [window.record for each in layouts for window in await _windows(each, scope, session_id)]
    return [turn for window in windows for turn in window.turns]


async def _windows(context: Context, scope: Scope, session_id: str) -> list[Placed[Window]]:
    reader = _Reader(context, scope)
    await reader.read_index()
    found = reader.find(context.topics.windows, [session_id], decode_window)
    return [each async for each in found if each.record.scope == scope]


class _Homes:
    """An edit that names no namespace is written under the default one, and belongs to that of its turn."""

    def __init__(self, ledger: Ledger, session_id: str, items: Sequence[object]) -> None:
        self._ledger, self._session_id = ledger, session_id
        self._scopes: dict[str, list[Scope]] = defaultdict(list)
        said = [each for each in items if isinstance(each, Said)]
        for each in said:
            self._scopes[each.turn.id].append(each.scope)
        self.edits = {
            str(TurnId.of(each.turn.id).text): home
            for each in said
            if TurnId.of(each.turn.id).version
            and (home := self(each.scope, each.turn.id)) in self._scopes[TurnId.of(each.turn.id).root]
        }

    def __call__(self, scope: Scope, id: str) -> Scope:
        version, scopes = TurnId.of(id).version, self._scopes.get(TurnId.of(id).root, [])
        if not (version and scopes) or scope in scopes:
            return scope
        acts = self._ledger.acts(scope, self._session_id, TurnId.of(id).root)
        rows = (each for each in acts if isinstance(each, Amendment))
        return scopes[0] if any(row.version == version and row.namespace is None for row in rows) else scope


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
        async for record in read_records(self._log, topic, place, *await self._log.span(topic, place)):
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
        everything = ANY_SESSION in ids
        blocks = [each for each in self._blocks[topic] if each.by_user or not everything]
        for span in spans_to_read(blocks, labels, kept) if labels else ():
            async for record in read_records(self._log, topic, self._partition, *span):
                ours = record.key == self._key and (everything or label_of(record) in labels)
                if ours and (found := decode.unless_damaged(record)):
                    yield Placed(record.offset, record.timestamp * 1000, found)

    async def letters(self, since_us: int) -> dict[tuple[str, int], DeadLetter]:
        topic, letters = self._topics.dead_letters, {}
        start, end = await self._log.offset_at(topic, 0, since_us), await self._log.end(topic, 0)
        async for record in read_records(self._log, topic, 0, start, min(end, start + MAX_LETTERS)):
            found = decode_letter.unless_damaged(record) if record.key == self._key else None
            if isinstance(found, DeadLetter) and found.topic in (self._topics.log, self._topics.extractions):
                letters[found.stage, found.offset] = found
        return letters


def other_layouts(context: Context) -> Iterator[Context]:
    """The kept generations that took over from another partition count, or that one took over from."""
    generations, own = context.generations, context.topics.generation.layout
    movers = [each for number, each in generations.builds.items() if each.generation.layout == number != 1]
    ends = {number for each in movers for number in (each.parent, each.generation.number)}
    for number in reversed(generations.kept):
        if number in ends and (topics := generations.topics(number)).generation.layout != own:
            yield dataclasses.replace(context, topics=topics, partitions=generations.partitions(number))
