"""Which generations exist, how each was started, and which is live: the records of the `control` topic."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import msgspec
from msgspec import Struct

from afterword.errors import Unavailable
from afterword.records import Scope
from streams.followers import Follower
from streams.log import Checkpoint, Codec, Log, Outgoing, Record
from streams.topics import Generation, Topics

Source = Literal["turns", "windows", "extractions", "memories"]

DECISION_POLLS, DECISION_POLL_SECONDS = 100, 0.1


class Selection(Struct, frozen=True, omit_defaults=True):
    """What a replay does again. The rest is carried over as it is."""

    tenant_id: str | None = None
    user_id: str | None = None
    since_us: int | None = None
    until_us: int | None = None

    def covers(self, scope: Scope, said_us: int) -> bool:
        return (
            self.tenant_id in (None, scope.tenant_id)
            and self.user_id in (None, scope.user_id)
            and (self.since_us is None or said_us >= self.since_us)
            and (self.until_us is None or said_us < self.until_us)
        )


class Build(Struct, tag="generation.v1", frozen=True, omit_defaults=True):
    """A generation. The first has no parent, and no record until it is dropped."""

    generation: Generation
    state: Literal["building", "built", "dropped"] = "built"
    parent: int | None = None
    source: Source | None = None
    selection: Selection = Selection()
    fresh: bool = False
    """Whether the parent's extractions are done again even where nothing has changed."""
    recipe: str = ""
    """A hash of the settings that it was started with."""
    starts: dict[str, list[int]] = {}
    """Where it begins in each partition of the topics that it replays."""
    unread_turns: int = 0
    """Turns that the parent had extracted from windows which lie before `starts`."""


class Live(Struct, tag="live.v1", frozen=True):
    generation: int = 1
    memories_topic: str = ""
    previous: int | None = None
    counts: dict[str, int] = {}
    """Added to its own, so that totals go on from the previous generation's and leave the replay out."""


class Hold(Struct, tag="hold.v1", frozen=True):
    """A replay is running this generation's stages, so workers leave them alone."""

    generation: int
    until_us: int


_decode: Codec[Build | Live | Hold] = Codec(msgspec.json.Decoder(Build | Live | Hold))


class Generations(Follower):
    """As of the last `refresh`."""

    def __init__(self, log: Log, topics: Topics) -> None:
        super().__init__(log, topics.control, self._note)
        self.builds = {1: Build(Generation())}
        self.live = Live()
        self.holds: dict[int, Hold] = {}
        self._topics = topics

    @property
    def kept(self) -> list[int]:
        return sorted(number for number, build in self.builds.items() if build.state != "dropped")

    def topics(self, number: int | None = None) -> Topics:
        """Of the live generation, unless another is named."""
        return replace(self._topics, generation=self.builds[number or self.live.generation].generation)

    def held(self, number: int, now_us: int) -> bool:
        return number in self.holds and self.holds[number].until_us > now_us

    async def decided_elsewhere(self, topics: Topics, partition: int, offsets: Sequence[int]) -> set[int]:
        """Of some commands that name a memory, those that this generation must leave alone.

        Only the live generation knows what a user saw, so it decides and announces the outcome. Any
        other waits until it has, since that one may be live by the time the command's turn comes.
        """
        for _ in range(DECISION_POLLS if offsets else 0):
            await self.refresh()
            if self.live.generation == topics.generation.number:
                return set()
            checkpoints = await self._log.checkpoints(self.topics().group("consolidate"), topics.commands)
            if checkpoints.get(partition, Checkpoint()).offset > max(offsets):
                return set(offsets)
            await asyncio.sleep(DECISION_POLL_SECONDS)
        if offsets:
            raise Unavailable("the live generation has a command to apply first; start a worker.")
        return set()

    async def write(self, record: Build | Live | Hold) -> None:
        match record:
            case Build():
                key = f"generation:{record.generation.number}"
            case Hold():
                key = f"hold:{record.generation}"
            case Live():
                key = "live"
        await self._log.append(self._topic, [Outgoing(0, key.encode(), msgspec.json.encode(record))])
        await self.refresh()

    def _note(self, record: Record) -> None:
        if (record.key or b"").startswith(b"identity:"):
            return
        match _decode(record):
            case Build() as build:
                self.builds[build.generation.number] = build
            case Hold() as hold:
                self.holds[hold.generation] = hold
            case Live() as live:
                self.live = live
