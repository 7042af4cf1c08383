"""Plans the next step of upkeep in one scope. It reads the store and asks models, and writes nothing."""

from collections import Counter
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.ports import Consent
from afterword_core.entries import (
    Entry,
    Mention,
)
from afterword_core.ports import Arbiter, Case, Store
from afterword_core.rules import disputes, tending
from afterword_core.rules.survey import Pair, Survey, question

if TYPE_CHECKING:
    from afterword_extractors.prompts.upkeep import Author, Written

COMPARED_AT_ONCE = 48
DECAYED_AT_ONCE = 64
_OPERATIONS = {"same": "merge", "replaces": "settle", "conflicts": "dispute"}


class Models(NamedTuple):
    arbiter: Arbiter
    author: "Author"


@dataclass
class Step:
    mentions: list[Mention] = field(default_factory=list)
    read: dict[str, str] = field(default_factory=dict)
    operations: Counter[str] = field(default_factory=Counter)
    spent: Counter[str] = field(default_factory=Counter)

    def add(self, operation: str, mention: Mention, sources: Iterable[Entry]) -> None:
        self.mentions.append(mention)
        self.read |= {each.id: tending.stamp(each) for each in sources}
        self.operations[f"operations:upkeep_{operation}"] += 1

    def note(self, about: Sequence[Entry], asked: Sequence[str]) -> None:
        if asked:
            self.mentions.append(tending.note(about, asked))

    def fail(self, error: Rejected) -> None:
        """The question is still noted, so that one which the model cannot answer is paid for once."""
        self.spent += error.counts + Counter({"operations:upkeep_failed": 1})


@dataclass
class Planner:
    """`ask` and `decay` return the next step, or None when there is nothing to do."""

    survey: Survey
    policy: Policy
    store: Store
    consent: Consent
    now_us: int

    async def ask(self, models: Models) -> Step | None:
        return (
            await self._compare(models.arbiter)
            or await self._propose(models.author)
            or await self._fold(models.author)
        )

    def decay(self, folding: bool) -> Step | None:
        """Expires unused episodes. With `folding`, those that may still go into a summary are spared."""
        spared = {each.id for batch in self.survey.foldable() for each in batch} if folding else set()
        step = Step()
        for episode in [each for each in self.survey.unused() if each.id not in spared][:DECAYED_AT_ONCE]:
            step.add("decay", tending.decay(episode, self.now_us), [episode])
        return step if step.mentions else None

    async def _compare(self, arbiter: Arbiter) -> Step | None:
        pairs, compared = await self._pairs()
        step = Step()
        if pairs:
            try:
                await self._judge(arbiter, pairs, step)
            except Rejected as error:
                step.fail(error)
        asked = [*(pair.question for pair in pairs), *(question("compare", each) for each in compared)]
        step.note([*compared, *(each for pair in pairs for each in pair)], asked)
        return step if asked else None

    async def _pairs(self) -> tuple[list[Pair], list[Entry]]:
        """The pairs for one model call, disputes first, and the memories that those pairs compare in full."""
        pairs = {pair.question: pair for pair in self.survey.disputes()[: disputes.MAX_CASES]}
        entries, compared = self.survey.uncompared()[:COMPARED_AT_ONCE], []
        near = await self.store.similar(entries[0].scope, entries, disputes.NEIGHBOURS) if entries else []
        for entry, neighbours in zip(entries, near, strict=True):
            more = pairs | {pair.question: pair for pair in self.survey.lookalikes(entry, neighbours)}
            if len(more) <= disputes.MAX_CASES:
                pairs = more
                compared.append(entry)
        return list(pairs.values()), compared

    async def _judge(self, arbiter: Arbiter, pairs: Sequence[Pair], step: Step) -> None:
        cases = [Case(pair.newer.claims[0], [pair.older]) for pair in pairs]
        ruling = await arbiter.judge(cases, self.policy, self.consent)
        step.spent += ruling.counts
        for verdict in ruling.verdicts:
            pair = pairs[verdict.case]
            link = tending.link(pair.newer, pair.older, verdict.relation)
            if link and not (
                link.relation == "conflicts" and all(each.status == "disputed" for each in pair)
            ):
                step.add(_OPERATIONS[link.relation], link, pair)

    async def _propose(self, author: "Author") -> Step | None:
        if not (sources := self.survey.corrections()[:1]):
            return None
        step = await _written("propose", author.propose(sources[0], self.policy, self.consent, self.now_us))
        step.note(sources, [question("propose", sources[0])])
        return step

    async def _fold(self, author: "Author") -> Step | None:
        if not (episodes := next(iter(self.survey.foldable()), None)):
            return None
        step = await _written("fold", author.summarise(episodes, self.policy, self.consent, self.now_us))
        # Summarised episodes are not noted as asked, so they are offered again if the summary is removed.
        step.note(episodes, [question("fold", each) for each in episodes if each.id not in step.read])
        return step


async def _written(operation: str, writing: Awaitable["Written"]) -> Step:
    step = Step()
    try:
        written = await writing
    except Rejected as error:
        step.fail(error)
        return step
    step.spent += written.counts
    for mention, cited in written.mentions:
        step.add(operation, mention, cited)
    return step
