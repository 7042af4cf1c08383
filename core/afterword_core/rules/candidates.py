"""Which memories the arbiter sees beside a window's claims. They fill a budget, and no cosine is too low."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from afterword.text import estimate_tokens, normalise, terms
from afterword_core.entries import (
    Derived,
    Entry,
    Retraction,
)
from afterword_core.rules.mentions import withdraws

BUDGET_TOKENS = 700
"""A user's memories are all shown if they fit in this, which is some 25 sentences."""
SELECTION_TOKENS = 400
"""For a user who has more. Past each claim's best few, a longer list seldom holds what the claim changes."""
NEAREST = 32
"""How many of a claim's nearest memories are read."""
SAME_ATTRIBUTE = 48
"""How many are read for having its attribute. That fills the budget, and the nearest come first anyway."""
MAX_AT_STAKE = 8
_LINE_TOKENS = 10
_NAME = re.compile(r"(?<=\w )[^\W\d_]\w+")

Names = Callable[[str, str, str], set[str]]
"""`names`, or a cache of it. A window's claims have most of their candidates in common."""


def comparable(draft: Entry, entry: Entry) -> bool:
    """Whether any verdict on the pair could change something."""
    if isinstance(first := entry.first, Derived) and first.retires_us is not None:
        return False  # A summary resembles many episodes, and is the same as none.
    if draft.subject != entry.subject and normalise(draft.subject) != normalise(entry.subject):
        return False
    if entry.kind != "episode" or isinstance(draft.first, Retraction):
        return True
    days = {each.claims[0].happened_on for each in (draft, entry) if each.kind == "episode"} - {None}
    return len(days) < 2 or _nested(*sorted(map(str, days)))


def _nested(one: str, other: str) -> bool:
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


def ranked(draft: Entry, nearest_first: Iterable[Entry], names_in: Names) -> list[Entry]:
    """The same attribute first, then shared names, then the rest."""
    own = names_in(draft.text, draft.value, draft.subject)

    def rank(entry: Entry) -> tuple[bool, bool]:
        unshared = not own or own.isdisjoint(names_in(entry.text, entry.value, entry.subject))
        return not (draft.attribute and draft.attribute == entry.attribute), unshared

    return sorted(nearest_first, key=rank)


def names(text: str, value: str, subject: str) -> set[str]:
    """Capitalised words, and those of the value, since many scripts have no capitals."""
    capitalised = " ".join(word for word in _NAME.findall(text) if word[0].isupper())
    return set(terms(f"{capitalised} {value}")).difference(terms(subject))


def within_budget(needed: Iterable[Entry], rankings: Sequence[Sequence[Entry]]) -> set[str]:
    """The ids to show: those `needed`, each claim's best, and then each claim's next while there is room."""
    chosen = {entry.id: entry for entry in (*needed, *(each[0] for each in rankings if each))}
    offered = chosen | {entry.id: entry for each in rankings for entry in each}
    if sum(map(_cost, offered.values())) <= BUDGET_TOKENS:
        return set(offered)
    left = SELECTION_TOKENS - sum(map(_cost, chosen.values()))
    for entry in (each for row in zip_longest(*rankings) for each in row if each):
        if entry.id not in chosen and _cost(entry) <= left:
            chosen[entry.id] = entry
            left -= _cost(entry)
    return set(chosen)


def _cost(entry: Entry) -> int:
    return estimate_tokens(entry.text) + _LINE_TOKENS
