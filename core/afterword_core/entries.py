"""A memory as it is stored: an `Entry`, and the mentions that it is computed from."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, TypeVar, TypeVarTuple

from msgspec import Struct

from afterword.memory import Memory, Source, Status
from afterword.records import USER, Claim, Dated, Drawn, Evidence, Kind, Origin, Recap, Scope, Tags
from afterword.text import normalise
from afterword.times import to_datetime
from afterword_core.turns import TurnId

StoredStatus = Literal["current", "superseded", "disputed", "pending", "removed"]
"""Expiry is read from the clock, so it is never stored. `removed` is a tombstone, which is never served."""

Tie = Literal["same", "replaces", "conflicts", "both", "ends", "spares"]
_T = TypeVar("_T")
_Given = TypeVarTuple("_Given")


class _Movable(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="act"):
    merged_from: tuple[str, ...] = ()
    """The former user ids that it came through, from the one under which it was said."""
    authors: tuple[str, ...] = ()
    """In a group, whose words it gives or takes back. It is erased with the first."""

    def bears_on(self, other: "_Movable") -> bool:
        """What a member decides reaches no other member's words."""
        return not (self.authors and set(self.authors).isdisjoint(other.authors))


class Act(_Movable, frozen=True):
    """One dated act about a fact. A user's memories are computed from these, as `afterword_core.rules` explains.

    Every key is a hash, so the only text is in the `claim` of a statement.
    """

    id: str
    """Made from the turn or the command behind it, so that doing the same work twice gives the same act."""
    said_us: int
    """When it was said. This time decides which of two statements is newer."""
    sent_us: int
    """When it reached Afterword. An erasure removes what was either said or sent before it."""


class _Statement(Act, frozen=True):
    facts: tuple[str, ...]
    """Statements that share one of these keys are about the same fact. The first key is this one's own."""
    claim: Claim | None = None
    """The text and its evidence. A forget or a rejection sets it to None."""
    origin: Origin = "extracted"
    kin: str = ""
    """The key of its subject, attribute and stemmed value. Claims that share it are compared, not merged."""
    slot: str = ""
    """A key for something that has one value at a time, such as a home. Facts that share it exclude each other."""
    adds: bool = False
    """Whether it holds beside the other values in its slot."""
    taste: bool = False
    """Whether its slot is shared by liking and disliking one thing, so that only the opposite ends it."""
    wording: str = ""
    """The key of the claim's text. An approval applies to one wording, not to every way of saying the fact."""
    held: bool = False
    """Whether the claim needs approval before it is served."""
    unjudged: bool = False
    """Whether it was stored by the rules alone, and the arbiter has yet to see it."""
    timed: bool = False
    """Whether its expiry is the tenant's `lifetime_days`, and no date of its own."""
    turn: str = ""
    """The key of the turn or command that it came from."""
    quote: str = ""
    """The key of the user's quoted words. It is empty if they are too few to identify a statement."""
    session: str = ""
    position: int = 0
    """With the `session` key, this orders the statements that have the same time."""
    dated: Dated = ""
    """As in its evidence, which a forget removes."""
    model: str = ""
    prompt_version: str = ""
    untraceable: bool = False
    """Whether a release forgot it, and kept too little to find it by its words. No recap of its chat is kept."""
    promoted_us: int = 0
    """If a tenant's promotion brought it, the time of that."""


class Assertion(_Statement, frozen=True, tag="assert"):
    """The fact holds."""


class Retraction(_Statement, frozen=True, tag="retract"):
    """The fact no longer holds."""

    stands: bool = False
    """Whether it is a memory of its own, served until the fact holds again."""
    ends: tuple[str, ...] = ()
    """The facts that it ends, kept once it has no words to find them by."""


class Correction(_Statement, frozen=True, tag="correct"):
    """This text takes the place, and the id, of a memory that was wrong."""

    memory_id: str = ""
    replaces: tuple[str, ...] = ()
    """The facts that it ends. If one is said again later, it holds beside this."""
    covers: tuple[str, ...] = ()
    spares: tuple[str, ...] = ()
    """Both as in a `Forget`."""


class Derived(_Statement, frozen=True, tag="derive"):
    """A summary of episodes or a proposed instruction, written by upkeep."""

    basis: tuple["Statement", ...] = ()
    """The statements that it was made from, without their text."""
    retires_us: int | None = None
    """For a summary: when its episodes stop being served."""
    drew_on: tuple[Drawn | None, ...] = ()
    """For each source that its claim cites, the other turns from which that took words."""


Statement = Assertion | Retraction | Correction | Derived


class _Wordless(Act, frozen=True, kw_only=True):
    claim: ClassVar[None] = None
    turn: str = ""
    """The key of the turn that led to it, if one did."""


class Approval(_Wordless, frozen=True, tag="approve"):
    """Pending memories with this wording may be served."""

    wording: str


class _Removal(_Wordless, frozen=True):
    facts: tuple[str, ...] = ()
    """The keys of the facts, or of the held wordings, that lose their text."""
    covers: tuple[str, ...] = ()
    """Their turn and quote keys, so that it applies even when a replay makes other claims of the same words."""
    spares: tuple[str, ...] = ()
    """The ids and fact keys of what must stay, though it would be covered."""
    trims: tuple[str, ...] = ()
    """The ids or turn keys of the statements that stay, and whose quotes hold words that this removes."""
    names: tuple[str, ...] = ()
    """The keys of the values that it removes, each after its count of words. They find them in quotes and recaps."""
    since_us: int | None = None
    """Set when an expired memory is cleared away: what was said about the fact before this time stays."""


class Rejection(_Removal, frozen=True, tag="reject"):
    """Held claims with these wordings lose their text."""


class Forget(_Removal, frozen=True, tag="forget"):
    """Whatever was said about these facts until now loses its text."""

    kins: tuple[str, ...] = ()
    """Kin and slot keys. Statements that have one go too, unless they are spared."""
    phrases: tuple[str, ...] = ()
    """For each forgotten text, the keys of its words. They find the fact in other memories."""
    subject: str = ""
    sessions: tuple[str, ...] = ()
    """The keys of whom it was about, and of the chats in which it was said."""
    untouched: tuple[str, ...] = ()
    """The ids of statements that stay, whatever their words."""
    points_to_us: int = 0
    """As on the claim that asked for it."""


class Hold(_Wordless, frozen=True, tag="hold"):
    """The memories of these facts are pending until someone approves or rejects them.

    A request to forget that could not be resolved holds its likely targets.
    """

    facts: tuple[str, ...]
    reason: str


class Link(_Wordless, frozen=True, tag="link"):
    """A verdict on two facts. It outranks what their slot would say.

    They are the `same`, one `replaces` the other by event time, each `conflicts` with the other, or `both` hold.
    A verdict on a retraction says that it `ends` or `spares` the other fact.
    """

    relation: Tie
    fact: str
    other: str
    statement: str = ""
    """The id of the statement that was judged. The link is stored with it, and goes when it goes. Upkeep's has none."""
    wrong: bool = False
    """Whether the statement says that the other fact was never true."""
    judged: bool = True
    """False for a guess of the rules, which a model's verdict on the same pair outranks."""
    keeps: tuple[int, int, str] | None = None
    """Where the replaced text has words that still hold, and a hash of that text."""


class Decay(_Wordless, frozen=True, tag="decay"):
    """The episode in `basis` expires at `retires_us`."""

    basis: tuple[Statement, ...]
    retires_us: int


class Note(_Wordless, frozen=True, tag="note"):
    """Hashes of questions that were put to a model, and need not be paid for again."""

    asked: tuple[str, ...]
    about: str = ""
    """For a note on an edited or reread turn, the key by which it is found."""
    promoted_us: int = 0
    """Set if it says that a tenant's promotion found nothing in its turn."""


Removal = Forget | Rejection
Mark = Approval | Removal | Hold
"""A decision about a memory."""
Mention = Statement | Mark | Link | Decay | Note


class Entry(Struct, tag="memory.v2", frozen=True, omit_defaults=True, dict=True):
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
    """On a tombstone: the memory that took over its sources, or whose uncited repeats it holds."""
    mentions: tuple[Mention, ...] = ()
    """Its statements in order of event time, and then their links. Any other act has a tombstone to itself."""
    keys: tuple[str, ...] = ()
    """What `Store.find` finds it by."""
    recap: Recap = ""
    times: int = 1
    """How often a repeated event happened."""
    corrected: bool = False
    """Whether it ended because the user said that it was wrong. It is then not history."""
    timed: bool = False
    """Whether it expires by the tenant's `lifetime_days`. It is then not history either."""
    hold: str = ""
    """The reason of the `Hold` that makes it pending, if one does."""
    only_for: str = ""
    """In a group, the member whose instruction it is, until it is approved for all."""

    @property
    def speaker(self) -> str:
        """As in a `Claim`."""
        if self.scope.group:
            return self.claims[0].speaker
        return USER if self.subject == USER else normalise(self.subject)

    @property
    def authors(self) -> list[str]:
        """In a group, whose words it gives."""
        if not self.recap:
            return list(filter(None, [self.claims[0].member]))
        return list(dict.fromkeys(author for claim in self.claims for author in claim.authors))

    @property
    def user_id(self) -> str:
        """In a group, who said it. Nobody said a recap."""
        if not self.scope.group:
            return self.scope.user_id
        return "" if self.recap else self.claims[0].member

    @property
    def statements(self) -> list[Statement]:
        return statements_in(self.mentions)

    @property
    def first(self) -> Statement:
        if self.mentions and isinstance(first := self.mentions[0], Statement):
            return first  # Nearly always, and it is asked for each pair of memories that are compared.
        return next(each for each in self.mentions if isinstance(each, Statement))

    @property
    def last(self) -> Statement:
        return next(each for each in reversed(self.mentions) if isinstance(each, Statement))

    @property
    def links(self) -> list[Link]:
        return [each for each in self.mentions if isinstance(each, Link)]

    @property
    def held_for(self) -> str | None:
        """Why it is pending, as a fixed word."""
        return (self.hold or self.claims[0].held) if self.status == "pending" else None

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

    def worked_out(self, work: Callable[["Entry", *_Given], _T], *given: *_Given) -> _T:
        """What `work` gives for it. A reader shows an entry many times, so that is kept with it, and goes with it."""
        kept: dict[Any, _T] = self.__dict__
        if (key := (work, *given)) not in kept:
            kept[key] = work(self, *given)
        return kept[key]

    def view(self, now_us: int) -> Memory:
        return self.worked_out(Entry.view_as, self.status_at(now_us))

    def view_as(self, status: Status) -> Memory:
        first, claim = next((each, each.claim) for each in self.mentions if each.claim)
        evidence, group = self.evidence, self.scope.group
        cited = {(each.event_id, each.said_us): each for each in reversed(evidence)}
        return Memory(
            id=self.id,
            tenant_id=self.scope.tenant_id,
            user_id=self.user_id,
            text=self.text,
            kind=self.kind,
            status=status,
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
                    "imported" if each.exported_us else TurnId.of(each.event_id).version,
                )
                for each in reversed(cited.values())
            ],
            happened_on=claim.happened_on,
            model=first.model,
            prompt_version=first.prompt_version,
            namespace=self.scope.namespace,
            recap=self.recap,
            times=self.times,
            group=group,
            members=self.authors if group else [],
            only_for=self.only_for,
            tags={key: value for each in evidence for key, value in each.tags},
        )


def statements_in(mentions: Iterable[Mention]) -> list[Statement]:
    return [each for each in mentions if isinstance(each, Statement)]


def mentions_in(entries: Iterable[Entry]) -> list[Mention]:
    return [mention for entry in entries for mention in entry.mentions]


def basis_of(mention: Mention) -> tuple[Statement, ...]:
    """What upkeep made it from."""
    return mention.basis if isinstance(mention, Derived | Decay) else ()
