"""A memory as callers see it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from afterword.records import Kind, Origin, Recap

Status = Literal["current", "superseded", "disputed", "pending", "expired"]


class Source(Struct, frozen=True):
    session_id: str | None
    turn_id: str | None
    quote: str
    timestamp: datetime
    tags: dict[str, str] = {}
    zone_minutes: int = 0
    """The speaker's offset from UTC, which gives the day on which they said it."""


class _Labelled(Struct, frozen=True, kw_only=True):
    """Keyword-only, so that these come after the fields of every subclass."""

    namespace: str = ""
    """Empty for the default one."""
    tags: dict[str, str] = {}
    """The newest value of each key. A filter also matches the other values, which `sources` show."""
    recap: Recap = ""
    """`reply` for what the assistant gave, and `chat` for a summary of a chat. Empty for what the user said."""
    times: int = 1
    """How often a repeated event happened."""


class Memory(_Labelled, frozen=True):
    id: str
    tenant_id: str
    user_id: str
    text: str
    kind: Kind
    status: Status
    origin: Origin
    subject: str
    attribute: str
    value: str
    importance: float
    valid_from: datetime
    valid_to: datetime | None
    expires_at: datetime | None
    superseded_by: str | None
    sources: list[Source]
    happened_on: str | None
    model: str
    prompt_version: str


class ScoredMemory(Memory, frozen=True):
    score: float
