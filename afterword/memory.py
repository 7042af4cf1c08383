"""A memory as callers see it."""

from datetime import datetime, timedelta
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
    version: str = ""
    """Names the edit that the quote is from. Empty for the text that was first sent, and `imported` if not known."""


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
    group: str = ""
    """Set if it is a group's. `user_id` is then who said it, or empty for a recap and for the backend's word."""
    members: list[str] = []
    """In a group, everyone whose words it may hold."""
    only_for: str = ""
    """In a group, the member whose instruction it is. Until it is approved, no other is served it."""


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


class ProfileValue(Struct, frozen=True):
    value: str
    memory_id: str
    since: datetime
    source: Source
    """Where it was last said."""
    disputed: bool = False


Profile = dict[str, list[ProfileValue]]
"""What holds now, by attribute, and newest first. An attribute with no value is absent."""

RECAP_LABELS = {"": "", "reply": "Assistant gave", "chat": "Chat summary"}


def label(memory: Memory) -> str:
    """What must stand before its text, lest it be taken for the user's word on how things are. Often empty."""
    return ", ".join(filter(None, [RECAP_LABELS[memory.recap], _ending(memory)]))


def _ending(memory: Memory) -> str:
    def day(moment: datetime) -> str:
        zone_minutes = memory.sources[-1].zone_minutes if memory.sources else 0
        return (moment + timedelta(minutes=zone_minutes)).date().isoformat()

    if memory.status == "expired":
        said, when = day(memory.valid_from), (memory.happened_on or "").rpartition("/")[2]
        if when and when >= said[: len(when)]:
            return "Past plan"
        # What lapses at midnight lasted through the day before.
        return f"Past, until {day(memory.expires_at - timedelta(seconds=1))}" if memory.expires_at else "Past"
    if memory.status != "superseded" or memory.valid_to is None:
        return ""
    if memory.valid_to == memory.valid_from and not memory.superseded_by:
        return "A change at the time"  # Such as "Gave up chess", which ends another memory and is kept as history.
    # What happened stays true when a summary takes its place.
    ended = "Outdated" if memory.kind == "episode" and memory.superseded_by else "No longer true"
    return f"{ended} since {day(memory.valid_to)}"
