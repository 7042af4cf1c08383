"""What a generation takes from the live one instead of doing it again."""

from collections.abc import Mapping, Sequence

from afterword.ports import Findings
from afterword.records import Boundary, Said, Window
from streams.formats.records import Input
from streams.generations import Build
from streams.replay.tables import Yields
from streams.stages.context import Context
from streams.stages.intake import Intake, Item


class Inheritance:
    def __init__(self, build: Build, yields: Yields, windows_topic: str) -> None:
        """`yields` are the live generation's. `windows_topic` is the one that `build` reads."""
        self._build, self._yields = build, yields
        self._handled = build.handled.get(windows_topic, [])

    async def findings(
        self, window: Window, partition: int, offset: int, fingerprint: str
    ) -> Findings | None:
        """None if the window must be extracted."""
        selected = any(self._build.selection.covers(window.scope, turn.said_us) for turn in window.turns)
        if selected and self._build.fresh:
            return None
        if any(self._yields.of(window.scope, turn.id) is None for turn in window.turns):
            await self._yields.load(partition)
        given = [found for turn in window.turns if (found := self._yields.of(window.scope, turn.id))]
        if len(given) < len(window.turns):
            expired = not selected and _below(self._handled, partition, offset)
            return Findings(skipped="carried_over", fingerprint="") if expired else None
        if selected and any(each.fingerprint != fingerprint for each in given):
            return None
        first = next((each for each in given if each.claims), given[0])
        claims = [claim for each in given for claim in each.claims]
        return Findings(
            claims, model=first.model, prompt_version=first.prompt_version, fingerprint=first.fingerprint
        )


class ReplayIntake(Intake):
    """Sends on only what needs a second handling."""

    def __init__(
        self,
        context: Context,
        inputs: Mapping[str, Input],
        build: Build,
        forwarded: Mapping[str, Sequence[int]],
    ) -> None:
        """`forwarded` says how far the live generation's intake has come."""
        super().__init__(context, inputs)
        self._build, self._forwarded = build, forwarded

    def admit(self, item: Item, topic: str, partition: int, offset: int) -> str | None:
        build = self._build
        if isinstance(item, Boundary):
            return None
        if not isinstance(item, Said):  # All generations share commands, erasures and dead letters.
            return "carried_over" if _below(self._forwarded.get(topic, []), partition, offset) else None
        finished = (
            _below(build.handled.get(topic, []), partition, offset) and item.turn.sent_us < build.settled_us
        )
        return (
            "carried_over" if finished and not build.selection.covers(item.scope, item.turn.said_us) else None
        )


def _below(offsets: Sequence[int], partition: int, offset: int) -> bool:
    return partition < len(offsets) and offset < offsets[partition]
