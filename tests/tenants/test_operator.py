"""The operator's routes, through the client, and the fields as the command line takes them."""

import pytest
import typer

from afterword.client import Forbidden, Invalid
from afterword_service.access.keys import OPERATOR
from afterword_service.cli.tenants import parsed_fields
from tests.api.rig import ANA, serving
from tests.support.events import event
from tests.tenants.rig import chats


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model, tenants={"filed": {"gate": True}}) as started:
        yield started


async def test_an_operator_adds_changes_pauses_and_resets_a_tenant_on_the_record(api):
    client = api.client_for(await api.key(OPERATOR))
    await client.set_tenant("globex")
    assert [each.tenant_id for each in await client.tenants()] == ["filed", "globex"]
    await client.set_tenant("globex", {"daily_tokens": 9000, "guidance": "Be curious."})
    await client.set_tenant("globex", unset=["guidance"])
    assert (await client.pause_tenant("globex")).policy.paused
    await client.resume_tenant("globex")
    shown, me = await client.tenant("globex"), await client.me()
    assert (shown.changes, shown.changed_by) == ({"daily_tokens": 9000, "paused": False}, me.actor)
    await client.set_tenant("filed", {"gate": False})
    assert (await client.reset_tenant("filed")).policy.gate
    await client.reset_tenant("globex")
    assert [each.tenant_id for each in await client.tenants()] == ["filed"]
    entries = (await client.audit("globex")).entries[::-1]
    assert {each.actor for each in entries} == {me.actor}
    assert [(each.action, each.target) for each in entries] == [
        ("set_tenant", None),
        ("set_tenant", "daily_tokens,guidance"),
        ("set_tenant", "guidance"),
        ("pause_tenant", "paused"),
        ("resume_tenant", "paused"),
        ("reset_tenant", None),
    ]


async def test_a_tenant_reads_only_its_own_spend_and_an_operator_no_memory(api):
    await api.stack.feed(chats(1, "acme"))
    operator, own, user = [api.client_for(await api.key(*each)) for each in [[OPERATOR], [], ["acme", "u1"]]]
    await operator.set_tenant("acme", {"daily_tokens": 1})
    spend = await own.spend("acme")
    assert spend == await operator.spend("acme") and spend.exhausted and spend.tokens > spend.daily_tokens
    for refused in (
        own.set_tenant("acme", {"daily_tokens": None}),
        own.reset_tenant("acme"),
        own.tenant("acme"),
        own.tenants(),
        own.spend("globex"),
        user.spend("acme"),
        operator.memories(ANA),
        operator.create_token(ANA),
        operator.erase_tenant("acme"),
        operator.publish([event("erase")]),
    ):
        with pytest.raises(Forbidden):
            await refused


async def test_a_bad_policy_is_refused_whole_with_its_cause(api):
    for fields, cause in [
        ({"daily_token": 5}, "did you mean daily_tokens"),
        ({"daily_tokens": -1}, "daily_tokens"),
        ({"window_tokens": "many"}, "window_tokens"),
        ({"over_budget": "drop"}, "over_budget"),
        ({"daily_dollars": 5}, "price of scripted"),
        ({"extractor": "my_module:make"}, "name no extractor"),
        ({"prompt_file": "prompt.txt"}, "settings file alone"),
        ({"endpoint": "eu"}, r"endpoints\.eu"),
        ({"endpoint": "http://127.0.0.1:1/v1"}, "endpoint"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "belong in the settings"),
        ({"api_key_variable": "MY_KEY"}, "belong in the settings"),
        ({"model": "sk-proj-" + "abcdef0123456789" * 2}, "model looks like a key"),
        ({"model": "two\nlines"}, "one line"),
        ({"guidance": "x" * 70_000}, "bytes at most"),
    ]:
        with pytest.raises(Invalid, match=cause):
            await api.client.set_tenant("globex", {"paused": True} | fields)
    for body in (b"", b"[]", b'{"paused": true}', b'{"set": {"gate": true}, "unset": ["gate"]}'):
        assert (await api.http.patch("/v1/policy?tenant_id=globex", content=body)).status_code == 422
    assert (await api.client.tenant("globex")).changes == {}
    assert (await api.client.audit("globex")).entries == []


async def test_the_api_holds_what_is_stated_outright_to_the_live_policy(api):
    await api.client.set_tenant("acme", {"never_store": ["project falcon"]})
    with pytest.raises(Invalid):
        await api.client.remember(ANA, "I work on Project Falcon.")
    await api.client.reset_tenant("acme")
    assert (await api.client.remember(ANA, "I work on Project Falcon.")).memories


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("daily-dollars=2.5", {"daily_dollars": 2.5}),
        ("daily_tokens=", {"daily_tokens": None}),
        ("model=4", {"model": "4"}),
        ("model=null", {"model": None}),
        ("guidance=a=b, c", {"guidance": "a=b, c"}),
        ("paused=True", {"paused": True}),
        ("kinds=fact, episode", {"kinds": ["fact", "episode"]}),
        ('kinds=["fact"]', {"kinds": ["fact"]}),
        ('lifetime_days={"episode": 30}', {"lifetime_days": {"episode": 30}}),
    ],
)
def test_a_typed_value_is_read_as_its_field_needs(typed, value):
    assert parsed_fields([typed]) == value


def test_a_field_that_is_typed_twice_is_refused(capsys):
    with pytest.raises(typer.Exit):
        parsed_fields(["never_store=health", "never-store=finance"])
    assert "twice" in capsys.readouterr().err


@pytest.mark.slow
def test_the_commands_change_a_tenant_and_make_an_operators_key(cli):
    added = cli.json("tenants", "add", "globex", "kinds=fact,episode", "daily_tokens=500")
    assert added["changes"] == {"daily_tokens": 500, "kinds": ["fact", "episode"]}
    assert "globex  paused  built-in  today 0 of 500 tokens" in cli.run("tenants", "pause", "globex").stdout
    assert cli.json("keys", "create", "--operator")["tenant_id"] == OPERATOR
    assert "--tenant" in cli.run("keys", "create", code=2).stderr


async def test_the_client_shows_every_field_of_a_policy(tmp_path, model):
    async with serving(tmp_path, model) as api:
        policy = (await api.client.set_tenant("acme", {"recaps": ["chat"], "paused": True})).policy
        assert (policy.recaps, policy.paused) == (("chat",), True)
        assert [each.policy for each in await api.client.tenants()] == [policy]
