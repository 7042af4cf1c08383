"""Requests are counted by route, named by an id, and traced without their text."""

import json
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from uuid import uuid4

import httpx
import pytest
import structlog
from aiokafka import AIOKafkaProducer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from afterword.client import NotFound
from afterword_core import metrics, tracing
from afterword_service.app.process import configure_logs
from afterword_service.mcp.transports import http_app
from tests.api.rig import ANA, URL, ids, serving
from tests.support.events import session

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{SPAN}-01"


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        yield started


@pytest.fixture
def logged(capsys):
    before = structlog.get_config()
    configure_logs("info")
    yield lambda: [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    structlog.configure(**before)


@pytest.fixture
def collector(monkeypatch):
    """The bodies that an OTLP endpoint has been sent."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield bodies
        server.shutdown()


async def counted(http, name="afterword_http_request_seconds_count"):
    families = text_string_to_metric_families((await http.get("/metrics")).text)
    samples = (each for family in families for each in family.samples if each.name == name)
    return Counter({tuple(value for _, value in sorted(each.labels.items())): each.value for each in samples})


async def test_requests_are_counted_by_route_and_status_whatever_the_caller_writes(api):
    before = await counted(api.http)
    for n in range(2):
        await api.client.context(ANA, "bees")
        await api.http.get(f"/v1/memories/{uuid4()}", params=ids(ANA))
        await api.http.get(f"/v1/secret-{n}")
        await api.http.request(f"ODD{'X' * n}", "/healthz")
        await api.http.get("/v1/me", headers={"Origin": "https://elsewhere.example"})
    assert await counted(api.http) - before == {
        ("POST", "/v1/context", "200"): 2,
        ("GET", "/v1/memories/{id}", "404"): 2,
        ("GET", "(other)", "404"): 2,
        ("(other)", "/healthz", "405"): 2,
        ("GET", "(other)", "403"): 2,
        ("GET", "/metrics", "200"): 1,
    }


async def test_an_answer_and_its_log_lines_share_a_request_id(api, logged, monkeypatch):
    with pytest.raises(NotFound) as missing:
        await api.client.get(ANA, str(uuid4()))
    own = await api.http.get("/v1/me", headers={"X-Request-Id": "checkout-17"})
    odd = await api.http.get("/v1/me", headers={"X-Request-Id": "I keep bees"})
    monkeypatch.setattr(api.runtime, "reader", lambda: int("I keep bees"))
    bug = await api.http.get("/v1/memories", params=ids(ANA))
    assert own.headers["x-request-id"] == "checkout-17"
    assert (bug.status_code, bug.json()["reason"]) == (500, "internal_error")
    lines = logged()
    assert [(each["request_id"], each.get("status")) for each in lines if "request_id" in each] == [
        (missing.value.request_id, 404),
        ("checkout-17", 200),
        (odd.headers["x-request-id"], 200),
        (bug.headers["x-request-id"], None),
        (bug.headers["x-request-id"], 500),
    ]
    assert "ValueError" in str(lines) and "bees" not in str(lines) + bug.text


async def test_mcp_counts_its_requests_and_its_tools_failures(api):
    async with http_app(api.app.state.services, ANA) as app:
        http = httpx.AsyncClient(
            base_url=URL,
            transport=httpx.ASGITransport(app),
            headers={"Accept": "application/json, text/event-stream"},
        )
        requests, tools = await counted(http), await counted(http, "afterword_mcp_tool_seconds_count")
        for name, arguments in [
            ("search", {"query": "bees"}),
            ("forget", {"memory_id": str(uuid4())}),
            ("bees", {}),
        ]:
            call = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "tools/call",
                "params": {"name": name, "arguments": arguments},
            }
            assert (await http.post("/mcp", json=call)).headers["x-request-id"]
        assert (await counted(http) - requests)["POST", "/mcp", "200"] == 3
        called = await counted(http, "afterword_mcp_tool_seconds_count") - tools
    assert called == {("ok", "search"): 1, ("error", "forget"): 1, ("error", "(other)"): 1}


async def test_processes_behind_one_port_give_the_sum_of_their_counts(api, tmp_path, monkeypatch):
    await api.client.me()
    alone, key = await counted(api.http), ("GET", "/v1/me", "200")
    with monkeypatch.context() as other:
        other.setattr(metrics.os, "getpid", lambda: 1)
        async with metrics.shared(tmp_path):
            pass
    async with metrics.shared(tmp_path):
        await api.client.me()
        assert (await counted(api.http))[key] == 2 * alone[key] + 1
        assert await counted(api.http, "afterword_generation") == {(): 1}


@pytest.mark.parametrize("way", ["http", "kafka"])
async def test_a_producers_span_is_linked_to_the_window_the_model_call_and_the_write(
    way, request, tmp_path, model, collector
):
    settings = request.getfixturevalue("kafka") if way == "kafka" else {}
    events = session("I keep quillferns.", id="monday-chat", user_id="marguerite")
    with tracing.exporting():
        async with serving(tmp_path, model, **settings) as api:
            if way == "http":
                await api.http.post("/v1/events", json=events, headers={"traceparent": TRACEPARENT})
            else:
                async with AIOKafkaProducer(bootstrap_servers=settings["kafka_bootstrap"]) as producer:
                    for each in events:
                        headers, value = [("traceparent", TRACEPARENT.encode())], json.dumps(each).encode()
                        await producer.send_and_wait(api.runtime.topics.turns, value, b"key", headers=headers)
            await api.stack.feed()
            whose = {"tenant_id": "acme", "user_id": "marguerite"}
            await api.http.post(
                "/v1/search", params=whose, json={"query": "quillferns"}, headers={"traceparent": "bad"}
            )
            windows = (await api.stack.topics()).windows
    sent = [ExportTraceServiceRequest.FromString(each).resource_spans[0].scope_spans[0] for each in collector]
    spans = {span.name: span for each in sent for span in each.spans}
    window, call, write = spans[f"process {windows}"], spans["chat scripted"], spans["upsert_memory"]
    for each in (window, call, write):
        assert [(link.trace_id.hex(), link.span_id.hex()) for link in each.links] == [(TRACE, SPAN)]
    assert call.parent_span_id == write.parent_span_id == window.span_id
    assert {each.key: each.value.int_value for each in call.attributes}["gen_ai.usage.input_tokens"] > 0
    assert b"search_memory" in spans["POST /v1/search"].SerializeToString()
    assert way == "kafka" or spans["POST /v1/events"].parent_span_id.hex() == SPAN
    assert not any(word in b"".join(collector) for word in (b"quillfern", b"marguerite", b"monday-chat"))


async def test_with_no_endpoint_a_traceparent_is_not_even_carried(api):
    with tracing.exporting():
        await api.http.post("/v1/events", json=session("I keep bees."), headers={"traceparent": TRACEPARENT})
        await api.stack.feed()
    assert TRACE not in str([await api.stack.records(each) for each in ("turns", "log", "extractions")])
