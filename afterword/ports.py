"""What the stages need from an extractor and an embedder."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from afterword.policy import Policy
from afterword.records import Claim, Window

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


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Equal names mean interchangeable vectors."""

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One unit vector per text. Raises `Unavailable` while a remote endpoint is down."""
