"""Every Prometheus metric, declared once. Labels hold fixed words, never users' text.

Stages keep their counts as a tally of `name` or `name:label` keys. The same tally
goes into their checkpoints, for `afterword status`, and through `publish` to Prometheus.
"""

from collections.abc import Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from afterword.records import Trigger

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
TENANT_TURNS = _counter("tenant_turns", "Turns in the windows of a tenant.", "tenant")
TENANT_TOKENS = _counter("tenant_model_tokens", "Model tokens spent on a tenant.", "tenant")
TENANT_WRITES = _counter("tenant_store_writes", "Memories of a tenant written or removed.", "tenant")

LAG_RECORDS = _gauge(
    "lag_records", "Records that a stage has yet to finish, in this process's partitions.", "stage"
)
LAG_SECONDS = _gauge("lag_seconds", "The age of the oldest of those records.", "stage")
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
TENANT_WAITING = _gauge(
    "tenant_waiting", "Partitions on which a tenant's records are set aside.", "stage", "tenant", "reason"
)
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

MAX_TENANTS = 100
OTHER_TENANTS = "(other)"
_named_tenants: set[str] = set()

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


def tenant_label(tenant_id: str) -> str:
    """The first `MAX_TENANTS` that a process meets get series of their own."""
    if len(_named_tenants) < MAX_TENANTS:
        _named_tenants.add(tenant_id)
    return tenant_id if tenant_id in _named_tenants else OTHER_TENANTS


def publish_for(tenant_id: str, tally: Mapping[str, int], turns: int = 0) -> None:
    """Also counts by tenant."""
    publish(tally)
    label = tenant_label(tenant_id)
    tokens = tally.get("tokens:prompt", 0) + tally.get("tokens:completion", 0)
    amounts = (TENANT_TURNS, turns), (TENANT_TOKENS, tokens), (TENANT_WRITES, tally.get("store_writes", 0))
    for counter, amount in amounts:
        if amount > 0:
            counter.labels(label).inc(amount)
