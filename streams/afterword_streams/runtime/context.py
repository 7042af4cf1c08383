"""What every stage is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from afterword.policy import Policies
from afterword.times import Clock
from afterword_core.records import Cuts
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.outputs import Outputs
from afterword_streams.runtime.waits import TenantWait, never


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
    charge: Callable[[str, int, int], None] = lambda tenant_id, tokens, nanodollars: None
    changed_cuts: Mapping[str, Cuts] = field(default_factory=dict)
    """By tenant, where they differ from those of the settings file."""
