"""What one window asks the arbiter: its doubtful claims, and its new claims beside the memories they may concern."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from afterword.records import Claim, Scope
from afterword_core.entries import Entry, Retraction, Statement
from afterword_core.ports import Case, Neighbour
from afterword_core.rules import candidates, chat_forgets
from afterword_core.rules.derive import derive
from afterword_core.rules.keys import PENDING, TASTES, attribute_key, exact
from afterword_core.rules.mentions import order, wants
from afterword_streams.consolidate.archive import TAIL
from afterword_streams.consolidate.chat_forgets import is_request
from afterword_streams.consolidate.workspace import Workspace

MAX_CASES = 48
SERVED = "current", "disputed"


@dataclass
class _Question:
    draft: Entry
    """The claim as a memory of its own."""
    at_stake: list[Entry] = field(default_factory=list)
    others: list[Neighbour] = field(default_factory=list)
    """Best first."""

    @property
    def claim(self) -> Claim:
        return self.draft.claims[0]

    @property
    def asks_kind(self) -> bool:
        return self.claim.held == "instruction"


async def about(
    workspace: Workspace, mentions: Sequence[Statement], undecided: Sequence[Entry]
) -> tuple[list[Entry], list[tuple[str, Case]]]:
    """The memories that the window would add, and its cases by mention id. `undecided` are earlier windows' drafts."""
    asked, compared = await _open(workspace, mentions)
    drafts = [each.draft for each in compared if each.draft.status in SERVED and not each.claim.forgets]
    wanted = [each.draft for each in compared]
    among = [*workspace.writes.values(), *undecided]
    nearest = (
        await workspace.store.similar(workspace.scope, wanted, candidates.NEAREST, among) if wanted else []
    )
    words = cache(candidates.words_of)
    for question, near in zip(compared, nearest, strict=True):
        earlier = [each for each in drafts if order(each.first) < order(question.draft.first)]
        await _gather(workspace, question, near, undecided, earlier, words)
    asked = sorted(asked, key=lambda each: not (each.claim.exchange or each.at_stake or each.asks_kind))
    asked = asked[:MAX_CASES]
    shown = candidates.within_budget(
        (entry for each in asked for entry in each.at_stake), [each.others for each in asked if each.others]
    )
    cases = [(each.draft.id, _case(each, shown)) for each in asked]
    return drafts, [(id, case) for id, case in cases if case.is_open]


def _case(question: _Question, shown: set[str]) -> Case:
    candidates = [*question.at_stake, *(each for each, _ in question.others if each.id in shown)]
    return Case(question.claim, candidates, range(len(question.at_stake)), question.asks_kind)


async def _open(
    workspace: Workspace, mentions: Sequence[Statement]
) -> tuple[list[_Question], list[_Question]]:
    """The claims that a model may see, and those of them that are not word for word a stored memory."""
    found = await workspace.find(key for each in mentions for key in wants(each))
    suppressed = await _suppressed(workspace, mentions, found)
    known = {
        (entry.status == "pending", each.wording, exact(each.claim.text))
        for entry in found
        if entry.status != "superseded"
        for each in entry.statements
        if each.claim
    }
    asked, compared = [], []
    for mention in sorted(mentions, key=order):
        claim = mention.claim
        # What was forgotten goes to no model, and neither does what was held as an attack on one.
        if claim is None or mention.id in suppressed or claim.held not in (None, "instruction"):
            continue
        repeats = not claim.forgets and (mention.held, mention.wording, exact(claim.text)) in known
        is_compared = not (repeats or claim.recap)
        if claim.exchange or is_compared:
            asked.append(_Question(_draft(workspace.scope, mention)))
        if is_compared:
            compared.append(asked[-1])
    return asked, compared


async def _suppressed(
    workspace: Workspace, mentions: Sequence[Statement], found: Sequence[Entry]
) -> set[str]:
    """The ids of those that a forget covers. Only a tombstone, found or in an archive, can make it so."""
    if not any(each.status == "removed" or TAIL in each.keys for each in found):
        return set()
    change = await workspace.plan([each for each in mentions if not is_request(each)])
    return {each.id for entry in change.writes for each in entry.mentions if each.claim is None}


def _draft(scope: Scope, mention: Statement) -> Entry:
    return derive(scope, [mention])[0]


async def _gather(
    workspace: Workspace,
    question: _Question,
    near: Sequence[Neighbour],
    undecided: Sequence[Entry],
    earlier: Sequence[Entry],
    words: candidates.Words,
) -> None:
    nearest, cosines = [*(each.entry for each in near), *undecided], {e.id: cosine for e, cosine in near}
    draft, claim, mention = question.draft, question.claim, question.draft.first
    if claim.forgets:
        found = [*earlier, *nearest, *await workspace.everything()]
        found = [each for each in _distinct(found) if chat_forgets.reachable(mention, each)]
        stakes = [each for each in found if chat_forgets.named(claim, each)]
    else:
        keys = {mention.kin, mention.slot, *workspace.suspects(mention)}
        attribute = attribute_key(workspace.scope, claim.subject, claim.attribute)
        alike = await workspace.sample(attribute, candidates.SAME_ATTRIBUTE)
        keyed = sorted([*await workspace.find(keys - {""}), *alike], key=lambda each: each.id)
        own = [each for each in earlier if _changes_within_window(draft, each)]
        found = [each for each in _distinct([*own, *nearest, *keyed]) if _worth_showing(draft, each)]
        stakes = [each for each in found if candidates.at_stake(draft, each)]
        waiting = await workspace.find([PENDING]) if mention.held else []
        found += (e for e in waiting if e.claims[0].held == claim.held and candidates.comparable(draft, e))
    question.at_stake = stakes[: candidates.MAX_AT_STAKE]
    taken = {each.id for each in question.at_stake}
    least = min(cosines.values(), default=0.0)
    others = [Neighbour(each, cosines.get(each.id, least)) for each in found if each.id not in taken]
    question.others = candidates.ranked(draft, others, words)


def _changes_within_window(draft: Entry, earlier: Entry) -> bool:
    """The extractor saw both claims, so they are compared only where one may end the other."""
    later_turn = draft.first.turn != earlier.first.turn
    same_attribute = draft.attribute not in ("", *TASTES) and draft.attribute == earlier.attribute
    ending = isinstance(draft.first, Retraction)
    may_end = candidates.at_stake(draft, earlier) or (later_turn and (same_attribute or ending))
    return may_end and exact(draft.text) != exact(earlier.text)


def _worth_showing(draft: Entry, entry: Entry) -> bool:
    lapsed = entry.expires_us is not None and entry.expires_us <= draft.valid_from_us
    return entry.status in SERVED and not lapsed and candidates.comparable(draft, entry)


def _distinct(entries: Sequence[Entry]) -> list[Entry]:
    return list({each.id: each for each in entries}.values())
