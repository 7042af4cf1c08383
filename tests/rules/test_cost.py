"""Cost is counted in entries read and in Python calls, which do not depend on the machine."""

import cProfile

from afterword.records import Scope
from afterword_core.entries import mentions_in
from afterword_core.rules.decisions import sweep_away
from afterword_core.rules.derive import derive
from afterword_core.rules.keys import word_keys
from afterword_core.rules.mentions import key, mentions_of
from tests.rules.history import POLICY, SCOPE, History, at_once, home, said
from tests.support.memory_store import MemoryStore


class CountingStore(MemoryStore):
    read = 0

    async def find(self, scope, keys):
        found = await super().find(scope, keys)
        self.read += len(found)
        return found


def scope_of(size):
    """Tastes and plain facts, a tenth of them retracted and a tenth removed."""
    claims = [said(n, f"Likes band{n}", "likes", f"band{n}") for n in range(0, size, 2)]
    claims += [said(n, f"Owns a record by band{n}") for n in range(1, size, 2)]
    claims += [said(size + n, f"Sold band{n}", value=f"band{n}", retracts=True) for n in range(1, size, 10)]
    mentions = mentions_of(SCOPE, claims, POLICY)
    return derive(SCOPE, mentions + [sweep_away(each) for each in derive(SCOPE, mentions[::10])])


def test_a_window_reads_no_more_of_a_large_scope_than_of_a_small_one():
    def read(size):
        history = History(home(1, "Paris"), store=CountingStore())
        at_once(history.store.write(scope_of(size)))
        history.extract([home(9999, "Rome"), said(9999, "Hates band4", "dislikes", "band4")])
        return history.store.read

    assert 0 < read(100) == read(1000)


def test_erasing_part_of_a_scope_takes_linear_work():
    def calls(size):
        entries = scope_of(size)
        with cProfile.Profile() as profile:
            derive(SCOPE, mentions_in(entries))
        return sum(each.callcount for each in profile.getstats())

    assert calls(1000) < 11 * calls(100)


def test_the_quick_keys_of_words_are_the_stored_ones():
    scope, words = Scope("a:1", "zoë"), ["tea", "東京", "2:b", "\ud800"]
    assert word_keys(scope, "+", words) == {"+" + key(scope, word) for word in words}
