"""What the consolidator needs from the arbiter and from a store."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from afterword.policy import Policy
from afterword.ports import Consent
from afterword.records import Claim, Scope
from afterword_core.entries import Entry

Relation = Literal["same", "replaces", "corrects", "conflicts", "both"]
"""`replaces` says only that both cannot hold at once: event time decides which stays. `corrects` adds that the
older was never true. `both` says that they are two facts. For a request to forget, `same` names what to forget."""

Check = Literal["yes", "no", "style", "fact", "order", "topic"]
"""About one claim: whether the user said it; whether it only shapes answers, instructs nothing, or would make an
assistant act; and whether the tenant never stores its topic."""


class Case(NamedTuple):
    """A new claim beside the memories that it may concern."""

    claim: Claim
    candidates: Sequence[Entry]
    at_stake: Sequence[int] = ()
    """The positions of the candidates that the rules will end, or merge it with, unless a verdict says otherwise."""
    asks_kind: bool = False
    """Whether it is held until a model says what it is."""

    @property
    def is_open(self) -> bool:
        """Whether there is anything to ask."""
        return bool(self.candidates or self.claim.exchange or self.asks_kind)


class Verdict(NamedTuple):
    case: int
    candidate: int
    relation: Relation
    keeps: str = ""
    """Words of a replaced text that still hold."""


@dataclass
class Ruling:
    verdicts: list[Verdict] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    checks: dict[int, set[Check]] = field(default_factory=dict)
    """By case."""
    failed: bool = False
    """Whether the model gave no usable reply."""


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

    async def marked(self, partition: int) -> int:
        """The offset of `memories` below which every record is durable in the store."""

    async def scopes(
        self,
        tenant_id: str | None = None,
        expired_before_us: int | None = None,
        user_id: str | None = None,
        keys: Collection[str] = (),
    ) -> list[Scope]:
        """Names alone: scopes with entries, with memories that expired before a time, or with one of these keys."""
