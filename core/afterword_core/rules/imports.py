"""From memories that were made elsewhere, back to mentions from which `derive` makes the same memories.

An export shows results, and not the mentions behind them. Each source becomes a mention. What the rules would
then see differently from the export is mended with the ties that a verdict of the arbiter would have left:

- A memory that held beside another of its slot `adds`.
- A memory is the rival of the one that it superseded, and disputed memories doubt each other.
- A memory that ended with no successor to show for it is closed by a retraction that has no text.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict, replace

from afterword.memory import Status
from afterword.policy import Policy
from afterword.records import Claim, Evidence, Origin, Scope
from afterword.text import normalise, terms
from afterword_core.entries import (
    Approval,
    Correction,
    Derived,
    Entry,
    Mention,
    Retraction,
    Statement,
    Tie,
)
from afterword_core.records import Command
from afterword_core.rules import decisions, tending
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import key, link, mention_id, mentions_of, withdraws

_POSITIONS_PER_MEMORY = 100


@dataclass(eq=False)
class Imported:
    """One memory of a file."""

    scope: Scope
    place: str
    """Where the file has it, for messages."""
    id: str
    """The file's own. It is never stored, since it could be the id of another scope's memory."""
    claim: Claim
    sources: list[Evidence]
    """Oldest first. The first is the claim's evidence, unless upkeep wrote the claim."""
    origin: Origin = "extracted"
    model: str = ""
    prompt_version: str = ""
    status: Status | None = None
    """None if the file does not say how its memories bear on each other. The rules then decide."""
    valid_to_us: int | None = None
    superseded_by: str | None = None
    corrects: str | None = None
    """The file's id for the version that it replaced by a `correct`."""
    rank: int | None = None
    """Its place among the claims of its first quote, if known. With it, it gets the id that it would get here."""
    approved: bool = False
    for_one_member: bool = False
    """Whether it is an instruction in a group that was never approved for all."""

    @property
    def valid_from_us(self) -> int:
        return self.claim.evidence.said_us

    def outlasts(self, at_us: int) -> bool:
        return self.valid_to_us is None or self.valid_to_us > at_us


def mentions_for(scope: Scope, memories: Sequence[Imported], policy: Policy) -> dict[Imported, list[Mention]]:
    """For each memory, the mentions that state it, followed by its links and any that approve or end it."""
    return _Rebuilding(scope, memories, policy).run()


class _Rebuilding:
    def __init__(self, scope: Scope, memories: Sequence[Imported], policy: Policy) -> None:
        self._scope, self._policy = scope, policy
        self._by_id = {each.id: each for each in memories}
        depths = _depths(memories, self._by_id)
        self._memories = sorted(memories, key=lambda each: (each.valid_from_us, depths[each]))
        self._said = {each: _stated(each, depths[each], policy) for each in self._memories}
        self._marks: dict[Imported, list[Mention]] = defaultdict(list)

    def run(self) -> dict[Imported, list[Mention]]:
        shaped = [each for each in self._memories if each.status not in (None, "pending")]
        self._keep_apart(shaped)
        for each in self._memories:
            if each.claim.cites:
                self._ground(each)
            if each.corrects in self._by_id:
                self._correct(each, self._by_id[each.corrects])
            if each.claim.retracts:
                self._spare(each, shaped)
            if each.approved:
                self._marks[each].append(_approval(self._scope, self._first(each)))
        self._dispute([each for each in shaped if each.status == "disputed"])
        for each in self._not_ended():
            if each.claim.retracts and not (
                isinstance(first := self._first(each), Retraction) and first.stands
            ):
                self._part_from_earlier(each)
            else:
                self._link_successor(each)
        for each in self._not_ended():
            self._marks[each].append(_ending(self._scope, self._first(each), each.valid_to_us or 0))
        return {each: [*self._said[each], *self._marks[each]] for each in self._memories}

    def _first(self, memory: Imported) -> Statement:
        return self._said[memory][0]

    def _change(self, memory: Imported, **fields: Any) -> None:
        self._said[memory] = [replace(each, **fields) for each in self._said[memory]]

    def _link(self, memory: Imported, relation: Tie, other: Statement) -> None:
        self._marks[memory].append(link(self._first(memory), relation, other.facts[0]))

    def _entry(self, memory: Imported, at_us: int = 0) -> Entry:
        first, claim = self._first(memory), memory.claim
        return Entry(
            first.memory_id if isinstance(first, Correction) else first.id,
            self._scope,
            "current" if memory.valid_from_us <= at_us and memory.outlasts(at_us) else "superseded",
            subject=claim.subject,
            attribute=claim.attribute,
            mentions=tuple(self._said[memory]),
        )

    def _keep_apart(self, memories: Sequence[Imported]) -> None:
        """What held side by side must neither merge nor end each other."""
        holding: dict[str, list[Imported]] = defaultdict(list)
        for memory in (each for each in memories if not each.claim.retracts):
            first = self._first(memory)
            for name in filter(None, (first.facts[0], first.slot)):
                holding[name] = [each for each in holding[name] if each.outlasts(memory.valid_from_us)]
            if holding[first.facts[0]]:
                self._change(memory, facts=first.facts[-1:])
            beside = [self._first(each) for each in holding[first.slot] if not _is_tie(each, memory)]
            if any(
                not each.adds
                and not (first.taste and each.claim and each.claim.attribute == memory.claim.attribute)
                for each in beside
            ):
                self._change(memory, adds=True)
            for name in filter(None, (first.facts[0], first.slot)):
                holding[name].append(memory)

    def _ground(self, memory: Imported) -> None:
        """What upkeep wrote goes when the memories that it was made from go."""
        episodes = [each for each in self._memories if each.superseded_by == memory.id]
        cited = {(each.event_id, each.quote) for each in memory.sources}
        quoted = (
            each
            for each in self._memories
            if (each.claim.evidence.event_id, each.claim.evidence.quote) in cited
        )
        if episodes and (retires_us := episodes[0].valid_to_us) is not None:
            made = tending.summary(memory.claim, [*map(self._entry, episodes)], self._policy, "", retires_us)
            self._derive(memory, facts=made.facts, basis=made.basis, retires_us=retires_us)
        elif source := next(quoted, None):
            self._derive(
                memory, basis=tending.proposal(memory.claim, self._entry(source), self._policy, "").basis
            )

    def _derive(self, memory: Imported, **fields: Any) -> None:
        if not memory.claim.retracts:
            self._said[memory] = [Derived(**asdict(each) | fields) for each in self._said[memory]]

    def _correct(self, memory: Imported, old: Imported) -> None:
        first, target = self._first(memory), self._entry(old)
        keys = set(decisions.sharing_keys(target)) - {target.first.kin}
        sharing = [
            self._entry(each, first.said_us)
            for each, said in self._said.items()
            if each is not memory and any(keys & {one.turn, one.quote, *one.facts} for one in said)
        ]
        command = Command("", self._scope, "correct", first.said_us, first.sent_us)
        made = decisions.correct(command, target, sharing, memory.claim, self._policy)
        own = {name: getattr(first, name) for name in ("id", "claim", "origin", "model", "prompt_version")}
        self._said[memory][0] = replace(made, **own)

    def _spare(self, ending: Imported, memories: Sequence[Imported]) -> None:
        first, at_us = self._first(ending), ending.valid_from_us
        others = (
            self._first(each)
            for each in memories
            if each is not ending and each.valid_from_us <= at_us and each.outlasts(at_us)
        )
        named = (
            each
            for each in others
            if each.kin == first.kin or (first.slot and each.slot == first.slot) or withdraws(first, each)
        )
        self._marks[ending] += (
            link(said, "spares", each.facts[0]) for each in named for said in self._said[ending]
        )

    def _dispute(self, disputed: Sequence[Imported]) -> None:
        """An export does not say what each is disputed with, so the most alike is taken."""
        for memory in disputed:
            others = [each for each in disputed if each is not memory]
            slot = self._first(memory).slot
            if others and not any(
                slot and self._first(each).slot == slot and _is_tie(each, memory) for each in others
            ):
                other = max(others, key=lambda each: _likeness(memory.claim, each.claim))
                self._link(memory, "conflicts", self._first(other))

    def _not_ended(self) -> list[Imported]:
        """Those that the file shows as ended, and that the mentions so far would not end at that time."""
        if not (ended := [each for each in self._memories if each.valid_to_us is not None]):
            return []
        mentions = {
            each.id: each for memory in self._memories for each in (*self._said[memory], *self._marks[memory])
        }
        ends = {
            each.id: entry.valid_to_us
            for entry in derive(self._scope, mentions.values())
            for each in entry.mentions
        }
        return [each for each in ended if ends.get(self._first(each).id) != each.valid_to_us]

    def _part_from_earlier(self, retraction: Imported) -> None:
        """It would pass for a repeat of an earlier retraction, because what it ended has been forgotten."""
        own = key(self._scope, self._first(retraction).id)
        self._change(retraction, kin=own, facts=(own,))

    def _link_successor(self, memory: Imported) -> None:
        if (successor := self._by_id.get(memory.superseded_by or "")) is None or successor.claim.cites:
            return
        if successor.valid_from_us == memory.valid_to_us:
            self._link(successor, "ends" if successor.claim.retracts else "replaces", self._first(memory))
        elif any(
            each.origin == "user" and each.said_us == memory.valid_to_us for each in self._said[successor]
        ):
            # The two were in dispute until the user stated one of them.
            self._link(successor, "conflicts", self._first(memory))


def _depths(memories: Sequence[Imported], by_id: dict[str, Imported]) -> dict[Imported, int]:
    """How many memories each one follows within a single instant, where only the order of turns told them apart."""
    depths = dict.fromkeys(memories, 0)
    for memory in memories:
        seen = {memory}
        while (successor := by_id.get(memory.superseded_by or "")) and successor not in seen:
            if successor.valid_from_us != memory.sources[-1].said_us or memory.outlasts(
                successor.valid_from_us
            ):
                break
            depths[successor] = max(depths[successor], len(seen))
            seen.add(memory := successor)
    return depths


def _stated(memory: Imported, depth: int, policy: Policy) -> list[Statement]:
    scope, mentions = memory.scope, []
    sources = [memory.claim.evidence] if memory.claim.cites else memory.sources
    # A memory is the user's own if one of its sources is, and what is stated outright has no session.
    stated = [each for each in sources if each.session_id is None] or sources[-1:]
    for index, source in enumerate(sources):
        claim = replace(
            memory.claim, evidence=replace(source, position=depth * _POSITIONS_PER_MEMORY + index)
        )
        origin = "extracted" if memory.origin == "user" and source not in stated else memory.origin
        # Its importance decides whether a retraction stands as a memory, and here the file has said so already.
        judged = replace(claim, importance=memory.outlasts(memory.valid_from_us)) if memory.status else claim
        [mention] = mentions_of(scope, [judged], policy, origin, memory.model, memory.prompt_version)
        rank = str(memory.rank) if memory.rank and not index else f"{mention.wording} {mention.kin}"
        id = mention_id(scope, source.event_id, normalise(source.quote), rank)
        mentions.append(replace(mention, id=id, claim=claim))
    return mentions


def _is_tie(one: Imported, other: Imported) -> bool:
    """Whether the two were said at one instant, and neither then held alone."""
    at_once = {each.said_us for each in one.sources} & {each.said_us for each in other.sources}
    return bool(at_once) and "current" not in (one.status, other.status)


def _likeness(one: Claim, other: Claim) -> tuple[bool, bool, int]:
    shared = set(terms(one.text)) & set(terms(other.text))
    return one.speaker == other.speaker, bool(one.attribute) and one.attribute == other.attribute, len(shared)


def _approval(scope: Scope, of: Statement) -> Mention:
    id = mention_id(scope, of.id, "approved")
    return Approval(id, of.said_us, of.sent_us, of.wording, authors=of.authors)


def _ending(scope: Scope, of: Statement, at_us: int) -> Mention:
    """Its origin and session sort it after any successor that is said at the same instant, and approved later."""
    id = mention_id(scope, of.id, "ended")
    own = key(scope, id)
    return Retraction(
        id, at_us, of.sent_us, (own,), origin="user", kin=own, ends=of.facts[:1], turn=own, session="~"
    )
