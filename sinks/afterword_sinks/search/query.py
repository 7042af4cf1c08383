"""One search of one collection: one request for scores, one read of the best matches, then ranking."""

from typing import NamedTuple

from msgspec.structs import replace

from afterword.times import DAY
from afterword_core.entries import Entry
from afterword_sinks.qdrant.backend import Probe
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.qdrant.filters import SERVED, Where, at_least, began_between
from afterword_sinks.search import periods, ranking, relevance
from afterword_sinks.search.calibration import Scale, scale_for, script_of
from afterword_sinks.search.intents import Intents, intents_of
from afterword_sinks.search.terms import query_terms

_QUERY_CHARS = 8000
_DEPTH = 200
"""How many scores of each kind are fused."""
_SHORTLIST = 80
"""How many of the best matches are read and ranked."""
_BY_TIME = 32
"""How many more are read for being said at the time that the query means."""
_REQUEST_KEYWORDS = 1 / 3
"""Their share of their weight when a budget is filled for a new task, with which a shared word is mostly chance."""
_UNREAD_KEYWORDS = 4
"""The same where the embedder cannot read the query."""
_OVERVIEW_CHARS, _OVERVIEW_COSINE = 60, 0.7


class Search(NamedTuple):
    where: Where
    query: str
    at_us: int
    limit: int
    relevant_only: bool
    past: bool = False
    """Whether `where` takes in what had ended by `at_us`."""


class _Scores(NamedTuple):
    cosines: dict[str, float]
    """On the standard scale. Every id that was found has one."""
    bm25: dict[str, float]
    by_time: list[str]


class Found(NamedTuple):
    ranked: ranking.Ranked = []  # noqa: RUF012
    intents: Intents = Intents()


async def search(collection: Collection, asked: Search, weights: ranking.Weights) -> Found:
    # A command line can hold lone surrogates, which no tokeniser takes.
    query = asked.query[:_QUERY_CHARS].encode("utf-8", "replace").decode()
    asked = asked._replace(query=query)
    [vector], scale = await collection.embed_queries([query]), await scale_for(collection, query)
    intents = await intents_of(collection, query, vector) if scale.understood else Intents()
    return Found(await _ranked(collection, asked, weights, vector, scale, intents), intents)


async def _ranked(
    collection: Collection,
    asked: Search,
    weights: ranking.Weights,
    vector: list[float],
    scale: Scale,
    intents: Intents,
) -> ranking.Ranked:
    query = asked.query
    scores = await _scores(collection, asked, vector, scale, intents)
    fused = ranking.fuse(scores.cosines, scores.bm25, weights.keywords * _keywords(asked, scale, intents))
    shortlist = list(fused)[: max(_SHORTLIST, 2 * asked.limit if asked.relevant_only else asked.limit)]
    entries = await collection.fetch(asked.where, list({*shortlist, *scores.by_time}))

    ended = {each.id for each in entries if asked.past and each.status_at(asked.at_us) not in SERVED}
    entries = [each for each in entries if each.id not in ended or relevance.is_history(each)]
    timely = periods.said_or_set_in(entries, query, asked.at_us, intents.chat > 0.5)
    resumed = ranking.last_chat(entries) if intents.resumes and not timely else set()
    matched = timely | resumed | relevance.sharing_a_name(query, entries)
    fused |= {
        each.id: fused[each.id] + ranking.gain(each, intents, matched, resumed, ended) for each in entries
    }
    ranked = ranking.rank(query, entries, fused, asked.at_us, weights, intents)

    overview = intents.nearest == "overview" and len(query) <= _OVERVIEW_CHARS
    overview = overview and scale.standard(intents.nearness) >= _OVERVIEW_COSINE
    # What has ended is never filler.
    doubtful = [each for each in entries if asked.relevant_only or overview or each.id in ended]
    floors = relevance.Floors(*_floors(weights, scale), relevance.names_a_stranger(query, entries))
    kept = matched | relevance.answers(query, doubtful, scores.cosines, scores.bm25, floors)
    if overview:
        return await _overview(
            collection, asked, [pair for pair in ranked if pair[0].id in kept], entries, weights
        )
    if doubtful and (not kept or not scale.understood):
        kept |= await _unread(collection, query, scale, doubtful)
    hidden = {each.id for each in doubtful} - kept
    ranked = [pair for pair in ranked if pair[0].id not in hidden]
    if weights.reranker and len(ranked) > 1:
        logits = await weights.reranker.score(query, [entry for entry, _ in ranked[: weights.rerank_depth]])
        ranked = ranking.rerank(ranked, logits, weights.rerank)
    return ranked[: asked.limit]


async def _scores(
    collection: Collection, asked: Search, vector: list[float], scale: Scale, intents: Intents
) -> _Scores:
    where, depth = asked.where, max(_DEPTH, asked.limit)
    days = periods.days_asked_at(asked.query, asked.at_us)
    probes = [Probe(where, depth, dense=vector), Probe(where, depth, sparse=query_terms(asked.query, days))]
    # A day more at each end takes in every time zone.
    spans = [began_between(each.start_us - DAY, each.end_us + DAY) for each in days]
    probes += [Probe(where.also(span), _BY_TIME, dense=vector) for span in spans]
    dense, sparse, *timed = await collection.nearest(probes)
    by_time = [hit.id for hits in timed for hit in hits]
    if intents.resumes:
        by_time += await collection.newest(where, _BY_TIME)
    # What the dense probe left out is no nearer than the last it gave.
    farthest = min((hit.score for hit in dense), default=0.0)
    cosines = dict.fromkeys([*(hit.id for hit in sparse), *by_time], farthest) | dict(dense)
    return _Scores({id: scale.standard(cosine) for id, cosine in cosines.items()}, dict(sparse), by_time)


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
    collection: Collection,
    asked: Search,
    found: ranking.Ranked,
    entries: list[Entry],
    weights: ranking.Weights,
) -> ranking.Ranked:
    """The most important memories of the user that hold, after any that answer the question as it stands."""
    important, _ = await collection.page(asked.where.also(at_least("importance", 0.75)), _SHORTLIST, None)
    known = {
        entry.id: entry
        for entry in (*important, *entries)
        if not entry.recap and (not asked.past or entry.status_at(asked.at_us) in SERVED)
    }
    gains = dict.fromkeys(known, 0.0) | {entry.id: 4 + max(0.0, score) for entry, score in found}
    by_importance = replace(weights, relevance=1, nearby=0, importance=3)
    return ranking.rank("", list(known.values()), gains, asked.at_us, by_importance)[: asked.limit]
