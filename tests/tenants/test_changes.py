"""A policy that changes while the stages run."""

import pytest

from afterword.errors import Misconfigured
from afterword_core import metrics
from afterword_service.operations.doctor import examine
from afterword_service.settings import Settings
from afterword_streams.log.protocol import Outgoing
from afterword_streams.upkeep import stage as upkeep
from tests.api.rig import files_with
from tests.support.events import event, session, turn
from tests.support.model_server import ModelServer, default_script, error_reply
from tests.support.stack import running, scripted
from tests.tenants.rig import calls, change, chats


def waits_for(cause):
    return lambda status: cause in status.waiting_tenants.get("globex", "")


async def test_a_pause_holds_one_tenant_through_a_restart(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await change(stack, paused=True)
        await stack.publish(chats(3), chats(1, "acme"))
        await stack.until_status(lambda status: status.extracted == 1)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.publish(chats(1, "acme", first=1))
        status = await stack.until_status(lambda status: status.extracted == 2)
        assert waits_for("paused")(status) and len(calls(model)) == 2
        await change(stack, paused=False)
        await stack.feed()
        assert await stack.texts("u2", "globex") == ["Lives in Porto"]


async def test_a_damaged_field_of_a_policy_makes_its_tenant_wait_until_it_is_set_again(stack):
    await change(stack, never_store=["Porto"])
    damaged = Outgoing(0, b'["globex","never_store"]', b'{"type":"tenant-setting.v1","ten')
    await (await stack.runtime.log()).append(stack.runtime.topics.tenants, [damaged])
    await change(stack, guidance="Be curious.")
    await stack.publish(chats(1))
    await stack.until_status(waits_for("`never_store`"))
    await change(stack, never_store=["Porto"])
    await stack.feed()
    assert await stack.texts("u0", "globex") == []


async def test_changes_lie_over_the_file_field_by_field(tmp_path, model):
    filed = {"tenants": {"globex": {"guidance": "Be curious.", "kinds": ["preference"]}}}
    async with running(tmp_path, **scripted(model) | {"model": None}, **filed) as stack:
        await change(stack, model="later", kinds=["fact"])
        await stack.feed(chats(1), chats(1, "acme"))
        [call] = calls(model)
        assert call.body["model"] == "later" and "Be curious." in call.instructions
        assert await stack.texts("u0", "globex") == ["Lives in Porto"]
        await change(stack, unset=["kinds"])
        await stack.feed(chats(1, first=1))
        assert await stack.texts("u1", "globex") == []


@pytest.mark.parametrize("field", ["model", "arbiter_model"])
async def test_mending_a_mistyped_model_frees_the_calls_that_wait_for_it(stack, model, field):
    model.script = lambda each: error_reply(404) if each.body.get("model") == "typo" else default_script(each)
    await stack.feed(chats(4))
    await change(stack, **{field: "typo"})
    await stack.publish(
        *[session("I moved to Oslo.", id="s2", tenant_id="globex", user_id=f"u{n}") for n in range(4)]
    )
    await stack.until_status(waits_for("typo"))
    await change(stack, unset=[field])
    await stack.feed()
    status = await stack.status()
    assert (status.extracted, status.dead_letters, status.operations.get("unjudged")) == (8, 0, None)
    assert not stack.pipeline.paused()
    assert not any(each.value for each in metrics.MODEL_PAUSED.collect()[0].samples)


async def test_a_restart_cuts_open_windows_as_they_were_begun(tmp_path, model):
    lines = [
        turn(f"This is line number {n} of a chat.", turn_id=f"t{n}", tenant_id="globex") for n in range(9)
    ]

    async def windows(folder, restart):
        async with running(folder, ["intake", "window"], **scripted(model)) as stack:
            await change(stack, window_tokens=30)
            await stack.publish(turn("I hold the offset back."), lines[:5])
            await stack.until_status(lambda status: status.turns == 6 and status.open_windows == 2)
            await change(stack, window_tokens=4000)
            if not restart:
                return await finished(stack)
        async with running(folder, ["intake", "window"], **scripted(model)) as stack:
            return await finished(stack)

    async def finished(stack):
        await stack.publish(lines[5:], event("close", session_id="s1", tenant_id="globex"))
        await stack.until_status(lambda now: (now.turns, now.open_turns, now.lag["window"]) == (10, 1, 0))
        return [[each["turn_id"] for each in window["turns"]] for window in await stack.records("windows")]

    cut = await windows(tmp_path / "a", restart=False)
    assert cut == await windows(tmp_path / "b", restart=True)
    assert len(cut) > 2 and cut[-1] == ["t5", "t6", "t7", "t8"]


async def test_upkeep_starts_for_a_tenant_that_turns_it_on(tmp_path, model, monkeypatch):
    ran = []

    async def note(run):
        ran.append(run._scope.tenant_id)

    monkeypatch.setattr(upkeep, "MAX_POLL_SECONDS", 0.05)
    monkeypatch.setattr(upkeep.UpkeepRun, "run", note)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(chats(1, "acme"), chats(1))
        await change(stack, upkeep=True, upkeep_quiet_seconds=0.01)
        assert await stack.until(lambda: ran) == ["globex"]


async def test_a_tenants_own_endpoint_gets_its_own_key_and_no_other(tmp_path, model, monkeypatch):
    monkeypatch.setenv("GLOBEX_KEY", "key-of-globex")
    monkeypatch.setenv("OPENAI_ORG_ID", "our-org")
    ours = {"openai_api_key": "our-key", "model_extra_headers": {"X-Gateway": "ours"}}
    with ModelServer() as own:
        endpoints = {"own": {"base_url": own.url, "api_key_variable": "GLOBEX_KEY"}}
        async with running(tmp_path, **scripted(model), **ours, endpoints=endpoints) as stack:
            await change(stack, endpoint="own")
            await stack.feed(chats(1), chats(1, "acme"))
            await stack.feed(session("I moved to Oslo.", id="s2", tenant_id="globex", user_id="u0"))
    assert [each.purpose for each in own.requests] == ["extract", "extract", "arbiter"]
    for each in own.requests:
        assert each.headers["authorization"] == "Bearer key-of-globex"
        assert not {"x-gateway", "openai-organization"} & each.headers.keys()
    assert [each.headers["authorization"] for each in calls(model)] == ["Bearer our-key"]
    assert not await files_with("key-of-globex", tmp_path)


async def test_a_worker_that_lacks_the_endpoint_or_its_key_makes_that_tenant_wait(tmp_path, model):
    own = {"base_url": model.url, "api_key_variable": "NO_SUCH_KEY"}
    async with running(tmp_path, **scripted(model), endpoints={"own": own}) as stack:
        await change(stack, endpoint="own")
        await stack.publish(chats(1))
        await stack.until_status(waits_for("NO_SUCH_KEY"))
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.publish(chats(1, "acme"))
        await stack.until_status(lambda status: waits_for("[endpoints.own]")(status) and status.extracted)
        assert len(calls(model)) == 1
        await change(stack, unset=["endpoint"])
        await stack.feed()
        assert await stack.texts("u0", "globex") == ["Lives in Porto"]


@pytest.mark.parametrize(
    ("name", "value"), [("extractor", "no_such_module:make"), ("from_a_later_version", 1)]
)
async def test_a_worker_checks_what_the_topic_holds_for_itself(stack, model, name, value):
    await (await stack.runtime.tenants()).registry.write("globex", {name: value}, [], "test", 0)
    await stack.publish(chats(1))
    await stack.until_status(waits_for(value if name == "extractor" else name))
    await change(stack, unset=[name])
    await stack.feed()
    assert await stack.texts("u0", "globex") == ["Lives in Porto"]


async def test_requests_carry_the_tenant_only_when_asked_and_safely(tmp_path, model):
    tenant = "Büro 7/a: b%"
    async with running(tmp_path / "a", **scripted(model)) as stack:
        await stack.feed(chats(1))
    metered = {"model_tenant_header": "X-Tenant", "model_tenant_field": "user"}
    async with running(tmp_path / "b", **scripted(model), **metered) as stack:
        await stack.feed(chats(1, tenant))
    plain, tagged = calls(model)
    assert "globex" not in f"{plain.headers} {plain.body}"
    assert (tagged.headers["x-tenant"], tagged.body["user"]) == ("B%C3%BCro%207%2Fa%3A%20b%25", tenant)


@pytest.mark.parametrize(
    ("own", "cause"), [({"endpoint": "eu"}, "endpoints.eu"), ({"daily_dollars": 5}, "price of scripted")]
)
def test_the_file_is_held_to_the_same_needs(model, own, cause):
    with pytest.raises(Misconfigured, match=cause):
        Settings(**scripted(model), tenants={"globex": own})


async def test_the_doctor_tries_the_servers_that_live_policies_name(tmp_path, model):
    with ModelServer(lambda _: error_reply(401)) as own:
        async with running(tmp_path, **scripted(model), endpoints={"own": {"base_url": own.url}}) as stack:
            await change(stack, endpoint="own")
            default, named = [each for each in await examine(stack.runtime) if each.part == "model"]
    assert (default.verdict, named.verdict) == ("ok", "broken")
    assert "refuses the key" in named.detail and "[endpoints.own]" in named.detail
