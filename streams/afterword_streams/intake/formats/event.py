"""The public input event in its plain form: what it needs, how it is cleaned, and how it gets an id."""

import re
import unicodedata
from datetime import datetime
from typing import Literal

import msgspec

from afterword.errors import Rejected
from afterword.records import Form, Scope
from afterword.text import digest
from afterword.times import to_us
from afterword_core.labels import (
    MAX_TAG_VALUE_CHARACTERS,
    attribute_named,
    checked_tags,
    field_label,
    group_named,
    namespace_named,
)
from afterword_core.turns import LONGEST_PIECE, is_sentence
from afterword_streams.intake.formats.limits import (
    MAX_ID_CHARACTERS,
    MAX_STATEMENT_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    too_large,
)
from afterword_streams.intake.formats.messages import SILENT_ROLES, SPEAKING_ROLES
from afterword_streams.intake.formats.values import as_text, invalid
from afterword_streams.intake.redaction import redact, strip_recall
from afterword_streams.runtime.containment import SELF_TEST_SCOPE, rejection, self_test

EventType = Literal[
    "turn", "close", "flush", "remember", "correct", "approve", "reject", "forget", "erase", "edit", "delete",
    "merge",
]  # fmt: skip

BOUNDARIES = ("close", "flush")
AMENDMENTS = ("edit", "delete")
ID_FIELDS = ("tenant_id", "user_id", "session_id", "turn_id", "memory_id")

OWN_FIELDS = ("sent_us", "memory_traceparent")
"""Afterword fills them in, so no public schema shows them."""

NEEDS: dict[EventType, tuple[str, ...]] = {
    "turn": ("session_id", "role"),
    "close": ("session_id",),
    "flush": ("session_id",),
    "remember": ("content",),
    "correct": ("memory_id", "content"),
    "approve": ("memory_id",),
    "reject": ("memory_id",),
    "forget": ("memory_id",),
    "erase": (),
    "edit": ("session_id", "turn_id", "role"),
    "delete": ("session_id",),
    "merge": ("from_user_id",),
}
_INLINE_MEDIA = re.compile(r"data:[\w/+.=;-]{0,100};base64,[A-Za-z0-9+/=_-]*+")
_TERMINAL_CODE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)|\x1b(?:\(B|[78=>cM])"
)
_WHOLES = {"delete": "the whole session", "erase": "all that the user said", "merge": "the whole user"}
_NARROWED_BY = {"delete": "`turn_id` names one turn", "erase": "`memory_namespace` names one namespace"}
_WORD = re.compile(r"\S{1,200}")
"""Bounded, since normalising a run of combining marks takes quadratic time."""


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
    memory_namespace: str | None = None
    """An agent or project whose memories stand apart. Without one, an `erase` or a `close` covers them all."""
    memory_tags: dict[str, str] | None = None
    """Carried to the memories that the event gives."""
    from_user_id: str | None = None
    """The id that a `merge` moves to `user_id`. Other events ignore it."""
    memory_all: bool = False
    """On an `erase`, a `merge` or a session's `delete`: no other field is meant to narrow it."""
    memory_history: bool = False
    """It is out of a record of the past, so its arrival says nothing of when it happened."""
    memory_unread: str | None = None
    """Set by Afterword: a field that was not read, and may be meant to narrow the act or to name a namespace."""
    memory_form: Form = ""
    """Set by Afterword: how a turn came, where that bears on whether it is new."""
    memory_group: str | None = None
    """It is said or done in this group, by `user_id`. With no `user_id`, it is the backend's own."""
    memory_backfill: bool = False
    """On a turn: it is old, and is read behind live traffic."""
    attribute: str | None = None
    value: str | None = None
    """With `attribute`, on a `remember`: it is stated outright, and `content` may be left out."""
    memory_traceparent: str | None = None
    """Set by Afterword: the `traceparent` header of the request or the record that brought it."""

    @property
    def is_wide(self) -> bool:
        """Whether it acts on all that it does not rule out."""
        return self.type in ("erase", "merge") or (self.type == "delete" and self.turn_id is None)

    @property
    def is_backdated(self) -> bool:
        """Whether a wide act covers only what was said by its `timestamp`, and not all that arrived before it."""
        return self.memory_history and self.timestamp is not None

    @property
    def namespace(self) -> str | None:
        """The one that it names, where the default one is empty. Raises `Rejected` for a bad name."""
        return namespace_named(self.memory_namespace, "memory_namespace") if self.memory_namespace else None

    @property
    def author(self) -> str:
        """In a group, the member whose event it is."""
        return (self.memory_group and self.user_id) or ""

    @property
    def scope(self) -> Scope:
        if self.memory_group:
            return Scope.of_group(self.tenant_id or "", self.memory_group, self.namespace or "")
        return Scope(self.tenant_id or "", self.user_id or "", self.namespace or "")


def prepare(event: Event) -> None:
    """Check and clean. An event may be stored once this has returned."""
    if event.attribute is not None or event.value is not None:
        _prepare_outright(event)
    check(event)
    clean(event)
    if event.type == "edit":
        event.memory = bool(event.content)  # With nothing left to remember, it still takes back the old text.
    elif event.type != "turn":
        check(event)


def _prepare_outright(event: Event) -> None:
    """On any event but a `remember`, both fields are the platform's own."""
    if event.type != "remember":
        event.attribute = event.value = None
        return
    for field in ("attribute", "value"):
        if not (getattr(event, field) or "").strip():
            raise Rejected(
                f"missing_{field}", f"`{field}` is missing or empty; `attribute` and `value` go together"
            )
    event.attribute = attribute_named(event.attribute or "")
    label = field_label(event.attribute)
    # Only its label shows that a value is a secret.
    stated = _cleaned(
        label + " ".join(as_text(event.value or "").split()), "`value`", MAX_STATEMENT_CHARACTERS
    )
    event.value, event.content = stated.removeprefix(label), event.content or stated


def id_fields(event: Event) -> tuple[str, ...]:
    """A platform's own events may have a `from_user_id` of any kind, so only a merge's is read."""
    return (*ID_FIELDS, "from_user_id") if event.type == "merge" else ID_FIELDS


def harmless_turn() -> Event:
    tenant_id, user_id = SELF_TEST_SCOPE.tenant_id, SELF_TEST_SCOPE.user_id
    return Event(tenant_id, user_id, session_id="s", role="user", content="I live in Leeds.")


def event_rejection(event: Event, error: Exception) -> Rejected:
    """Why to set an event aside. It raises instead for a bug that fails an erasure, or that fails every event."""
    if isinstance(error, Rejected):
        return error
    if event.type == "erase":
        raise error
    with self_test("intake"):
        prepare(harmless_turn())
    return rejection(error)


def check(event: Event) -> None:
    """Raises `Rejected` unless the event has all that its type needs."""
    if not _is_ordinary_turn(event):
        _check_fields(event)
    if event.memory_unread and event.is_wide and not event.memory_all:
        narrow = f"; {_NARROWED_BY[event.type]}" if event.type in _NARROWED_BY else ""
        raise Rejected(
            "unclear_reach",
            f"`{event.memory_unread}` may be meant to narrow this `{event.type}`, and would not{narrow}. For"
            f' {_WHOLES[event.type]}, leave it out or add "memory_all": true',
        )
    if event.type == "merge" and event.from_user_id == event.user_id:
        raise Rejected("same_user", "`from_user_id` and `user_id` are the same")
    if event.memory_namespace:
        namespace_named(event.memory_namespace, "memory_namespace")
    if event.memory_group:
        group_named(event.memory_group, "memory_group")
    if event.memory_tags and event.type not in ("erase", "delete", "merge"):
        checked_tags(event.memory_tags.items(), "memory_tags")
    if event.timestamp and not 1900 <= event.timestamp.year < 9000:
        raise Rejected("invalid_field", "`timestamp` is not between the years 1900 and 9000")


def _is_ordinary_turn(event: Event) -> bool:
    """A quick proof that `_check_fields` would pass."""
    tenant, user, session = event.tenant_id, event.user_id, event.session_id
    if not (tenant and user and session and event.type == "turn" and event.role in SPEAKING_ROLES):
        return False
    ids = f"{tenant}{user}{session}{event.turn_id or ''}{event.memory_id or ''}"
    blank = tenant.isspace() or user.isspace() or session.isspace()
    return len(ids) <= MAX_ID_CHARACTERS and "\0" not in ids and not blank


def _is_the_backends(event: Event) -> bool:
    """Whether it is in a group and needs no member. A `user_id` that was lost on the way must not widen an act."""
    if not event.memory_group or event.user_id is not None:
        return False
    if event.is_wide:
        return event.memory_all and event.type != "merge"
    return event.type not in ("turn", *AMENDMENTS) or event.role not in (None, "user")


def _check_fields(event: Event) -> None:
    whose = ("tenant_id",) if _is_the_backends(event) else ("tenant_id", "user_id")
    for field in (*whose, *NEEDS[event.type]):
        value = getattr(event, field)
        if not value or value.isspace():
            raise Rejected(f"missing_{field.removesuffix('_id')}", f"`{field}` is missing or empty")
    for field in id_fields(event):
        id = getattr(event, field) or ""
        if len(id) > MAX_ID_CHARACTERS:
            raise too_large(f"`{field}`", MAX_ID_CHARACTERS, "characters")
        if "\0" in id:
            raise invalid(field)
    if event.type == "edit" and event.memory and not (event.content or "").strip():
        raise Rejected("missing_content", "`content` is missing or empty; `delete` takes a turn back")
    if event.type == "delete" and event.turn_id is not None and not event.turn_id.strip():
        raise Rejected("missing_turn", "`turn_id` is empty; leave it out to delete the whole session")
    has_role = event.type == "turn" or (event.type in AMENDMENTS and event.role)
    if has_role and event.role not in SPEAKING_ROLES and event.role not in SILENT_ROLES:
        raise Rejected("unknown_role", f"`role` must be one of {', '.join(SPEAKING_ROLES + SILENT_ROLES)}")


def skip_reason(event: Event) -> str | None:
    """Why a cleaned turn is left out on purpose, if it is."""
    if event.role not in SPEAKING_ROLES:
        return "role"
    if not event.memory:
        return "opted_out"
    return None if event.content else "no_text"


def clean(event: Event) -> None:
    """Remove secrets, recalled memories, inline media, and all text of a turn that will be skipped.

    Raises `Rejected` for text past its limit.
    """
    if event.from_user_id and event.type != "merge":
        event.from_user_id = None
    if event.turn_id and event.content and event.type == "turn" and len(event.content) <= LONGEST_PIECE:
        if is_piece(event.content):
            event.memory_form = "piece"
        elif event.content.endswith(" "):
            event.memory_form = "open"
    if event.type in ("erase", "delete", "merge"):
        # It needs no text, so no text can make it fail.
        event.content = event.name = event.memory_tags = event.memory_id = None
        if event.type != "delete":
            event.session_id = event.role = None
    elif event.type not in ("turn", "edit"):
        event.content = event.content and _cleaned(event.content, "`content`", MAX_STATEMENT_CHARACTERS)
    elif event.content and event.memory and event.role in SPEAKING_ROLES:
        event.content = _cleaned(event.content, "`content`", MAX_TEXT_CHARACTERS)
    else:
        if event.content and event.timestamp and not event.turn_id and event.role in SPEAKING_ROLES:
            event.turn_id = fingerprint(as_heard(event))
        event.content = event.name = event.memory_tags = None
    if event.name:
        event.name = _cleaned(event.name, "`name`", MAX_ID_CHARACTERS)
    if event.memory_tags:
        what, most = "a value of `memory_tags`", MAX_TAG_VALUE_CHARACTERS
        event.memory_tags = {key: _cleaned(value, what, most) for key, value in event.memory_tags.items()}


def as_heard(turn: Event) -> Event:
    """A cleaned copy that is not opted out. Ids are made from it, so an opt-out covers the turn however it returns."""
    heard = msgspec.structs.replace(turn, memory=True, memory_tags=None)
    clean(heard)
    return heard


def _cleaned(text: str, what: str, limit: int) -> str:
    if "\x1b" in text or "\x9b" in text:
        text = _TERMINAL_CODE.sub("", text)
    if "\0" in text:
        text = text.replace("\0", "")
    if ";" in text and ";base64," in text:
        text = _INLINE_MEDIA.sub("", text)
    if not text.isascii() and len(text) <= limit and not unicodedata.is_normalized("NFC", text):
        text = _WORD.sub(lambda word: unicodedata.normalize("NFC", word[0]), text)
    # Redaction can lengthen a text, and what passes here must pass again at intake.
    if len(text) > limit or len(text := redact(strip_recall(text)).strip()) > limit:
        raise too_large(what, limit, "characters")
    return text


def is_piece(text: str) -> bool:
    """Whether it looks like a delta of a stream: a lone sign, or less than a sentence after its own leading space."""
    is_part = text[0].isspace() and not is_sentence(text)
    return len(text) <= LONGEST_PIECE and (is_part or not any(map(str.isalnum, text)))


def fingerprint(event: Event) -> str:
    """A hash of what a cleaned event says and when. It stands in for an id that the producer left out."""
    stated = str(to_us(event.timestamp)) if event.timestamp else ""
    outright = (event.attribute, event.value or "") if event.attribute else ()
    return digest(
        event.type,
        event.role or "",
        event.name or "",
        event.content or "",
        event.memory_id or "",
        stated,
        *outright,
    )


def numbered(fingerprint: str, count: int) -> str:
    """The id of the `count`th equal event of a list or a file. A second "yes" is a second turn."""
    return fingerprint if count == 1 else digest(fingerprint, str(count))
