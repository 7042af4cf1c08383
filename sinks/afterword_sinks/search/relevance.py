"""Whether a memory answers a query at all. Unlike a rank, this does not depend on the other memories.

It does if it shares a term with the query, or if its cosine reaches a floor.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from afterword.records import USER
from afterword_core.calendar_names import MONTHS
from afterword_core.entries import Entry
from afterword_sinks.search.samples import SCRIPTS, samples
from afterword_sinks.search.terms import entry_terms, query_terms, text_terms, unindexed_names

_FIRST_PERSON = re.compile(r"\b(?:i|me|my|mine|we|our)\b", re.IGNORECASE)
_QUESTION = re.compile(r"^\W*(?:wh(?:at|en|ere|ich|o|om|ose|y)|how)\b|\?\s*$", re.IGNORECASE)
# Capitalised words inside a sentence, with a word before them that makes them a place, a time or a kind of thing.
_NAME = re.compile(
    r"(?:\b(in|to|at|on|near|from|around|[Aa]ny?|a|some|with)|\w) ([A-Z][a-z]\w*(?: [A-Z]\w+)*)"
)


class Floors(NamedTuple):
    usual: float
    for_strangers: float
    about_a_stranger: bool

    def of(self, entry: Entry) -> float:
        """A user with no name may be anyone, so only a named speaker is known not to be the stranger."""
        return self.for_strangers if self.about_a_stranger and entry.subject != USER else self.usual


def answers(
    query: str, entries: Sequence[Entry], cosines: Mapping[str, float], hits: Collection[str], floors: Floors
) -> set[str]:
    """The ids of the entries that do. Only those in `hits` can share a term."""
    terms = set(query_terms(query).indices)
    terms = terms - _common_terms() or terms
    return {
        entry.id
        for entry in entries
        if cosines[entry.id] >= floors.of(entry)
        or (entry.id in hits and not terms.isdisjoint(entry_terms(entry).indices))
    }


def names_a_stranger(query: str, entries: Sequence[Entry]) -> bool:
    """A question about someone whom no entry names resembles whatever is known of others."""
    names = any(entry.subject != USER for entry in entries) and _names(query)
    return bool(names and all(names.isdisjoint(entry_terms(entry).indices) for entry in entries))


def is_history(ended: Entry) -> bool:
    """Whether it is worth recalling. What was wrong is not, nor an ended order, nor what a lifetime or upkeep ended."""
    faded = ended.status != "superseded" and all(claim.expires_us is None for claim in ended.claims)
    return not (ended.corrected or ended.timed or faded or ended.kind == "instruction")


def sharing_a_name(query: str, entries: Sequence[Entry]) -> set[str]:
    """The ids of the entries that hold a name of the query which BM25 takes for a stop word."""
    words = re.findall(r"\w+", query.lower())
    asked = set(words) if len(words) <= 2 and not text_terms(query) else unindexed_names(query)
    return {entry.id for entry in entries if asked and asked & unindexed_names(entry.text)}


@cache
def _common_terms() -> set[int]:
    """BM25 knows only English stop words. What recurs in unrelated samples, such as "user", is no topic either."""
    common: set[int] = set()
    for texts in (texts for script in SCRIPTS for texts in samples(script)):
        counts = Counter(term for text in texts for term in text_terms(text))
        common |= {term for term, count in counts.items() if count > 1}
    return common


def _names(query: str) -> set[int]:
    """The terms of the names in a query. The set is empty unless it is a question about someone else."""
    if _FIRST_PERSON.search(query) or not _QUESTION.search(query):
        return set()
    names = [name for place, name in _NAME.findall(query) if not place and name.lower() not in MONTHS]
    return set(query_terms(" ".join(names)).indices)
