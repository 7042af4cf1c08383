"""Whether a memory answers a query at all. Unlike a rank, this does not depend on the other memories.

A memory's support is its cosine with the query, plus a share for the query's terms that it holds.
"""

import re
from collections.abc import Mapping, Sequence

from afterword._calendar import MONTHS
from afterword.memory import Entry
from afterword_sinks.search.terms import entry_terms, query_terms

_ALL_TERMS = 0.5
"""The support that comes from holding every term of the query."""

_FIRST_PERSON = re.compile(r"\b(?:i|me|my|mine|we|our)\b", re.IGNORECASE)
# Capitalised words inside a sentence, with the preposition that would make them a place or a time.
_NAME = re.compile(r"(?:\b(in|to|at|on|near|from|around)|\w) ([A-Z][a-z]\w*(?: [A-Z]\w+)*)")


def answers(
    query: str, entries: Sequence[Entry], cosines: Mapping[str, float], floor: float, stranger_floor: float
) -> set[str]:
    """The ids of the entries with enough support.

    A question about someone whom no entry names resembles whatever is known of others ("Where did
    Ana go camping?"), so it has no answer unless the best entry reaches `stranger_floor`.
    """
    asked = set(query_terms(query).indices)

    def reaches(entry: Entry, least: float) -> bool:
        lacking = least - cosines[entry.id]
        if lacking <= 0 or lacking > _ALL_TERMS or not asked:
            return lacking <= 0
        return _ALL_TERMS * len(asked.intersection(entry_terms(entry).indices)) / len(asked) >= lacking

    names = _names(query)
    stranger = names and all(names.isdisjoint(entry_terms(entry).indices) for entry in entries)
    if stranger and not any(reaches(entry, stranger_floor) for entry in entries):
        return set()
    return {entry.id for entry in entries if reaches(entry, floor)}


def _names(query: str) -> set[int]:
    """The terms of the names in a query. The set is empty for a query in the first person."""
    if _FIRST_PERSON.search(query):
        return set()
    names = [name for place, name in _NAME.findall(query) if not place and name.lower() not in MONTHS]
    return set(query_terms(" ".join(names)).indices)
