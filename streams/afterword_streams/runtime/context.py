"""What every stage is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from afterword.policy import Policies
from afterword.records import Scope
from afterword.times import Clock
from afterword_core.records import Cuts
from afterword_streams.log.followers import Erasures
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log, partition_of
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
    generations: Generations
    outputs: Outputs
    clock: Clock
    gather_seconds: float = 0
    """How long steady traffic gathers between two commits, where a commit is dear."""
    tenant_wait: TenantWait = never
    charge: Callable[[str, int, int], None] = lambda tenant_id, tokens, nanodollars: None
    changed_cuts: Mapping[str, Cuts] = field(default_factory=dict)
    """By tenant, where they differ from those of the settings file."""

    def hashes_partition(self, scope: Scope) -> int:
        """In `turn-hashes`, whose records name no user and so can never move to another count."""
        return partition_of(scope, self.generations.partitions(1) or self.partitions)
