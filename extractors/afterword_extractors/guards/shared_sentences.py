"""Gives each doubtful claim its own clauses of a sentence that holds several facts.

With no answer from the arbiter, a claim's quote becomes its memory. Two facts in one memory could not end apart.
"""

import re

from afterword_extractors.guards.quotes import Span
from afterword_extractors.language.styles import has_negation

_SHORTEST_FACT = 5
_BETWEEN = re.compile(
    r"[,;،](?!\d)\s*|[，；、]|\s(?=(?:and|but|so|because|und|aber|y|pero|et|mais|e|и|но)\s|i'?m\s)"
)


def own_clauses(text: str, whole: Span, span: Span, others: list[Span]) -> Span:
    """`whole`, cut only where the far side holds another claim's quote."""
    start, end = whole
    for cut in _BETWEEN.finditer(text, *whole):
        if cut.end() <= span[0] and any(whole[0] <= first and last <= cut.end() for first, last in others):
            start = cut.end()
        elif cut.start() >= span[1] and any(cut.start() <= first < whole[1] for first, _ in others):
            end = cut.start()
            break
    # "I started at Otto" beside "I started at Otto as a controller". All that leads up to the quote stays.
    rest = text[span[1] : end]
    goes_on = any(span[0] <= first < end and last > span[1] + _SHORTEST_FACT for first, last in others)
    return start, span[1] if goes_on and span[1] < end and not has_negation(rest) else end
