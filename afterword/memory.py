"""A memory as it is stored (`Entry`) and as callers see it (`Memory`)."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from afterword.records import USER, Claim, Kind, Origin, Scope
from afterword.times import to_datetime

Status = Literal["current", "superseded", "disputed", "pending", "expired"]
StoredStatus = Literal["current", "superseded", "disputed", "pending", "removed"]
"""Expiry is read from the clock, so it is never stored. `removed` is a tombstone, with no text."""

Act = Literal["assert", "retract", "correct", "approve", "reject", "forget", "link", "decay", "note"]


class Mention(Struct, frozen=True, omit_defaults=True):
    """One dated act about a fact. Memories are a pure function of a scope's mentions.

    Every key is a hash, so a mention with no `claim` holds no text.
    """

    id: str
    act: Act
    said_us: int
    sent_us: int
    facts: tuple[str, ...]
    """Mentions that share one of these keys are about the same fact. The first is its own.

    An approval or a rejection holds the wordings that it settles instead.
    """
    claim: Claim | None = None
    """Only an assertion, a retraction or a correction has one, until it is removed."""
    origin: Origin = "extracted"
    slot: str = ""
    """Facts that share a slot cannot hold at the same time."""
    rivals: tuple[str, ...] = ()
    """Facts outside its slot that cannot hold beside this one."""
    doubts: tuple[str, ...] = ()
    """Facts that conflict with this one, where nothing says which is right."""
    wording: str = ""
    turn: str = ""
    quote: str = ""
    session: str = ""
    position: int = 0
    covers: tuple[str, ...] = ()
    """The turns and quotes that a forget or a correction reaches, however they are extracted."""
    spares: tuple[str, ...] = ()
    """Other facts that rest on what it covers, and stay."""
    since_us: int | None = None
    """How far back the removal of an expired memory reaches."""
    memory_id: str = ""
    """The id that a correction takes over."""
    held: bool = False
    model: str = ""
    prompt_version: str = ""
    basis: tuple["Mention", ...] = ()
    """The mentions that upkeep made this one from, without their text."""
    retires_us: int | None = None
    """When the episodes that a summary or a decay names stop being served."""
    asked: tuple[str, ...] = ()
    """On a note: the questions that upkeep need not ask again."""


class Source(Struct, frozen=True):
    session_id: str | None
    turn_id: str | None
    quote: str
    timestamp: datetime


class Memory(Struct, frozen=True):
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

    @property
    def claims(self) -> list[Claim]:
        return [mention.claim for mention in self.mentions if mention.claim]

    def status_at(self, now_us: int) -> Status:
        if self.status == "removed":
            raise ValueError("a tombstone is not a memory")
        lapsed = self.expires_us is not None and self.expires_us <= now_us
        return "expired" if lapsed and self.status != "superseded" else self.status

    def view(self, now_us: int) -> Memory:
        first = next(mention for mention in self.mentions if mention.claim)
        claims = self.claims
        evidence = [each for claim in claims for each in claim.cites or (claim.evidence,)]
        cited = {each.event_id: each for each in reversed(evidence)}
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
                Source(each.session_id, each.turn_id, each.quote, to_datetime(each.said_us))
                for each in reversed(cited.values())
            ],
            happened_on=claims[0].happened_on,
            model=first.model,
            prompt_version=first.prompt_version,
        )
