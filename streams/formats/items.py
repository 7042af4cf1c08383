"""From a checked, cleaned event to the record that the next stage reads."""

from typing import cast

from afterword.records import Boundary, Command, Erasure, Role, Said, Turn
from afterword.text import digest
from afterword.times import DAY, HOUR, to_us
from streams.formats.events import Event

MAX_CLOCK_LEAD_US = DAY
"""A stated time further ahead than this would outrank all that is said until then, so it is ignored."""


def fingerprint(event: Event) -> str:
    """Equal for events that a producer would call the same, given no id."""
    stated = str(to_us(event.timestamp)) if event.timestamp else ""
    said = (event.role or "", event.name or "", event.content or "", event.memory_id or "")
    return digest(
        event.tenant_id or "", event.user_id or "", event.session_id or "", event.type, *said, stated
    )


def to_item(event: Event, record_us: int) -> Said | Boundary | Command | Erasure:
    scope, session_id = event.scope, event.session_id or ""
    sent_us = event.sent_us if event.sent_us and abs(event.sent_us - record_us) < HOUR else record_us
    said_us, zone_minutes = sent_us, 0
    if event.timestamp and (stated_us := to_us(event.timestamp)) <= sent_us + MAX_CLOCK_LEAD_US:
        offset = event.timestamp.utcoffset()
        said_us, zone_minutes = stated_us, int(offset.total_seconds() // 60) if offset else 0
    name = event.turn_id or (
        fingerprint(event) if event.timestamp else digest(fingerprint(event), str(sent_us))
    )
    # Some platforms give a question and its answer one id, so the role is part of ours.
    id = digest(session_id, event.type, event.role or "", name)
    content = event.content or ""
    match event.type:
        case "turn":
            turn = Turn(
                id, name, cast(Role, event.role), content, said_us, sent_us, zone_minutes, event.name or None
            )
            return Said(scope, session_id, turn)
        case "close" | "flush":
            return Boundary(scope, session_id, id, event.type)
        case "erase":
            return Erasure(scope.tenant_id, scope.user_id, min(said_us, sent_us))
        case action:
            memory_id = event.memory_id or ""
            return Command(
                id, scope, action, said_us, sent_us, zone_minutes, content, memory_id, event.origin
            )
