"""Whether a memory answers a query at all. Unlike a rank, this does not depend on the other memories.

A memory's support is its cosine with the query, plus a share for the query's terms that it holds.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from afterword_core.calendar_names import MONTHS
from afterword_core.entries import Entry
from afterword_sinks.search.samples import SCRIPTS, samples
from afterword_sinks.search.terms import entry_terms, query_terms, query_words, text_terms, unindexed_names

_ALL_TERMS = 0.5
"""The support that comes from holding every term of the query."""

_FIRST_PERSON = re.compile(r"\b(?:i|me|my|mine|we|our)\b", re.IGNORECASE)
_QUESTION = re.compile(r"^\W*(?:wh(?:at|en|ere|ich|o|om|ose|y)|how)\b|\?\s*$", re.IGNORECASE)
# Capitalised words inside a sentence, with a word before them that makes them a place, a time or a kind of thing.
_NAME = re.compile(
    r"(?:\b(in|to|at|on|near|from|around|[Aa]ny?|a|some|with)|\w) ([A-Z][a-z]\w*(?: [A-Z]\w+)*)"
)


def answers(
    query: str,
    entries: Sequence[Entry],
    cosines: Mapping[str, float],
    floor: float,
    stranger_floor: float,
    matched: Collection[str] = (),
    understood: bool = True,
) -> set[str]:
    """The ids of the entries with enough support. Those in `matched` hold a name or a time that has no term.

    Terms count double for a query that the embedder has not `understood`, as its cosines give no support.

    A question about someone whom no entry names resembles whatever is known of others ("Where did
    Ana go camping?"), so it has no answer unless the best entry reaches `stranger_floor`.
    """
    words = [word for word in query_words(query) if not word <= _common_terms()]
    worth = _ALL_TERMS if understood else 2 * _ALL_TERMS

    def reaches(entry: Entry, least: float) -> bool:
        lacking = least - cosines[entry.id]
        if lacking <= 0 or lacking > worth:
            return lacking <= 0
        held, extra = set(entry_terms(entry).indices), entry.id in matched
        shared = sum(not held.isdisjoint(word) for word in words) + extra
        return worth * shared / max(1, len(words) + extra) >= lacking

    names = _names(query)
    stranger = names and all(names.isdisjoint(entry_terms(entry).indices) for entry in entries)
    if stranger and not any(reaches(entry, stranger_floor) for entry in entries):
        return set()
    return {entry.id for entry in entries if reaches(entry, floor)}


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
