from uuid import UUID

import pytest

from afterword_core.rules import merging
from afterword_streams.ledger import standing
from afterword_streams.log.protocol import Checkpoint
from afterword_streams.runtime import committer
from afterword_streams.transfer import taken_back
from tests.simulation.history import check, simulate


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_no_fault_loses_or_doubles_anything(first):
    faults = 0
    for seed in range(first, first + 50):
        try:
            faults += check(seed).total()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert faults > 200


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(5909, id="an edit overtakes its turn in an open window"),
        pytest.param(8957, id="a backup holds an edit that was sent with its turn"),
        pytest.param(9333, id="a backup holds the note of a reading and not its claim"),
    ],
)
def test_a_rare_history_loses_and_doubles_nothing(seed):
    assert check(seed)


def findings(**options):
    for seed in range(60):
        try:
            check(seed, **options)
        except (AssertionError, TimeoutError) as error:
            yield str(error)


def test_the_checker_catches_a_stage_that_drops_its_dead_letters(monkeypatch):
    async def drop(*_):
        """Sends nothing."""

    monkeypatch.setattr(committer, "send_dead_letters", drop)
    with pytest.raises(AssertionError, match="memories differ"):
        for seed in range(200):
            check(seed)


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (standing, "_versions", lambda real: lambda acts: {id: at for id, at in real(acts).items() if id}),
        (
            standing,
            "_versions",
            lambda real: lambda acts: {id: at for id, at in real(acts).items() if not id},
        ),
        (standing, "_opt_outs", lambda _: lambda _: []),
        (merging, "absorb", lambda _: lambda *_: []),
    ],
    ids=["deletes", "edits", "opt-outs", "merges"],
)
def test_the_checker_catches_a_change_that_is_not_applied(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    assert any("memories differ" in each for each in findings())


def test_the_checker_catches_a_restore_that_is_given_no_forgets(monkeypatch):
    monkeypatch.setattr(taken_back, "forgets", lambda _: [])
    with pytest.raises(AssertionError, match="memories differ"):
        for seed in range(60):
            check(seed, upheaval="cluster")


def test_an_edit_that_overtakes_its_turn_after_a_restore_is_read_in_its_place():
    check(1608, upheaval="cluster")


def test_one_seed_gives_one_history(monkeypatch):
    monkeypatch.setattr("afterword_streams.log.commands.uuid4", lambda: UUID(int=0))  # The key of a merge.
    assert simulate(7, 0.05).cluster.records == simulate(7, 0.05).cluster.records


def committing_early(guilty):
    """Makes one stage commit each batch before it has handled it."""

    def wrap(name, stage):
        async def hasty(lease):
            wait = lease.wait

            async def wait_then_commit(*arguments):
                await wait(*arguments)
                for topic, end in lease.positions.items():
                    await lease.commit(topic, Checkpoint(end, end))

            lease.wait = wait_then_commit
            await stage(lease)

        return hasty if name == guilty else stage

    return wrap


@pytest.mark.parametrize(
    ("stage", "finding"), [("intake", "turns in no window"), ("consolidate", "memories differ")]
)
def test_the_checker_catches_a_planted_early_commit(stage, finding):
    assert any(finding in each for each in findings(wrap=committing_early(stage)))
