"""Views as callers see them."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from afterword.memory import Memory

EntityKind = Literal["person", "pet", "place", "organisation", "thing"]
PageKind = Literal["index", "topic", EntityKind]

INDEX = "index"
"""The id of the page that lists the others."""


class Link(Struct, frozen=True):
    """Another page, and the memories that stand on both. In the index, all of that page's."""

    id: str
    name: str
    title: str
    kind: PageKind
    memory_ids: list[str]


class Moment(Struct, frozen=True):
    """A day (UTC) on which a memory began or ceased to hold, or on which its event took place."""

    on: date
    change: Literal["began", "happened", "ended"]
    memory_id: str
    text: str


class Entity(Struct, frozen=True):
    """Someone or something that memories name. `id` is also that of its page."""

    id: str
    title: str
    kind: EntityKind
    aliases: list[str]
    memory_ids: list[str]
    links: list[Link]
    timeline: list[Moment]


class Entities(Struct):
    """The most mentioned first. `complete` is false if the scope passes a limit of the views."""

    entities: list[Entity]
    complete: bool


class ViewPage(Struct, frozen=True):
    """What is known of an entity or a topic. `id` holds no text, and `name` is safe as a file name."""

    id: str
    name: str
    title: str
    kind: PageKind
    complete: bool
    """False if the scope passes a limit of the views."""
    links: list[Link]
    aliases: list[str] = []
    now: list[Memory] = []
    before: list[Memory] = []
    disputes: list[list[Memory]] = []
    """Each is a set of memories that conflict."""
    timeline: list[Moment] = []
    markdown: str = ""


class ViewPages(Struct):
    """The index, then each page in the index's order."""

    pages: list[ViewPage]


class ChatSession(Struct, frozen=True, omit_defaults=True):
    """One chat. Once the log has dropped a turn, it counts only if a memory cites it."""

    session_id: str
    started_at: datetime
    ended_at: datetime
    """When its last turn so far was said."""
    turns: int
    summary: str | None
    """Those of its windows, in order. Null where no model wrote one."""
    group: str = ""
    """Set for a group's chat."""


class ChatSessions(Struct):
    """The last spoken in first. Pass `next` as `cursor` until it is null."""

    sessions: list[ChatSession]
    next: str | None
