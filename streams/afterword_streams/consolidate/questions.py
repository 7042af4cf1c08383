"""What new statements ask the arbiter: what code could not tell of each, and how it relates to stored memories."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim
from afterword_core.entries import Entry, Retraction, Statement
from afterword_core.ports import Case, Neighbour
from afterword_core.rules import candidates, forget_requests, unjudged, wording
from afterword_core.rules.derive import derive
from afterword_core.rules.disputes import Finding
from afterword_core.rules.keys import PENDING, TASTES, attribute_key, exact
from afterword_core.rules.mentions import order, wants
from afterword_extractors.guards.unread import CLEARED_BY, is_unreadable
from afterword_streams.consolidate.archive import TAIL
from afterword_streams.consolidate.workspace import Workspace

MAX_CASES = 48
NEAREST_WITHOUT_MODEL = 6
SERVED = "current", "disputed"


@dataclass(eq=False)
class _Question:
    draft: Entry
    """The statement as a memory of its own."""
    is_compared: bool
    at_stake: list[Entry] = field(default_factory=list)
    others: list[Neighbour] = field(default_factory=list)

    @property
    def claim(self) -> Claim:
        return self.draft.claims[0]

    def case(self, shown: set[str], policy: Policy) -> Case:
        """No extraction model has read a statement that was stored before it was judged."""
        claim, unread = self.claim, self.draft.first.unjudged
        asks_kind = bool(claim.held or (unread and (policy.never_store or is_unreadable(claim.text))))
        others = (each for each, _ in self.others if each.id in shown)
        return Case(claim, [*self.at_stake, *others], range(len(self.at_stake)), asks_kind)


async def about(
    workspace: Workspace, statements: Sequence[Statement], undecided: Sequence[Entry], policy: Policy
) -> tuple[list[Entry], list[tuple[str, Case]]]:
    """The memories that they would add, and their cases by id. `undecided` are the drafts of earlier windows."""
    asked = await _gathered(workspace, statements, undecided, candidates.NEAREST)
    drafts = [each.draft for each in asked if _adds(each) and not each.draft.first.unjudged]
    asked.sort(
        key=lambda each: (
            not each.claim.forgets,
            not (each.claim.exchange or each.claim.held or each.at_stake),
        )
    )
    asked, words = asked[:MAX_CASES], cache(candidates.words_of)
    for question in asked:
        question.others = candidates.ranked(question.draft, question.others, words)
    shown: dict[bool, set[str]] = {}
    for forgets, tokens in (False, 0), (True, candidates.FORGET_TOKENS):
        group = [each for each in asked if each.claim.forgets == forgets]
        needed = (entry for each in group for entry in each.at_stake)
        shown[forgets] = candidates.within_budget(
            needed, [each.others for each in group if each.others], tokens
        )
    cases = [(each.draft.first.id, each.case(shown[each.claim.forgets], policy)) for each in asked]
    return drafts, [(id, case) for id, case in cases if case.is_open]


async def guesses(workspace: Workspace, statements: Sequence[Statement]) -> dict[str, list[Finding]]:
    """By id, what code doubts about them where no model has judged."""
    served = [each for each in statements if not each.held]
    asked = await _gathered(workspace, served, (), NEAREST_WITHOUT_MODEL)
    return {each.draft.first.id: doubted(each.claim, each.at_stake) for each in asked}


def doubted(claim: Claim, entries: Sequence[Entry]) -> list[Finding]:
    return [
        Finding(each, relation, judged=False)
        for each in entries
        if (relation := unjudged.relation(claim, each))
    ]


async def _gathered(
    workspace: Workspace, statements: Sequence[Statement], undecided: Sequence[Entry], nearest: int
) -> list[_Question]:
    asked = await _open(workspace, statements)
    compared = [each for each in asked if each.is_compared]
    drafts, among = [each.draft for each in compared], [*workspace.writes.values(), *undecided]
    nearest = candidates.NEAREST_TO_FORGET if any(each.claim.forgets for each in compared) else nearest
    found = await workspace.store.similar(workspace.scope, drafts, nearest, among) if drafts else []
    read = cache(unjudged.Reading)
    for question, near in zip(compared, found, strict=True):
        # Statements that are stored already are found like any other memory.
        earlier = [each.draft for each in asked[: asked.index(question)] if not each.draft.first.unjudged]
        nearby = [*(each.entry for each in near), *undecided]
        if question.claim.forgets:
            stakes, others = await _forgettable(workspace, question.draft, nearby, earlier)
        else:
            stakes, others = await _comparable(workspace, question.draft, nearby, earlier, read)
        question.at_stake = stakes[: candidates.MAX_AT_STAKE]
        taken, cosines = {each.id for each in question.at_stake}, {each.id: cosine for each, cosine in near}
        least = min(cosines.values(), default=0.0)
        question.others = [
            Neighbour(each, cosines.get(each.id, least)) for each in others if each.id not in taken
        ]
    return asked


def _adds(question: _Question) -> bool:
    return question.is_compared and question.draft.status in SERVED and not question.claim.forgets


async def _open(workspace: Workspace, statements: Sequence[Statement]) -> list[_Question]:
    """Those that a model may see, in order. Recaps and word-for-word repeats are compared with nothing."""
    found = await workspace.find(key for each in statements for key in wants(each))
    suppressed = await _suppressed(workspace, statements, found)
    known = {
        (entry.status == "pending", each.wording, exact(each.claim.text))
        for entry in found
        if entry.status != "superseded"
        for each in entry.statements
        if each.claim and not each.unjudged
    }
    asked = []
    for statement in sorted(statements, key=order):
        claim = statement.claim
        # What was forgotten goes to no model, and neither does what was held as an attack on one.
        if claim is None or statement.id in suppressed or (claim.held and claim.held not in CLEARED_BY):
            continue
        repeats = (statement.held, statement.wording, exact(claim.text)) in known
        is_wide = claim.attribute == forget_requests.EVERYTHING
        is_compared = not is_wide if claim.forgets else not (repeats or claim.recap)
        if is_compared or claim.exchange or statement.unjudged or (claim.held and not repeats):
            asked.append(_Question(derive(workspace.scope, [statement])[0], is_compared))
    return asked


async def _suppressed(
    workspace: Workspace, statements: Sequence[Statement], found: Sequence[Entry]
) -> set[str]:
    """The ids of those that a forget covers. Only a tombstone, found or in an archive, can make it so."""
    if not any(each.status == "removed" or TAIL in each.keys for each in found):
        return set()
    change = await workspace.plan([each for each in statements if not forget_requests.is_request(each)])
    return {each.id for entry in change.writes for each in entry.mentions if each.claim is None}


async def _forgettable(
    workspace: Workspace, request: Entry, nearby: Sequence[Entry], earlier: Sequence[Entry]
) -> tuple[list[Entry], list[Entry]]:
    """The memories that the request names, and all that it can reach, whatever their status."""
    earlier = [each for each in earlier if not each.claims[0].forgets]
    found = _distinct([*earlier, *nearby, *await workspace.everything()])
    found = [each for each in found if forget_requests.reachable(request.first, each)]
    # An attack on a model is shown to none. The request's own words can still name it.
    found = [each for each in found if each.held_for in (None, forget_requests.FORGET_REQUESTED, *CLEARED_BY)]
    # What a memory took over from one that it replaced goes with that one, and is no reason to lose the rest.
    found = [replace(each, text=wording.text_of(wording.fullest(each.statements))) for each in found]
    return [each for each in found if forget_requests.named(request.claims[0], each)], found


async def _comparable(
    workspace: Workspace, draft: Entry, nearby: Sequence[Entry], earlier: Sequence[Entry], read: unjudged.Read
) -> tuple[list[Entry], list[Entry]]:
    """The memories that the rules would end, merge or doubt, and all that a verdict could bear on."""
    claim, new = draft.claims[0], draft.first
    alike = await workspace.sample(attribute_key(workspace.scope, claim), candidates.SAME_ATTRIBUTE)
    keyed = await workspace.find({new.kin, new.slot, *workspace.suspects(new)} - {""})
    own = [each for each in earlier if _changes_within_window(draft, each, read)]
    found = _distinct([*own, *nearby, *sorted([*keyed, *alike], key=lambda each: each.id)])
    stored = next((each for each in keyed if any(said.id == new.id for said in each.mentions)), None)
    found = [each for each in found if _worth_showing(draft, each, stored)]
    stakes = [
        each for each in found if candidates.at_stake(draft, each) or unjudged.relation(claim, each, read)
    ]
    if claim.held == "instruction" and not new.unjudged:
        waiting = await workspace.find([PENDING])
        found += (
            each for each in waiting if each.held_for == claim.held and candidates.comparable(draft, each)
        )
    return stakes, found


def _changes_within_window(draft: Entry, earlier: Entry, read: unjudged.Read) -> bool:
    """The extractor saw both claims, so they are compared only where one may end the other."""
    if earlier.claims[0].forgets:
        return False
    later_turn = draft.first.turn != earlier.first.turn
    same_attribute = draft.attribute not in ("", *TASTES) and draft.attribute == earlier.attribute
    doubtful = (
        same_attribute
        or isinstance(draft.first, Retraction)
        or unjudged.relation(draft.claims[0], earlier, read)
    )
    may_end = candidates.at_stake(draft, earlier) or bool(later_turn and doubtful)
    return may_end and exact(draft.text) != exact(earlier.text)


def _worth_showing(draft: Entry, entry: Entry, stored: Entry | None) -> bool:
    """`stored` holds the draft's statement, if that came before its verdict. The rules may have been wrong about it."""
    if entry.status == "removed" or not candidates.comparable(draft, entry):
        return False
    new, old = draft.first, entry.first
    if stored and (old.id == new.id or (new.merged_from and new.merged_from == old.merged_from)):
        return False  # A merged user's memories were compared with each other when they were said.
    if stored and stored.status == "superseded" and not isinstance(new, Retraction):
        return entry.id == stored.superseded_by and not old.unjudged
    lapsed = entry.expires_us is not None and entry.expires_us <= draft.valid_from_us
    ended_by_it = stored is not None and entry.superseded_by == stored.id and not entry.corrected
    return (entry.status in SERVED or ended_by_it) and not lapsed


def _distinct(entries: Sequence[Entry]) -> list[Entry]:
    return list({each.id: each for each in entries}.values())
