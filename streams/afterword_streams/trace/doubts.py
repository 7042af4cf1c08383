"""The doubtful claims that the arbiter did not clear. A refused one leaves nothing in the store, hence this note."""

from collections.abc import Sequence

import msgspec

from afterword.records import Scope
from afterword.trace import ArbiterAnswer
from afterword_streams.runtime.context import Context
from afterword_streams.trace.index import append_to_trace


class Doubt(msgspec.Struct, array_like=True):
    mention_id: str
    answer: ArbiterAnswer
    refused: str = ""
    """Why, as a fixed word. Empty if it was kept in the user's own words."""


class Doubts(msgspec.Struct, tag="trace-doubts.v1"):
    generation: int
    doubts: list[Doubt]


async def note_doubts(context: Context, partition: int, found: Sequence[tuple[Scope, list[Doubt]]]) -> None:
    """Most rounds have none, and then nothing is written."""
    number = context.topics.generation.number
    if records := [(scope.key, Doubts(number, doubts)) for scope, doubts in found if doubts]:
        await append_to_trace(context.log, context.topics, partition, records)
