"""The windower, driven by hand with the log's clock."""

from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword.policy import Policies, Policy
from afterword.records import Scope, Turn
from afterword.text import estimate_tokens
from afterword.times import SECOND
from afterword_core.records import Boundary, Said, Tick
from afterword_streams.window.windower import Windower, split

SCOPE = Scope("acme", "u1")
POLICY = Policy(idle_seconds=10, window_seconds=30, window_tokens=40)


def said(id, content="hello", role="user", session="s1", stated=0):
    return Said(SCOPE, session, Turn(id, id, role, content, stated * SECOND, 0))


class Driver:
    def __init__(self, sealed=(), offset=0, policy=POLICY, **options):
        self.windows, self.offset, self.tally = list(sealed), offset, Counter()
        self.windower = Windower(Policies(policy), self._sealed_ids, **options)

    def feed(self, item, at=0):
        self.windower.feed(item, self.offset, at * SECOND, self.tally)
        self.offset += 1
        self.windows += self.windower.collect()
        return [(window.trigger, [turn.id for turn in window.turns]) for window in self.windows]

    def _sealed_ids(self, session):
        own = [window for window in self.windows if (window.scope, window.session_id) == session]
        ids = {turn.id: turn.offset for window in own for turn in window.turns}
        return ids | {window.boundary_id: -1 for window in own if window.boundary_id}


def test_close_and_flush_seal_and_a_later_turn_opens_a_new_window():
    driver = Driver()
    for item in (said("a"), Boundary(SCOPE, "s1", "f", "flush"), said("b")):
        driver.feed(item)
    assert driver.feed(Boundary(SCOPE, "s1", "c", "close")) == [("flush", ["a"]), ("close", ["b"])]


def test_idle_runs_from_the_last_turn_on_the_logs_clock():
    driver = Driver()
    driver.feed(said("a"), at=100)
    driver.feed(said("b"), at=109)
    assert driver.feed(Tick(), at=118) == []
    assert driver.feed(Tick(), at=119) == [("idle", ["a", "b"])]


def test_a_new_session_seals_its_users_other_windows_once_they_are_quiet():
    driver = Driver(policy=Policy())
    driver.feed(Said(Scope("acme", "u2"), "s1", Turn("x", "x", "user", "hello", 0, 0)), at=0)
    driver.feed(said("a"), at=0)
    assert driver.feed(said("b", session="s2"), at=120) == [("idle", ["a"])]
    assert driver.feed(said("c", session="s3"), at=130)[1:] == []
    assert driver.feed(Tick(), at=150)[1:] == [("idle", ["b"])]
    assert driver.feed(said("old", session="s4", stated=-60), at=200)[2:] == []
    assert driver.feed(said("d", session="s3"), at=200)[2:] == []
    assert driver.feed(said("e", session="s5", stated=60), at=200)[2:] == [
        ("idle", ["old"]),
        ("idle", ["c", "d"]),
    ]


@pytest.mark.parametrize(("pause", "windows"), [(5, 0), (20, 1), (40, 1)])
def test_chats_that_run_side_by_side_are_cut_once_at_most(pause, windows):
    driver = Driver(policy=Policy())
    for number in range(20):
        at = number * pause
        sealed = driver.feed(said(str(number), session=f"s{number % 2}", stated=at), at)
    assert len(sealed) == windows


def test_a_session_that_never_rests_is_sealed_by_age():
    driver = Driver()
    for second in range(0, 30, 9):
        assert driver.feed(said(str(second)), at=100 + second) == []
    assert driver.feed(Tick(), at=130) == [("age", ["0", "9", "18", "27"])]


def test_a_gap_in_event_time_cuts_a_backfill_as_idleness_would():
    driver = Driver()
    driver.feed(said("a", stated=0))
    assert driver.feed(said("b", stated=10)) == [("idle", ["a"])]


def test_a_size_cut_keeps_a_question_with_its_answer():
    driver = Driver()
    driver.feed(said("a", "x" * 55))
    driver.feed(said("question", "x" * 55, "assistant"))
    assert driver.feed(said("answer", "x" * 20)) == [("size", ["a"])]
    assert driver.feed(Boundary(SCOPE, "s1", "c", "close"))[1] == ("close", ["question", "answer"])


def test_a_repeat_is_skipped_whether_its_window_is_open_or_sealed():
    driver = Driver()
    for item in (said("a"), said("a"), Boundary(SCOPE, "s1", "c", "close"), said("a")):
        sealed = driver.feed(item)
    assert sealed == [("close", ["a"])]
    assert (driver.tally["skipped:repeat"], driver.windower.open_windows) == (2, 0)


def test_the_held_offset_is_the_oldest_open_turn_and_its_span_is_capped():
    driver = Driver(max_span=3)
    driver.feed(Tick())
    driver.feed(said("a"))
    driver.feed(said("b", session="s2"))
    driver.feed(Tick())
    assert driver.windower.held_offset == 1
    assert driver.feed(Tick()) == [("age", ["a"])]
    assert driver.windower.held_offset == 2


@given(st.text(min_size=1, max_size=600), st.integers(8, 50))
def test_splitting_a_turn_keeps_all_its_text_within_the_size(text, tokens):
    parts = split(said("a", text).turn, tokens)
    assert "".join(part.content for part in parts) == text
    assert max(estimate_tokens(part.content) for part in parts) <= tokens
    assert [part.continues for part in parts] == [True] * (len(parts) - 1) + [False]


STEPS = st.tuples(
    st.sampled_from(["user", "user", "assistant", "close"]),
    st.sampled_from(["s1", "s2", "s3", "s4"]),
    st.integers(0, 25),
    st.sampled_from([5, 50, 130]),
    st.sampled_from([0, 0, 4, 11]),
)


def replay(driver, steps, end):
    at = 0
    for offset, (role, session, id, size, pause) in enumerate(steps[:end]):
        at += pause
        if offset == driver.offset:
            boundary = Boundary(SCOPE, session, f"c{id}", "close")
            driver.feed(boundary if role == "close" else said(f"{role}{id}", "x" * size, role, session), at)
    return driver


@patch("afterword_streams.window.windower.QUIET_SECONDS", 3)
@given(st.lists(STEPS, max_size=40), st.integers(0, 40), st.integers(0, 40))
def test_a_restart_from_the_held_offset_cuts_the_same_windows(steps, committed, written):
    steps = [*steps, ("close", "none", 0, 0, 100)]
    committed, written = sorted((min(committed, len(steps)), min(written, len(steps))))
    held = replay(Driver(), steps, committed).windower.held_offset
    restarted = Driver(replay(Driver(), steps, written).windows, committed if held is None else held)
    faultless = replay(Driver(), steps, len(steps)).windows
    assert sorted(each.id for each in replay(restarted, steps, len(steps)).windows) == sorted(
        each.id for each in faultless
    )
