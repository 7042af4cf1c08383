"""What is left when a turn is taken back, under the rules alone."""

import pytest
from msgspec.structs import replace

from afterword_core.rules.cap import KEPT_AT_EACH_END
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from afterword_core.rules.withdrawal import remaining, withdrawn
from tests.rules.history import POLICY, SCOPE, History, said
from tests.upkeep.test_derived import RACES, summary_of


def without(entries, *claims):
    turns = {each.evidence.event_id for each in claims}
    gone = withdrawn(entries, lambda each: bool(each.claim) and each.claim.evidence.event_id in turns)
    return [each for each in derive(SCOPE, remaining(entries, gone)) if each.status != "removed"]


def statuses(entries):
    return {each.text: each.status for each in entries}


def linked(claim, **links):
    [mention] = mentions_of(SCOPE, [claim], POLICY)
    return replace(
        mention, **{name: (*getattr(mention, name), each.facts[0]) for name, each in links.items()}
    )


def test_a_summary_goes_with_a_deleted_episode_and_the_others_return():
    history = History(*RACES)
    history.add([summary_of(history)])
    left = without(history.entries, RACES[1])
    assert statuses(left) == {RACES[0].text: "current", RACES[2].text: "current"} and "Riga" not in repr(left)


@pytest.mark.parametrize("later", ["Drives a Kia", "Drives a Volvo"])
def test_a_verdict_outlives_the_mention_that_it_was_given_for(later):
    ford = linked(said(1, "Drives a Ford"))
    kia = linked(said(2, "Drives a Kia"), rivals=ford)
    last = linked(said(3, later), **({} if "Kia" in later else {"rivals": kia}))
    entries = derive(SCOPE, [ford, kia, last])
    assert statuses(without(entries, kia.claim)) == {"Drives a Ford": "superseded", later: "current"}
    assert statuses(without(entries, kia.claim, last.claim)) == {"Drives a Ford": "current"}


def test_a_much_repeated_fact_holds_while_a_kept_source_does():
    repeats = [said(day, "Lives in Paris", "home", "Paris") for day in range(1, 31)]
    berlin = said(40, "Lives in Berlin", "home", "Berlin")
    left = without(History(*repeats, berlin).entries, berlin, *repeats[:KEPT_AT_EACH_END], *repeats[-5:])
    assert statuses(left) == {"Lives in Paris": "current"}
