"""The records on Afterword's own topics. Each is JSON, and its `type` names its format version."""

from typing import Literal

from msgspec import Struct

from afterword.records import Claim, Scope, Tags, Turn, Window, author_of

Action = Literal["remember", "correct", "approve", "reject", "forget"]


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


class Skipped(Struct, tag="skipped.v1", omit_defaults=True, gc=False):
    """A turn that intake left out, without its text."""

    scope: Scope
    session_id: str
    turn_id: str
    role: str
    said_us: int
    sent_us: int
    reason: str
    dead_letter_id: str = ""
    version: str = ""
    """Set for an edit."""
    author: str = ""
    """In a group, the user id under which it was sent."""


class Amendment(Struct, tag="amendment.v1", frozen=True, omit_defaults=True):
    """An edit or a delete. It says which text no longer stands, and holds none."""

    scope: Scope
    session_id: str
    said_us: int
    """The latest of a turn's edits holds. A delete of a session covers what was said or sent up to this time."""
    sent_us: int
    turns: tuple[str, ...] = ()
    """The root of its turn, for each role that it may have. None for a whole session."""
    version: str = ""
    """Names the new text of an edit. Empty for a delete."""
    namespace: str | None = None
    """The only one that it covers. None covers them all."""
    arrived_us: int = 0
    """A delete of a session also covers all that was sent up to this time."""
    author: str = ""
    """In a group, the only member whose turns it covers. Empty for the backend's delete of a whole session."""


class Withheld(Struct, tag="withheld.v1", frozen=True):
    """Turns of which no later copy may be read."""

    scope: Scope
    session_id: str
    said_us: int
    sent_us: int
    turns: tuple[str, ...]
    reason: Literal["opted_out", "forgotten"]


class Hearing(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """How one text of a turn first came."""

    root: str
    version: str
    text: str
    """Its hash. Empty if that is not known, or the turn was erased."""
    said_us: int
    sent_us: int
    answers: str | None = None
    """As in `Turn`. None for a user's turn."""
    log: int = 0
    """The generation whose `log` it came in. The next two fields place it there."""
    logged_ms: int = 0
    offset: int = 0
    stem: str = ""
    """Its `stem_hash`, if deltas may follow it."""
    name: str = ""
    """For a member's first turn under a name in a group, its `name_hash`."""
    named: str = ""
    """For a reply in a group: the members whose names it holds, each as `signed` writes them."""

    @property
    def named_members(self) -> list[str]:
        return [author_of(f"@{each}") for each in self.named.split("@")[1:]]


class Hearings(Struct, tag="turn-hashes.v2"):
    scope: Scope
    session_id: str
    turns: list[Hearing]


class TurnHashes(Struct, tag="turn-hashes.v1", omit_defaults=True):
    """The first time of some turns, by a hash of their scope and root."""

    first_us: dict[str, int]
    namespace: str = ""
    by_user: list[str] = []
    """With a namespace: the same turns hashed without it."""


class Tick(Struct, tag="tick.v2", omit_defaults=True):
    """Moves the clock of a quiet partition of `log`."""

    replayed_until_us: int | None = None
    """A replay has sent again all that was sent before this time. What was idle by then is sealed."""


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
    review: bool = False
    """Set on one that is of no window. It has the arbiter judge what commands, imports and merges have stored."""
    forget: "Command | None" = None
    """Set on one that is of no window. It named no stored memory, which an extraction before this one may yet add."""
    backfill: bool = False
    """As its window's."""
    trigger: str = ""
    session_id: str = ""
    """Those of its window. The trigger of old chats is `backfill`."""
    traces: tuple[str, ...] = ()
    """The `tracing.chain` under which it was extracted."""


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
    attribute: str = ""
    value: str = ""
    """Both are set on a `remember` that states them outright."""

    @property
    def author(self) -> str:
        """In a group, the member who sent it. Empty for the backend, which may decide about any memory."""
        return author_of(self.id)


class Erasure(Struct, tag="erasure.v1", frozen=True, omit_defaults=True):
    """Nothing said up to `until_us`, or sent up to that or `arrived_us`, is kept. With no user it covers the tenant."""

    tenant_id: str
    user_id: str | None
    until_us: int
    namespace: str | None = None
    """The only one that it covers, where the default one is empty. None covers them all."""
    arrived_us: int = 0
    author: str = ""
    """If `user_id` is a group's: the only member whose words it covers."""

    @property
    def is_personal(self) -> bool:
        """Whether it is of a user, and so covers what they said in any group too."""
        return bool(self.user_id and not Scope(self.tenant_id, self.user_id).group)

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


LogItem = Said | Boundary | Tick | Skipped | Amendment | Merge
"""A record of the `log` topic."""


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
