"""Calls to one model, and what they teach about the requests that its server takes."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

import structlog

from afterword.text import estimate_tokens
from afterword_core import tracing
from afterword_core.metrics import MODEL_CALLS
from afterword_extractors.llm.cap import ran_out, read_to_a_limit, read_too_few
from afterword_extractors.llm.dialect import OPTIONAL, Dialect, Question, Request
from afterword_extractors.llm.endpoint import Endpoint
from afterword_extractors.llm.faults import Complaint, Fault
from afterword_extractors.llm.payer import current_payer
from afterword_extractors.llm.replies import CUT_OFF, Completion, answer_of, first_choice, items_of
from afterword_extractors.llm.settings import ModelSettings
from afterword_extractors.llm.usage import Price, Usage, usage_of

_ADAPTED = Fault("parameter", "adapt")

log = structlog.get_logger()


@dataclass
class Asking:
    """One question, across the calls that it takes."""

    question: Question
    counts: Counter[str]
    checking: bool = False
    retry: bool = False
    may_raise_cap: bool = True
    without: tuple[str, ...] = ()
    last_sent: Request | None = None

    def harmless(self) -> "Asking":
        """It holds nothing of the tenant's, whose guidance must not pause a model that others share."""
        instructions = f'Reply in JSON: {{"{self.question.key}":[]}}'
        check = replace(self.question, instructions=instructions, text=self.question.harmless_text)
        return Asking(check, self.counts, checking=True, may_raise_cap=False)


class Learner:
    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self._endpoint, self._prices = endpoint, settings.prices
        self._dialect = Dialect(settings)
        self._untried = False
        self._trying = asyncio.Lock()
        self._shortest_cut_prompt = math.inf

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """After a lesson, one call at a time tries the new request, so that the next lesson is paid for once."""
        if self._untried:
            async with self._trying:
                if self._untried:
                    yield
                    return
        yield

    @property
    def asks_for_flex(self) -> bool:
        return self._dialect.asks_for_flex

    def would_be_cut(self, question: Question) -> bool:
        return estimate_tokens(question.instructions + question.text) >= self._shortest_cut_prompt

    def has_learned_since(self, asking: Asking) -> bool:
        return asking.last_sent is not None and self._dialect.has_changed_since(asking.last_sent)

    async def call(self, asking: Asking) -> list[Any] | Fault:
        """A fault's remedy is `adapt` only if the next request will differ."""
        trying = self._untried
        sent = asking.last_sent = self._request(asking)
        result = await self._send(asking, sent)
        if isinstance(result, Fault) and await self._learn(asking, sent, result):
            self._untried = True
            return _ADAPTED
        if trying:
            self._untried = False
        if isinstance(result, Fault) and result.remedy == "adapt":
            return replace(result, reason="bad_request", remedy="diagnose")
        return result

    def _request(self, asking: Asking) -> Request:
        return self._dialect.request(asking.question, retry=asking.retry, without=asking.without)

    async def _learn(self, asking: Asking, sent: Request, fault: Fault) -> bool:
        if fault.complaint and fault.reason == "parameter":
            return self._dialect.adapt(asking.question, sent, fault.complaint)
        if fault.complaint and sent.cap and fault.reason == "too_long":
            return self._make_room(asking, sent.cap, fault.complaint)
        if fault.complaint and sent.cap and fault.reason == "cut_off":
            return self._raise_cap(asking, sent.cap)
        return asking.checking and fault.reason == "bad_request" and await self._find_refused(asking, sent)

    def _make_room(self, asking: Asking, cap: int, complaint: Complaint) -> bool:
        self._dialect.cap.share_context(complaint.context_tokens)
        if (self._request(asking).cap or 0) >= cap:  # The prompt is longer than it was estimated to be.
            asking.without = ("output_cap",)
        return True

    def _raise_cap(self, asking: Asking, cap: int) -> bool:
        asking.may_raise_cap = asking.may_raise_cap and self._dialect.cap.raise_above(cap)
        return asking.may_raise_cap and (self._request(asking).cap or 0) > cap

    async def _find_refused(self, check: Asking, sent: Request) -> bool:
        """An error named no parameter, so leave out more and more of them until a harmless call is answered."""
        without: tuple[str, ...] = ()
        for parameter in (each for each in OPTIONAL if each in sent.forms):
            refused = self._dialect.request(check.question, without=without)
            without += (parameter,)
            if await self._is_refused(check, self._dialect.request(check.question, without=without)) is False:
                if not await self._is_refused(check, refused):  # The server has only recovered.
                    return False
                self._dialect.refuse(parameter, sent)
                return True
        return False

    async def _is_refused(self, check: Asking, request: Request) -> bool | None:
        """None if the call failed for another cause."""
        result = await self._send(check, request)
        if not isinstance(result, Fault) or result.remedy in ("retry", "split", "adapt"):
            return False
        return result.reason == "bad_request" or None

    async def _send(self, asking: Asking, sent: Request) -> list[Any] | Fault:
        asking.counts["model_calls"] += 1
        payer = current_payer()
        with tracing.span(f"chat {asking.question.model}", "CLIENT", {}) as span:
            payer.awaits_reply = True
            reply = await self._endpoint.post(sent.body, sent.cap)
            payer.awaits_reply = False
            result = reply if isinstance(reply, Fault) else self._read(asking, sent, reply)
            if span:
                span.set_attributes(_attributes(asking.question, reply))
            if isinstance(result, Fault):
                tracing.fail(span, result.reason)
        MODEL_CALLS.labels(
            asking.question.purpose, result.reason if isinstance(result, Fault) else "ok"
        ).inc()
        return result

    def _read(self, asking: Asking, sent: Request, completion: Completion) -> list[Any] | Fault:
        question, usage = asking.question, usage_of(completion.usage)
        price = self._prices.get(question.model)
        if price and completion.service_tier == "flex":  # Some servers take the parameter and ignore it.
            price = price.at_flex()
        usage.count(price, question.purpose, asking.counts)
        if isinstance(choice := first_choice(completion), Fault):
            _charge(price, usage)
            return choice
        _charge(price, usage if usage.prompt or usage.completion else _estimated(question, answer_of(choice)))
        if self._was_cut(question, usage.prompt, completion.system_fingerprint == "fp_ollama"):
            return Fault("too_long", "split")
        result = items_of(choice, question.key)
        if not isinstance(result, Fault):
            self._dialect.cap.answered(sent.cap, usage.completion)
        elif result == CUT_OFF and ran_out(sent.cap, usage, answer_of(choice), question.text):
            return replace(result, complaint=Complaint())
        return result

    def _was_cut(self, question: Question, tokens_read: int, ollama: bool) -> bool:
        """Ollama drops what does not fit its context, and only its count of tokens shows it."""
        prompt = question.instructions + question.text
        if not read_too_few(tokens_read, prompt):
            return ollama and read_to_a_limit(tokens_read, prompt)
        if self._shortest_cut_prompt == math.inf:
            log.warning(
                "the model server cut a prompt, so long windows are split; give the model a larger context",
                model=question.model,
                tokens_read=tokens_read,
            )
        self._shortest_cut_prompt = min(self._shortest_cut_prompt, estimate_tokens(prompt))
        return True


def _charge(price: Price | None, usage: Usage) -> None:
    cost = price.nanodollars(usage.prompt, usage.completion, usage.cached, usage.cache_write) if price else 0
    current_payer().charge(usage.prompt + usage.completion, cost)


def _attributes(question: Question, reply: Completion | Fault) -> tracing.Attributes:
    """The conventions name a provider by the API that it speaks."""
    usage = Usage() if isinstance(reply, Fault) else usage_of(reply.usage)
    tokens = {"gen_ai.usage.input_tokens": usage.prompt, "gen_ai.usage.output_tokens": usage.completion}
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": question.model,
        "afterword.purpose": question.purpose,
        **(tokens if usage.prompt else {}),
    }


def _estimated(question: Question, answer: str) -> Usage:
    """For a server that reports no usage, against which a budget would otherwise never run out."""
    return Usage(estimate_tokens(question.instructions + question.text), estimate_tokens(answer))
