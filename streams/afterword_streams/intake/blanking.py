"""Keeping edited and deleted text off an input topic that Afterword itself writes."""

from msgspec.structs import replace

from afterword_streams.intake.amending import said_of
from afterword_streams.intake.formats.event import Event
from afterword_streams.log.amendments import Amendments

BLANK = "[erased]"
"""Stands in for erased text on the input topic, where an event with no text would be rejected."""


def without_amended(event: Event, record_us: int, offset: int, amendments: Amendments) -> Event:
    """A turn keeps its id, its time and its place, which a replay needs for its edits. An old edit is skipped."""
    if not (
        event.content and event.type in ("turn", "edit") and amendments.may_touch(event.session_id or "")
    ):
        return event
    said = said_of(event, record_us, offset)
    if not (fate := amendments.of(said.scope, said.session_id, said.turn)):
        return event
    if event.type == "edit":
        return replace(event, type="turn", content=None, name=None, memory_tags=None)
    if fate == "deleted":
        event = replace(event, name=None, memory_tags=None)
    return replace(event, content=BLANK, turn_id=said.turn.turn_id)
