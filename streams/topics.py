"""The names of topics and consumer groups, by generation."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import msgspec

from afterword.errors import Misconfigured
from afterword.times import DAY
from streams.log import Log, TopicSpec

StageName = Literal["intake", "window", "extract", "consolidate"]
STAGES: tuple[StageName, ...] = get_args(StageName)


class Generation(msgspec.Struct, frozen=True):
    """One build of the memories. It may share its first stages with an earlier generation."""

    number: int = 1
    intake: int = 1
    """The generation whose `log` it reads. Likewise `window` for `windows`, and `extract` for `extractions`."""
    window: int = 1
    extract: int = 1

    def apart_from(self, other: "Generation") -> tuple[StageName, ...]:
        """The stages that it does not share with another."""
        return tuple(stage for stage in STAGES if self.owner(stage) != other.owner(stage))

    def owner(self, stage: StageName) -> int:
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
        return f"{self.prefix}.commands"

    @property
    def erasures(self) -> str:
        return f"{self.prefix}.erasures"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def control(self) -> str:
        return f"{self.prefix}.control"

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
        TopicSpec(topics.dead_letters, 1, retention_us),
        TopicSpec(topics.erasures, 1, None),
        TopicSpec(topics.control, 1, None),
    ]


async def create_topics(log: Log, topics: Topics, partitions: int, retention_us: int = 14 * DAY) -> int:
    """Create what is missing, and return the partition count that all scoped topics share.

    `partitions` applies to a first start only: a scope must stay on its partition.
    """
    await log.ensure([TopicSpec(topics.commands, partitions, retention_us)])
    partitions = await log.partitions(topics.commands)
    await log.ensure(topic_specs(topics, partitions, retention_us))
    for name in (topics.log, topics.windows, topics.extractions, topics.memories):
        if (found := await log.partitions(name)) != partitions:
            raise Misconfigured(
                f"{name} has {found} partitions and {topics.commands} has {partitions};"
                " only the input topic's count may be changed"
            )
    return partitions
