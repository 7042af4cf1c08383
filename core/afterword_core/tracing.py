"""OpenTelemetry spans. Until `exporting` finds an endpoint, nothing is imported and `span` does nothing.

Attributes are fixed words, counts, tenants and model names: never text, or the id of a user or a session. An error
is named by its type. The provider is not made the global one, since FastAPI and the MCP SDK would then export spans
of their own, with query strings and the messages of exceptions.

A window holds the turns of many requests, so its spans form a trace of their own, with a link to each producer.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

import structlog

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer

logger = structlog.get_logger()

MAX_LINKS = 64
EXPORT_SECONDS = 2
"""For each batch. A collector that is down holds up the end of a process for the few that wait."""
Kind = Literal["SERVER", "CLIENT", "CONSUMER", "INTERNAL"]
Attributes = Mapping[str, str | int]

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_ENDPOINTS = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"
_TIMEOUTS = "OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "OTEL_EXPORTER_OTLP_TIMEOUT"
NO_SPAN = nullcontext()

_tracer: "Tracer | None" = None
_system = ""
_chain: ContextVar[tuple[str, ...]] = ContextVar("chain", default=())


class _IntoOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger.warning("spans were not sent", cause=record.getMessage())


def is_on() -> bool:
    return _tracer is not None


@contextmanager
def exporting(on_kafka: bool = True) -> Iterator[None]:
    """During the block, send spans by OTLP over HTTP, if OpenTelemetry's own variables name an endpoint."""
    global _tracer, _system
    if not any(map(os.environ.get, _ENDPOINTS)) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:  # A cluster may set these variables for every program.
        logger.warning("no spans are sent", cause="they need `pip install 'afterword[otel]'`")
        provider = None
    else:
        timeout = None if any(map(os.environ.get, _TIMEOUTS)) else EXPORT_SECONDS
        library = logging.getLogger("opentelemetry")
        library.handlers, library.propagate = [_IntoOurLog(logging.ERROR)], False
        named = Resource.create({"service.name": "afterword"}).merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=named, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=timeout)))
        _tracer, _system = provider.get_tracer("afterword"), "kafka" if on_kafka else "afterword"
    try:
        yield
    finally:
        _tracer = None
        if provider:
            provider.shutdown()


def traceparent(value: str | bytes | None) -> str:
    """A producer's header, if it is well formed. Anything else is dropped, as the standard asks."""
    text = value.decode("latin-1") if isinstance(value, bytes) else value or ""
    return text if _TRACEPARENT.fullmatch(text) else ""


def chain() -> tuple[str, ...]:
    """The `traceparent` of the present span, and then those of its producers. A record takes it to the next stage."""
    return _chain.get()


def span(
    name: str,
    kind: Kind,
    attributes: Attributes,
    after: Iterable[str] | None = None,
    start_us: int | None = None,
) -> AbstractContextManager["Span | None"]:
    """`after` is a `chain`: its first is the parent, or empty for none. By default it is the present one."""
    if _tracer is None:
        return NO_SPAN
    parent, *producers = tuple(chain() if after is None else after) or ("",)
    return _recorded(_tracer, name, kind, attributes, parent, producers, start_us)


def processing(topic: str, partition: int, records: int) -> dict[str, str | int]:
    """The attributes of a span in which a stage works on some records of a topic."""
    return {
        "messaging.system": _system,
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": topic,
        "messaging.destination.partition.id": str(partition),
        **({"messaging.batch.message_count": records} if records > 1 else {}),
    }


def fail(failed: "Span | None", error_type: str) -> None:
    if failed:
        from opentelemetry.trace import StatusCode

        failed.set_attribute("error.type", error_type)
        failed.set_status(StatusCode.ERROR)


@contextmanager
def _recorded(
    tracer: "Tracer",
    name: str,
    kind: Kind,
    attributes: Attributes,
    parent: str,
    producers: Iterable[str],
    start_us: int | None,
) -> Iterator["Span"]:
    from opentelemetry.trace import Link, SpanKind, get_current_span

    producers = list(dict.fromkeys(filter(traceparent, producers)))[-MAX_LINKS:]
    links = [Link(get_current_span(_context(each)).get_span_context()) for each in producers]
    begun = tracer.start_span(
        name, _context(parent), SpanKind[kind], attributes, links, start_us and start_us * 1000
    )
    ids = begun.get_span_context()
    token = _chain.set((f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}", *producers))
    try:
        yield begun
    except Exception as error:
        fail(begun, type(error).__name__)
        raise
    finally:
        _chain.reset(token)
        begun.end()


def _context(header: str) -> "Context":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract({"traceparent": header})
