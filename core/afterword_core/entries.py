"""A memory as it is stored: an `Entry`, and the mentions that it is computed from."""

from typing import Literal

from msgspec import Struct

from afterword.memory import Memory, Source, Status
from afterword.records import USER, Claim, Evidence, Kind, Origin, Recap, Scope, Tags
from afterword.times import to_datetime

StoredStatus = Literal["current", "superseded", "disputed", "pending", "removed"]
"""Expiry is read from the clock, so it is never stored. `removed` is a tombstone, with no text."""

Act = Literal["assert", "retract", "correct", "approve", "reject", "forget", "link", "decay", "note"]


class Mention(Struct, frozen=True, omit_defaults=True):
    """One dated act about a fact. A user's memories are computed from these, as `afterword_core.rules` explains.

    There are nine acts, and each uses only some of the fields after `facts`.

    Three acts say something, and carry a `claim`. They also fill `wording`, `turn`, `quote`, `session` and
    `position`, and may fill `slot`, `rivals`, `doubts`, `held`, `model` and `prompt_version`.

    - `assert`: the fact holds. If upkeep wrote it, it has a `basis`, and a summary has `retires_us`.
    - `retract`: the fact no longer holds. If it `stands`, it is also a memory of its own.
    - `correct`: this text replaces a memory's. It adds `memory_id`, `covers` and `spares`.

    Three are decisions about a memory. The last two use `covers`, `spares`, `trims`, `names` and `since_us`.

    - `approve`: claims with this wording, which were held for approval, may be served.
    - `reject`: those claims lose their text.
    - `forget`: whatever was said about these facts until now loses its text.

    Three are written by background upkeep.

    - `link`: two stored facts are the same (`facts`), exclusive (`rivals`) or in conflict (`doubts`).
    - `decay`: the episode in `basis` expires at `retires_us`.
    - `note`: the questions in `asked` were put to the model, and need not be paid for again.

    Every key is a hash, so a mention with no `claim` holds no text.
    """

    id: str
    """Made from the turn or the command behind it, so that doing the same work twice gives the same mention."""
    act: Act
    said_us: int
    """When it was said. This time decides which of two statements is newer."""
    sent_us: int
    """When it reached Afterword. An erasure removes what was either said or sent before it."""
    facts: tuple[str, ...]
    """Mentions that share one of these keys are about the same fact. The first key is this mention's own.

    An approval or a rejection holds the keys of the wordings that it settles instead.
    """
    claim: Claim | None = None
    """The text and its evidence. A forget or a rejection sets it to None."""
    origin: Origin = "extracted"
    slot: str = ""
    """A key for something that has one value at a time, such as a home. Facts that share it exclude each other."""
    rivals: tuple[str, ...] = ()
    """Further facts that cannot hold beside this one. The newer one ends the older."""
    doubts: tuple[str, ...] = ()
    """Facts that conflict with this one, where nothing says which is right. Both are served as disputed."""
    wording: str = ""
    """The key of the claim's text. An approval applies to one wording, not to every way of saying the fact."""
    turn: str = ""
    """The key of the turn or command that it came from."""
    quote: str = ""
    """The key of the user's quoted words. It is empty if they are too few to identify a statement."""
    session: str = ""
    position: int = 0
    """With the `session` key, this orders the mentions that have the same time."""
    covers: tuple[str, ...] = ()
    """The turn and quote keys of the memory that is removed or corrected.

    They let the decision apply even when a replay extracts the same words as a different claim.
    """
    spares: tuple[str, ...] = ()
    """What must stay: other facts from the covered turns, or those that the arbiter kept from a retraction."""
    since_us: int | None = None
    """Set when an expired memory is cleared away: what was said about the fact before this time stays."""
    memory_id: str = ""
    """The id of the corrected memory, which the new text takes over."""
    held: bool = False
    """Whether the claim needs approval before it is served."""
    model: str = ""
    prompt_version: str = ""
    basis: tuple["Mention", ...] = ()
    """The mentions that upkeep made this one from, without their text."""
    retires_us: int | None = None
    """When the episodes in `basis` stop being served."""
    asked: tuple[str, ...] = ()
    """Hashes of the questions that upkeep need not ask again."""
    keys_version: int = 1
    """How `facts` were made. The fields below are set from version 2 on."""
    kin: str = ""
    """The key of its subject, attribute and stemmed value. Claims that share it are compared, not merged."""
    adds: bool = False
    """Whether it holds beside the other values in its slot."""
    taste: bool = False
    """Whether its slot is shared by liking and disliking one thing, so that only the opposite ends it."""
    stands: bool = False
    """Whether a retraction matters enough to be served until the fact holds again."""
    trims: tuple[str, ...] = ()
    """The ids or turn keys of the mentions that stay, and whose quotes hold words that this one removes."""
    merged_from: tuple[str, ...] = ()
    """The former user ids that it came through, from the one under which it was said."""
    names: tuple[str, ...] = ()
    """The keys of the values that it removes, each after its count of words. A merge finds more `trims` by them."""


class Entry(Struct, tag="memory.v1", frozen=True, omit_defaults=True):
    """A record of the `memories` topic, and the payload of a Qdrant point."""

    id: str
    """A UUID that no other scope can produce."""
    scope: Scope
    status: StoredStatus
    version: int = 0
    """Rises with each change. A store ignores a write whose version is not above the one it holds."""
    text: str = ""
    kind: Kind = "fact"
    origin: Origin = "extracted"
    subject: str = USER
    attribute: str = ""
    value: str = ""
    importance: float = 0.0
    valid_from_us: int = 0
    valid_to_us: int | None = None
    expires_us: int | None = None
    superseded_by: str | None = None
    moved_to: str | None = None
    """On a tombstone: the memory that took over its sources."""
    mentions: tuple[Mention, ...] = ()
    """In order of event time."""
    keys: tuple[str, ...] = ()
    """What `Store.find` finds it by."""
    recap: Recap = ""
    times: int = 1
    """How often a repeated event happened."""

    @property
    def claims(self) -> list[Claim]:
        return [mention.claim for mention in self.mentions if mention.claim]

    @property
    def evidence(self) -> list[Evidence]:
        """Oldest first."""
        return [each for claim in self.claims for each in claim.cites or (claim.evidence,)]

    @property
    def tags(self) -> Tags:
        """Those of all its sources, the newest last."""
        return tuple(tag for each in self.evidence for tag in each.tags)

    def status_at(self, now_us: int) -> Status:
        if self.status == "removed":
            raise ValueError("a tombstone is not a memory")
        lapsed = self.expires_us is not None and self.expires_us <= now_us
        return "expired" if lapsed and self.status != "superseded" else self.status

    def view(self, now_us: int) -> Memory:
        first = next(mention for mention in self.mentions if mention.claim)
        evidence = self.evidence
        cited = {(each.event_id, each.said_us): each for each in reversed(evidence)}
        return Memory(
            id=self.id,
            tenant_id=self.scope.tenant_id,
            user_id=self.scope.user_id,
            text=self.text,
            kind=self.kind,
            status=self.status_at(now_us),
            origin=self.origin,
            subject=self.subject,
            attribute=self.attribute,
            value=self.value,
            importance=self.importance,
            valid_from=to_datetime(self.valid_from_us),
            valid_to=None if self.valid_to_us is None else to_datetime(self.valid_to_us),
            expires_at=None if self.expires_us is None else to_datetime(self.expires_us),
            superseded_by=self.superseded_by,
            sources=[
                Source(
                    each.session_id,
                    each.turn_id,
                    each.quote,
                    to_datetime(each.said_us),
                    dict(each.tags),
                    each.zone_minutes,
                )
                for each in reversed(cited.values())
            ],
            happened_on=self.claims[0].happened_on,
            model=first.model,
            prompt_version=first.prompt_version,
            namespace=self.scope.namespace,
            recap=self.recap,
            times=self.times,
            tags={key: value for each in evidence for key, value in each.tags},
        )
