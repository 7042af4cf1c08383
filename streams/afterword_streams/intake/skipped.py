"""The note by which a trace knows of a turn that intake left out. It is a tick to the windower, and holds no text."""

from msgspec.structs import replace

from afterword_core.records import Said, Skipped, Tick
from afterword_streams.intake.formats.event import Event, check
from afterword_streams.intake.formats.items import to_item
from afterword_streams.intake.formats.messages import SILENT_ROLES, SPEAKING_ROLES
from afterword_streams.log.protocol import encode


def note_of(event: Event, reason: str, record_us: int, offset: int, dead_letter_id: str = "") -> Tick | None:
    """None unless it is a turn whose ids and time are sound. A bad event may hold anything in any field."""
    skipped = skipped_of(event, reason, record_us, offset, dead_letter_id) if event.type == "turn" else None
    return Tick(skipped=skipped) if skipped else None


def skipped_of(
    event: Event, reason: str, record_us: int, offset: int, dead_letter_id: str = ""
) -> Skipped | None:
    """For a turn, or for the new text of an edit."""
    bare = Event(event.tenant_id, event.user_id, "turn", event.session_id, event.turn_id, "user")
    bare = replace(bare, timestamp=event.timestamp, sent_us=event.sent_us)
    role = event.role if event.role in (*SPEAKING_ROLES, *SILENT_ROLES) else None
    try:
        check(bare)
        said = to_item(bare, record_us, offset)
        assert isinstance(said, Said)
        turn = said.turn
        times = turn.said_us, turn.sent_us
        skipped = Skipped(
            event.scope, said.session_id, turn.turn_id, role or "unknown", *times, reason, dead_letter_id
        )
        encode(Tick(skipped=skipped))
    except Exception:  # Whatever made intake refuse the event may fail here too, and it has its dead letter.
        return None
    return skipped
