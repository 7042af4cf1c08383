import pytest
from msgspec.structs import replace

from afterword.times import DAY
from afterword_sinks.search.periods import days_asked_at
from afterword_sinks.search.ranking import Weights, fuse, rank, rerank
from afterword_sinks.search.relevance import Floors, answers, names_a_stranger
from afterword_sinks.search.terms import entry_terms, query_terms
from tests.sinks.support import NOW, entry


def said(text, session, position):
    plain = entry(text)
    [mention] = plain.mentions
    evidence = replace(mention.claim.evidence, session_id=session, position=position)
    return replace(plain, mentions=(replace(mention, claim=replace(mention.claim, evidence=evidence)),))


def order(query, fused, **weights):
    ranked = rank(
        query, list(fused), {each.id: score for each, score in fused.items()}, NOW, Weights(**weights)
    )
    return [each.text for each, _ in ranked]


def kept(query, cosines):
    by_id, floors = {each.id: cosine for each, cosine in cosines.items()}, (0.25, 0.6)
    ids = answers(query, list(cosines), by_id, by_id, Floors(*floors, names_a_stranger(query, list(cosines))))
    return [each.text for each in cosines if each.id in ids]


def test_a_rare_word_outweighs_a_slightly_nearer_vector():
    cosines, bm25 = [0.52, 0.5, 0.2], [0, 3.0, 0]
    assert (-fuse(cosines, bm25, keywords=0.6)).argsort().tolist() == [1, 0, 2]
    assert (-fuse(cosines, bm25, keywords=0)).argsort().tolist() == [0, 1, 2]


def test_each_weight_can_decide_the_order():
    fused = {
        entry("relevant"): 2.0,
        entry("recent", valid_from_us=NOW - DAY): 1.0,
        entry("important", importance=1.0): 1.0,
    }
    best = [order("", fused, **weights)[0] for weights in ({}, {"recency": 5}, {"importance": 5})]
    assert best == ["relevant", "recent", "important"]


def test_a_named_speaker_comes_first():
    fused = {entry("his", subject="Ben"): 2.0, entry("hers", subject="Ana Ruiz"): 1.0, entry("mine"): 1.5}
    assert order("What is Ana's job?", fused)[0] == "hers"
    assert order("Does the user like a banana?", fused) == ["his", "mine", "hers"]


def test_what_was_said_beside_a_match_rises():
    fused = {
        said("match", "s1", 10): 3.0,
        said("later", "s1", 15): 0.6,
        said("elsewhere", "s2", 10): 0.5,
        said("beside", "s1", 8): 0.1,
    }
    assert order("", fused) == ["match", "beside", "later", "elsewhere"]
    assert order("", fused, nearby=0) == ["match", "later", "elsewhere", "beside"]


def test_a_reranker_reorders_only_what_it_read():
    ranked = [(entry("a"), 3.0), (entry("b"), 2.0), (entry("c"), 1.9)]
    assert [each.text for each, _ in rerank(ranked, [-9, -2], weight=2)] == ["b", "a", "c"]


def test_a_floor_never_hides_a_shared_word():
    cosines = {entry("near"): 0.3, entry("far"): 0.1, entry("ticket ZX81"): 0.1}
    assert kept("zx81", cosines) == ["near", "ticket ZX81"]
    assert kept("sell a ticket for the late train to the coast", cosines) == ["near", "ticket ZX81"]


@pytest.mark.parametrize(
    ("query", "cosine", "answered"),
    [
        ("When did Ana go hiking?", 0.4, True),
        ("When did Ben go hiking?", 0.4, False),
        ("When did Ben go hiking?", 0.7, True),
        ("Should I take Ben hiking?", 0.4, True),
        ("Good hikes near New York?", 0.4, True),
        ("Any hikes last June?", 0.4, True),
    ],
)
def test_a_question_about_a_stranger_needs_a_closer_match(query, cosine, answered):
    assert bool(kept(query, {entry("I went camping", subject="Ana"): cosine})) == answered


@pytest.mark.parametrize(
    ("query", "shared"),
    [
        ("on 4 October 2024", 2),
        ("October 4th, 2024", 2),
        ("the 5th of October, 2024", 1),
        ("in october", 2),
        ("2024-10-04", 2),
    ]
    + [(query, 0) for query in ("October 2023", "in May", "October", "in apr\u0131l", "4 2024")],
)
def test_a_date_in_a_query_matches_when_a_memory_was_said(query, shared):
    held = entry_terms(entry("Went sailing", valid_from_us=NOW))
    assert len(set(query_terms(query, days_asked_at(query, NOW)).indices) & set(held.indices)) == shared
