"""The measures. Each is a pure function of labels and memories, and needs no judge model."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec

from afterword.context import Context
from afterword.memory import Memory
from afterword.records import Scope
from afterword.text import estimate_tokens, normalise
from afterword_service.evaluation.labels import Asked, Label, Session

TOP_TURNS = 10

Labelled = Sequence[tuple[Session, Label]]


class Citations:
    """Memories of every status, by the session that they cite."""

    def __init__(self, memories: Iterable[Memory]) -> None:
        self._by_session: dict[tuple[Scope, str | None], list[Memory]] = defaultdict(list)
        self._turns: set[tuple[Scope, str | None]] = set()
        for memory in memories:
            scope = Scope(memory.tenant_id, memory.user_id, memory.namespace)
            for source in memory.sources:
                self._by_session[scope, source.session_id].append(memory)
                self._turns.add((scope, source.turn_id))

    def of(self, session: Session) -> list[Memory]:
        return self._by_session.get((session.scope, session.id), [])

    def turns_of(self, session: Session) -> set[str | None]:
        sources = (source for memory in self.of(session) for source in memory.sources)
        return {source.turn_id for source in sources if source.session_id == session.id}

    def has_turn(self, scope: Scope, turn_id: str) -> bool:
        return (scope, turn_id) in self._turns


class Score(msgspec.Struct):
    value: float
    of: int
    """How many sessions, turns or questions it is the mean of."""
    faults: list[str]
    """Those that fell short, as `tenant/user/` and a session id, a turn id or the question, or as a claim's id."""


class Miss(msgspec.Struct):
    measure: str
    what: str
    cause: str


def capture(labels: Labelled, cited: Citations) -> Score | None:
    results = {
        (session.scope, session.id): not cited.turns_of(session).isdisjoint(label.memory_turns)
        for session, label in labels
        if label.memorable
    }
    return mean_score(results.items(), best=1)


def junk(labels: Labelled, cited: Citations) -> Score | None:
    empty = (session for session, label in labels if label.session_type == "no_memory")
    return mean_score(
        {(session.scope, session.id): bool(cited.of(session)) for session in empty}.items(), best=0
    )


def stale(labels: Labelled, cited: Citations) -> Score | None:
    results = {}
    last_about: dict[tuple[Scope, str], Session] = {}
    for session, label in labels:
        earlier = last_about.get((session.scope, label.old_item))
        old = [
            memory
            for memory in (cited.of(earlier) if earlier else ())
            if label.old_item in normalise(memory.text) and memory not in cited.of(session)
        ]
        if old and session.end:
            ended = (memory.valid_to and memory.valid_to <= session.end for memory in old)
            results[session.scope, session.id] = not all(ended)
        last_about |= {(session.scope, item): session for item in (label.item, label.old_item) if item}
    return mean_score(results.items(), best=0)


def evidence_kept(questions: Sequence[Asked], cited: Citations) -> Score | None:
    turns = [(each.scope, turn_id) for each in questions for turn_id in sorted(each.user_turn_ids)]
    return mean_score({turn: cited.has_turn(*turn) for turn in turns}.items(), best=1)


def evidence_recall(searches: Sequence[tuple[Asked, Sequence[Memory]]]) -> Score | None:
    """Each question comes with what a search for it found, best first."""
    results = []
    for asked, found in searches:
        turns = dict.fromkeys(each.turn_id for memory in found for each in memory.sources if each.turn_id)
        share = len(asked.turn_ids.intersection(list(turns)[:TOP_TURNS])) / len(asked.turn_ids)
        results.append(((asked.scope, asked.question), share))
    return mean_score(results, best=1)


def reach(blocks: Sequence[tuple[Asked, Sequence[Memory]]]) -> Score | None:
    """Each question comes with what its context block shows."""
    results = []
    for asked, shown in blocks:
        cited = any(source.turn_id in asked.turn_ids for memory in shown for source in memory.sources)
        results.append(((asked.scope, asked.question), float(cited)))
    return mean_score(results, best=1)


def framing_share(blocks: Sequence[Context]) -> Score | None:
    """The share of the blocks' tokens that is not the text of a memory."""
    shown = [block for block in blocks if block.memories]
    if not shown:
        return None
    texts = sum(estimate_tokens("".join(memory.text for memory in block.memories)) for block in shown)
    return Score(round(1 - texts / sum(estimate_tokens(block.text) for block in shown), 4), len(shown), [])


def mean_score(results: Collection[tuple[tuple[Scope, str], float]], best: int) -> Score | None:
    """None where nothing was measured, which is neither a 0 nor a 1."""
    if not results:
        return None
    faults = [f"{scope.tenant_id}/{scope.user_id}/{name}" for (scope, name), got in results if got != best]
    return Score(round(sum(got for _, got in results) / len(results), 4), len(results), faults)
