"""What the API says of a tenant: its policy, and what it has spent today."""

from datetime import date, datetime
from typing import Any

from msgspec import Struct, convert, to_builtins

from afterword.policy import OverBudget, Policy


class Spend(Struct):
    """What a tenant's model calls have cost on this UTC day, over all workers. A null budget is no limit."""

    tenant_id: str
    day: date
    resets_at: datetime
    tokens: int
    dollars: float
    daily_tokens: int | None
    daily_dollars: float | None
    over_budget: OverBudget
    exhausted: bool
    paused: bool = False
    unpriced_models: list[str] = []
    """The tenant's models that have no price in the settings. Their tokens count, and add no dollars."""


class Tenant(Struct):
    """`policy` is the one in force: what the settings file gives, with `changes` laid over it."""

    tenant_id: str
    policy: Policy
    changes: dict[str, Any]
    changed_at: datetime | None
    changed_by: str | None
    spend: Spend
    more_policy: dict[str, Any] = {}
    """Over HTTP, the fields that came after release 2c071d9, whose client refuses them in `policy`.

    Decoding puts them back there.
    """

    def __post_init__(self) -> None:
        if known := {
            name: each for name, each in self.more_policy.items() if name in Policy.__struct_fields__
        }:
            self.policy = convert(to_builtins(self.policy) | known, Policy)


class Tenants(Struct):
    """Those that the settings file names, that were added or changed since, or that have spent today."""

    tenants: list[Tenant]


class PolicyChange(Struct, forbid_unknown_fields=True):
    """The fields of a policy to set, and those to take from the settings file again. All others stay."""

    set: dict[str, Any] = {}
    unset: list[str] = []
