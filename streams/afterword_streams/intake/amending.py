"""From the events that take text back to the ledger's records, and from the ledger back to the input topic."""

from msgspec.structs import replace

from afterword.text import digest
from afterword_core.records import Amendment, Said, Skipped, Withheld
from afterword_core.turns import BLANK, TurnId
from afterword_streams.intake.formats.event import Event, check, fingerprint
from afterword_streams.intake.formats.items import id_of_turn, to_item
from afterword_streams.intake.formats.messages import SILENT_ROLES, SPEAKING_ROLES
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.protocol import encode


def said_of(event: Event, record_us: int, offset: int = 0, stamped_us: int | None = None) -> Said:
    """The text of a turn or of an edit, under the id that it has from here on."""
    said = to_item(replace(event, type="turn"), record_us, offset, stamped_us)
    assert isinstance(said, Said)
    if event.type == "edit":
        # With no time of its own an edit is new each time, since a text may be changed and then changed back.
        sent = event.sent_us or f"{record_us if stamped_us is None else stamped_us}:{offset}"
        version = digest(fingerprint(event), "" if event.timestamp else str(sent), size=8)
        said.turn.id, said.turn.backfill = str(TurnId(said.turn.id, version)), False
    return said


def amendment_of(event: Event, record_us: int, offset: int = 0, stamped_us: int | None = None) -> Amendment:
    """A delete that names no role is for both, since some platforms give a question and its answer one id."""
    roles = [event.role] if event.role else ["user", "assistant"]
    turns = [said_of(replace(event, role=role), record_us, offset, stamped_us).turn for role in roles]
    first = turns[0]
    return Amendment(
        event.scope,
        event.session_id or "",
        min(first.said_us, first.sent_us) if event.type == "delete" else first.said_us,
        first.sent_us,
        tuple(TurnId.of(each.id).root for each in turns) if event.turn_id else (),
        TurnId.of(first.id).version,
        event.namespace,
        arrived_us=0 if event.turn_id or event.is_backdated else first.sent_us,
        author=event.author,
    )


def changes_nothing(event: Event) -> bool:
    """For a system's or a tool's turn, which was never taken in."""
    return bool(event.turn_id and event.role and event.role not in SPEAKING_ROLES)


def skipped_of(event: Event, reason: str, record_us: int, offset: int, letter_id: str = "") -> Skipped | None:
    """The note of a turn or an edit that is left out. None unless its ids and time are sound."""
    bare = Event(event.tenant_id, event.user_id, "turn", event.session_id, event.turn_id, "user")
    bare = replace(bare, timestamp=event.timestamp, sent_us=event.sent_us, memory_group=event.memory_group)
    role = event.role if event.role and event.role in (*SPEAKING_ROLES, *SILENT_ROLES) else "unknown"
    try:
        check(replace(bare, role="assistant") if role != "user" else bare)
        said = said_of(bare, record_us, offset)
        times = said.turn.said_us, said.turn.sent_us
        note = Skipped(event.scope, said.session_id, said.turn.turn_id, role, *times, reason, letter_id)
        note.author = event.author
        encode(note)
    except Exception:  # Whatever made intake refuse the event may fail here too, and it has its dead letter.
        return None
    return note


def opt_out_of(note: Skipped) -> Withheld:
    root = id_of_turn(note.session_id, note.role, note.turn_id, note.author)
    return Withheld(note.scope, note.session_id, note.said_us, note.sent_us, (root,), "opted_out")


def standing_event(event: Event, record_us: int, offset: int, ledger: Ledger) -> Event:
    """For an input topic that Afterword itself writes. A turn keeps its id and time, and an old edit is skipped."""
    if not (event.content and ledger.concerns(event.scope)):
        return event
    said = said_of(event, record_us, offset)
    if event.type not in ("turn", "edit"):
        erased = ledger.erased(said.scope, said.turn.said_us, said.turn.sent_us, event.author)
        return replace(event, content=BLANK, name=None, memory_tags=None) if erased else event
    if (turn := (ledger.standing(said) or said).turn).content:
        return event
    if event.type == "edit" and ledger.fate(said.scope, said.session_id, turn) == "edited":
        return replace(event, type="turn", content=None, name=None, memory_tags=None)
    return replace(event, content=BLANK, turn_id=turn.turn_id, name=turn.name, memory_tags=turn.tags)
