"""What every stage is given."""

from dataclasses import dataclass

from afterword.policy import Policies
from afterword.times import Clock
from streams.followers import Erasures
from streams.log import Log
from streams.outputs import Outputs
from streams.topics import Topics
from streams.waits import TenantWait, never


@dataclass(frozen=True)
class Context:
    log: Log
    topics: Topics
    partitions: int
    policies: Policies
    erasures: Erasures
    outputs: Outputs
    clock: Clock
    gather_seconds: float = 0
    """How long steady traffic gathers between two commits, where a commit is dear."""
    tenant_wait: TenantWait = never
