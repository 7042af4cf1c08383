"""The windower stays a pure function of its log when a tenant's window settings change."""

from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from afterword_core.records import Cuts, Tick
from tests.streams.test_windows import Driver, said

CUTS = [None, Cuts(10, 16, 30, False), Cuts(3, 100, 8, True)]
STEPS = st.tuples(
    st.sampled_from(CUTS), st.sampled_from("ab"), st.sampled_from(["user", "assistant"]), st.integers(1, 30)
)


@settings(max_examples=150)
@given(st.lists(STEPS, min_size=1, max_size=20), st.data())
def test_a_new_owner_cuts_the_same_windows_whenever_the_settings_changed(steps, data):
    items = [
        said(str(n), "word " * words, role, session) for n, (_, session, role, words) in enumerate(steps)
    ]
    for item, step in zip(items, steps, strict=True):
        item.cuts = step[0]

    def run(driver, end=None):
        for offset in range(driver.offset, end or len(items)):
            driver.feed(deepcopy(items[offset]), at=offset)
        return driver

    crash = data.draw(st.integers(1, len(items)))
    old = run(Driver(), crash)
    held = old.windower.held_offset
    new = run(Driver(old.windows, crash if held is None else held))
    assert sorted(new.feed(Tick(), at=1000)) == sorted(run(Driver()).feed(Tick(), at=1000))
