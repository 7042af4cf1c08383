"""What the consolidator needs from the arbiter and from a store."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from afterword.policy import Policy
from afterword.ports import Consent
from afterword.records import Claim, Scope
from afterword_core.entries import Entry

Relation = Literal["same", "replaces", "conflicts", "both"]


class Case(NamedTuple):
    """A new claim beside the memories it may concern. A doubtful one may have none."""

    claim: Claim
    candidates: Sequence[Entry]
    at_stake: Sequence[int] = ()
    """The positions of the candidates that the rules will end, or merge it with, unless a verdict says otherwise."""


class Verdict(NamedTuple):
    case: int
    candidate: int
    relation: Relation
    """`replaces` says only that both cannot hold at once; event time decides which one stays.

    `both` says that they are two facts and both hold. For a request to forget, `same` names what to forget.
    """


@dataclass
class Ruling:
    verdicts: list[Verdict] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    checks: dict[int, str] = field(default_factory=dict)
    """By case: `yes` or `no` to whether the user said it, or `topic` if the tenant never stores it."""


class Arbiter(Protocol):
    def serves(self, policy: Policy) -> bool:
        """Whether a model is set for this tenant."""

    async def judge(self, cases: Sequence[Case], policy: Policy, consent: Consent) -> Ruling:
        """Make one small call. Pairs left out are left to the rules. Waits and raises as `extract` does."""


class Neighbour(NamedTuple):
    entry: Entry
    cosine: float


class Store(Protocol):
    """One generation's memories. Every method raises `Unavailable` while the store is down."""

    async def get(self, scope: Scope, ids: Collection[str]) -> list[Entry]:
        """Tombstones included. An id that is unknown, malformed or another scope's is left out."""

    async def find(self, scope: Scope, keys: Collection[str]) -> list[Entry]:
        """Every entry, tombstones included, that has one of `keys`."""

    async def entries(self, scope: Scope) -> list[Entry]:
        """Every entry of the scope, tombstones included."""

    async def similar(
        self, scope: Scope, drafts: Sequence[Entry], limit: int, among: Sequence[Entry] = ()
    ) -> list[list[Neighbour]]:
        """For each draft, the nearest current or disputed entries, best first.

        `among` holds entries not yet written. They compete too, and hide stored ones with their ids.
        """

    async def write(self, entries: Sequence[Entry]) -> None:
        """Write each entry under its own scope, unless the store holds that version or a later one.

        On return they can be read, but may not be durable.
        """

    async def mark(self, partition: int, offset: int) -> None:
        """Make earlier writes durable, then note that `memories` is applied below `offset`.

        A mark never moves back.
        """

    async def marked(self, partition: int) -> int:
        """The last mark, or 0."""

    async def scopes(
        self, tenant_id: str | None = None, expired_before_us: int | None = None, user_id: str | None = None
    ) -> list[Scope]:
        """Names alone, for upkeep: scopes with entries, or with memories that expired before a time."""
