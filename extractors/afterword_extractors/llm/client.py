"""Calls to an OpenAI-compatible server. This is the only layer that retries.

A call counts against a window's budget only when the server is known to work. Rate limits, outages
and bad settings make callers wait instead, however long that takes.
"""

import asyncio
import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes, urlsplit

import msgspec
import openai
import structlog

from afterword.errors import Misconfigured, Rejected
from afterword.metrics import MODEL_CALLS, MODEL_CONCURRENCY, MODEL_COST, MODEL_PAUSED, MODEL_TOKENS
from afterword.ports import Consent
from afterword_extractors.llm.dialect import Dialect, Question
from afterword_extractors.llm.faults import Fault, classify, explain
from afterword_extractors.llm.prices import NANO, Price
from afterword_extractors.llm.replies import INVALID, Completion, Usage, items_of, usage_of
from afterword_extractors.llm.throttle import Backoff, Breaker, Limiter, Pause

Item = TypeVar("Item")

_RATE_LIMITS_BEFORE_PAUSE = 5
_PRESSURE = ("rate_limited", "busy", "timeout")
_OUTAGES = ("unreachable", "timeout", "busy", "server_error")

log = structlog.get_logger()


@dataclass(frozen=True)
class ModelSettings:
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    concurrency: int = 16
    max_calls: int = 6
    timeout_seconds: float = 120
    max_output_tokens: int = 4096
    flex: bool = False
    prices: Mapping[str, Price] = field(default_factory=dict)
    backoff_seconds: float = 0.2
    max_backoff_seconds: float = 15

    def __post_init__(self) -> None:
        for name in ("concurrency", "max_calls", "timeout_seconds", "max_output_tokens", "backoff_seconds"):
            if not getattr(self, name) > 0:
                raise Misconfigured(f"the model setting {name} must be above 0")
        if self.base_url and not self.base_url.lower().startswith(("http://", "https://")):
            raise Misconfigured("OPENAI_BASE_URL must start with http:// or https://")
        if self.base_url and not _is_well_formed(self.base_url):
            raise Misconfigured(
                "OPENAI_BASE_URL has a bad host or port; percent-encode any user and password"
            )


@dataclass
class Budget:
    """What one window may still spend, across its splits and retries."""

    calls_left: int
    consent: Consent
    counts: Counter[str] = field(default_factory=Counter)
    last_fault: str = "too_long"

    def rejection(self) -> Rejected:
        calls = self.counts["model_calls"]
        return Rejected(self.last_fault, f"no usable reply in {calls} calls: {self.last_fault}", self.counts)


class TooLarge(Exception):
    """Ask again in parts: the request or its reply did not fit."""


@dataclass
class _Model:
    """Kept per model name, so that a model that is wrong, slow or down costs the tenants of another nothing."""

    dialect: Dialect
    breaker: Breaker
    limiter: Limiter
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)


class ModelClient:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._backoff = Backoff(settings.backoff_seconds, settings.max_backoff_seconds)
        self._models: dict[str, _Model] = {}
        self._shown_pauses: set[str] = set()
        MODEL_CONCURRENCY.set(settings.concurrency)
        base_url, headers = _with_basic_auth(settings.base_url)
        self._sdk = openai.AsyncOpenAI(
            base_url=base_url,
            default_headers=headers,
            api_key=settings.api_key or "unused",  # Local servers need none, and the SDK insists.
            max_retries=0,
            # The default transport scans its whole pool on every call, which halves throughput at 200 calls.
            http_client=openai.DefaultAioHttpClient(),
            timeout=openai.Timeout(None, connect=10),
        )

    @property
    def paused(self) -> str | None:
        return next((pause.reason for pause in self._pauses()), None)

    @property
    def paused_since(self) -> float | None:
        return next((pause.since for pause in self._pauses()), None)

    @property
    def pause_detail(self) -> str:
        return next((pause.detail for pause in self._pauses()), "")

    def pause_of(self, model: str) -> Pause | None:
        """A pause ends only when a call is answered, so somebody must keep asking."""
        return self._models[model].breaker.pause if model in self._models else None

    async def close(self) -> None:
        self._models.clear()
        self._show_pauses()
        await self._sdk.close()

    def budget(self, consent: Consent) -> Budget:
        return Budget(self._settings.max_calls, consent)

    async def ask(
        self,
        question: Question,
        read: Callable[[Any], Item | None],
        budget: Budget,
        *,
        divisible: bool = False,
    ) -> list[Item | None]:
        """The reply's items, each through `read`, which gives None for a malformed one.

        Raises `TooLarge` if the question is `divisible` and a part may fit. Raises `Rejected` once the
        budget is spent.
        """
        model = self._model(question.model)
        calls_at_start, waits = budget.calls_left, 0
        while budget.calls_left > 0:
            pauses = model.breaker.pauses
            result = await self._call(model, question, budget, retry=budget.calls_left < calls_at_start)
            if not isinstance(result, Fault):
                items = [read(item) for item in result]
                if not items or any(item is not None for item in items):
                    budget.calls_left -= 1
                    return items
                result = INVALID
            if result.remedy not in ("retry", "split"):
                waits += 1
                if not await self._is_own_fault(model, question, budget, result, waits, pauses):
                    continue
            budget.calls_left -= 1
            budget.last_fault = result.reason
            if result.remedy == "split" and divisible:
                raise TooLarge
            if result.reason == "too_long":
                break
        raise budget.rejection()

    async def _is_own_fault(
        self, model: _Model, question: Question, budget: Budget, fault: Fault, waits: int, pauses: int
    ) -> bool:
        """Wait as the fault requires. True if the server answers others and failed only this request.

        `waits` is how often this question has waited, and `pauses` the model's count when the call began.
        Unless a later call was answered meanwhile, a harmless one is sent to find out if the server works.
        """
        if fault.remedy in ("adapt", "pause"):
            return False
        failed_at_ticket = model.breaker.last_ticket
        if model.breaker.pause is None:
            await asyncio.sleep(self._backoff.seconds(waits - 1))
        if fault.remedy == "slow":
            return False
        async with model.checking:
            # It holds nothing of the tenant's, whose guidance must not pause a model that others share.
            instructions = f'Reply in JSON: {{"{question.key}":[]}}'
            check = replace(question, instructions=instructions, text=question.harmless_text)
            while model.breaker.last_answered_ticket <= failed_at_ticket:
                await self._call(model, check, budget, checking=True)
        was_up = model.breaker.pauses == pauses and not fault.while_paused
        return was_up and fault.reason != "busy"

    async def _call(
        self,
        model: _Model,
        question: Question,
        budget: Budget,
        *,
        retry: bool = False,
        checking: bool = False,
    ) -> list[Any] | Fault:
        while True:
            async with model.breaker.passage() as probe, model.limiter.slot():
                # A pause may have begun during the wait for a slot.
                if probe or model.breaker.admits_calls:
                    await budget.consent()
                    result = await self._attempt(model, question, budget, retry, checking)
                    self._show_pauses()
                    MODEL_CONCURRENCY.set(min(each.limiter.limit for each in (model, *self._models.values())))
                    return replace(result, while_paused=probe) if isinstance(result, Fault) else result

    async def _attempt(
        self, model: _Model, question: Question, budget: Budget, retry: bool, checking: bool
    ) -> list[Any] | Fault:
        """Make one call, and let the dialect, the limiter and the breaker learn from it."""
        ticket, cuts, refusals = model.breaker.ticket(), model.limiter.cuts, model.dialect.refusals.copy()
        result = await self._send(model.dialect.body(question, retry=retry), question, budget.counts)
        if not isinstance(result, Fault) or result.remedy in ("retry", "split"):
            model.limiter.grow()
            model.breaker.answered(ticket)
            return result
        if result.remedy == "adapt":
            if model.dialect.adapt(question, result.parameter, refusals):
                return result
            result = Fault("bad_request", "diagnose", result.status)
        if result.reason in _PRESSURE and model.breaker.pause is None:
            model.limiter.cut(cuts)
        model.breaker.hold(result.retry_after_seconds or 0)
        if checking or self._calls_for_pause(model.breaker, ticket, result):
            reason = "outage" if result.reason in _OUTAGES else result.reason
            model.breaker.trip(
                ticket, reason, explain(result, self._sdk.base_url.netloc.decode(), question.model)
            )
        return result

    def _calls_for_pause(self, breaker: Breaker, ticket: int, fault: Fault) -> bool:
        if fault.remedy != "slow":
            return fault.remedy == "pause"
        long_wait = (fault.retry_after_seconds or 0) > self._backoff.longest_seconds
        return breaker.rate_limited(ticket) >= _RATE_LIMITS_BEFORE_PAUSE or long_wait

    async def _send(
        self, body: dict[str, Any], question: Question, counts: Counter[str]
    ) -> list[Any] | Fault:
        counts["model_calls"] += 1
        completion = await self._post(body)
        if isinstance(completion, Fault):
            result: list[Any] | Fault = completion
        else:
            price = self._settings.prices.get(question.model)
            _count_usage(usage_of(completion), price, question.purpose, counts)
            choices = completion.choices
            result = items_of(choices[0], question.key) if choices else classify(200, completion.error, {})
        MODEL_CALLS.labels(question.purpose, result.reason if isinstance(result, Fault) else "ok").inc()
        return result

    async def _post(self, body: dict[str, Any]) -> Completion | Fault:
        content = json.dumps(body, separators=(",", ":")).encode()
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                # The typed method spends more CPU on checking a request and its reply than on sending it.
                raw = await self._sdk.post("/chat/completions", content=content, cast_to=bytes)
            return msgspec.json.decode(raw, type=Completion, strict=False)
        except openai.APIStatusError as error:
            return classify(error.status_code, error.body, error.response.headers)
        except TimeoutError:
            return Fault("timeout", "diagnose")
        except openai.APIConnectionError:  # The SDK's own timeout, on connecting, is one.
            return Fault("unreachable", "diagnose")
        except (ValueError, RecursionError):
            return Fault("server_error", "diagnose", 200)

    def _model(self, name: str) -> _Model:
        if name not in self._models:
            dialect = Dialect(self._settings.max_output_tokens, self._settings.flex)
            self._models[name] = _Model(dialect, Breaker(self._backoff), Limiter(self._settings.concurrency))
        return self._models[name]

    def _pauses(self) -> list[Pause]:
        pauses = (model.breaker.pause for model in self._models.values())
        return sorted((pause for pause in pauses if pause), key=lambda pause: pause.since)

    def _show_pauses(self) -> None:
        details = {pause.reason: pause.detail for pause in self._pauses()}
        for reason in details.keys() - self._shown_pauses:
            MODEL_PAUSED.labels(reason).set(1)
            log.warning("model paused", reason=reason, detail=details[reason])
        for reason in self._shown_pauses - details.keys():
            MODEL_PAUSED.labels(reason).set(0)
            log.info("model pause ended", reason=reason)
        self._shown_pauses = set(details)


def _is_well_formed(url: str) -> bool:
    """Also refuses a password with an unescaped `/` or `#`.

    The part of it before that sign would be read as the port, and would then appear in error messages.
    """
    try:
        parts = urlsplit(url)
        cut_short = ":" in parts.netloc and "@" not in parts.netloc and re.search(r"[^/]@", url)
        return bool(parts.hostname and parts.port != 0 and not cut_short)
    except ValueError:
        return False


def _with_basic_auth(url: str | None) -> tuple[str | None, dict[str, str]]:
    """A user and password in the URL move to a header, since the transport refuses to send both."""
    parts = urlsplit(url or "")
    if parts.username is None:
        return url or None, {}
    login = b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return bare, {"Authorization": f"Basic {login}"}


def _count_usage(usage: Usage, price: Price | None, purpose: str, counts: Counter[str]) -> None:
    for direction, tokens in (("prompt", usage.prompt_tokens), ("completion", usage.completion_tokens)):
        if tokens:
            counts[f"tokens:{direction}"] += tokens
            MODEL_TOKENS.labels(purpose, direction).inc(tokens)
    if price:
        cost = price.nanodollars(usage.prompt_tokens, usage.completion_tokens)
        counts["nanodollars"] += cost
        MODEL_COST.labels(purpose).inc(cost / NANO)
