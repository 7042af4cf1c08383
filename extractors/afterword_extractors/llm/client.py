"""Calls to an OpenAI-compatible server. This is the only layer that retries.

A call counts against a window's budget only when the server is known to work. Rate limits, outages
and bad settings make callers wait instead, however long that takes.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import structlog

from afterword.errors import Rejected
from afterword.ports import Consent
from afterword_core.backoff import Backoff
from afterword_core.metrics import MODEL_CONCURRENCY, MODEL_PAUSED
from afterword_extractors.llm.dialect import Question
from afterword_extractors.llm.endpoint import Endpoint
from afterword_extractors.llm.faults import Fault, explain
from afterword_extractors.llm.learner import Asking, Learner
from afterword_extractors.llm.payer import Payer, current_payer
from afterword_extractors.llm.replies import INVALID
from afterword_extractors.llm.settings import ModelSettings
from afterword_extractors.llm.throttle import Breaker, Limiter, Pause

Item = TypeVar("Item")

_RATE_LIMITS_BEFORE_PAUSE = 5
_PRESSURE = ("rate_limited", "busy", "timeout")
_OUTAGES = ("unreachable", "timeout", "busy", "server_error")

log = structlog.get_logger()


@dataclass
class Budget:
    """What one window may still spend, across its splits and retries."""

    calls_left: int
    consent: Consent
    counts: Counter[str] = field(default_factory=Counter)
    last_fault: str = "too_long"
    may_raise_cap: bool = True
    split_to_fit: bool = False
    """A small context is no fault of the window's, so answers to its parts cost nothing."""

    def spend(self, fault: Fault | None) -> None:
        """Counts a call that failed with `fault`, or was answered."""
        if fault:
            self.last_fault = fault.reason
        if fault and fault.reason == "too_long":
            self.split_to_fit = True
        elif fault or not self.split_to_fit:
            self.calls_left -= 1

    def rejection(self) -> Rejected:
        calls = self.counts["model_calls"]
        return Rejected(self.last_fault, f"no usable reply in {calls} calls: {self.last_fault}", self.counts)


class TooLarge(Exception):
    """Ask again in parts: the request or its reply did not fit."""


class _Route(NamedTuple):
    server: str | None
    model: str
    flex: bool = False
    """Backfill's way to the flex tier, whose queue and refusals say nothing of the standard one."""


@dataclass
class _Model:
    """Kept apart for each `_Route`, so that one that is wrong, slow or down costs the callers of another nothing."""

    learner: Learner
    breaker: Breaker
    limiter: Limiter
    address: str
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)
    askers: int = 0


class ModelClient:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._backoff = Backoff(settings.backoff_seconds, settings.max_backoff_seconds)
        self._models: dict[_Route, _Model] = {}
        self._shown_pauses: set[str] = set()
        self._servers: dict[str | None, ModelSettings] = {None: settings}
        self._servers.update(settings.endpoints.items())
        self._endpoints = {name: Endpoint(each) for name, each in self._servers.items()}
        self._show_state()

    @property
    def paused(self) -> str | None:
        return next((pause.reason for pause in self._pauses()), None)

    @property
    def pause_detail(self) -> str:
        return next((pause.detail for pause in self._pauses()), "")

    def pause_of(self, model: str, endpoint: str | None = None, flex: bool = False) -> Pause | None:
        """A pause ends only when a call is answered, so somebody must keep asking."""
        known = self._models.get(_Route(endpoint, model, flex))
        return known.breaker.pause if known else None

    async def close(self) -> None:
        self._models.clear()
        self._show_state()
        for endpoint in self._endpoints.values():
            await endpoint.aclose()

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
        payer = current_payer()
        model = self._model(route := self._route(payer, question))
        model.askers += 1
        try:
            return await self._ask(model, question, read, budget, divisible)
        finally:
            model.askers -= 1
            if model.breaker.pause and not model.askers and payer.outdated():
                # Nobody may ever ask this model again, and its pause would be shown for good.
                self._models.pop(route, None)
                self._show_state()

    async def _ask(
        self,
        model: _Model,
        question: Question,
        read: Callable[[Any], Item | None],
        budget: Budget,
        divisible: bool,
    ) -> list[Item | None]:
        asking, waits = Asking(question, budget.counts, may_raise_cap=budget.may_raise_cap), 0
        while budget.calls_left > 0:
            pauses = model.breaker.pauses
            if divisible and model.learner.would_be_cut(question):
                result: list[Any] | Fault = Fault("too_long", "split")
            else:
                result = await self._call(model, asking, budget.consent)
            if not isinstance(result, Fault):
                items = [read(item) for item in result]
                if not items or any(item is not None for item in items):
                    budget.spend(None)
                    return items
                result = INVALID
            if result.remedy not in ("retry", "split"):
                waits += result.remedy != "adapt"
                if not await self._is_own_fault(model, asking, budget.consent, result, waits, pauses):
                    continue
            budget.spend(result)
            budget.may_raise_cap, asking.retry = asking.may_raise_cap, True
            if result.remedy == "split" and divisible:
                raise TooLarge
            if result.reason == "too_long":
                break
        raise budget.rejection()

    async def _is_own_fault(
        self, model: _Model, asking: Asking, consent: Consent, fault: Fault, waits: int, pauses: int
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
            check = asking.harmless()
            while model.breaker.last_answered_ticket <= failed_at_ticket:
                await self._call(model, check, consent)
        was_up = model.breaker.pauses == pauses and not fault.while_paused
        return was_up and fault.reason != "busy" and not model.learner.has_learned_since(asking)

    async def _call(self, model: _Model, asking: Asking, consent: Consent) -> list[Any] | Fault:
        priority = current_payer().priority
        while True:
            async with (
                model.breaker.passage() as probe,
                model.limiter.slot(priority),
                model.learner.turn(),
            ):
                # A pause may have begun during the wait for a slot.
                if probe or model.breaker.admits_calls:
                    current_payer().require_current()
                    await consent()
                    result = await self._attempt(model, asking)
                    self._show_state()
                    return replace(result, while_paused=probe) if isinstance(result, Fault) else result

    async def _attempt(self, model: _Model, asking: Asking) -> list[Any] | Fault:
        """Make one call, and let the limiter and the breaker learn from it."""
        ticket, cuts = model.breaker.ticket(), model.limiter.cuts
        result = await model.learner.call(asking)
        if not isinstance(result, Fault) or result.remedy in ("retry", "split"):
            model.limiter.grow()
            model.breaker.answered(ticket)
            return result
        if result.remedy == "adapt":
            return result
        if result.reason in _PRESSURE and model.breaker.pause is None:
            model.limiter.cut(cuts)
        model.breaker.hold(result.retry_after_seconds or 0)
        if asking.checking or self._calls_for_pause(model.breaker, ticket, result):
            reason = "outage" if result.reason in _OUTAGES else result.reason
            detail = explain(result, model.address, asking.question.model, current_payer().endpoint)
            model.breaker.trip(ticket, reason, detail)
        return result

    def _calls_for_pause(self, breaker: Breaker, ticket: int, fault: Fault) -> bool:
        if fault.remedy != "slow":
            return fault.remedy == "pause"
        long_wait = (fault.retry_after_seconds or 0) > self._backoff.longest_seconds
        return breaker.rate_limited(ticket) >= _RATE_LIMITS_BEFORE_PAUSE or long_wait

    def _route(self, payer: Payer, question: Question) -> _Route:
        """Only extraction may queue for the flex tier, since a user's live windows wait for their arbiter call."""
        route, server = _Route(payer.endpoint, question.model, flex=True), self._servers[payer.endpoint]
        wanted = question.purpose == "extract" and payer.priority.backfill and server.backfill_flex
        return route._replace(flex=wanted and self._model(route).learner.asks_for_flex)

    def _model(self, route: _Route) -> _Model:
        if route not in self._models:
            endpoint, server = self._endpoints[route.server], self._servers[route.server]
            learner = Learner(endpoint, replace(server, flex=server.flex or route.flex))
            limiter = Limiter(self._settings.concurrency)
            self._models[route] = _Model(learner, Breaker(self._backoff), limiter, endpoint.address)
        return self._models[route]

    def _pauses(self) -> list[Pause]:
        pauses = (model.breaker.pause for model in self._models.values())
        return sorted((pause for pause in pauses if pause), key=lambda pause: pause.since)

    def _show_state(self) -> None:
        limits = (each.limiter.limit for route, each in self._models.items() if not route.flex)
        MODEL_CONCURRENCY.set(min(limits, default=self._settings.concurrency))
        details = {pause.reason: pause.detail for pause in self._pauses()}
        for reason in details.keys() - self._shown_pauses:
            MODEL_PAUSED.labels(reason).set(1)
            log.warning("model paused", reason=reason, detail=details[reason])
        for reason in self._shown_pauses - details.keys():
            MODEL_PAUSED.labels(reason).set(0)
            log.info("model pause ended", reason=reason)
        self._shown_pauses = set(details)
