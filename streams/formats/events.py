"""The public input event: its shape, its limits, and how it is cleaned."""

from datetime import datetime
from typing import Literal

import msgspec

from afterword.errors import Rejected
from afterword.records import Scope
from streams.redaction import redact, strip_recall

MAX_EVENT_BYTES = 8 * 2**20
MAX_TEXT_CHARACTERS = 500_000
MAX_STATEMENT_CHARACTERS = 2_000
MAX_ID_CHARACTERS = 512

EventType = Literal["turn", "close", "flush", "remember", "correct", "approve", "reject", "forget", "erase"]

SPEAKING_ROLES = ("user", "assistant")
SILENT_ROLES = ("system", "developer", "tool", "function")

_NEEDS: dict[EventType, tuple[str, ...]] = {
    "turn": ("session_id", "role"),
    "close": ("session_id",),
    "flush": ("session_id",),
    "remember": ("content",),
    "correct": ("memory_id", "content"),
    "approve": ("memory_id",),
    "reject": ("memory_id",),
    "forget": ("memory_id",),
    "erase": (),
}


class Event(msgspec.Struct, omit_defaults=True, gc=False):
    tenant_id: str | None = None
    user_id: str | None = None
    type: EventType = "turn"
    session_id: str | None = None
    turn_id: str | None = None
    """The producer's id for this event, unique in its session."""
    role: str | None = None
    name: str | None = None
    content: str | None = None
    timestamp: datetime | None = None
    memory: bool = True
    memory_id: str | None = None
    origin: Literal["user", "agent"] = "user"
    """Who states a `remember` or a `correct`."""
    sent_us: int | None = None
    """Set by Afterword's publisher: the record's own time, finer than Kafka's milliseconds."""

    @property
    def scope(self) -> Scope:
        return Scope(self.tenant_id or "", self.user_id or "")


_decode = msgspec.json.Decoder(Event).decode


def decode_event(value: bytes | None) -> Event:
    """Raises `Rejected`, whose message never quotes the input."""
    if not value:
        raise Rejected("empty", "the record has no value")
    if len(value) > MAX_EVENT_BYTES:
        raise Rejected(
            "too_large", f"the event has {len(value):,} bytes, and the limit is {MAX_EVENT_BYTES:,}"
        )
    try:
        return _decode(value)
    except msgspec.ValidationError as error:
        field = str(error).rpartition("`$.")[2].rstrip("`")
        if field in Event.__struct_fields__:
            raise Rejected("invalid_field", f"`{field}` has a type or value that is not allowed") from None
        raise Rejected("not_an_object", "the event is not a JSON object") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Rejected("not_json", "the event is not valid JSON") from None


def check(event: Event) -> None:
    """Raises `Rejected` unless the event has all that its type needs, within the limits."""
    for field in ("tenant_id", "user_id", *_NEEDS[event.type]):
        value = getattr(event, field)
        if not value or value.isspace():
            raise Rejected(f"missing_{field.removesuffix('_id')}", f"`{field}` is missing or empty")
    for field in ("tenant_id", "user_id", "session_id", "turn_id", "name", "memory_id"):
        if len(getattr(event, field) or "") > MAX_ID_CHARACTERS:
            raise Rejected("too_large", f"`{field}` is longer than {MAX_ID_CHARACTERS} characters")
    limit = MAX_TEXT_CHARACTERS if event.type == "turn" else MAX_STATEMENT_CHARACTERS
    if len(event.content or "") > limit:
        raise Rejected("too_large", f"`content` is longer than {limit:,} characters")
    if event.type == "turn" and event.role not in SPEAKING_ROLES and event.role not in SILENT_ROLES:
        raise Rejected("unknown_role", f"`role` must be one of {', '.join(SPEAKING_ROLES + SILENT_ROLES)}")
    if event.timestamp and not 1900 <= event.timestamp.year < 9000:
        raise Rejected("invalid_field", "`timestamp` is not between the years 1900 and 9000")


def skip_reason(event: Event) -> str | None:
    """Why a cleaned turn is left out on purpose, if it is."""
    if event.role not in SPEAKING_ROLES:
        return "role"
    if not event.memory:
        return "opted_out"
    return None if event.content else "no_text"


def clean(event: Event) -> None:
    """Remove secrets, recalled memories, and all text of a turn that will be skipped."""
    if event.content:
        skipped = event.type == "turn" and skip_reason(event)
        event.content = "" if skipped else redact(strip_recall(event.content)).strip()
