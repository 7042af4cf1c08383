"""What extracting some windows would cost. No model is called."""

import json
from collections.abc import Mapping, Sequence
from itertools import count

import msgspec

from afterword.policy import Policies, Policy
from afterword.records import Window
from afterword_extractors.llm.usage import FLEX_SHARE, NANO, Price
from afterword_extractors.prompts import prompt
from afterword_streams.extract.queue import Job, WindowQueue, may_share

CHARACTERS_PER_TOKEN = 4
_REPLY_TOKENS_PER_WINDOW, _READ_PER_REPLY_TOKEN = 50, 4
"""A capable model writes a summary of each chat, and then more the more it is shown."""
_JUDGED_PER_REPLY_TOKEN = 3
"""What the arbiter costs for each token of claims, in prompt tokens: its instructions, older memories and verdicts."""
_QUEUED_WINDOWS = 500
"""About as many as a worker reads ahead of one tenant's backfill."""


class Estimate(msgspec.Struct):
    windows: int = 0
    reused: int = 0
    model_calls: int = 0
    arbiter_calls_at_most: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    """Both are of extraction alone."""
    cost_dollars: float | None = 0
    """Of those tokens, at the standard tier. None if a model has no price in the settings, or a plug-in extracts."""

    def add_call(
        self,
        windows: Sequence[Window],
        policy: Policy,
        prices: Mapping[str, Price],
        completion_tokens: int = 0,
    ) -> None:
        """For windows that share a call. `completion_tokens` are those of one window, if they have been measured."""
        if policy.extractor:
            self.cost_dollars = None
        if policy.extractor or not policy.model:
            return
        numbers = count()
        chats = [[(next(numbers), turn) for turn in window.turns] for window in windows]
        asked = (
            prompt.shared_question(policy.model, chats, policy)
            if len(chats) > 1
            else prompt.question(policy.model, chats[0], policy)
        )
        read = _tokens(asked.instructions + asked.text + json.dumps(asked.schema, separators=(",", ":")))
        replied = completion_tokens * len(windows) or (
            _REPLY_TOKENS_PER_WINDOW * len(windows) + _tokens(asked.text) // _READ_PER_REPLY_TOKEN
        )
        self.model_calls += 1
        self.arbiter_calls_at_most += len(windows)
        self.prompt_tokens += read
        self.completion_tokens += replied
        self.cost_dollars = _sum(self.cost_dollars, _dollars(prices.get(policy.model), read, replied))


class FileEstimate(Estimate):
    """Its `cost_dollars` are the whole bill: the arbiter is in them too."""

    arbiter_dollars: float | None = 0
    flex_cost_dollars: float | None = 0
    """The whole bill, if the provider serves the flex tier wherever the settings ask for it."""


class Rehearsal:
    """Takes windows as the stage does from a backlog, so that the same ones share their calls."""

    def __init__(
        self, policies: Policies, prices: Mapping[str, Price], flex: bool, backfill_flex: bool
    ) -> None:
        """`flex` is asked of the default server for all calls, and `backfill_flex` of any for extraction."""
        self._policies, self._prices, self._flex, self._backfill_flex = policies, prices, flex, backfill_flex
        self._queue, self._total = WindowQueue(), FileEstimate()

    def add(self, window: Window) -> None:
        self._total.windows += 1
        if any(turn.role == "user" for turn in window.turns):
            self._queue.push(Job(window, 0))
        if len(self._queue) >= _QUEUED_WINDOWS:
            self.estimate()

    def estimate(self) -> FileEstimate:
        """Of all the windows so far."""
        while self._queue:
            policy = self._policies.of(self._queue.next_scope.tenant_id)
            jobs = self._queue.pop(policy if may_share(policy) else None)
            self._add_call([job.window for job in jobs], policy)
        return self._total

    def _add_call(self, windows: Sequence[Window], policy: Policy) -> None:
        total, call = self._total, Estimate()
        call.add_call(windows, policy, self._prices)
        for name in ("model_calls", "arbiter_calls_at_most", "prompt_tokens", "completion_tokens"):
            setattr(total, name, getattr(total, name) + getattr(call, name))
        price = self._prices.get(policy.arbiter_model or policy.model or "")
        judging = call.model_calls and _dollars(price, _JUDGED_PER_REPLY_TOKEN * call.completion_tokens, 0)
        all_flex = self._flex and not policy.endpoint
        for dollars, flex in (
            (call.cost_dollars, all_flex or (self._backfill_flex and windows[0].backfill)),
            (judging, all_flex),
        ):
            total.cost_dollars = _sum(total.cost_dollars, dollars)
            total.flex_cost_dollars = _sum(
                total.flex_cost_dollars, dollars and dollars * (FLEX_SHARE if flex else 1)
            )
        total.arbiter_dollars = _sum(total.arbiter_dollars, judging)


def _tokens(text: str) -> int:
    return len(text.encode()) // CHARACTERS_PER_TOKEN


def _dollars(price: Price | None, prompt_tokens: int, completion_tokens: int) -> float | None:
    return price.nanodollars(prompt_tokens, completion_tokens) / NANO if price else None


def _sum(one: float | None, other: float | None) -> float | None:
    """What is unknown makes the whole unknown."""
    return None if one is None or other is None else one + other
