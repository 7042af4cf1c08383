"""Which memories the arbiter sees beside new claims.

They fill a budget, the likeliest pairs first. No cosine is too low, since a change can share no word with what it
changes, and an embedder may not read the user's language.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from afterword.text import estimate_tokens, terms
from afterword.times import to_datetime
from afterword_core.entries import Derived, Entry, Retraction
from afterword_core.ports import Neighbour
from afterword_core.rules.keys import TASTES
from afterword_core.rules.mentions import withdraws

BUDGET_TOKENS = 450
"""Some 25 short memories, or 10 full ones."""
TOKENS_PER_CLAIM = 60
"""The budget of a window with many claims."""
NEAREST = 32
"""How many of a claim's nearest memories are read."""
SAME_ATTRIBUTE = 48
"""How many are read for having its attribute. That fills the budget, and the nearest come first anyway."""
MAX_AT_STAKE = 8
FORGET_TOKENS, NEAREST_TO_FORGET = 6000, 200
"""A request to forget is rare, and must find every wording."""

_LINE_TOKENS = 5
_SHARED_WORDS, _SAME_ATTRIBUTE = 1.0, 0.4
"""What each adds to a cosine."""
_STEM_LETTERS = 5
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\ud7a3]{2,}")

Words = Callable[[str], frozenset[str]]
"""`words_of`, or a cache of it. A window's claims have most of their candidates in common."""


def comparable(draft: Entry, entry: Entry) -> bool:
    """Whether any verdict on the pair could change something."""
    if draft.recap or entry.recap or (isinstance(entry.first, Derived) and entry.kind == "episode"):
        return False  # A summary resembles many memories, and is the same as none.
    if draft.speaker != entry.speaker:
        return False
    if not (is_over(draft) and is_over(entry)) or draft.claims[0].retracts:
        return True
    one, other = (each.claims[0].happened_on for each in (draft, entry))
    return not (one and other) or _overlap(one, other)


def is_over(entry: Entry) -> bool:
    """Whether it tells of something that had happened when it was said. A plan or a passing state can still change."""
    claim = entry.claims[0]
    if entry.kind != "episode" or claim.expires_us is not None:
        return False
    day = to_datetime(claim.evidence.said_us, claim.evidence.zone_minutes).date().isoformat()
    return (claim.happened_on or "") <= day


def _overlap(one: str, other: str) -> bool:
    """Whether two days, months or ranges overlap."""
    (start, *end), (other_start, *other_end) = one.split("/"), other.split("/")
    return start <= max([other_start, *other_end]) + "~" and other_start <= max([start, *end]) + "~"


def at_stake(draft: Entry, entry: Entry) -> bool:
    """Whether the rules, left alone, would end one of the two or merge them."""
    new = draft.first
    if isinstance(new, Retraction) and not isinstance(entry.first, Retraction):
        named = withdraws(new, entry.first) or any(old.kin == new.kin for old in entry.statements)
        return (named or bool(new.slot and new.slot in entry.keys)) and entry.last.turn != new.turn
    rivals = new.slot and new.slot in entry.keys and not new.adds
    return bool(rivals) or any(old.kin == new.kin or withdraws(old, new) for old in entry.statements)


def ranked(draft: Entry, neighbours: Sequence[Neighbour], words_in: Words) -> list[Neighbour]:
    """The likeliest first. Each cosine is raised for the same attribute, and for words that few of the others have."""
    words = [words_in(each.entry.text) for each in neighbours]
    own = words_in(draft.text)
    having = Counter(chain(own, *words))
    weights = {count: math.log(1 + (len(words) + 1) / count) for count in set(having.values())}

    def weight(some: Iterable[str]) -> float:
        return math.fsum([weights[having[word]] for word in some])

    own_weight = weight(own)

    def raised(entry: Entry, cosine: float, its: frozenset[str]) -> Neighbour:
        shared = weight(own & its) / math.sqrt(own_weight * weight(its)) if own & its else 0
        alike = draft.attribute == entry.attribute and draft.attribute not in ("", *TASTES)
        return Neighbour(entry, cosine + _SHARED_WORDS * shared + _SAME_ATTRIBUTE * alike)

    scored = (raised(*each, its) for each, its in zip(neighbours, words, strict=True))
    return sorted(scored, key=lambda each: -each.cosine)


def words_of(text: str) -> frozenset[str]:
    """The starts of its words, or pairs of letters in a script with no spaces. Numbers are what changes, so none."""
    pairs = (run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(len(run) - 1))
    spaced = terms(_UNSPACED.sub(" ", text))
    return frozenset((*pairs, *(word[:_STEM_LETTERS] for word in spaced if word[0].isalpha())))


def within_budget(
    needed: Iterable[Entry], rankings: Sequence[Sequence[Neighbour]], tokens: int = 0
) -> set[str]:
    """The ids to show: those `needed`, each claim's best, and then the likeliest while there is room."""
    chosen = {entry.id: entry for entry in (*needed, *(each[0].entry for each in rankings if each))}
    left = max(tokens, BUDGET_TOKENS, TOKENS_PER_CLAIM * len(rankings)) - sum(map(_cost, chosen.values()))
    for entry, _ in sorted((each for ranking in rankings for each in ranking), key=lambda each: -each.cosine):
        if entry.id not in chosen:
            left -= _cost(entry)
            if left < 0:
                break
            chosen[entry.id] = entry
    return set(chosen)


def _cost(entry: Entry) -> int:
    return estimate_tokens(entry.text) + _LINE_TOKENS
