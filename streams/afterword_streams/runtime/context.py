"""What every stage is given, and the reasons for which it sets a tenant's work aside."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from afterword.policy import Policies
from afterword.times import Clock
from afterword_core.records import Cuts
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.outputs import Outputs


class Wait(NamedTuple):
    reason: str
    """A fixed word, safe as a metric label."""
    detail: str
    """A sentence for `afterword status`."""
    one_user: bool = False
    """True if it concerns only the user who was asked about, and the rest of their tenant goes on."""


PAUSED = Wait("paused", "The tenant's policy has `paused` set.")
OVER_BUDGET = Wait("budget", "The tenant's daily budget is spent, until it is raised or 00:00 UTC.")
BACKFILL_OVER_BUDGET = Wait(
    "backfill_budget", "Its backfill leaves the second half of the daily budget to live turns."
)
UNSERVED = "settings"
"""The reason for a tenant whose policy names something that this process's settings lack."""
MODEL_DOWN = "model"
"""The reason for a tenant whose model does not answer."""

TenantWait = Callable[[str], Wait | None]
"""Given a tenant's id, why it must wait now. It is asked for each record, so it must answer from memory."""


def never(tenant_id: str) -> None:
    """The `TenantWait` under which nobody waits."""


@dataclass(frozen=True)
class Context:
    log: Log
    topics: Topics
    partitions: int
    policies: Policies
    ledger: LogLedger
    generations: Generations
    outputs: Outputs
    clock: Clock
    gather_seconds: float = 0
    """How long steady traffic gathers between two commits, where a commit is dear."""
    tenant_wait: TenantWait = never
    backfill_wait: TenantWait = never
    """Why the extraction of a tenant's backfill must wait, though its live turns go on."""
    charge: Callable[[str, int, int], None] = lambda tenant_id, tokens, nanodollars: None
    changed_cuts: Mapping[str, Cuts] = field(default_factory=dict)
    """By tenant, where they differ from those of the settings file."""
