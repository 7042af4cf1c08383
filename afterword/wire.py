"""What the HTTP API answers. The server encodes these types, the client decodes them, and `--json` prints them."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from afterword.memory import Memory, ScoredMemory

AuditAction = Literal[
    "correct",
    "approve",
    "reject",
    "forget",
    "export",
    "import",
    "trace",
    "erase",
    "merge",
    "create_key",
    "revoke_key",
    "set_tenant",
    "pause_tenant",
    "resume_tenant",
    "reset_tenant",
]


class Page(Struct):
    """One page of memories. Pass `next` as `cursor` until it is null."""

    memories: list[Memory]
    next: str | None


class Matches(Struct):
    """Memories that answer a query, best first."""

    memories: list[ScoredMemory]
    next: None = None


class Inspection(Memory, frozen=True):
    """A memory, with why it is held and the versions before and after it, oldest first."""

    held_for: str | None
    history: list[Memory]
    conflicts: list[Memory] = field(default_factory=list)
    """For a disputed memory: some of those that it conflicts with."""


class ForgetPreview(Struct):
    """What forgetting a memory, or rejecting a pending one, would do now. Each list is oldest first."""

    gone: list[Memory]
    """Every memory that would go, as it is now."""
    trimmed: list[Memory]
    """The memories that would stay and lose words from a quote, as they would be."""
    elsewhere: list[Memory] = []
    """Memories that say the same in the user's other namespaces, if the caller reaches those. They would stay."""


class ReviewPage(Struct):
    """Memories that wait for approval. A page may be empty and still have a `next`."""

    memories: list[Inspection]
    next: str | None


class Export(Struct, tag="export.v1"):
    """Every memory of a user, in every status, oldest first."""

    tenant_id: str
    user_id: str
    exported_at: datetime
    memories: list[Memory]
    namespace: str | None = None
    """The only one that was exported, where the default one is empty. Null means all of them."""
    taken_back: list[dict[str, Any]] = []
    """For an import: the hashes by which it keeps out what was forgotten, deleted or erased. Their form may change."""
    group: str | None = None
    """Set if only this group was exported. With an empty `user_id`, it is the whole of it."""


class Namespaces(Struct):
    """Those in which a user has memories, in order of name. The default one is empty."""

    namespaces: list[str]


class Groups(Struct):
    """In order of name."""

    groups: list[str]


class Outcome(Struct):
    """A command is in the log, and will be applied. `applied` says that it has been."""

    applied: bool
    memories: list[Memory]
    """What it added or changed, once applied."""
    refused: list[str]
    """Why parts of a `remember` were left out."""


class Merged(Struct):
    """A merge is in the log. `applied` says that the stored memories have moved."""

    tenant_id: str
    user_id: str
    """The account. It is not the one that was asked for if that was itself merged."""
    from_user_id: str
    applied: bool


class User(Struct):
    user_id: str
    former_user_ids: list[str]


class UserPage(Struct):
    """In order of id. Pass `next` as `cursor` until it is null."""

    users: list[User]
    next: str | None


class BadEvent(Struct):
    index: int
    reason: str
    detail: str


class Published(Struct):
    """Accepted events are in the log. `applied` says that they are in the store or in an open window."""

    accepted: int
    rejected: list[BadEvent]
    applied: bool


class Remnant(Struct):
    """A place that may still hold erased text. `until` is null where Afterword cannot know."""

    place: str
    until: datetime | None
    note: str


class Receipt(Struct, tag="receipt.v1"):
    """What an erasure did. Until it is `complete`, places that it has yet to reach are in `remains`."""

    tenant_id: str
    user_id: str | None
    erased_at: datetime
    complete: bool
    memories: int | None
    """How many there were, or null if they could not be counted in time."""
    gone: list[str]
    remains: list[Remnant]
    namespace: str | None = None
    """The only one that was erased, where the default one is empty. Null means all of them."""
    former_user_ids: list[str] = []
    """The ids that were merged into the user, which it covers too."""
    group: str | None = None
    """Set if it covers only this group. With no `user_id`, it covers the whole of it."""
    groups: list[str] | None = []
    """Those whose memories held the user's words, or null if they could not be found in time."""


class AuditEntry(Struct, tag="audit.v1", frozen=True):
    """Who asked for what, and when. It holds no text."""

    id: str
    at: datetime
    actor: str
    action: AuditAction
    tenant_id: str
    user_id: str | None = None
    target: str | None = None
    """The id of a memory, a key or a merged user, or the names of the fields that were changed in a policy."""
    namespace: str | None = None
    """The only one that it concerns, where the default one is empty."""
    group: str | None = None


class AuditPage(Struct):
    """Newest first. A page may be empty and still have a `next`."""

    entries: list[AuditEntry]
    next: str | None


class Token(Struct):
    """A bearer token for one user."""

    token: str
    tenant_id: str
    user_id: str
    expires_at: datetime
    namespace: str | None = None
    """The only one that it reaches, where the default one is empty."""
    actor: str = ""
    """How the audit log names its holder."""
    groups: list[str] = []
    """The only ones that it reaches."""


class Caller(Struct, frozen=True):
    """Whom a request speaks for. A null tenant or user means any."""

    actor: str
    tenant_id: str | None = None
    user_id: str | None = None
    may_approve: bool = True
    namespace: str | None = None
    """The only one that it reaches, where the default one is empty."""
    operator: bool = False
    """Whether it may change tenants' policies."""
    groups: tuple[str, ...] | None = None
    """The only ones that it reaches. Null means any."""


class Problem(Struct):
    """`reason` is a fixed word for programs, and `detail` a line for people. Neither quotes the request."""

    reason: str
    detail: str
