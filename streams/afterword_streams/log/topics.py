"""The names of topics and consumer groups, by generation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import msgspec

from afterword.errors import Misconfigured
from afterword.times import DAY, HOUR
from afterword_streams.log.protocol import Log, TopicSpec
from afterword_streams.log.topic_settings import require_safe_settings

StageName = Literal["intake", "window", "extract", "consolidate"]
STAGES: tuple[StageName, ...] = get_args(StageName)
USAGE_DAYS = 92


class PartitionsChanged(Misconfigured):
    def __init__(self, finding: str) -> None:
        super().__init__(
            f"{finding}, so commands and erasures would miss their users. Kafka cannot remove partitions:"
            " run `afterword backup FILE`, and then `afterword restore FILE` with a new AFTERWORD_TOPIC_PREFIX"
        )


class Generation(msgspec.Struct, frozen=True):
    """One build of the memories. It may share its first stages with an earlier generation."""

    number: int = 1
    intake: int = 1
    """The generation whose intake, and so whose `log` topic, it uses. The next two fields work alike."""
    window: int = 1
    extract: int = 1
    layout: int = 1
    """The generation that began its partition count. Those of one layout share a `commands` topic."""

    def apart_from(self, other: "Generation") -> tuple[StageName, ...]:
        """The stages that it does not share with another."""
        return tuple(stage for stage in STAGES if self.owner(stage) != other.owner(stage))

    def owner(self, stage: StageName) -> int:
        """The number of the generation after which the stage's group and output topic are named."""
        return {"intake": self.intake, "window": self.window, "extract": self.extract}.get(stage, self.number)


@dataclass(frozen=True)
class Topics:
    prefix: str
    generation: Generation = field(default_factory=Generation)
    platform: tuple[str, ...] = ()
    """The platform's own topics, which intake reads beside `turns`."""

    @property
    def turns(self) -> str:
        return f"{self.prefix}.turns"

    @property
    def commands(self) -> str:
        layout = self.generation.layout
        return f"{self.prefix}.commands" if layout == 1 else f"{self.prefix}.g{layout}.commands"

    @property
    def erasures(self) -> str:
        return f"{self.prefix}.erasures"

    @property
    def amendments(self) -> str:
        return f"{self.prefix}.amendments"

    @property
    def turn_hashes(self) -> str:
        return f"{self.prefix}.turn-hashes"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def control(self) -> str:
        return f"{self.prefix}.control"

    @property
    def trace(self) -> str:
        return f"{self.prefix}.trace"

    @property
    def tenant_counts(self) -> str:
        return f"{self.prefix}.tenant-counts"

    @property
    def traced(self) -> tuple[str, ...]:
        """The topics that `trace` holds an index of."""
        return self.log, self.windows, self.extractions

    @property
    def tenants(self) -> str:
        return f"{self.prefix}.tenants"

    @property
    def spend(self) -> str:
        return f"{self.prefix}.spend"

    @property
    def usage(self) -> str:
        return f"{self.prefix}.usage"

    @property
    def changes(self) -> str:
        return f"{self.prefix}.changes"

    @property
    def log(self) -> str:
        return self._of("intake", "log")

    @property
    def windows(self) -> str:
        return self._of("window", "windows")

    @property
    def extractions(self) -> str:
        return self._of("extract", "extractions")

    @property
    def memories(self) -> str:
        return self._of("consolidate", "memories")

    @property
    def by_scope(self) -> tuple[str, ...]:
        """The topics that must have the generation's partition count. The ledger's keep the first layout's."""
        own = self.commands, self.memories, self.log, self.windows, self.extractions
        return (*own, self.amendments, self.turn_hashes) if self.generation.layout == 1 else own

    def group(self, stage: StageName) -> str:
        return self._of(stage, stage)

    def inputs(self, stage: StageName) -> tuple[str, ...]:
        return {
            "intake": tuple(dict.fromkeys((self.turns, *self.platform))),
            "window": (self.log,),
            "extract": (self.windows,),
            "consolidate": (self.commands, self.extractions),
        }[stage]

    def _of(self, stage: StageName, name: str) -> str:
        return f"{self.prefix}.g{self.generation.owner(stage)}.{name}"


def topic_specs(topics: Topics, partitions: int, retention_us: int) -> list[TopicSpec]:
    timed = topics.commands, topics.log, topics.windows, topics.extractions
    return [
        *(TopicSpec(name, partitions, retention_us, external=True) for name in topics.inputs("intake")),
        *(TopicSpec(name, partitions, retention_us) for name in timed),
        TopicSpec(topics.memories, partitions, None),
        TopicSpec(topics.amendments, partitions, None),
        TopicSpec(topics.turn_hashes, partitions, None),
        TopicSpec(topics.trace, partitions, retention_us),
        TopicSpec(topics.tenant_counts, 1, None),
        TopicSpec(topics.dead_letters, 1, retention_us),
        TopicSpec(topics.erasures, 1, None),
        TopicSpec(topics.control, 1, None),
        TopicSpec(topics.tenants, 1, None),
        TopicSpec(topics.spend, 1, 2 * DAY),
        TopicSpec(topics.usage, 1, (USAGE_DAYS + 1) * DAY),
        TopicSpec(topics.changes, partitions, retention_us),
    ]


def on_demand_specs(topics: Topics) -> list[TopicSpec]:
    """Compacted topics that are created by their first use."""
    return [keys_spec(topics), TopicSpec(f"{topics.prefix}.upkeep", 1, None)]


def keys_spec(topics: Topics) -> TopicSpec:
    return TopicSpec(f"{topics.prefix}.keys", 1, None)


def tokens_spec(topics: Topics) -> TopicSpec:
    return TopicSpec(f"{topics.prefix}.tokens", 1, 2 * HOUR)


def audit_spec(topics: Topics, retention_us: int) -> TopicSpec:
    return TopicSpec(f"{topics.prefix}.audit", 1, retention_us)


def every_spec(topics: Topics, partitions: int, retention_us: int, audit_us: int) -> list[TopicSpec]:
    """All the topics that any process of a generation may use."""
    access = [tokens_spec(topics), audit_spec(topics, audit_us)]
    return topic_specs(topics, partitions, retention_us) + on_demand_specs(topics) + access


async def create_topics(log: Log, topics: Topics, partitions: int, retention_us: int = 14 * DAY) -> int:
    """Create what is missing, and return the partition count that all scoped topics share.

    `partitions` applies only if `commands` is missing, since a scope must stay on its partition.
    Raises `Misconfigured` if a topic that exists has another count, or settings that would lose data.
    """
    await require_safe_settings(log, topic_specs(topics, partitions, retention_us) + on_demand_specs(topics))
    await log.ensure([TopicSpec(topics.commands, partitions, retention_us)])
    partitions = await log.partitions(topics.commands)
    await log.ensure(topic_specs(topics, partitions, retention_us))
    await require_partitions(log, topics, partitions)
    return partitions


async def require_partitions(log: Log, topics: Topics, count: int, only: Sequence[str] = ()) -> None:
    """Topics that do not exist are passed over."""
    for name in only or topics.by_scope:
        if (found := await log.partitions(name)) not in (0, count):
            raise PartitionsChanged(
                f"{name} has {found} partitions, and generation {topics.generation.number} has {count}"
            )
