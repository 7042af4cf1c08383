"""What every stage is given."""

from dataclasses import dataclass

from afterword.policy import Policies
from afterword.times import Clock
from afterword_streams.log.followers import Erasures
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
    erasures: Erasures
    outputs: Outputs
    clock: Clock
    gather_seconds: float = 0
    """How long steady traffic gathers between two commits, where a commit is dear."""
    tenant_wait: TenantWait = never
