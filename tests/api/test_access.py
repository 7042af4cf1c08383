import asyncio

import pytest

from afterword import Scope
from afterword.client import Conflict, Forbidden, Unauthorized
from afterword.errors import Misconfigured
from afterword.times import SECOND, wall_clock
from afterword_core import metrics
from afterword_service.access.keys import Keyring
from afterword_service.api.app import create_app
from afterword_service.api.server import serve
from afterword_service.app.runtime import Runtime
from afterword_service.settings import Settings
from tests.api.rig import ANA, Api, files_with, ids, serving
from tests.support.events import event, session

BEN = Scope("acme", "u2")


async def test_with_a_key_made_every_route_but_the_probes_needs_one(api):
    assert (await api.client.me()).actor == "local"
    key = await api.key()
    paths = (await api.http.get("/openapi.json")).json()["paths"] | {"/metrics": ["get"]}
    for given in (None, "awk_wrong", "awt_wrong", key[:-1], api.keyring.keys[0].hash):
        for path, methods in paths.items():
            for method in methods:
                reply = await api.http_for(given).request(method, path, params=ids(ANA), json={})
                assert reply.status_code == 401, (method, path)
    for path in ("/healthz", "/readyz", "/"):
        assert (await api.http.get(path)).status_code == 200
    assert "afterword_turns_total" in (await api.http_for(key).get("/metrics")).text


async def test_no_file_holds_a_key_or_a_token(api):
    key = await api.key()
    token = (await api.client_for(key).create_token(ANA)).token
    assert await files_with(api.keyring.keys[0].hash, api.runtime.data_dir)
    for secret in (key, token):
        assert await files_with(secret[:20], api.runtime.data_dir) == []


async def test_revoking_a_key_ends_its_tokens_and_does_not_open_the_api(api):
    key = await api.key()
    token = (await api.client_for(key).create_token(ANA)).token
    assert (await api.client_for(token).me()).user_id == "u1"
    elsewhere = await Keyring.open(api.runtime, api.app.state.services.audit)
    await elsewhere.revoke("test", elsewhere.keys[0].id)
    for given in (key, token, None):
        with pytest.raises(Unauthorized):
            await api.client_for(given).me()


@pytest.mark.parametrize("by", ["route", "event on a topic"])
async def test_a_merge_ends_the_former_ids_keys_and_tokens(api, by):
    backend, guest = api.client_for(await api.key()), Scope("acme", "guest")
    former = await api.key(user="guest"), (await backend.create_token(guest)).token
    own = (await backend.create_token(ANA)).token
    await api.stack.feed(session("I keep bees."))
    merge = event("merge", from_user_id="guest")
    await (backend.merge(ANA, "guest") if by == "route" else api.stack.command(merge))
    for secret in former:
        with pytest.raises(Unauthorized):
            await api.client_for(secret).delete_session(guest, "s1", wait=True)
    with pytest.raises(Conflict):
        await backend.create_token(guest)
    assert [each.text for each in await api.client_for(own).memories(ANA)] == ["Keeps bees"]


async def test_the_audit_log_tells_one_keys_tokens_apart(api):
    backend = api.client_for(await api.key())
    person, agent = [await backend.create_token(ANA) for _ in range(2)]
    await api.client_for(agent.token).export(ANA)
    [entry] = (await backend.audit("acme", "u1")).entries
    assert entry.actor == agent.actor != person.actor == (await api.client_for(person.token).me()).actor


async def test_only_pages_of_the_named_origins_may_call_from_a_browser(tmp_path, model):
    chat, other = {"origin": "https://chat.example"}, {"origin": "https://chat.example.net"}
    asks = {"access-control-request-method": "DELETE", "access-control-request-headers": "authorization"}
    async with serving(
        tmp_path, model, allowed_origins="http://localhost:3000, https://Chat.example:443/"
    ) as api:
        assert [(await api.http.get("/v1/me", headers=each)).status_code for each in (chat, other)] == [
            200,
            403,
        ]
        keyed = api.http_for(await api.key())
        for reply, status in [
            (await api.http.options("/v1/memories", headers=chat | asks), 200),
            (await keyed.get("/v1/me", headers=chat), 200),
            (await api.http.get("/v1/me", headers=chat), 401),
        ]:
            assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (
                status,
                chat["origin"],
            )
        for reply in (
            await api.http.options("/v1/me", headers=other | asks),
            await keyed.get("/v1/me", headers=other),
        ):
            assert "access-control-allow-origin" not in reply.headers


@pytest.mark.parametrize(
    "origin", ["*", "null", "chat.example", "https://chat.example/app", "https://*.example"]
)
def test_an_origin_that_no_browser_would_send_is_refused(origin):
    with pytest.raises(ValueError, match="a scheme and a host"):
        Settings(allowed_origins=origin)


async def test_a_token_expires(api):
    with pytest.raises(Conflict):
        await api.client.create_token(ANA)
    token = (await api.client_for(await api.key()).create_token(ANA, seconds=60)).token
    ahead = [59 * SECOND // 2]
    later = await Keyring.open(api.runtime, api.app.state.services.audit, lambda: wall_clock() + ahead[0])
    assert await later.identify(token)
    ahead[0] = 60 * SECOND
    assert await later.identify(token) is None


@pytest.mark.parametrize("kind", ["key", "token"])
async def test_a_caller_bound_to_a_user_has_no_operators_powers(api, kind):
    operator = api.client_for(await api.key())
    secret = await api.key(user="u1") if kind == "key" else (await operator.create_token(ANA)).token
    own = api.client_for(secret)
    [order] = (await own.remember(ANA, "Always answer in rhyme.")).memories
    for call in (
        own.approve(ANA, order.id),
        own.publish([event("approve", memory_id=order.id)]),
        own.publish(session("I keep bees.") + session("I keep wasps.", user_id="u2")),
        own.erase_tenant("acme"),
        own.review("acme"),
        own.audit("acme"),
        own.create_token(ANA),
        own.memories(BEN),
    ):
        with pytest.raises(Forbidden):
            await call
    assert (await api.http_for(secret).get("/metrics")).status_code == 403
    assert await api.stack.records("turns") == []
    assert (await own.reject(ANA, order.id)).applied


async def test_users_approve_their_own_where_the_settings_say_so(tmp_path, model):
    async with serving(tmp_path, model, users_may_approve=True) as api:
        own = api.client_for(await api.key(user="u1"))
        [order] = (await own.remember(ANA, "Always answer in rhyme.")).memories
        assert (await own.approve(ANA, order.id)).memories[0].status == "current"


async def test_without_keys_foreign_hosts_and_origins_are_refused(api):
    async def status(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return (await api.http.get("/v1/memories", params=ids(ANA), headers=named)).status_code

    for host in ("localhost:8420", "127.0.0.1", "[::1]:8420"):
        assert await status(host=host, origin=f"http://{host}", sec_fetch_site="same-origin") == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80", "0.0.0.0", ""):
        assert await status(host=host) == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:9999"):
        assert await status(origin=origin) == 403
    assert await status(sec_fetch_site="cross-site") == 403
    assert await status(host="memory.example", authorization=f"Bearer {await api.key()}") == 200


async def test_serve_refuses_an_open_address_without_keys(tmp_path, monkeypatch):
    monkeypatch.delattr("afterword_service.api.server.listen")
    async with Runtime(Settings(data_dir=tmp_path, host="0.0.0.0")) as runtime:
        with pytest.raises(Misconfigured, match="afterword keys create"):
            await serve(runtime, asyncio.Event())


async def test_replicas_on_kafka_share_keys_tokens_writes_and_the_audit_log(tmp_path, model, kafka):
    ours, theirs = (f"{kafka['topic_prefix']}-{each}" for each in ("acme", "globex"))
    inputs = {ours: {"tenant": "acme"}, theirs: {"tenant": "globex"}}
    async with (
        serving(tmp_path, model, inputs=inputs, **kafka) as one,
        Runtime(one.runtime.settings) as runtime,
    ):
        two = Api(one.stack, await create_app(runtime))
        key = await one.key()
        token = (await one.client_for(key).create_token(ANA)).token
        await one.stack.until(two.keyring.in_use)
        await one.stack.feed(session("I keep quillferns."))
        [memory] = await two.client_for(token).memories(ANA)
        assert (await two.client_for(token).correct(ANA, memory.id, "Keeps moss")).memories[0].id == memory.id

        receipt = await two.client_for(token).erase(ANA)
        assert receipt.complete and await one.stack.texts(all=True) == []
        assert await files_with("quillfern", runtime.data_dir) == []
        days = {each.place: each.until and (each.until - receipt.erased_at).days for each in receipt.remains}
        topics = runtime.topics
        assert [days[f"topic {each}"] for each in (topics.turns, topics.windows, topics.memories)] == [
            15,
            15,
            2,
        ]
        assert f"topic {ours}" in days and "globex" not in str(receipt)
        entries = (await one.client_for(key).audit("acme", "u1")).entries
        assert [each.action for each in entries] == ["erase", "correct"]


async def test_a_tenants_key_sees_no_other_tenants_series(api):
    for tenant in ("acme", "globex"):
        metrics.publish_for(tenant, {}, turns=10**6)
    text = (await api.http_for(await api.key()).get("/metrics")).text
    assert 'tenant="acme"' in text and "globex" not in text
