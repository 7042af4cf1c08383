from afterword.times import DAY
from sinks.ranking import Weights, fuse, rank
from tests.sinks.support import NOW, entry


def test_a_rare_word_outweighs_a_slightly_nearer_vector():
    assert list(fuse({"a": 0.52, "b": 0.5, "c": 0.2}, {"b": 3.0}, floor=0)) == ["b", "a", "c"]


def test_the_floor_drops_what_is_far_and_shares_no_word():
    assert list(fuse({"near": 0.4, "far": 0.1, "worded": 0.1}, {"worded": 0.1}, floor=0.3)) == [
        "near",
        "worded",
    ]
    assert fuse({}, {}, floor=0) == {}


def test_each_weight_can_decide_the_order():
    relevant = entry("relevant")
    recent = entry("recent", valid_from_us=NOW - DAY)
    important = entry("important", importance=1.0)
    relevance = {relevant.id: 2.0, recent.id: 1.0, important.id: 1.0}

    def best(**weights):
        return rank([recent, important, relevant], relevance, NOW, Weights(**weights))[0][0]

    assert (best(), best(recency=5), best(importance=5)) == (relevant, recent, important)
