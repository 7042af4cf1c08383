"""What is left when a turn is taken back, under the rules alone."""

import pytest

from afterword_core.rules.derive import KEPT_AT_EACH_END, derive
from afterword_core.rules.mentions import link, mentions_of
from afterword_core.rules.withdrawal import changed, remaining
from tests.rules.history import POLICY, SCOPE, History, said
from tests.upkeep.test_derived import RACES, summary_of


def without(entries, *claims):
    turns = {each.evidence.event_id for each in claims}
    gone = changed(
        entries, lambda each: None if each.claim and each.claim.evidence.event_id in turns else each
    )
    return [each for each in derive(SCOPE, remaining(entries, gone)) if each.status != "removed"]


def statuses(entries):
    return {each.text: each.status for each in entries}


def test_a_summary_goes_with_a_deleted_episode_and_the_others_return():
    history = History(*RACES)
    history.add([summary_of(history)])
    left = without(history.entries, RACES[1])
    assert statuses(left) == {RACES[0].text: "current", RACES[2].text: "current"} and "Riga" not in repr(left)


@pytest.mark.parametrize("later", ["Drives a Kia", "Drives a Volvo"])
def test_a_verdict_outlives_the_mention_that_it_was_given_for(later):
    ford, kia, last = (
        mentions_of(SCOPE, [said(day, text)], POLICY)[0]
        for day, text in enumerate(["Drives a Ford", "Drives a Kia", later])
    )
    links = [link(kia, "replaces", ford.facts[0]), link(last, "replaces", kia.facts[0])]
    entries = derive(SCOPE, [ford, kia, last, *links])
    assert statuses(without(entries, kia.claim)) == {"Drives a Ford": "superseded", later: "current"}
    assert statuses(without(entries, kia.claim, last.claim)) == {"Drives a Ford": "current"}


@pytest.mark.parametrize("times", [15, 80])
def test_a_much_repeated_fact_holds_while_any_turn_that_said_it_does(times):
    repeats = [said(day, "Is allergic to nuts", quote=f"Nuts, on day {day}") for day in range(times)]
    history = History(*repeats)
    assert len(history.the("Is allergic to nuts").sources) == 2 * KEPT_AT_EACH_END
    [left] = without(history.entries, *repeats[:7], *repeats[8:])
    assert (left.status, [each.quote for each in left.evidence]) == ("current", ["Nuts, on day 7"])
    assert not without(history.entries, *repeats)
    history.command(100, "forget", history.the("Is allergic to nuts"))
    assert "nuts" not in repr(history.entries).lower()
