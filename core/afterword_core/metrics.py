"""Every Prometheus metric, declared once. Labels hold fixed words, never users' text.

Stages keep their counts as a tally of `name` or `name:label` keys. The same tally
goes into their checkpoints, for `afterword status`, and through `publish` to Prometheus.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from afterword.records import Trigger
from afterword_core.tenant_series import TenantSeries

SHARING_SECONDS = 1
_REQUEST_BUCKETS = 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"afterword_{name}_total", meaning, labels, registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"afterword_{name}", meaning, labels, registry=REGISTRY)


TURNS = _counter("turns", "Turns that intake accepted.")
SKIPPED = _counter("turns_skipped", "Turns left out on purpose.", "reason")
EXTRACTED = _counter("turns_extracted", "Turns in windows that the extractor read.")
TURNS_DEAD = _counter("turns_dead_lettered", "Turns in windows that the extractor gave up on.")
WINDOWS = _counter("windows", "Windows sealed.", "trigger")
MODEL_CALLS = _counter("model_calls", "HTTP calls to the model.", "purpose", "outcome")
MODEL_TOKENS = _counter("model_tokens", "Tokens that the model server reported.", "purpose", "direction")
MODEL_TOKEN_DETAILS = _counter(
    "model_token_details", "Of those tokens, the reasoning, cached and cache-write ones.", "purpose", "kind"
)
MODEL_COST = _counter("model_cost_dollars", "Those tokens at the prices in the settings.", "purpose")
CLAIMS = _counter("claims", "Claims that passed every guard.")
REFUSED = _counter("claims_refused", "Claims that a guard refused.", "reason")
COMMANDS_REFUSED = _counter("commands_refused", "Commands that changed nothing, and why.", "reason")
OPERATIONS = _counter("memory_operations", "What the consolidator decided.", "operation")
STORE_WRITES = _counter("store_writes", "Memories written or removed.")
DEAD_LETTERS = _counter("dead_letters", "Records set aside.", "reason")
EXPIRED_UNREAD = _counter("expired_unread", "Records that retention deleted before a stage had read them.")

_TURNS, _TOKENS, _WRITES = (f"afterword_tenant_{name}" for name in ("turns", "model_tokens", "store_writes"))
TENANTS = TenantSeries(
    {
        _TURNS: "Turns in the windows of a tenant.",
        _TOKENS: "Model tokens spent on a tenant.",
        _WRITES: "Memories of a tenant written or removed.",
    },
    ("afterword_tenant_waiting", "Partitions on which a tenant's records are set aside."),
    time.monotonic,
)
REGISTRY.register(TENANTS)

LAG_RECORDS = _gauge(
    "lag_records", "Records that a stage has yet to finish, in this process's partitions.", "stage"
)
WORKABLE_LAG = _gauge("workable_lag_records", "Those of them that more workers would finish sooner.", "stage")
LAG_SECONDS = _gauge(
    "lag_seconds", "The age of the oldest unfinished record, once it is 10 to 20 s old.", "stage"
)
RETENTION = _gauge("retention_seconds", "The retention setting, which lag must stay below.")
GENERATION = _gauge("generation", "The live generation.")
OPEN_WINDOWS = _gauge("open_windows", "Windows not yet sealed.")
OPEN_TURNS = _gauge("open_turns", "Turns in open windows.")
WAITING_TURNS = _gauge(
    "waiting_turns", "Accepted turns that wait for a stage, over all workers: take the `max`, not the `sum`."
)
OPEN_BYTES = _gauge("open_window_bytes", "Size of the text in open windows, at a byte a character.")
MODEL_PAUSED = _gauge("model_paused", "1 while calls to the model are paused.", "reason")
MODEL_CONCURRENCY = _gauge("model_concurrency_limit", "Calls now allowed in flight.")
TENANT_SPEND = _gauge(
    "tenant_spend",
    "Spent on this UTC day, over all workers: take the `max`, not the `sum`.",
    "tenant",
    "unit",
)
TENANT_BUDGET = _gauge("tenant_budget", "The daily budget, in tokens or dollars.", "tenant", "unit")

FRESHNESS = Histogram(
    "afterword_freshness_seconds",
    "From the sending of a window's last turn until its memories can be searched.",
    buckets=(0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 1200, 1800, 3600, 14400, 86400),
    registry=REGISTRY,
)
HTTP_SECONDS = Histogram(
    "afterword_http_request_seconds",
    "Requests to the API and to MCP, by the template of their path.",
    ("route", "method", "status"),
    buckets=_REQUEST_BUCKETS,
    registry=REGISTRY,
)
MCP_SECONDS = Histogram(
    "afterword_mcp_tool_seconds",
    "Calls of MCP tools, whose failures travel in answers with the status 200.",
    ("tool", "outcome"),
    buckets=_REQUEST_BUCKETS,
    registry=REGISTRY,
)

# Model calls, tokens and cost are missing on purpose: the model client counts them as they happen.
_BY_TALLY_NAME = {
    "turns": TURNS,
    "skipped": SKIPPED,
    "extracted": EXTRACTED,
    "turns_dead": TURNS_DEAD,
    "sealed": WINDOWS,
    "claims": CLAIMS,
    "refused": REFUSED,
    "commands_refused": COMMANDS_REFUSED,
    "operations": OPERATIONS,
    "store_writes": STORE_WRITES,
    "dead_letters": DEAD_LETTERS,
    "expired_unread": EXPIRED_UNREAD,
}

_shared_folder: Path | None = None

# A series that first appears with a count shows no increase, so the usual ones start at zero.
for _trigger in get_args(Trigger):
    WINDOWS.labels(_trigger)
for _operation in ("add", "update", "supersede", "retract", "noop"):
    OPERATIONS.labels(_operation)
for _purpose in ("extract", "arbiter", "upkeep"):
    MODEL_CALLS.labels(_purpose, "ok")
    MODEL_COST.labels(_purpose)
    for _direction in ("prompt", "completion"):
        MODEL_TOKENS.labels(_purpose, _direction)
    for _kind in ("reasoning", "cached", "cache_write"):
        MODEL_TOKEN_DETAILS.labels(_purpose, _kind)


def publish(tally: Mapping[str, int]) -> None:
    for key, amount in tally.items():
        name, _, label = key.partition(":")
        if amount > 0 and (counter := _BY_TALLY_NAME.get(name)):
            (counter.labels(label) if label else counter).inc(amount)


def publish_for(tenant_id: str, tally: Mapping[str, int], turns: int = 0) -> None:
    """Also counts by tenant."""
    publish(tally)
    TENANTS.count(tenant_id, _TURNS, turns)
    TENANTS.count(tenant_id, _TOKENS, tally.get("tokens:prompt", 0) + tally.get("tokens:completion", 0))
    TENANTS.count(tenant_id, _WRITES, tally.get("store_writes", 0))


def exposition(tenant_id: str | None = None) -> bytes:
    """The answer to a scrape. Given a tenant, it has no other's series."""
    families = _of_all_processes(_shared_folder) if _shared_folder else list(REGISTRY.collect())
    for family in families if tenant_id is not None else ():
        family.samples = [
            each for each in family.samples if each.labels.get("tenant", tenant_id) == tenant_id
        ]
    return generate_latest(_Collected(families))


@asynccontextmanager
async def shared(folder: Path) -> AsyncIterator[None]:
    """For processes behind one port. Each leaves its figures in the folder, and a scrape of any gives those of all."""
    global _shared_folder

    async def keep_leaving() -> None:
        while True:
            await asyncio.sleep(SHARING_SECONDS)
            _leave_in(folder)

    _shared_folder, task = folder, asyncio.create_task(keep_leaving())
    try:
        yield
    finally:
        _shared_folder = None
        task.cancel()
        _leave_in(folder)


@dataclass
class _Collected(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


_Family = tuple[str, str, str, list[tuple[str, dict[str, str], float]]]


def _leave_in(folder: Path) -> None:
    own: list[_Family] = [
        (family.name, family.documentation, family.type, [each[:3] for each in family.samples])
        for family in REGISTRY.collect()
    ]
    with suppress(OSError):  # The last figures then stand.
        (draft := folder / f"{os.getpid()}.draft").write_bytes(msgspec.msgpack.encode(own))
        draft.replace(draft.with_suffix(".metrics"))


def _of_all_processes(folder: Path) -> list[Metric]:
    """Only the files are read, so that no counter seems to fall when the next scrape reaches another process."""
    _leave_in(folder)
    families: dict[str, Metric] = {}
    values: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
    for path in sorted(folder.glob("*.metrics")):
        for name, meaning, kind, samples in msgspec.msgpack.decode(path.read_bytes(), type=list[_Family]):
            families.setdefault(name, Metric(name, meaning, kind))
            for series, labels, value in samples:
                key = name, series, tuple(labels.items())
                adds = series.endswith(("_total", "_bucket", "_count", "_sum", "_bytes", "_open_fds"))
                values[key] = values.get(key, 0) + value if adds else max(values.get(key, value), value)
    for (name, series, pairs), value in values.items():
        families[name].add_sample(series, dict(pairs), value)
    return list(families.values())
