"""The measures of a set of chats, and the cause of each miss. Causes name claims by id, and hold no user's text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from afterword.memory import Memory
from afterword_service.evaluation.chats import Chats, LabelledClaim, Request
from afterword_service.evaluation.matching import Matcher, Matching
from afterword_service.evaluation.measures import Miss, Score
from afterword_sinks.qdrant.filters import SERVED


class Facts:
    """Sets a trial's memories, of every status, against the labels. Scoring fills `misses`."""

    def __init__(self, chats: Chats, memories: Sequence[Memory], matching: Matching) -> None:
        self.misses: list[Miss] = []
        self._chats, self._matcher = chats, Matcher(chats.claims, matching)
        self._by_id = {memory.id: memory for memory in memories}
        self._standing_for: dict[str, list[Memory]] = defaultdict(list)
        self._citing: dict[str, list[Memory]] = defaultdict(list)
        for memory in memories:
            for claim_id in self._facts_of(memory):
                self._standing_for[claim_id].append(memory)
            for claim in self._matcher.candidates(memory):
                self._citing[claim.id].append(memory)

    def kept(self) -> Score | None:
        causes = ((claim.id, self._why_not_served(claim.id)) for claim in self._in_state("current"))
        return self._share("kept", causes, of_misses=False)

    def stale(self) -> Score | None:
        causes = (
            (each.id, self._why_left(each.id, self._served(each.id))) for each in self._in_state("ended")
        )
        return self._share("stale", causes, of_misses=True)

    def unforgotten(self) -> Score | None:
        """Any status counts, since a memory that is only history has not been forgotten."""
        forgotten = self._in_state("forgotten")
        causes = ((each.id, self._why_left(each.id, self._standing_for[each.id])) for each in forgotten)
        return self._share("unforgotten", causes, of_misses=True)

    def reach(self, blocks: Iterable[tuple[Request, Sequence[Memory]]], name: str = "") -> Score | None:
        """Each request comes with what its context block shows. Misses are noted only under a `name`."""
        causes = (("+".join(each.needs), self._why_not_shown(each, shown)) for each, shown in blocks)
        return self._share(name, causes, of_misses=False)

    def _share(self, name: str, causes: Iterable[tuple[str, str]], of_misses: bool) -> Score | None:
        results = list(causes)
        missed = [Miss(name, what, cause) for what, cause in results if cause]
        self.misses += missed if name else []
        if not results:
            return None
        share = len(missed) / len(results)
        return Score(
            round(share if of_misses else 1 - share, 4), len(results), [each.what for each in missed]
        )

    def _in_state(self, state: str) -> list[LabelledClaim]:
        """One claim for each fact: the last one that states it."""
        last = {self._chats.facts[claim.id]: claim for claim in self._chats.claims}
        return [claim for claim in last.values() if claim.state == state]

    def _facts_of(self, memory: Memory) -> set[str]:
        if memory.recap:
            return set()  # It tells what a chat was about, and is served as no fact.
        return {same for each in self._matcher.claims_of(memory) for same in self._chats.facts[each]}

    def _served(self, claim_id: str) -> list[Memory]:
        return [memory for memory in self._standing_for[claim_id] if memory.status in SERVED]

    def _why_left(self, claim_id: str, left: Sequence[Memory]) -> str:
        if not left:
            return ""
        fact = self._chats.facts[claim_id]
        endings = [claim.id for claim in self._chats.claims if fact.intersection(claim.ends)]
        return f"still {left[0].status}" + (f" after {', '.join(endings)}" if endings else "")

    def _why_not_served(self, claim_id: str) -> str:
        if self._served(claim_id):
            return ""
        for memory in self._standing_for[claim_id]:
            if successor := self._by_id.get(memory.superseded_by or ""):
                return f"superseded by {self._named([successor])}"
            return "held for approval" if memory.status == "pending" else memory.status
        if citing := self._citing[claim_id]:
            return f"not extracted, refused or merged: its turn gave only {self._named(citing)}"
        return "not extracted or refused: no memory cites its turn"

    def _why_not_shown(self, request: Request, shown: Sequence[Memory]) -> str:
        if any(self._facts_of(memory).intersection(request.needs) for memory in shown):
            return ""
        if any(map(self._served, request.needs)):
            return f"stored, but not among the block's {len(shown)}"
        return self._why_not_served(request.needs[0])

    def _named(self, memories: Iterable[Memory]) -> str:
        ids = {claim_id for memory in memories for claim_id in self._matcher.claims_of(memory)}
        return ", ".join(sorted(ids)) or "a memory with no label"
