"""From a checked, cleaned event to the record that the next stage reads."""

from collections.abc import Sequence
from datetime import timedelta
from hashlib import blake2b

from afterword.records import Dated, Role, Turn, signed
from afterword.text import digest
from afterword.times import DAY, HOUR, MINUTE, to_us
from afterword_core import tracing
from afterword_core.labels import as_pairs
from afterword_core.records import Boundary, Command, Erasure, Merge, Said
from afterword_streams.intake.formats.event import Event, fingerprint

MAX_CLOCK_LEAD_US = DAY
"""How far a clock with a wrong zone can be out. A time that is further off is no error of a clock."""

_MINUTE = timedelta(minutes=1)


def to_item(
    event: Event, record_us: int, offset: int = 0, stamped_us: int | None = None
) -> Said | Boundary | Command | Erasure | Merge:
    """`stamped_us` is the record's time even if that is unusable. Ids take it, so every reading gives the same."""
    scope, session_id = event.scope, event.session_id or ""
    sent_us = event.sent_us if event.sent_us and abs(event.sent_us - record_us) < HOUR else record_us
    said_us, zone_minutes, dated = _said(event, sent_us)
    name = event.turn_id or _default_turn_id(event, record_us if stamped_us is None else stamped_us, offset)
    id = _id(session_id, event.type, event.role or "", name)
    id, content = signed(id, event.author) if event.memory_group else id, event.content or ""
    match event.type:
        case "turn":
            role: Role = "user" if event.role == "user" else "assistant"
            turn = Turn(id, name, role, content, said_us, sent_us, zone_minutes, event.name or None)
            turn.tags, turn.dated, turn.form = event.memory_tags or None, dated, event.memory_form
            turn.backfill = event.memory_backfill
            if event.memory_traceparent and tracing.is_on():
                turn.traceparent = tracing.traceparent(event.memory_traceparent)
            return Said(scope, session_id, turn)
        case "close" | "flush":
            return Boundary(scope, session_id, id, event.type)
        case "erase":
            until_us, arrived_us = (
                min(said_us, sent_us),
                sent_us if said_us < sent_us and not event.is_backdated else 0,
            )
            return Erasure(
                scope.tenant_id, scope.user_id, until_us, event.namespace, arrived_us, event.author
            )
        case "merge":
            return Merge(scope.tenant_id, scope.user_id, event.from_user_id or "", sent_us)
        case "edit" | "delete":
            raise ValueError("an edit or a delete gives several records, which `intake.amending` makes")
        case action:
            memory_id = event.memory_id or ""
            return Command(
                id,
                scope,
                action,
                said_us,
                sent_us,
                zone_minutes,
                content,
                memory_id,
                event.origin,
                event.name,
                tags=as_pairs(event.memory_tags),
                attribute=event.attribute or "",
                value=event.value or "",
            )


def _said(event: Event, sent_us: int) -> tuple[int, int, Dated]:
    """When, and in which zone. Nothing was said later than it arrived."""
    if event.timestamp is None:
        return sent_us, 0, "guessed" if event.memory_history else ""
    stated_us, zone = to_us(event.timestamp), event.timestamp.utcoffset()
    return (
        min(stated_us, sent_us),
        zone // _MINUTE if zone else 0,
        "ahead" if stated_us > sent_us + MINUTE else "",
    )


def bound_by_later_events(events: Sequence[Event], now_us: int) -> None:
    """In a list, a turn from a clock that is ahead was said before the user's next event of the last day."""
    bounds: dict[tuple[str | None, str | None], int] = {}
    for event in reversed(events):
        if event.timestamp is None:
            continue
        user, at_us = (event.tenant_id, event.user_id), to_us(event.timestamp)
        if now_us - MAX_CLOCK_LEAD_US < at_us <= now_us + MINUTE:
            bounds[user] = min(at_us, now_us)
        elif at_us > now_us and event.type == "turn" and user in bounds:
            bounds[user] -= 1
            event.timestamp -= timedelta(microseconds=at_us - bounds[user])


def id_of_turn(session_id: str, role: str, turn_id: str, author: str = "") -> str:
    """The `Turn.id` of the turn that a producer gave this id, as it was first sent."""
    return signed(_id(session_id, "turn", role, turn_id), author)


def _id(session_id: str, kind: str, role: str, name: str) -> str:
    """Equal to `digest` of the four arguments, and written out for speed, since it runs for every turn.

    Some platforms give a question and its answer one id, so the role is part of the hash.
    """
    framed = f"{len(session_id)}:{session_id}{len(kind)}:{kind}{len(role)}:{role}{len(name)}:{name}"
    return blake2b(framed.encode(), digest_size=12).hexdigest()


def _default_turn_id(event: Event, record_us: int, offset: int) -> str:
    """An event with no timestamp takes its record's time and offset, since records can share a time."""
    if event.timestamp:
        return fingerprint(event)
    return digest(fingerprint(event), str(event.sent_us or f"{record_us}:{offset}"))
