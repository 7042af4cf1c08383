"""The mentions that have left a former user id, and may not have reached its account."""

from collections.abc import AsyncIterator, Sequence

import msgspec
from msgspec.structs import replace

from afterword_streams.log.commands import Moved
from afterword_streams.log.followers import Erasures
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Codec, Log, Outgoing, Span, addressed, format_of
from afterword_streams.log.resending import standing_mentions

_moved = Codec(msgspec.json.Decoder(Moved))


async def in_transit(
    log: Log, generations: Generations, erasures: Erasures, unapplied: Sequence[int]
) -> AsyncIterator[Moved]:
    """Call it after `memories` was read. `unapplied` is how far `commands` was applied before that began."""
    topic, live = generations.topics().commands, generations.builds[generations.live.generation]
    for partition, start in enumerate(unapplied):
        async for batch in log.read(topic, partition, Span(start, await log.end(topic, partition))):
            for record in batch.records:
                if format_of(record) == Moved.__struct_config__.tag:
                    moved = _moved(record)
                    if moved.is_for(live):
                        yield replace(moved, mentions=standing_mentions(moved, erasures))


def resent(value: bytes, generation: int, partitions: int) -> Outgoing:
    moved = replace(msgspec.json.decode(value, type=Moved), generation=generation, built=[])
    return addressed(moved.account, partitions, moved)
