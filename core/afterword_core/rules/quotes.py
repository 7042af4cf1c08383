"""Taking forgotten words out of the quotes of the memories that stay.

One sentence can be the quote of several memories. When one of them is forgotten, the others' quotes are *trimmed*
to the words that their own text has. A forget therefore needs no record of the words that it removed, and
trimming twice changes nothing. It keeps only a hash of each value, to find it in the quotes that a merge brings.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec.structs import replace

from afterword.records import Claim, Evidence, Scope
from afterword.text import terms
from afterword_core.entries import Removal, Statement, basis_of
from afterword_core.rules.keys import scoped

_GAP = "…"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
"""In a script that is written without spaces, each character counts as a word."""


def to_trim(forget: Removal, gone: Sequence[Statement], staying: Iterable[Statement]) -> tuple[str, ...]:
    """The `trims` of a forget that takes the text from `gone`."""
    names = _values(gone)
    found = _sharing(gone, staying := list(staying))
    found += (each for each in staying if each.claim and any(_names(each.claim, name) for name in names))
    return _as_trims(forget, found)


def names_of(scope: Scope, gone: Sequence[Statement]) -> tuple[str, ...]:
    """The `names` of a forget that is made in this scope."""
    return tuple(sorted(_name_key(scope, name) for name in _values(gone) if name))


class Naming:
    """Finds the quotes that hold a forgotten value, when only its hash is left."""

    def __init__(self, mentions: Sequence[Statement]) -> None:
        self._quotes = [
            (each, _in_order(each.claim.evidence.quote), _own_words(each.claim))
            for each in mentions
            if each.claim
        ]
        self._holders = cache(self._by_name)

    def widened(self, forget: Removal, made_in: Scope) -> Removal:
        """The forget, trimming those quotes too."""
        found = (
            each
            for name in forget.names
            for each in self._holders(made_in, int(name.partition(" ")[0])).get(name, ())
            if each.said_us <= forget.said_us
        )
        return replace(forget, trims=tuple(sorted({*forget.trims, *_as_trims(forget, found)})))

    def _by_name(self, scope: Scope, length: int) -> dict[str, list[Statement]]:
        """By the key of each run of so many words that a quote has, and its memory's text does not."""
        found: dict[str, list[Statement]] = defaultdict(list)
        for mention, words, own in self._quotes:
            for start in range(len(words) - length + 1):
                if not own.issuperset(run := words[start : start + length]):
                    found[_name_key(scope, run)].append(mention)
        return found


def _values(gone: Sequence[Statement]) -> set[tuple[str, ...]]:
    return {tuple(_in_order(each.claim.value or each.claim.text)) for each in gone if each.claim}


def _name_key(scope: Scope, words: Sequence[str]) -> str:
    return f"{len(words)} {scoped(scope, 'name', *sorted(words))}"


def _as_trims(forget: Removal, found: Iterable[Statement]) -> tuple[str, ...]:
    return tuple(sorted({each.id if each.turn in forget.covers else each.turn for each in found}))


class Trimming:
    """Which quotes to trim. `gone` are the mentions that are losing their text, and still have it."""

    def __init__(
        self, marks: Iterable[Removal], gone: Sequence[Statement], mentions: Iterable[Statement]
    ) -> None:
        self._sharing = {each.id for each in _sharing(gone, mentions)}
        self._marks: dict[str, list[Removal]] = defaultdict(list)
        for mark in marks:
            for key in (*mark.covers, *mark.trims):
                self._marks[key].append(mark)

    def apply(self, mention: Statement) -> Statement:
        claim = mention.claim
        if not (claim and any(map(self._reaches, (mention, *basis_of(mention))))):
            return mention
        own = _own_words(claim)
        cites = tuple(_trimmed(each, own) for each in claim.cites)
        return replace(mention, claim=replace(claim, evidence=_trimmed(claim.evidence, own), cites=cites))

    def _reaches(self, mention: Statement) -> bool:
        """A forget `spares` each quote that it saw in its turns. Any other may hold its words, and is trimmed."""
        marks = (mark for key in (mention.turn, mention.quote) for mark in self._marks.get(key, ()))
        return mention.id in self._sharing or any(
            mention.id in mark.trims or mention.turn in mark.trims or mention.id not in mark.spares
            for mark in marks
            if mention.said_us <= mark.said_us
        )


def _sharing(gone: Sequence[Statement], others: Iterable[Statement]) -> list[Statement]:
    """The mentions whose quotes overlap what was forgotten of their own turn."""
    forgotten: dict[str, set[str]] = defaultdict(set)
    for each in gone:
        if each.claim:
            forgotten[each.turn] |= _words(f"{each.claim.text} {each.claim.evidence.quote}")
    return [
        each
        for each in others
        if each.turn in forgotten
        and each.claim
        and (_words(each.claim.evidence.quote) & forgotten[each.turn]) - _own_words(each.claim)
    ]


def _names(claim: Claim, name: Sequence[str]) -> bool:
    """Whether a claim's quote has all of these words, and its text does not."""
    return _words(claim.evidence.quote).issuperset(name) and not _own_words(claim).issuperset(name)


def _trimmed(evidence: Evidence, own: set[str]) -> Evidence:
    """Words such as "I" and "the" stay or go with the next word that carries meaning."""
    quote, kept, start = evidence.quote, "", 0
    for word in _WORD.finditer(quote):
        if meaning := terms(word[0]):
            if own.issuperset(meaning):
                kept += quote[start : word.end()]
            elif not kept.endswith(_GAP):
                kept += f" {_GAP}"
            start = word.end()
    return replace(evidence, quote=(kept if kept.endswith(_GAP) else kept + quote[start:]).strip())


def _own_words(claim: Claim) -> set[str]:
    return _words(f"{claim.text} {claim.value}")


def _words(text: str) -> set[str]:
    return set(_in_order(text))


def _in_order(text: str) -> list[str]:
    return terms(" ".join(_WORD.findall(text)))
