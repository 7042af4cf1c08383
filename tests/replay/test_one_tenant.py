"""A candidate for one tenant: building it, asking it, promoting it with its policy, and rolling that back."""

import asyncio

import pytest

from afterword import Scope
from afterword.errors import Misconfigured
from afterword_service.access.keys import OPERATOR
from afterword_service.api.app import create_app
from tests.api.rig import ANA, Api, files_with, ids, serving
from tests.observing.test_changes import Follower
from tests.replay.rig import Trials, keener
from tests.replay.test_replay import delete_heads, memory, promote, replay
from tests.support.events import delete, edit, event, session, write_events
from tests.support.model_server import claim, claims_reply
from tests.support.stack import running, scripted
from tests.tenants.rig import calls, change

CHAT = session("I keep bees.", "I play oboe.", "I ride a bicycle.", at="2026-01-05")
BEFORE, AFTER = ["Keeps bees", "Plays oboe"], ["Keeps bees.", "Rides a bicycle"]
CANDIDATE = ids(ANA) | {"candidate": True}
GLOBEX = session("I keep newts.", tenant_id="globex")


@pytest.fixture(autouse=True)
def two_models(model):
    model.script = keener


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        await started.stack.feed(CHAT, GLOBEX)
        yield started


@pytest.fixture
def live(api):
    return api.stack


async def candidate_block(api, **whose):
    http = api.http_for(await api.key(**whose))
    return await http.post("/v1/context", params=CANDIDATE, json={"query": "Keeps bees? Rides a bicycle?"})


async def test_a_candidate_is_built_asked_promoted_and_rolled_back_under_traffic(
    tmp_path, model, on_each_host
):
    async with running(tmp_path, **scripted(model), **on_each_host) as stack:
        api, trials = Api(stack, await create_app(stack.runtime)), Trials(stack)
        await stack.feed(CHAT, GLOBEX)
        before, sent, enough = await stack.memories(), [], asyncio.Event()

        async def traffic():
            while not enough.is_set():
                sent.append((f"w{len(sent)}", "acme" if len(sent) % 2 else "globex"))
                await stack.publish(session("I keep goats.", user_id=sent[-1][0], tenant_id=sent[-1][1]))
                assert await stack.texts() in (BEFORE, AFTER)
                await asyncio.wait([asyncio.ensure_future(enough.wait())], timeout=0.5)

        flowing = asyncio.create_task(traffic())
        number = await trials.build()
        assert {each.tenant_id for each in await (await stack.pipeline.store(number)).scopes(None)} == {
            "acme"
        }
        assert (await trials.diff())[:2] == (1, 1)
        assert "Rides a bicycle" in (await candidate_block(api)).json()["text"]
        assert (await stack.memories(), await trials.policy_changes()) == (before, {})

        await trials.promote()
        await stack.feed(session("I keep hens.", user_id="late"))
        assert (await stack.texts(), await stack.texts("late")) == (AFTER, ["Keeps hens."])
        assert (await stack.memories())[0].id == before[0].id
        assert await trials.policy_changes() == {"model": "better"}

        await trials.roll_back()
        enough.set()
        await flowing
        await stack.feed(session("I keep ducks.", user_id="last"))
        assert (await stack.memories(), await trials.policy_changes()) == (before, {})
        assert (await stack.texts("late"), await stack.texts("last")) == (["Keeps hens."], ["Keeps ducks"])
        for user, tenant in sent:
            [text] = await stack.texts(user, tenant)
            assert text == "Keeps goats" or (tenant, text) == ("acme", "Keeps goats.")
        status = await stack.status()
        assert (status.generation, status.waiting, status.turns) == (1, 0, status.extracted)
        assert not any("newts" in each.text for each in calls(model) if each.body["model"] == "better")


@pytest.mark.parametrize("source", ["turns", "windows", "extractions"])
async def test_a_candidate_with_the_same_policy_changes_nothing_and_extracts_nothing(live, model, source):
    trials, before, paid = Trials(live), await live.records("memories"), model.calls["extract"]
    await trials.build(source, model="scripted")
    assert await trials.diff() == (0, 0, 0, 2)
    await trials.promote()
    assert (await live.records("memories"), model.calls["extract"]) == (before, paid)
    assert await trials.policy_changes() == {}


async def test_new_turns_get_the_promoted_prompt_and_only_that_tenants_do(live, model):
    await change(live, "acme", prompt="Note pets.")
    trials = Trials(live)
    await trials.build(prompt="Note vehicles.")

    async def prompts(id):
        await live.feed(*(session(f"Hello from {t}.", id=id, tenant_id=t) for t in ("acme", "globex")))
        last = sorted(calls(model)[-2:], key=lambda each: "globex" in each.text)
        return [[each for each in ("Note pets.", "Note vehicles.") if each in e.instructions] for e in last]

    await trials.promote()
    assert await prompts("s2") == [["Note vehicles."], []]
    await trials.roll_back()
    assert await prompts("s3") == [["Note pets."], []]


@pytest.mark.parametrize("step", ["build", "promote", "roll_back"])
async def test_what_is_taken_back_before_any_step_stays_out(api, tmp_path, step):
    stack, trials = api.stack, Trials(api.stack)
    await stack.feed(
        session("I keep quokkas.", user_id="erased"),
        session("I keep wombats.", "I speak Welsh.", "I love sorrel.", user_id="u2"),
    )
    for each in ("build", "promote", "roll_back"):
        if each == step:
            await api.client.forget(ANA, (await memory(stack, "bees")).id)
            await stack.feed(delete("t1", user_id="u2"), edit("t3", "I love tea.", user_id="u2"))
            assert (await api.client.erase(Scope("acme", "erased"))).complete
            if each != "build":
                block = (await candidate_block(api)).json()["text"]
                assert "bicycle" in block and "bees" not in block
        await getattr(trials, each)()
        if each == step or step == "build" or each == "roll_back":
            assert await stack.texts(all=True) == (AFTER if each == "promote" else BEFORE)[1:]
            kept = sorted(text.rstrip(".") for text in await stack.texts("u2", all=True))
            assert (kept, await stack.texts("erased", all=True)) == (["Likes tea", "Speaks Welsh"], [])
    assert await files_with("quokkas", tmp_path) == []


async def test_a_fact_that_only_the_candidate_found_stays_forgotten_through_a_second_promotion(api, live):
    trials = Trials(live)
    await trials.build()
    await trials.promote()
    await api.client.forget(ANA, (await memory(live, "bicycle")).id)
    await api.client.correct(ANA, (await memory(live, "bees")).id, "Keeps wasps")
    await trials.roll_back()
    assert sorted(await live.texts()) == ["Keeps wasps", "Plays oboe"]
    await trials.promote()
    assert await live.texts() == ["Keeps wasps"]


async def test_an_erased_tenant_is_not_brought_back_by_a_rollback(api, live, tmp_path):
    trials = Trials(live)
    await trials.build()
    await trials.promote()
    assert (await api.client.erase_tenant("acme")).complete
    assert await files_with("oboe", tmp_path) == []
    await trials.roll_back()
    assert (await live.texts(all=True), await live.texts("u1", "globex")) == ([], ["Keeps newts"])


async def test_groups_profiles_and_what_is_past_the_retention_outlast_it(api, live, model):
    def script(request):
        if request.purpose == "extract" and "plan" in request.text and "pro plan" in request.turns[0].content:
            return claims_reply(claim(request.turns[0], "Is on the pro plan", attribute="plan", value="pro"))
        return keener(request)

    model.script = script
    await delete_heads(live)
    await change(live, "acme", profile={"plan": {"description": "What they pay for", "values": ["Pro"]}})
    hive = {"id": "monday", "memory_group": "hive", "closed": False}
    await live.feed(
        session("I keep hens.", **hive),
        session("I keep ducks.", **hive | {"id": "tuesday"}, user_id="u2"),
        *(event("close", session_id=each, memory_group="hive") for each in ("monday", "tuesday")),
        session("I am on the pro plan.", id="s2"),
        event("remember", attribute="shoe_size", value="42"),
    )

    async def state():
        profile = await api.client.profile(ANA)
        store = await live.runtime.reader()
        shared = [(e.user_id, e.text) for e in await store.entries(Scope.of_group("acme", "hive")) if e.text]
        return {name: profile[name][0].value for name in ("plan", "shoe_size")}, sorted(shared)

    (profile, shared), own, trials = await state(), await live.texts(), Trials(live)
    assert (profile, len(shared)) == ({"plan": "Pro", "shoe_size": "42"}, 2)
    await trials.build()
    await trials.promote()
    assert await state() == (profile, [(user, f"{text}.") for user, text in shared])
    assert (await live.texts(), (await trials.policy_changes()).keys()) == (own, {"model", "profile"})
    await api.client.erase(Scope("acme", "u2"))
    await trials.roll_back()
    assert await state() == (profile, shared[:1])


async def test_change_events_tell_only_the_difference(api, live):
    await live.feed(session("I speak Basque.", id="s2"))
    trials, own, other = Trials(live), Follower(api), Follower(api, "globex")
    await own.next(3)
    await other.next(1)
    bees, oboe = [(await memory(live, word)).id for word in ("bees", "oboe")]

    async def told(count):
        return sorted((each.change, each.memory_id, each.trigger) for each in await own.next(count))

    await trials.build()
    assert await told(0) == []
    await trials.promote()
    bicycle = (await memory(live, "bicycle")).id
    assert await told(3) == [
        ("added", bicycle, "replay"),
        ("changed", bees, "replay"),
        ("removed", oboe, "replay"),
    ]
    await trials.promote()
    assert await told(0) == []
    await trials.roll_back()
    assert await told(3) == [
        ("added", oboe, "replay"),
        ("changed", bees, "replay"),
        ("removed", bicycle, "replay"),
    ]
    assert await other.next(0) == []


@pytest.mark.parametrize("source", ["turns", "windows", "extractions", "memories"])
async def test_a_promotion_outlasts_a_later_replay_of_everyone_and_can_still_be_undone(live, source):
    trials = Trials(live)
    await trials.build()
    await trials.promote()
    await replay(live, source, promote=True)
    assert (await live.texts(), await live.texts("u1", "globex")) == (AFTER, ["Keeps newts"])
    if source in ("turns", "windows"):
        with pytest.raises(Misconfigured, match="roll that generation back first"):
            await trials.roll_back()
        await promote(live, 1)
    await trials.roll_back()
    assert (await live.texts(), await trials.policy_changes()) == (BEFORE, {})


async def test_a_promotion_outlasts_a_switch_to_a_generation_that_was_kept(live):
    trials, other = Trials(live), await replay(live, "memories")
    await trials.build()
    await trials.promote()
    await promote(live, other)
    assert await live.texts() == AFTER


@pytest.mark.parametrize(("name", "value"), [("never_store", ["politics"]), ("guidance", "Mind pets.")])
async def test_no_step_undoes_what_an_operator_has_set_since(live, name, value):
    trials = Trials(live)
    await trials.build()
    await change(live, "acme", **{name: value})
    with pytest.raises(Misconfigured, match=f"{name} of tenant acme has changed"):
        await trials.promote()
    await trials.build()
    await trials.promote()
    assert await trials.policy_changes() == {"model": "better", name: value}
    await change(live, "acme", model="best")
    await trials.roll_back()
    assert await trials.policy_changes() == {"model": "best", name: value}


async def test_steps_out_of_order_name_the_cause(api, live):
    trials = Trials(live)
    assert (await candidate_block(api)).status_code == 409
    with pytest.raises(Misconfigured, match="no candidate of tenant acme"):
        await trials.promote()
    await trials.build()
    for whose in ({"tenant": OPERATOR}, {"tenant": "globex"}, {"user": "u1"}):
        assert (await candidate_block(api, **whose)).status_code == 403
    backend = api.http_for(await api.key())
    found = await backend.post("/v1/search", params=CANDIDATE, json={"query": "bicycle"})
    assert "Rides a bicycle" in found.text
    with pytest.raises(Misconfigured, match="no promotion"):
        await trials.roll_back()
    with pytest.raises(Misconfigured, match="needs --from turns"):
        await trials.build(idle_seconds=5)


@pytest.mark.slow
def test_the_commands_with_no_worker(cli, model):
    cli.settings, acme = scripted(model), ("--tenant", "acme")
    cli.run("ingest", write_events(cli.folder / "a.jsonl", CHAT, GLOBEX))
    (prompt := cli.folder / "prompt.txt").write_text("Note vehicles.")
    asked = "replay", *acme, "--model", "better", "--prompt-file", prompt
    assert cli.json(*asked, "--dry-run")["windows"] == 1
    assert cli.json(*asked)["policy_changes"] == ["model", "prompt"]
    assert "1 gained, 1 lost, 1 changed" in cli.run("replay", "diff", *acme).stdout
    assert "Rides a bicycle" in cli.run("context", "My bike?", *acme, "--user", "u1", "--candidate").stdout
    assert "is promoted, with its model, prompt" in cli.run("replay", "promote", *acme).stdout
    assert cli.texts() == AFTER
    assert cli.json("replay", "rollback", *acme)["rolled_back"] == 2
    assert cli.texts() == BEFORE
