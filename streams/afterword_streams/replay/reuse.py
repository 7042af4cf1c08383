"""Work of the live generation that a replay reuses, and so does not pay for again."""

from collections.abc import Mapping, Sequence

from afterword.ports import Findings
from afterword.records import Window
from afterword_core.records import Boundary, Said
from afterword_streams.intake.formats.inputs import Input
from afterword_streams.intake.stage import Intake, Item
from afterword_streams.ledger.merges import Merges
from afterword_streams.log.generations import Build
from afterword_streams.runtime.context import Context
from afterword_streams.transfer.tables import TurnResults


class Reuse:
    def __init__(self, build: Build, results: TurnResults, merges: Merges) -> None:
        """`results` are the live generation's."""
        self._build, self._results, self._merges = build, results, merges

    async def findings(self, window: Window, partition: int, fingerprint: str | None) -> Findings | None:
        """None if the window must be extracted. With no `fingerprint`, any extraction of it will do."""
        scopes, covers = self._merges.onward(window.scope), self._build.selection.covers_any
        selected = fingerprint is not None and any(covers(scopes, turn.said_us) for turn in window.turns)
        if selected and self._build.fresh:
            return None
        if any(self._results.of(window.scope, turn.id) is None for turn in window.turns):
            await self._results.load(partition)
        given = [found for turn in window.turns if (found := self._results.of(window.scope, turn.id))]
        if len(given) < len(window.turns):
            return None
        if selected and any(each.fingerprint != fingerprint for each in given):
            return None
        first = next((each for each in given if each.claims), given[0])
        claims = [claim for each in given for claim in each.claims]
        pairs = zip(window.turns, given, strict=True)
        refusals = [(turn.id, reason) for turn, each in pairs for reason in each.refused]
        return Findings(
            claims,
            model=first.model,
            prompt_version=first.prompt_version,
            fingerprint=first.fingerprint,
            refusals=refusals,
        )


class ReplayIntake(Intake):
    """Forwards turns and boundaries again, and other records only if the live generation has not."""

    def __init__(
        self,
        context: Context,
        inputs: Mapping[str, Input],
        forwarded: Mapping[str, Sequence[int]],
    ) -> None:
        """`forwarded` says how far the live generation's intake has come."""
        super().__init__(context, inputs)
        self._forwarded = forwarded

    def admit(self, item: Item, topic: str, partition: int, offset: int) -> str | None:
        """All generations share commands, erasures and dead letters."""
        offsets = self._forwarded.get(topic, ())
        sent = partition < len(offsets) and offset < offsets[partition]
        return "forwarded" if sent and not isinstance(item, Said | Boundary) else None
