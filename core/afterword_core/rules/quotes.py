"""Taking forgotten words out of the quotes of the memories that stay.

One sentence can be the quote of several memories. When one of them is forgotten, the others' quotes are *trimmed*
to the words that their own text has. A forget therefore needs no record of the words that it removed, and
trimming twice changes nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.records import Claim, Evidence
from afterword.text import terms
from afterword_core.entries import Removal, Statement, basis_of
from afterword_core.rules.echoes import WORD, Echoes, own_words, words_in

_GAP = "…"


def to_trim(forget: Removal, gone: Sequence[Statement], staying: Sequence[Statement]) -> tuple[str, ...]:
    """The `trims` of a forget that takes the text from `gone`."""
    values = [_words(each.claim.value or each.claim.text) for each in gone if each.claim]
    staying = list(filter(forget.bears_on, staying))
    found = _sharing(gone, staying)
    found += (each for each in staying if each.claim and any(_names(each.claim, value) for value in values))
    return tuple(sorted({each.id if each.turn in forget.covers else each.turn for each in found}))


class Trimming:
    """Which quotes to trim. `gone` are the mentions that are losing their text, and still have it."""

    def __init__(
        self,
        marks: Iterable[Removal],
        gone: Sequence[Statement],
        mentions: Iterable[Statement],
        echoes: Echoes,
    ) -> None:
        self._echoes = echoes
        self._sharing = {each.id for each in _sharing(gone, mentions)}
        self._marks: dict[str, list[Removal]] = defaultdict(list)
        for mark in marks:
            for key in (*mark.covers, *mark.trims):
                self._marks[key].append(mark)

    def apply(self, mention: Statement) -> Statement:
        claim = mention.claim
        if not (
            claim
            and (any(map(self._reaches, (mention, *basis_of(mention)))) or self._echoes.in_quote(mention))
        ):
            return mention
        own = own_words(claim)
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
        and (_words(each.claim.evidence.quote) & forgotten[each.turn]) - own_words(each.claim)
    ]


def _names(claim: Claim, name: set[str]) -> bool:
    """Whether a claim's quote has all of these words, and its text does not."""
    return _words(claim.evidence.quote).issuperset(name) and not own_words(claim).issuperset(name)


def _trimmed(evidence: Evidence, own: set[str]) -> Evidence:
    """Words such as "I" and "the" stay or go with the next word that carries meaning."""
    quote, kept, start = evidence.quote, "", 0
    for word in WORD.finditer(quote):
        if meaning := terms(word[0]):
            if own.issuperset(meaning):
                kept += quote[start : word.end()]
            elif not kept.endswith(_GAP):
                kept += f" {_GAP}"
            start = word.end()
    return replace(evidence, quote=(kept if kept.endswith(_GAP) else kept + quote[start:]).strip())


def _words(text: str) -> set[str]:
    return set(words_in(text))
