"""One search of a working set: scores for all of its memories, and then the ranking of the best."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from afterword.times import DAY
from afterword_core.entries import Entry
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.filters import SERVED, AtLeast, Condition, began_between
from afterword_sinks.search import periods, ranking, relevance
from afterword_sinks.search.calibration import Scale, scale_for, script_of
from afterword_sinks.search.intents import Intents, intents_of
from afterword_sinks.search.terms import query_terms
from afterword_sinks.search.working_set import WorkingSet, highest

_QUERY_CHARS = 8000
_DEPTH = 200
"""How many scores of each kind are fused."""
_SHORTLIST = 80
"""How many of the best matches are ranked."""
_BY_TIME = 32
"""How many more are ranked for being said at the time that the query means."""
_REQUEST_KEYWORDS = 1 / 3
"""Their share of their weight when a budget is filled for a new task, with which a shared word is mostly chance."""
_UNREAD_KEYWORDS = 4
"""The same where the embedder cannot read the query."""
_OVERVIEW_CHARS, _OVERVIEW_COSINE = 60, 0.7


class Search(NamedTuple):
    shown: Sequence[Condition]
    query: str
    at_us: int
    limit: int
    relevant_only: bool
    past: bool = False
    """Whether `shown` takes in what had ended by `at_us`."""


class _Shortlist(NamedTuple):
    """The memories that are ranked, and their scores by id."""

    entries: list[Entry]
    fused: dict[str, float]
    cosines: dict[str, float]
    """On the standard scale."""
    with_terms: set[str]


class Found(NamedTuple):
    ranked: ranking.Ranked = []  # noqa: RUF012
    intents: Intents = Intents()


async def search(known: WorkingSet, asked: Search) -> Found:
    if not known.meeting(*asked.shown).any():
        return Found()
    # A command line can hold lone surrogates, which no tokeniser takes.
    query, collection = asked.query[:_QUERY_CHARS].encode("utf-8", "replace").decode(), known.collection
    asked = asked._replace(query=query)
    [vector], scale = await collection.embed_queries([query]), await scale_for(collection, query)
    intents = await intents_of(collection, query, vector) if scale.understood else Intents()
    return Found(await _ranked(known, asked, vector, scale, intents), intents)


async def _ranked(
    known: WorkingSet, asked: Search, vector: list[float], scale: Scale, intents: Intents
) -> ranking.Ranked:
    query, weights, days = asked.query, known.weights, periods.days_asked_at(asked.query, asked.at_us)
    entries, fused, cosines, with_terms = await _shortlist(known, asked, vector, scale, intents, days)

    ended = {each.id for each in entries if asked.past and each.status_at(asked.at_us) not in SERVED}
    entries = [each for each in entries if each.id not in ended or relevance.is_history(each)]
    timely = periods.said_or_set_in(entries, query, asked.at_us, intents.chat > 0.5) if days else set()
    resumed = ranking.last_chat(entries) if intents.resumes and not timely else set()
    matched = timely | resumed | relevance.sharing_a_name(query, entries)
    gains = ranking.gains(entries, intents, matched, resumed, ended)
    fused = {id: fused[id] + gain for id, gain in gains.items()}
    ranked = ranking.rank(query, entries, fused, asked.at_us, weights, intents)

    overview = intents.nearest == "overview" and len(query) <= _OVERVIEW_CHARS
    overview = overview and scale.standard(intents.nearness) >= _OVERVIEW_COSINE
    # What has ended is never filler.
    doubtful = [each for each in entries if asked.relevant_only or overview or each.id in ended]
    kept = matched
    if doubtful:
        floors = relevance.Floors(*_floors(weights, scale), relevance.names_a_stranger(query, entries))
        kept = matched | relevance.answers(query, doubtful, cosines, with_terms, floors)
    if overview:
        return await _overview(known, asked, [pair for pair in ranked if pair[0].id in kept], entries)
    if doubtful and (not kept or not scale.understood):
        kept |= await _unread(known.collection, query, scale, doubtful)
    hidden = {each.id for each in doubtful} - kept
    ranked = [pair for pair in ranked if pair[0].id not in hidden]
    if weights.reranker and len(ranked) > 1:
        logits = await weights.reranker.score(query, [entry for entry, _ in ranked[: weights.rerank_depth]])
        ranked = ranking.rerank(ranked, logits, weights.rerank)
    return ranked[: asked.limit]


async def _shortlist(
    known: WorkingSet,
    asked: Search,
    vector: list[float],
    scale: Scale,
    intents: Intents,
    days: list[periods.Days],
) -> _Shortlist:
    shown, depth = known.meeting(*asked.shown), max(_DEPTH, asked.limit)
    cosines, bm25 = known.cosines(vector), known.bm25(query_terms(asked.query, days))
    nearest, with_terms = highest(cosines, shown, depth), highest(bm25, shown & (bm25 > 0), depth)
    # A day more at each end takes in every time zone.
    spans = [known.meeting(began_between(each.start_us - DAY, each.end_us + DAY)) for each in days]
    by_time = [place for span in spans for place in highest(cosines, shown & span, _BY_TIME).tolist()]
    if intents.resumes:
        by_time += known.newest(shown, _BY_TIME).tolist()

    # Only the best of each kind are fused, so that a user's many other memories do not set the scale.
    found, keywords, fused = np.zeros_like(shown), np.zeros_like(bm25), np.zeros_like(bm25)
    found[nearest] = found[with_terms] = found[by_time] = True
    keywords[with_terms] = bm25[with_terms]
    cosines = scale.standard(np.maximum(cosines, cosines[nearest[-1]]))
    weight = known.weights.keywords * _keywords(asked, scale, intents)
    fused[found] = ranking.fuse(cosines[found], keywords[found], weight)

    best = highest(fused, found, max(_SHORTLIST, 2 * asked.limit if asked.relevant_only else asked.limit))
    entries = await known.entries(sorted({*best.tolist(), *by_time}))
    places, ids = list(entries), [each.id for each in entries.values()]
    return _Shortlist(
        list(entries.values()),
        dict(zip(ids, fused[places].tolist(), strict=True)),
        dict(zip(ids, cosines[places].tolist(), strict=True)),
        set(compress(ids, keywords[places].tolist())),
    )


def _keywords(asked: Search, scale: Scale, intents: Intents) -> float:
    """What the weight of keywords is multiplied by."""
    if not scale.understood:
        return _UNREAD_KEYWORDS
    return 1 if asked.relevant_only else _REQUEST_KEYWORDS + (1 - _REQUEST_KEYWORDS) * intents.recalls


def _floors(weights: ranking.Weights, scale: Scale) -> tuple[float, float]:
    """On the standard scale. A floor that an operator set is a cosine of their own embedder."""

    def standard(floor: float, default: float) -> float:
        return floor if floor == default else scale.standard(floor)

    usual = ranking.DEFAULT_WEIGHTS
    return standard(weights.floor, usual.floor), standard(weights.stranger_floor, usual.stranger_floor)


async def _unread(collection: Collection, query: str, scale: Scale, entries: list[Entry]) -> set[str]:
    """The ids of those whose cosine says nothing, since the embedder cannot read their script or the query's."""
    if script_of(query) != "LATIN" and not scale.understood:
        return {each.id for each in entries}
    foreign = (each for each in entries if script_of(each.text) != "LATIN")
    return {each.id for each in foreign if not (await scale_for(collection, each.text)).understood}


async def _overview(
    known: WorkingSet, asked: Search, found: ranking.Ranked, entries: list[Entry]
) -> ranking.Ranked:
    """The most important memories of the user that hold, after any that answer the question as it stands."""
    important = await known.first(known.meeting(*asked.shown, AtLeast("importance", 0.75)), _SHORTLIST)
    holding = {
        entry.id: entry
        for entry in (*important, *entries)
        if not entry.recap and (not asked.past or entry.status_at(asked.at_us) in SERVED)
    }
    gains = dict.fromkeys(holding, 0.0) | {entry.id: 4 + max(0.0, score) for entry, score in found}
    by_importance = replace(known.weights, relevance=1, nearby=0, importance=3)
    return ranking.rank("", list(holding.values()), gains, asked.at_us, by_importance)[: asked.limit]
