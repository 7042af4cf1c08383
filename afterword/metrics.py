"""Every Prometheus metric, declared once. Labels hold fixed words, never users' text.

Stages keep their counts as a tally of `name` or `name:label` keys. The same tally
goes into their checkpoints, for `afterword status`, and through `publish` to Prometheus.
"""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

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
CLAIMS = _counter("claims", "Claims that passed every guard.")
REFUSED = _counter("claims_refused", "Claims that a guard refused.", "reason")
COMMANDS_REFUSED = _counter("commands_refused", "Commands that changed nothing, and why.", "reason")
OPERATIONS = _counter("memory_operations", "What the consolidator decided.", "operation")
STORE_WRITES = _counter("store_writes", "Memories written or removed.")
DEAD_LETTERS = _counter("dead_letters", "Records set aside.", "reason")

OPEN_WINDOWS = _gauge("open_windows", "Windows not yet sealed.")
OPEN_TURNS = _gauge("open_turns", "Turns in open windows.")
OPEN_BYTES = _gauge("open_window_bytes", "Size of the text in open windows, at a byte a character.")
MODEL_PAUSED = _gauge("model_paused", "1 while calls to the model are paused.", "reason")
MODEL_CONCURRENCY = _gauge("model_concurrency_limit", "Calls now allowed in flight.")

FRESHNESS = Histogram(
    "afterword_freshness_seconds",
    "From the sending of a window's last turn until its memories can be searched.",
    buckets=(0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 1200, 1800, 3600, 14400, 86400),
    registry=REGISTRY,
)

# Model calls and tokens are missing on purpose: the model client counts them as they happen.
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
}


def publish(tally: Mapping[str, int]) -> None:
    for key, amount in tally.items():
        name, _, label = key.partition(":")
        if amount > 0 and (counter := _BY_TALLY_NAME.get(name)):
            (counter.labels(label) if label else counter).inc(amount)
