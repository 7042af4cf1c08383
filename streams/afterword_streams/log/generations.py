"""Which generations exist, how each was started, and which is live: the records of the `control` topic."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec
from msgspec import Struct

from afterword.errors import Unavailable
from afterword.records import Scope
from afterword_streams.log.barrier import has_passed
from afterword_streams.log.followers import Follower
from afterword_streams.log.protocol import Codec, Log, Outgoing, Record, encode
from afterword_streams.log.topics import Generation, Topics

Source = Literal["turns", "windows", "extractions", "memories"]
Step = Literal["promoting", "promoted", "undoing"]

DECISION_POLLS, DECISION_POLL_SECONDS = 100, 0.1


class Selection(Struct, frozen=True, omit_defaults=True):
    """What a replay does again. The rest is carried over as it is."""

    tenant_id: str | None = None
    user_id: str | None = None
    since_us: int | None = None
    until_us: int | None = None

    def covers_any(self, scopes: Sequence[Scope], said_us: int) -> bool:
        """For a former user id and those that it was merged into: selecting an account selects them all."""
        return any(self.covers(each, said_us) for each in scopes)

    def covers(self, scope: Scope, said_us: int) -> bool:
        return (
            self.tenant_id in (None, scope.tenant_id)
            and self.user_id in (None, scope.user_id)
            and (self.since_us is None or said_us >= self.since_us)
            and (self.until_us is None or said_us < self.until_us)
        )


class Promotion(Struct, frozen=True):
    """Of one tenant's candidate."""

    candidate: int
    at_us: int
    policy: dict[str, Any]
    """The fields that it sets."""
    earlier: dict[str, Any]
    """The values of those that had been set at run time before."""
    step: Step = "promoting"


class Trial(Struct, frozen=True, omit_defaults=True):
    """A generation that holds one tenant, and never goes live."""

    tenant_id: str
    policy: dict[str, Any] = {}
    """The fields that a candidate is made with."""
    changed: list[str] = []
    """Those in which it then differed from the workers."""
    promotion: Promotion | None = None
    """Set if it is no candidate, but the copy of the tenant's memories from before this promotion."""


class Filed(Struct, tag="filed.v1", frozen=True):
    """A hash of each field of the policies in the workers' settings, so that a promotion sets only what differs."""

    default: dict[str, str] = {}
    tenants: dict[str, dict[str, str]] = {}
    """Where they differ from the default."""


class Build(Struct, tag="generation.v1", frozen=True, omit_defaults=True):
    """A generation, and how it was made. The first has no parent."""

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
    partitions: int = 0
    """The partition count of its topics, or 0 in a record from before counts were recorded."""
    carried: dict[str, int] = {}
    """Added to the counts of all that share its intake: the turns that came under other partition counts."""
    tenants_carried: dict[str, dict[str, int]] = {}
    cut_off: bool = False
    """Whether turns went to another layout that it has no way to read."""
    left_at: dict[str, list[int]] = {}
    """The ends of its `windows` and `extractions` when its work last moved to another layout."""
    resumed_at: dict[str, list[int]] = {}
    """Where its stages began in each partition of their topics when work last moved here."""
    trial: Trial | None = None


class Live(Struct, tag="live.v1", frozen=True):
    generation: int = 1
    memories_topic: str = ""
    previous: int | None = None
    counts: dict[str, int] = {}
    """Added to the live generation's counts, so that totals continue the previous one's without the replay."""
    tenant_counts: dict[str, dict[str, int]] = {}
    """The same for each tenant."""


class Hold(Struct, tag="hold.v1", frozen=True):
    """A replay is running this generation's stages, so workers leave them alone."""

    generation: int
    until_us: int


class Pause(Struct, tag="pause.v1", frozen=True):
    """The live generation's work is moving to another partition count, so workers run none of its stages."""

    generation: int
    until_us: int


class Told(Struct, tag="told.v1", frozen=True):
    """The `changes` topic has all that this promotion changed."""

    generation: int = 1
    previous: int | None = None


_Control = Build | Live | Hold | Pause | Told | Filed
_decode: Codec[_Control] = Codec(msgspec.json.Decoder(_Control))


class Generations(Follower):
    """The content of the `control` topic, as of the last `refresh`."""

    def __init__(self, log: Log, topics: Topics) -> None:
        super().__init__(log, topics.control, self._note)
        self.builds = {1: Build(Generation())}
        self.live, self.told = Live(), Told()
        self.holds: dict[int, Hold] = {}
        self.filed = Filed()
        self._pause, self._topics = Pause(0, 0), topics
        self._written: dict[int, int] = {}
        """By number, the offset of each generation's newest record. That of the last switch is under 0."""

    @property
    def kept(self) -> list[int]:
        return sorted(number for number, build in self.builds.items() if build.state != "dropped")

    def trial(self, topics: Topics) -> Trial | None:
        build = self.builds.get(topics.generation.number)
        return build.trial if build else None

    def candidate(self, tenant_id: str) -> Build | None:
        """The one that was replayed last."""
        for build in map(self.builds.__getitem__, sorted(self.kept, key=self._offset_of, reverse=True)):
            if build.trial and build.trial.tenant_id == tenant_id and not build.trial.promotion:
                return build
        return None

    def replayed_last(self) -> int:
        """The newest generation that a replay has built."""
        number, trial = max((n, t) for n in self.kept if not ((t := self.builds[n].trial) and t.promotion))
        return ((trial and self.candidate(trial.tenant_id)) or self.builds[number]).generation.number

    def copies(self, tenant_id: str) -> list[Build]:
        """One for each of the tenant's promotions, oldest first, and dropped or not."""
        builds = (build for _, build in sorted(self.builds.items()))
        return [e for e in builds if e.trial and e.trial.promotion and e.trial.tenant_id == tenant_id]

    def promotion_of(self, candidate: Build) -> Build | None:
        """The copy, if this is its tenant's last promotion and that can still be rolled back."""
        for last in self.copies(candidate.trial.tenant_id)[-1:] if candidate.trial else ():
            made = last.trial and last.trial.promotion
            if made and made.candidate == candidate.generation.number and last.state != "dropped":
                return last
        return None

    def promoted_last(self) -> str | None:
        """The tenant whose promotion is the newest that stands, unless a whole generation went live after it."""
        for number in sorted(self.kept, key=self._offset_of, reverse=True):
            trial = self.builds[number].trial
            if trial and trial.promotion and self._offset_of(number) > self._offset_of(0):
                return trial.tenant_id
        return None

    def _offset_of(self, number: int) -> int:
        return self._written.get(number, -1)

    def topics(self, number: int | None = None) -> Topics:
        """Of the live generation, unless another is named."""
        return replace(self._topics, generation=self.builds[number or self.live.generation].generation)

    def partitions(self, number: int | None = None) -> int:
        """The recorded count of the live generation, unless another is named. 0 if none is recorded.

        A generation from before counts were recorded has the first one that was.
        """
        recorded = (build.partitions for _, build in sorted(self.builds.items()) if build.partitions)
        return self.builds[number or self.live.generation].partitions or next(recorded, 0)

    def held(self, number: int, now_us: int) -> bool:
        return number in self.holds and self.holds[number].until_us > now_us

    def paused(self, now_us: int) -> bool:
        return self._pause.generation == self.live.generation and self._pause.until_us > now_us

    async def command_topics(self) -> dict[str, int]:
        """The `commands` topic of each layout that is kept now, with its count. The live one's is first."""
        await self.refresh()
        numbers = {self.topics(each).commands: each for each in (self.live.generation, *self.kept)}
        return {
            topic: self.partitions(number) or await self._log.partitions(topic)
            for topic, number in numbers.items()
        }

    async def decided_elsewhere(self, topics: Topics, partition: int, offsets: Sequence[int]) -> set[int]:
        """Takes the offsets of commands that name a memory id, and returns those that `topics` must skip.

        An id means something only in the live generation, so that one applies such a command and
        publishes the outcome for the others. They wait for it before they skip the command, since a
        promotion may make one of them live first.
        """
        wanted = {topics.commands: {partition: max(offsets, default=0) + 1}}
        for _ in range(DECISION_POLLS if offsets else 0):
            await self.refresh()
            if self.live.generation == topics.generation.number:
                return set()
            live = self.topics()
            if live.commands not in wanted:  # Another layout, which was sent its copy before this one.
                wanted[live.commands] = await self._log.ends(live.commands, range(self.partitions()))
            if await has_passed(self._log, live.group("consolidate"), live.commands, wanted[live.commands]):
                return set(offsets)
            await asyncio.sleep(DECISION_POLL_SECONDS)
        if offsets:
            raise Unavailable("the live generation has a command to apply first; start a worker.")
        return set()

    async def write(self, record: _Control) -> None:
        match record:
            case Build():
                number = record.generation.number
                key, count = (
                    f"generation:{number}",
                    self.partitions(number if number in self.builds else None),
                )
                record = msgspec.structs.replace(record, partitions=record.partitions or count)
            case Hold():
                key = f"hold:{record.generation}"
            case Live():
                key = "live"
            case Pause():
                key = "pause"
            case Filed():
                key = "filed"
            case Told():
                key = "told"
        await self._log.append(self._topic, [Outgoing(0, key.encode(), encode(record))])
        await self.refresh()

    def _note(self, record: Record) -> None:
        if (record.key or b"").startswith(b"identity:"):
            return
        match _decode(record):
            case Build() as build:
                self.builds[build.generation.number] = build
                self._written[build.generation.number] = record.offset
            case Hold() as hold:
                self.holds[hold.generation] = hold
            case Live() as live:
                self.live, self._written[0] = live, record.offset
            case Pause() as pause:
                self._pause = pause
            case Filed() as filed:
                self.filed = filed
            case Told() as told:
                self.told = told
