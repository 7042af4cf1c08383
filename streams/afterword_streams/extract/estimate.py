"""What extracting some windows would cost. No model is called."""

import json
from collections.abc import Mapping, Sequence
from itertools import count

import msgspec

from afterword.policy import Policies, Policy
from afterword.records import Window
from afterword_extractors.llm.usage import NANO, Price
from afterword_extractors.prompts import prompt
from afterword_streams.extract.queue import Job, WindowQueue, may_share

CHARACTERS_PER_TOKEN = 4
COMPLETION_TOKENS = 150
"""The assumed size of the reply about one window, when no call has been made to measure."""
_QUEUED_WINDOWS = 500
"""About as many as a worker reads ahead of one tenant's backfill."""


class Estimate(msgspec.Struct):
    windows: int = 0
    reused: int = 0
    model_calls: int = 0
    arbiter_calls_at_most: int = 0
    """These calls are small, and are left out of the tokens and the cost."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost_dollars: float | None = 0
    """At the standard tier. None if a model has no price in the settings, or a plug-in extracts."""

    def add_call(
        self, windows: Sequence[Window], policy: Policy, prices: Mapping[str, Price], completion_tokens: int
    ) -> None:
        """For windows that share a call. `completion_tokens` are those of one window."""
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
        schema = json.dumps(asked.schema, separators=(",", ":"))
        prompt_tokens = len((asked.instructions + asked.text + schema).encode()) // CHARACTERS_PER_TOKEN
        self.model_calls += 1
        self.arbiter_calls_at_most += len(windows)
        self.prompt_tokens += prompt_tokens
        self.completion_tokens += (replied := completion_tokens * len(windows))
        if (price := prices.get(policy.model)) is None or self.cost_dollars is None:
            self.cost_dollars = None
        else:
            self.cost_dollars += price.nanodollars(prompt_tokens, replied) / NANO


class Rehearsal:
    """Takes windows as the stage does from a backlog, so that the same ones share their calls."""

    def __init__(self, policies: Policies, prices: Mapping[str, Price]) -> None:
        self._policies, self._prices = policies, prices
        self._queue, self._estimate = WindowQueue(), Estimate()

    def add(self, window: Window) -> None:
        self._estimate.windows += 1
        if any(turn.role == "user" for turn in window.turns):
            self._queue.push(Job(window, 0))
        if len(self._queue) >= _QUEUED_WINDOWS:
            self.estimate()

    def estimate(self) -> Estimate:
        """Of all the windows so far."""
        while self._queue:
            policy = self._policies.of(self._queue.next_scope.tenant_id)
            jobs = self._queue.pop(policy if may_share(policy) else None)
            self._estimate.add_call([job.window for job in jobs], policy, self._prices, COMPLETION_TOKENS)
        return self._estimate
