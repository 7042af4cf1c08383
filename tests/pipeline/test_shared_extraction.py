"""In a backlog, one user's small windows share an extraction call."""

import re
from contextlib import asynccontextmanager

from tests.support.events import event, session
from tests.support.model_server import Hold, claims_reply, default_script, error_reply, simple_claims
from tests.support.stack import running, scripted

HOBBIES = ["I keep bees.", "I play oboe.", "I speak Basque."]
KEPT = ["Keeps bees", "Plays oboe", "Speaks Basque"]


def sessions(lines, **fields):
    return [session("A: Hello.", line, id=f"s{n}", **fields) for n, line in enumerate(lines)]


def calls(model):
    """What users said in each extraction call, after the one that held up the rest."""
    asked = [request for request in model.requests if request.purpose == "extract"][1:]
    return [[turn.content for turn in request.turns if turn.role == "user"] for request in asked]


@asynccontextmanager
async def backlog(folder, model, *waiting, script=default_script):
    """The sessions wait for the only call, which ends when the block does."""
    hold = Hold()
    model.script = lambda request: script(request) if hold.reached.is_set() else claims_reply(hold=hold)
    async with running(folder, **scripted(model), model_concurrency=1, partitions=1) as stack:
        await stack.publish(session("Hi", user_id="first"))
        await stack.until(hold.reached.is_set)
        await stack.publish(*waiting)
        await stack.until(lambda: _sealed(stack, len(waiting) + 1))

        async def release():
            hold.release()
            await stack.feed()

        yield stack, release


async def _sealed(stack, count):
    return len(await stack.records("windows")) == count


async def test_one_users_windows_share_a_call_and_two_users_never_do(tmp_path, model):
    others = ["I keep goats.", "I play chess."]
    waiting = [
        *sessions(HOBBIES),
        *sessions(others, user_id="u2"),
        *sessions(["I like tea."], tenant_id="t2"),
    ]
    async with backlog(tmp_path, model, *waiting) as (stack, release):
        await release()
        assert sorted(calls(model)) == sorted([HOBBIES, others, ["I like tea."]])
        cited = {
            each.text: [(s.session_id, s.turn_id) for s in each.sources] for each in await stack.memories()
        }
        assert cited == {text: [(f"s{n}", "t2")] for n, text in enumerate(KEPT)}
        extractions = await stack.records("extractions")
    assert len({each["window_id"] for each in extractions}) == len(extractions) == 7
    assert sum(each["counts"].get("model_calls", 0) for each in extractions) == model.calls["extract"]
    assert sum(each["counts"]["extracted"] for each in extractions) == 13


async def test_a_miscounted_claim_goes_to_the_window_that_holds_its_quote(tmp_path, model):
    def script(request):
        return claims_reply(*(each | {"turn": 0} for each in simple_claims(request.turns)))

    async with backlog(tmp_path, model, *sessions(HOBBIES), script=script) as (stack, release):
        await release()
        assert (calls(model), await stack.texts()) == ([HOBBIES], KEPT)


async def test_a_window_that_spoils_a_shared_call_is_the_only_dead_letter(tmp_path, model):
    def script(request):
        return error_reply(400, code="content_filter") if "oboe" in request.text else default_script(request)

    async with backlog(tmp_path, model, *sessions(HOBBIES), script=script) as (stack, release):
        await release()
        assert await stack.texts() == ["Keeps bees", "Speaks Basque"]
        [letter] = await stack.records("dead_letters")
        assert letter["window"]["session_id"] == "s1"
        assert [len(each) for each in calls(model) if len(each) > 1] == [3]
        assert (await stack.status()).model_calls == model.calls["extract"] + model.calls["arbiter"]


async def test_erased_windows_stay_out_of_the_call_that_they_would_have_shared(tmp_path, model):
    async with backlog(tmp_path, model, *sessions(HOBBIES)) as (stack, release):
        await stack.command(event("erase"))
        await stack.publish(session("I like tea.", id="later"))
        await release()
        assert (calls(model), await stack.texts()) == ([["I like tea."]], ["Likes tea"])
        assert len(await stack.records("extractions")) == 5


async def test_a_large_window_goes_alone(tmp_path, model):
    large = "So it goes. " * 300
    waiting = [
        session(large, large, id="large"),
        [*session("I like tea.", id="open", closed=False), event("flush", session_id="open")],
        *sessions(HOBBIES),
    ]
    async with backlog(tmp_path, model, *waiting) as (_, release):
        await release()
    assert [[re.match(r"\w+ \w+", said)[0] for said in each] for each in calls(model)] == [
        ["So it", "So it"],
        ["I like", "I keep", "I play", "I speak"],
    ]


async def test_windows_that_need_not_wait_get_a_call_each(stack, model):
    await stack.feed(*sessions(HOBBIES))
    assert model.calls["extract"] == 3
