"""What a generation has yet to finish, and letting it go live without that.

A tenant that waits cannot have its turns read again. So for each turn that is set aside, the generation takes the
live one's memories and extraction as they are. The tenant then loses nothing at the switch, and when it goes on, it
pays only for the windows that nobody has read.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from afterword.records import Scope, Window
from afterword_core.entries import mentions_in
from afterword_core.records import Extraction, Said
from afterword_core.rules import readings
from afterword_streams.extract.output import output_of, window_key
from afterword_streams.log.barrier import commands_passed
from afterword_streams.log.commands import Swap, append_commands
from afterword_streams.log.items import decode_extraction, decode_item, decode_window
from afterword_streams.log.protocol import Checkpoint, Codec, addressed, read_records
from afterword_streams.log.topics import StageName
from afterword_streams.replay.stages import ReplayExtractStage
from afterword_streams.runtime.context import Context
from afterword_streams.transfer.copying import each_of, transfer
from afterword_streams.transfer.tables import Snapshot

Work = TypeVar("Work", Window, Extraction)
MENTIONS_PER_SWAP = 2000


class Turns(defaultdict[Scope, set[str]]):
    """Turns by the `name_of` each, under the scope in which they were said."""

    def __init__(self) -> None:
        super().__init__(set)

    def note(self, scope: Scope, ids: Iterable[str]) -> None:
        self[scope].update(readings.name_of(scope, each) for each in ids)

    def note_all(self, work: Window | Extraction) -> None:
        if isinstance(work, Window):
            self.note(work.scope, (each.id for each in work.turns))
        else:
            self.note(work.scope, [*work.turn_ids, *(each.evidence.event_id for each in work.claims)])

    def of(self, scopes: Iterable[Scope]) -> set[str]:
        return {name for scope in scopes for name in self.get(scope, ())}


class _Found(NamedTuple):
    offset: int
    finished: bool
    aside: bool


async def _work_of(
    context: Context, stage: StageName, decode: Codec[Work], from_start: bool = False
) -> AsyncIterator[tuple[Work, _Found]]:
    """The stage's input, from the oldest record that is unfinished."""
    log, topic = context.log, context.topics.inputs(stage)[-1]
    checkpoints = await log.checkpoints(context.topics.group(stage), topic)
    for partition in range(context.partitions):
        checkpoint = checkpoints.get(partition, Checkpoint())
        async for record in read_records(log, topic, partition, 0 if from_start else checkpoint.offset):
            if work := decode.unless_damaged(record):
                moved_to = work.moved_to if isinstance(work, Extraction) else ""
                scopes = {work.scope, replace(work.scope, user_id=moved_to or work.scope.user_id)}
                done = all(checkpoint.has_counted(each, record.offset, work.backfill) for each in scopes)
                yield work, _Found(record.offset, done, not done and record.offset < checkpoint.resume)


async def unfinished(context: Context, only_aside: bool = False, with_open: bool = False) -> Turns:
    """The turns that are sealed and not yet applied. It reads the first stage first, so none slips by."""
    turns, log, topics = Turns(), context.log, context.topics
    if with_open:
        for partition, checkpoint in (await log.checkpoints(topics.group("window"), topics.log)).items():
            async for item in decode_item.all_in(log, topics.log, partition, checkpoint.offset):
                if isinstance(item, Said):
                    turns.note(item.scope, [item.turn.id])
        for scope, names in (await applied(context)).items():
            turns[scope] -= names
    async for window, found in _work_of(context, "extract", decode_window):
        if found.aside if only_aside else not found.finished:
            turns.note_all(window)
    async for extraction, found in _work_of(context, "consolidate", decode_extraction):
        if found.aside if only_aside else not found.finished:
            turns.note_all(extraction)
    return turns


async def applied(context: Context) -> Turns:
    """The turns whose every extraction the generation has applied."""
    done, left = Turns(), Turns()
    async for extraction, found in _work_of(context, "consolidate", decode_extraction, from_start=True):
        (done if found.finished else left).note_all(extraction)
    for scope, names in left.items():
        done[scope] -= names
    return done


def swaps_of(
    scope: Scope,
    old: Mapping[str, readings.Reading],
    new: Mapping[str, readings.Reading],
    unseen: Sequence[str] = (),
    generation: int = 0,
) -> list[Swap]:
    """The commands that give each turn of `new` that reading, if it still has its `old` one."""
    swaps: list[Swap] = []
    for name, reading in new.items():
        if not swaps or max(len(swaps[-1].mentions), len(swaps[-1].turns)) >= MENTIONS_PER_SWAP:
            swaps.append(Swap(scope, {}, [], list(unseen), generation))
        swaps[-1].turns[name] = readings.stamp(old.get(name, ()))
        swaps[-1].mentions += reading
    return swaps


async def send_swaps(context: Context, swaps: Iterable[Swap]) -> None:
    await transfer(each_of(swaps), context.ledger, partial(append_commands, context.log, context.generations))


async def carry_over(context: Context, extractor: ReplayExtractStage | None) -> None:
    """Call it while the generation's stages run. Doing it twice changes nothing."""
    log, number, merges = context.log, context.topics.generation.number, context.ledger.merges
    if not (aside := await unfinished(context, only_aside=True)):
        return
    with Snapshot(log, context.generations.topics().memories) as live:
        await live.load_all()
        await context.ledger.refresh(())

        def swaps() -> Iterator[Swap]:
            for scope in sorted(set(map(merges.account, aside))):
                found = readings.by_turn(scope, mentions_in(live.entries(scope)))
                wanted = {name: found[name] for name in sorted(aside.of(merges.family(scope)) & found.keys())}
                yield from swaps_of(scope, {}, wanted, generation=number)

        await send_swaps(context, swaps())
    await commands_passed(log, context.topics)
    if extractor:
        await transfer(_reusable(context, extractor), context.ledger, partial(_append, context))


async def _reusable(context: Context, extractor: ReplayExtractStage) -> AsyncIterator[Extraction]:
    async for window, found in _work_of(context, "extract", decode_window):
        is_written = context.outputs.get(context.topics.extractions, window_key(window.id, window.attempt))
        if found.aside and not is_written and (extraction := await extractor.as_live(window, found.offset)):
            yield extraction


async def _append(context: Context, extractions: list[Extraction]) -> None:
    topic, records = (
        context.topics.extractions,
        [addressed(e.scope, context.partitions, e) for e in extractions],
    )
    await context.log.append(topic, records)
    for record, each in zip(records, extractions, strict=True):
        context.outputs.add(topic, record.partition, [output_of(each)], context.clock())
