"""The records on Afterword's own topics. Each is JSON, and its `type` names its format version."""

from typing import Literal

import msgspec
from msgspec import Struct

from afterword import _turn_ids

Role = Literal["user", "assistant"]
Trigger = Literal["close", "flush", "idle", "size", "age", "edit"]
Kind = Literal["fact", "preference", "episode", "instruction"]
Origin = Literal["extracted", "user", "agent"]
Action = Literal["remember", "correct", "approve", "reject", "forget"]
Tags = tuple[tuple[str, str], ...]
"""Keys with their values. A key may come more than once."""

USER = "user"
"""The subject of a claim about a speaker who has no name."""


class Scope(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """Whose memories these are. Nothing is read or written across two scopes."""

    tenant_id: str
    user_id: str
    namespace: str = ""
    """An agent or project whose memories stand apart from the user's others. Empty for the default one."""

    def __post_init__(self) -> None:
        if not (self.tenant_id and self.user_id):
            raise ValueError("a scope needs both a tenant and a user")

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

    @property
    def counts(self) -> bool:
        """Whether it counts as a turn. A split one counts with its last part, and a copy never does."""
        return not (self.continues or ("/" in self.id and _turn_ids.is_copy(self.id)))


class Cuts(Struct, frozen=True, array_like=True, gc=False):
    """The part of a policy that decides where windows are cut."""

    idle_seconds: float
    window_tokens: int
    window_seconds: float
    abridged: bool
    """Whether turns are sized as a model's transcript shows them."""


class Said(Struct, tag="said.v1", omit_defaults=True, gc=False):
    scope: Scope
    session_id: str
    turn: Turn
    attempt: int = 0
    """How often it has come back from the dead letters."""
    cuts: Cuts | None = None
    """Set if its tenant's were changed at run time. Otherwise those of the settings file apply."""


class Boundary(Struct, tag="boundary.v1", gc=False):
    scope: Scope
    session_id: str
    id: str
    trigger: Literal["close", "flush"]


class Skipped(Struct, omit_defaults=True, gc=False):
    """A turn that intake left out, without its text."""

    scope: Scope
    session_id: str
    turn_id: str
    role: str
    said_us: int
    sent_us: int
    reason: str
    dead_letter_id: str = ""


class Amendment(Struct, tag="amendment.v1", frozen=True, omit_defaults=True):
    """An edit or a delete. It says which text no longer stands, and holds none."""

    scope: Scope
    session_id: str
    said_us: int
    """The latest of a turn's edits holds. A delete of a session covers what was said or sent up to this time."""
    sent_us: int
    turns: tuple[str, ...] = ()
    """The `Turn.id` of its turn as first sent, for each role that it may have. None for a whole session."""
    version: str = ""
    """Names the new text of an edit. Empty for a delete."""
    namespace: str | None = None
    """The only one that it covers. None covers them all."""
    is_reply: bool = False
    """Whether it is known to be about an assistant's turn, which no memory cites."""


class Tick(Struct, tag="tick.v1", omit_defaults=True):
    """Moves the clock of a quiet partition of `log`."""

    replayed_until_us: int | None = None
    """A replay has sent again all that was sent before this time. What was idle by then is sealed."""
    skipped: Skipped | None = None
    """Only a trace reads it."""
    deleted: Amendment | None = None
    """A turn's delete. If that was a reply, the user's answer to it is read again."""


class Window(Struct, tag="window.v1", omit_defaults=True):
    id: str
    scope: Scope
    session_id: str
    trigger: Trigger
    turns: list[Turn]
    boundary_id: str | None = None
    attempt: int = 0
    """How often it has come back from the dead letters."""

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


class Extraction(Struct, tag="extraction.v1", omit_defaults=True):
    """The outcome of one window. Every window gets one, whether or not it gave claims."""

    window_id: str
    window_offset: int
    scope: Scope
    claims: list[Claim]
    counts: dict[str, int]
    last_sent_us: int
    model: str = ""
    prompt_version: str = ""
    attempt: int = 0
    turn_ids: list[str] = []
    """The turns that these claims are the whole yield of. None, if the window was given up."""
    fingerprint: str = ""
    """A hash of their text and of how it was extracted. Equal ones make a second call needless."""
    reused: bool = False
    refusals: list[tuple[str, str]] = []
    """The `Turn.id` and the reason of each claim that a guard refused. Its words are never kept."""
    shared_call: dict[str, int] = {}
    """If the window shared a call: the counts of the whole call, and the number of its `windows`."""
    rereads: list[str] = []
    """The turns of its window that were read before. Their earlier claims go, whatever they gave this time."""
    first_us: int = 0
    """The earliest time at which one of `turn_ids` was said or sent."""
    moved_to: str = ""
    """Set on a copy, for the account into which the scope's user was merged. It lies on the account's partition."""


class Command(Struct, tag="command.v1", omit_defaults=True):
    id: str
    scope: Scope
    action: Action
    said_us: int
    sent_us: int
    zone_minutes: int = 0
    content: str = ""
    memory_id: str = ""
    origin: Literal["user", "agent"] = "user"
    name: str | None = None
    """The speaker whom a `remember` is about."""
    tags: Tags = ()
    from_user_id: str = ""
    """Set if it was sent under a former id of the scope's user."""


class Erasure(Struct, tag="erasure.v1", frozen=True, omit_defaults=True):
    """Nothing said or sent up to `until_us` is kept. With no user it covers the whole tenant."""

    tenant_id: str
    user_id: str | None
    until_us: int
    namespace: str | None = None
    """The only one that it covers, where the default one is empty. None covers them all."""

    def covers(self, scope: Scope) -> bool:
        whose = scope.tenant_id == self.tenant_id and self.user_id in (None, scope.user_id)
        return whose and self.namespace in (None, scope.namespace)


class NamespaceErasure(Erasure, tag="erasure.v2", frozen=True):
    """How an `Erasure` of one namespace is written, so that a reader that knows of none does not erase them all."""


AnyErasure = Erasure | NamespaceErasure


class Merge(Struct, tag="merge.v1", frozen=True):
    """`from_user_id` becomes a former id of `user_id`, in every namespace."""

    tenant_id: str
    user_id: str
    from_user_id: str
    sent_us: int

    @property
    def former(self) -> Scope:
        return Scope(self.tenant_id, self.from_user_id)


class DeadLetter(Struct, tag="dead-letter.v1", omit_defaults=True):
    """Something a stage could not handle, and where it came from."""

    id: str
    stage: str
    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    sent_us: int
    scope: Scope | None = None
    window: Window | None = None


class Retried(Struct, tag="retried.v1"):
    """The dead letters with this id, up to this offset of their topic, were sent again."""

    id: str
    offset: int
