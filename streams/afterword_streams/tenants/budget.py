"""The rules of a daily budget. There is no I/O here."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from afterword.policy import Policies, Policy
from afterword_extractors.llm.usage import NANO

BACKFILL_SHARE = 0.5
"""Backfill stops once so much of a day's budget is spent, so that it cannot make live turns wait."""


class Amount(NamedTuple):
    tokens: int
    nanodollars: int


def has_budget(policy: Policy) -> bool:
    return policy.daily_tokens is not None or policy.daily_dollars is not None


def against_budget(policy: Policy, spent: Amount) -> dict[str, tuple[float, float]]:
    """What is spent and what is allowed, for each unit in which the policy has a budget."""
    pairs = {
        "tokens": (spent.tokens, policy.daily_tokens),
        "dollars": (spent.nanodollars / NANO, policy.daily_dollars),
    }
    return {unit: (amount, limit) for unit, (amount, limit) in pairs.items() if limit is not None}


def share_spent(policy: Policy, spent: Amount) -> float:
    """Of the budget that is nearest its end. From 1 on, it is exhausted."""
    pairs = against_budget(policy, spent).values()
    return max((amount / limit if limit else 1 for amount, limit in pairs), default=0)


def is_stopped(policy: Policy, spent: Amount, share: float = 1) -> bool:
    """The built-in extractor costs nothing, so no budget stops it."""
    return bool(policy.model or policy.extractor) and share_spent(policy, spent) >= share


class WithFallback(Policies, frozen=True):
    """Gives a tenant that has chosen so a policy with no model and no plug-in, while its budget is spent."""

    spent: Callable[[str], Amount] = lambda _: Amount(0, 0)

    def of(self, tenant_id: str) -> Policy:
        policy = self.tenants.get(tenant_id, self.default)
        if policy.over_budget == "builtin" and is_stopped(policy, self.spent(tenant_id)):
            return replace(policy, model=None, arbiter_model=None, extractor=None, endpoint=None)
        return policy
