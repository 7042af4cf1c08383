"""A backlog's windows share arbiter calls, and end as they would have one at a time."""

from collections import Counter

import pytest

from tests.pipeline.scripts import statuses
from tests.support.events import session
from tests.support.model_server import Hold, default_script, verdicts_reply


async def backlog(stack, model, relation, first, blocker, *waiting):
    """The sessions of `waiting` queue up behind the call for `blocker`."""
    hold = Hold()

    def script(request):
        if request.purpose != "arbiter":
            return default_script(request)
        found = [(pair.new, pair.old, relation(pair.new_text, pair.old_text)) for pair in request.pairs]
        return verdicts_reply(*(each for each in found if each[2]), hold=hold)

    model.script = script
    await stack.feed(session(*first))
    for number, line in enumerate([blocker, *waiting], 2):
        await stack.publish(session(line, id=f"s{number}"))
        await stack.until_status(lambda status, number=number: status.windows == number)
        await stack.until(hold.reached.is_set)
    hold.release()
    await stack.feed()


@pytest.mark.parametrize("relation", ["replaces", None])
async def test_waiting_windows_share_a_call_and_each_gets_its_own_verdicts(stack, model, relation):
    await backlog(
        stack,
        model,
        lambda new, old: relation if (new, old) == ("Prefers window seats", "Prefers aisle seats") else None,
        ["I prefer aisle seats.", "I keep brown bees.", "I play jazz oboe."],
        *("I keep black bees.", "I play folk oboe.", "I prefer window seats."),
    )
    found = await statuses(stack)
    assert model.calls["arbiter"] == (await stack.status()).model_calls - 4 == 2
    assert found.pop("Prefers aisle seats") == ("superseded" if relation else "current")
    assert Counter(found.values()) == {"current": 5}


async def test_a_window_is_asked_again_if_an_earlier_one_of_its_call_changed_what_was_judged(stack, model):
    rewording, change = "Prefers wide aisle seats", "Prefers wide window seats"

    def relation(new, old):
        if (new, old) == (rewording, "Prefers aisle seats"):
            return "same"
        # In the shared call it names only the rewording, which never becomes a memory of its own.
        return "replaces" if new == change and (old == rewording or model.calls["arbiter"] > 2) else None

    await backlog(
        stack,
        model,
        relation,
        ["I prefer aisle seats.", "I keep brown bees."],
        *("I keep black bees.", "I prefer wide aisle seats.", "I prefer wide window seats."),
    )
    found = await statuses(stack)
    assert (found[rewording], found[change], model.calls["arbiter"]) == (
        "superseded",
        "current",
        3,
    )
