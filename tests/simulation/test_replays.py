import pytest

from afterword_core.rules import readings
from tests.simulation.history import check
from tests.simulation.replays import REPLAYS


@pytest.mark.parametrize("story", REPLAYS)
def test_no_fault_kill_or_waiting_tenant_spoils_a_replay(story):
    kills = 0
    for seed in range(20, 32):
        try:
            kills += check(seed, upheaval=story)["killed command"]
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert kills > 3


def test_the_checker_catches_a_rollback_that_finds_nothing_to_undo(monkeypatch):
    monkeypatch.setattr(readings, "promoted_us", lambda _: 0)
    with pytest.raises(AssertionError, match="memories differ"):
        for seed in range(5):
            check(seed, upheaval="rollback")
