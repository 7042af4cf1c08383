"""Why a tenant's work must wait. The stages ask here, and set that work aside meanwhile."""

from collections.abc import Callable
from typing import NamedTuple


class Wait(NamedTuple):
    reason: str
    """A fixed word, safe as a metric label."""
    detail: str
    """A sentence for `afterword status`."""
    one_user: bool = False
    """True if it concerns only the user who was asked about, and the rest of their tenant goes on."""


PAUSED = Wait("paused", "The tenant's policy has `paused` set.")
OVER_BUDGET = Wait("budget", "The tenant's daily budget is spent, until it is raised or 00:00 UTC.")
UNSERVED = "settings"
"""The reason for a tenant whose policy names something that this process's settings lack."""
MODEL_DOWN = "model"
"""The reason for a tenant whose model does not answer."""

TenantWait = Callable[[str], Wait | None]
"""Given a tenant's id, why it must wait now. It is asked for each record, so it must answer from memory."""


def never(tenant_id: str) -> None:
    """The `TenantWait` under which nobody waits."""
