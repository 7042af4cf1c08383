"""Whose memories they are, what an extractor is given, and what it returns."""

from typing import Literal
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from afterword.text import normalise

Role = Literal["user", "assistant"]
Trigger = Literal["close", "flush", "idle", "size", "age", "edit"]
Kind = Literal["fact", "preference", "episode", "instruction"]
Recap = Literal["", "reply", "chat"]
"""`reply` is what the assistant gave, and `chat` is a summary of a chat. Both are episodes."""
Fate = Literal["erased", "deleted", "edited", "opted_out", "forgotten", "repeat", "delta"]
"""Why a turn's text is not read."""
Origin = Literal["extracted", "user", "agent"]
Dated = Literal["", "ahead", "guessed"]
"""Why a time is only that of arrival: the producer's clock was `ahead`, or a file gave none and it is `guessed`."""
Form = Literal["", "alone", "piece", "open"]
"""`alone` is the only message of a list, with no id or time. A `piece` may be a delta of a stream, and one that is
`open` ended in a space, so deltas may follow it."""
Tags = tuple[tuple[str, str], ...]
"""Keys with their values. A key may come more than once."""

USER = "user"
"""The subject of a claim about a speaker who has no name."""
GROUP = "\0group:"
"""Stands before a group's name in the `user_id` of its scope. No user's id holds a NUL."""


def signed(id: str, author: str) -> str:
    """In a group, the id of a turn or a command ends in its author. So no member can name another's."""
    return f"{id.partition('@')[0]}@{quote(author, safe='')}" if author else id


def author_of(id: str) -> str:
    """Empty outside a group, and for what its backend sent in no member's name."""
    return unquote(id.partition("/")[0].partition("@")[2]) if "@" in id else ""


class Scope(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """Whose memories these are. Nothing is read or written across two scopes."""

    tenant_id: str
    user_id: str
    namespace: str = ""
    """An agent or project whose memories stand apart from the user's others. Empty for the default one."""

    def __post_init__(self) -> None:
        if not (self.tenant_id and self.user_id):
            raise ValueError("a scope needs both a tenant and a user")

    @classmethod
    def of_group(cls, tenant_id: str, group: str, namespace: str = "") -> "Scope":
        """A group's memories are kept as those of a user are."""
        return cls(tenant_id, GROUP + group, namespace)

    @property
    def group(self) -> str:
        """Empty for a user's scope."""
        return self.user_id[len(GROUP) :] if self.user_id.startswith(GROUP) else ""

    @property
    def user(self) -> "Scope":
        """The user's default namespace, which also stands for the user as a whole."""
        return Scope(self.tenant_id, self.user_id) if self.namespace else self

    @property
    def key(self) -> bytes:
        """The record key that keeps all of a user's namespaces on one partition."""
        return msgspec.json.encode((self.tenant_id, self.user_id))

    @property
    def ids(self) -> tuple[str, ...]:
        """The arguments that make this scope, without the default namespace."""
        if self.namespace:
            return self.tenant_id, self.user_id, self.namespace
        return self.tenant_id, self.user_id

    @property
    def name(self) -> bytes:
        """`ids` as JSON. Unlike `key`, it tells a user's namespaces apart."""
        return msgspec.json.encode(self.ids)

    @property
    def salt(self) -> tuple[str, ...]:
        """The first parts of every hash within the scope. No id holds a NUL, so none passes for a namespace."""
        if self.namespace:
            return self.tenant_id, self.user_id, "\0" + self.namespace
        return self.tenant_id, self.user_id


class Turn(Struct, omit_defaults=True, gc=False):
    """What a user or the assistant said, already redacted."""

    id: str
    """Unique within its scope."""
    turn_id: str
    """The producer's name for it, shown in sources."""
    role: Role
    content: str
    said_us: int
    sent_us: int
    zone_minutes: int = 0
    name: str | None = None
    offset: int = -1
    """Its place in `log`, set by the windower."""
    continues: bool = False
    """True for each part of a split turn but the last."""
    tags: dict[str, str] | None = None
    dated: Dated = ""
    form: Form = ""
    answers: str | None = None
    """For a reply: the id of the user's turn before it, as that was first sent."""
    gone: Fate | None = None
    """Set if an earlier copy of it was taken back."""
    backfill: bool = False
    traceparent: str = ""
    """The producer's span, while spans are exported."""
    hears: list[str] | None = None
    """For a reply in a group: the members whose words it may repeat, as they spoke shortly before or it names them."""

    @property
    def author(self) -> str:
        """In a group, the user id under which it was sent."""
        return author_of(self.id)

    @property
    def counts(self) -> bool:
        """Whether it counts as a turn. A split one counts with its last part, and a copy never does."""
        return not (self.continues or "/c" in self.id or "/r" in self.id)


class Window(Struct, tag="window.v1", omit_defaults=True):
    id: str
    scope: Scope
    session_id: str
    trigger: Trigger
    turns: list[Turn]
    boundary_id: str | None = None
    attempt: int = 0
    """How often it has come back from the dead letters."""
    backfill: bool = False
    """Whether it goes behind live traffic. One live turn, or an edit, makes a window live."""

    @property
    def turn_count(self) -> int:
        """A split turn counts in the window that holds its last part."""
        return sum(turn.counts for turn in self.turns)

    def cite(self, position: int, quote: str) -> "Evidence":
        """The evidence for a claim that rests on these words of `turns[position]`."""
        turn = self.turns[position]
        return Evidence(
            turn.id,
            quote,
            turn.said_us,
            turn.sent_us,
            self.session_id,
            turn.turn_id,
            position,
            turn.zone_minutes,
            tags=tuple(sorted(turn.tags.items())) if turn.tags else (),
            dated=turn.dated,
        )


class Evidence(Struct, frozen=True, omit_defaults=True):
    """The words behind a claim. A fact stated outright has no session or turn."""

    event_id: str
    """`Turn.id` or `Command.id`."""
    quote: str
    said_us: int
    sent_us: int
    session_id: str | None = None
    turn_id: str | None = None
    position: int = 0
    """Orders what one session said at the same instant: the turn's index in its window."""
    zone_minutes: int = 0
    """The speaker's offset from UTC, so that a date can be shown as their own day."""
    tags: Tags = ()
    """Those of its turn or command."""
    user_id: str = ""
    """Set if it was said under a former id of the scope's user."""
    dated: Dated = ""
    exported_us: int = 0
    """Set on an imported quote that may be from an edit. It is of the text that stood at this time."""

    @property
    def author(self) -> str:
        """In a group, the user id under which it was sent."""
        return author_of(self.event_id)


class Drawn(Struct, frozen=True, array_like=True):
    """The window that a claim's wording may have drawn on. It holds none of its text."""

    turns: tuple[int, ...]
    """A mark for each."""
    said_us: int
    sent_us: int
    """The earliest time of each kind."""
    replies: tuple[tuple[int, int], ...] = ()
    """For each reply: the mark of the turn that it answers, and its own time."""
    speaker: str = ""
    authors: tuple[tuple[str, int, int], ...] = ()
    """In a group: each member who spoke or was answered, with their own earliest times."""


class Claim(Struct, frozen=True, omit_defaults=True):
    """One checked statement about a subject."""

    text: str
    evidence: Evidence
    kind: Kind = "fact"
    subject: str = USER
    attribute: str = ""
    """Lower snake case. Empty when unknown: the text alone then identifies the fact."""
    value: str = ""
    retracts: bool = False
    """Says that `attribute` no longer has `value`."""
    importance: float = 0.5
    happened_on: str | None = None
    """When an episode or a plan is: an ISO day, a month (`2026-03`), or two of these joined by `/`."""
    expires_us: int | None = None
    held: str | None = None
    """Why it needs approval before it is served, as a fixed word."""
    cites: tuple[Evidence, ...] = ()
    """For what upkeep wrote: the words behind the memories that it was made from."""
    adds: bool = False
    """Said as one more value ("I also work at..."), so it ends no other value of its attribute."""
    forgets: bool = False
    """A user's request, made in chat, to forget what `text` describes. It never becomes a memory."""
    exchange: str = ""
    """Set while the claim is doubtful: the words that the arbiter must see beside it. It is never stored."""
    plain: bool = False
    """Beside `exchange`: the words are not in doubt, only whether the tenant stores the topic."""
    recap: Recap = ""
    drew_on: Drawn | None = None
    """Set by the pipeline, if the claim says more than its own turn does."""
    fell_back: bool = False
    """Set by the pipeline, if a turn that it drew on has gone and only its quote is left."""
    profiled: Literal["", "declared", "outright"] = ""
    """Set by the pipeline, if its attribute is a field of the tenant's profile, or was given and not read."""
    keyed_as: str = ""
    """Set by the pipeline, if it is another id's than its evidence says, as when its author was merged."""
    points_to_us: int = 0
    """Set by the pipeline, on a request not to remember the speaker's last turn: when that was said."""

    @property
    def member(self) -> str:
        """In a group, whose memory it is."""
        return self.keyed_as or self.evidence.author

    @property
    def speaker(self) -> str:
        """Claims bear on each other only if this is the same. In a group, a name that two share does not make it so."""
        if member := self.member:
            return f"@{member}"
        return USER if self.subject == USER else normalise(self.subject)

    @property
    def authors(self) -> tuple[str, ...]:
        """In a group, whose words it gives. A recap gives those of all who took part."""
        own = (each.author for each in self.cites or (self.evidence,))
        others = (each[0] for each in self.drew_on.authors) if self.recap and self.drew_on else ()
        return tuple(filter(None, dict.fromkeys((*own, self.keyed_as, *others))))
