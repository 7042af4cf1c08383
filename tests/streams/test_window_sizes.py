"""With a model, a window's size is what the model will read."""

import pytest
from msgspec.structs import replace

from afterword.policy import Policy
from afterword_core.records import Boundary
from tests.streams.test_windows import SCOPE, Driver, said

WHOLE = Policy()
ABRIDGED = Policy(model="m")
ESSAY = "There is a good deal that could be said about this. " * 60
LOG = "09:00:01 INFO waiting for the queue\n" * 400


def chat():
    turns = [
        (LOG if n == 3 else f"Question {n}", "user") if n % 2 else (ESSAY, "assistant") for n in range(16)
    ]
    return [*(said(f"t{n}", *each) for n, each in enumerate(turns)), Boundary(SCOPE, "s1", "c", "close")]


def cut(policy, items, sealed=(), offset=0):
    driver = Driver(sealed, offset, policy=policy)
    for item in items:
        driver.feed(item)
    return driver


def said_in(windows):
    return [(turn.id, turn.content) for window in windows for turn in window.turns]


def test_long_replies_and_pastes_cut_no_window_for_a_model_but_do_for_a_plug_in():
    assert len(cut(ABRIDGED, chat()).windows) == 1
    assert (
        len(cut(replace(ABRIDGED, extractor="my:plugin"), chat()).windows)
        == len(cut(WHOLE, chat()).windows)
        > 3
    )


@pytest.mark.parametrize("stopped_at", range(1, 17))
def test_windows_left_open_under_whole_sizes_lose_and_double_nothing(stopped_at):
    before = cut(WHOLE, chat()[:stopped_at])
    held = before.windower.held_offset
    after = cut(ABRIDGED, chat()[held:], before.windows, held)
    assert said_in(after.windows) == said_in(cut(WHOLE, chat()).windows)
