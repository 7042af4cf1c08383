import json
from contextlib import aclosing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from afterword.errors import Misconfigured
from afterword_extractors.llm.endpoint import Endpoint
from afterword_extractors.llm.settings import ModelSettings
from afterword_service.settings import load_settings
from tests.extractors.rig import serving

DEPLOYMENT = "/openai/deployments/luna"
VERSION = "?api-version=2024-10-21"


async def received(path, respond=lambda: web.json_response({}), **settings):
    seen = []

    async def handle(request):
        seen.append((request.path_qs, request.headers))
        return respond()

    app = web.Application()
    app.router.add_post("/{path:.*}", handle)
    async with TestServer(app, host="127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.port}{path}"
        async with aclosing(Endpoint(ModelSettings(url, "key", **settings))) as endpoint:
            await endpoint.post({}, None)
    return seen


@pytest.mark.parametrize("tail", ["", "/", "/chat/completions"])
async def test_an_azure_deployment_gets_its_version_and_its_key_header(tail):
    [(path, headers)] = await received(DEPLOYMENT + tail + VERSION)
    assert (path, headers["api-key"]) == (f"{DEPLOYMENT}/chat/completions{VERSION}", "key")


@pytest.mark.parametrize("base", ["", "/openai/v1/", "/v1beta/openai/", "/api/v1"])
async def test_other_servers_get_the_key_as_a_bearer_token(base):
    [(path, headers)] = await received(base)
    assert (path, headers["authorization"]) == (f"{base.rstrip('/')}/chat/completions", "Bearer key")
    assert "api-key" not in headers


async def test_extra_headers_are_sent_and_replace_the_usual_ones():
    [(_, headers)] = await received("/v1", extra_headers={"x-team": "bees\n", "authorization": "Token t"})
    assert (headers["x-team"], headers.getall("authorization")) == ("bees", ["Token t"])


async def test_a_secret_header_follows_no_redirect():
    def moved():
        return web.Response(status=307, headers={"Location": "/elsewhere"})

    assert len(await received("/v1", moved, extra_headers={"x-key": "k"})) == 1


async def test_the_extra_body_adds_replaces_and_removes_fields():
    extra = {"reasoning": {"enabled": False}, "max_completion_tokens": 900, "temperature": 1, "store": None}
    async with serving(extra_body=extra) as rig:
        await rig.extract("I row")
    body = rig.server.requests[0].body
    assert {name: body.get(name) for name in extra} == extra
    assert not body.keys() & {"store", "max_tokens", "reasoning_effort"}


@pytest.mark.parametrize(
    ("settings", "body", "cap", "seconds"),
    [
        ({}, {}, 4096, 120),
        ({}, {}, 16_384, 480),
        ({}, {"service_tier": "flex"}, 4096, 900),
        ({"timeout_seconds": 30}, {"service_tier": "flex"}, 16_384, 30),
    ],
)
async def test_the_timeout_fits_the_call_unless_it_is_set(settings, body, cap, seconds):
    async with aclosing(Endpoint(ModelSettings("http://127.0.0.1/v1", **settings))) as endpoint:
        assert endpoint.timeout_seconds(body, cap) == seconds


@pytest.mark.parametrize(
    "bad",
    [
        {"extra_headers": {"x-key": "s3cret\nx"}},
        {"extra_headers": {"x-key: s3cret": ""}},
        {"extra_body": {"messages": "s3cret"}},
    ],
)
def test_a_bad_extra_is_refused_and_not_shown(bad):
    with pytest.raises(Misconfigured, match="AFTERWORD_MODEL_EXTRA") as caught:
        ModelSettings(**bad)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("name", ["model_extra_body", "model_extra_headers"])
def test_extras_are_read_as_json_and_never_shown(name, monkeypatch):
    monkeypatch.setenv(f"AFTERWORD_{name.upper()}", json.dumps({"X-Key": "s3cret"}))
    settings = load_settings()
    assert list(getattr(settings, name)) == ["X-Key"]
    assert "s3cret" not in repr(settings)
    for broken in ('{"X-Key": s3cret}', '["s3cret"]'):
        monkeypatch.setenv(f"AFTERWORD_{name.upper()}", broken)
        with pytest.raises(Misconfigured, match=f"(?i){name}") as caught:
            load_settings()
        assert "s3cret" not in str(caught.value)


async def test_the_account_and_headers_of_the_environment_are_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-team: bees\nX-Site: a:b")
    [(_, headers)] = await received("/v1")
    assert (headers["x-team"], headers["x-site"]) == ("bees", "a:b")
    assert (headers["openai-organization"], headers["openai-project"]) == ("org-1", "proj-1")


@pytest.mark.parametrize(("no_proxy", "through_proxy"), [("", 1), ("127.0.0.1", 0)])
async def test_a_call_takes_the_proxy_of_the_environment_unless_exempt(monkeypatch, no_proxy, through_proxy):
    proxied = []

    async def relay(request):
        proxied.append(request)
        return web.json_response({})

    app = web.Application()
    app.router.add_post("/{path:.*}", relay)
    async with TestServer(app, host="127.0.0.1") as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", no_proxy)
        direct = await received("/v1")
    assert (len(proxied), len(direct)) == (through_proxy, 1 - through_proxy)
