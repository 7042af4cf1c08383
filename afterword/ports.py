"""What the stages need from models and stores."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from afterword.memory import Entry
from afterword.policy import Policy
from afterword.records import Claim, Scope, Window

Consent = Callable[[], Awaitable[None]]
"""Awaited right before each call that carries users' text. Raises `Withdrawn` if that text was erased."""


@dataclass
class Findings:
    claims: list[Claim] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """`model_calls`, `tokens:prompt`, `tokens:completion`, `nanodollars` and `refused:<reason>`."""
    model: str = ""
    prompt_version: str = ""
    skipped: str | None = None
    """Why the window was not read at all, as a fixed word."""
    fingerprint: str | None = None
    """Set when they come from another generation: that of the extraction there."""
    refusals: list[tuple[str, str]] = field(default_factory=list)
    """Set by the guards: the `Turn.id` and the reason of each claim that they refused."""


class Extractor(Protocol):
    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        """Return the claims of a window. The stage then applies the guards and the policy to them.

        Waits through rate limits and outages. Raises `Rejected` when this window cannot be
        extracted, so a failure never looks like an empty result.
        """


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


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Equal names mean interchangeable vectors."""

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One unit vector per text. Raises `Unavailable` while a remote endpoint is down."""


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
