"""Gives each doubtful claim its own clauses of a sentence that holds several facts.

With no answer from the arbiter, a claim's quote becomes its memory. Two facts in one memory could not end apart,
but a piece that has lost its subject or its "not" is worse than the whole sentence.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from afterword.text import normalise, terms
from afterword_extractors.guards.quotes import Span
from afterword_extractors.language.patterns import is_unspaced
from afterword_extractors.language.styles import has_negation

_SHORTEST_FACT = 5
_BETWEEN = re.compile(r"[,;،](?!\d)\s*|[，；、]|\s(?=(?:and|but|so|because|i'?m|my)\s)")
_SMALL_WORD = re.compile(r"\s+([^\W\d]{1,4})\s*")


def own_clauses(text: str, whole: Span, span: Span, others: list[Span], claim: str) -> Span:
    """`whole`, cut only where the far side holds another claim's quote."""
    others = [each for each in others if each != span and each[0] < whole[1] and each[1] > whole[0]]
    if not others:
        return whole
    said = set(_words(text[slice(*whole)]))
    needed = [word for word in _words(claim) if word in said]
    start, end = whole
    for before, after in sorted(_cuts(text, whole, span, others, claim)):
        punctuated = not text[before].isspace()
        if after <= span[0] and any(first < before for first, _ in others):
            # The claim's first word says whom it is about.
            stands = _holds(text[after:end], needed[:1]) and len(_words(text[after:end])) > 1
            start = after if stands and (punctuated or not has_negation(text[start:before])) else start
        elif span[1] <= before <= max(others)[0] and (punctuated or _holds(text[start:before], needed)):
            end = before
            break
    # "I started at Otto" beside "I started at Otto as a controller". All that leads up to the quote stays.
    goes_on = any(first < end and last > span[1] + _SHORTEST_FACT for first, last in others)
    complete = _holds(text[start : span[1]], needed) and not has_negation(text[span[1] : end])
    return start, min(span[1], end) if goes_on and complete else end


def _words(text: str) -> list[str]:
    """Pairs of characters stand in for the words of a script with no spaces."""
    return [
        word
        for term in terms(text)
        for word in (map("".join, pairwise(term)) if is_unspaced(term) else [term])
    ]


def _holds(piece: str, words: list[str]) -> bool:
    return set(words).issubset(_words(piece))


def _cuts(text: str, whole: Span, span: Span, others: list[Span], claim: str) -> Iterator[Span]:
    """Besides punctuation, one small word between two quotes that is no part of the claim: "and" in any language."""
    yield from (each.span() for each in _BETWEEN.finditer(text, *whole))
    for other in others:
        left, right = sorted((span, other))
        word = _SMALL_WORD.fullmatch(text, left[1], right[0]) if left[1] < right[0] else None
        if word and normalise(word[1]) not in normalise(claim).split():
            yield left[1], word.start(1)
