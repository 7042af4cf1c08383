"""Extraction by a model: one call per window, split if it does not fit."""

from collections.abc import Sequence

from msgspec.structs import replace

from afterword.errors import Misconfigured
from afterword.policy import Policy
from afterword.ports import Consent, Findings
from afterword.records import Window
from afterword_extractors.llm.client import Budget, ModelClient, TooLarge
from afterword_extractors.prompts import prompt
from afterword_extractors.prompts.prompt import Proposal
from afterword_extractors.prompts.transcript import Line

_SMALLEST_PIECE_CHARS = 200


class ModelExtractor:
    def __init__(self, client: ModelClient) -> None:
        self._client = client

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        if not policy.model:
            raise Misconfigured("no model is set for this tenant; set AFTERWORD_MODEL")
        if not any(turn.role == "user" for turn in window.turns):
            return Findings(skipped="no_user_turn")
        budget = self._client.budget(consent)
        proposals = await self._propose(window, policy.model, policy, budget)
        if malformed := proposals.count(None):
            budget.counts["refused:malformed"] += malformed
        claims = [each.claim(window) for each in dict.fromkeys(proposals) if each]
        return Findings(claims, budget.counts, policy.model, prompt.version(policy))

    async def _propose(
        self, window: Window, model: str, policy: Policy, budget: Budget
    ) -> list[Proposal | None]:
        proposals: list[Proposal | None] = []
        parts = [list(enumerate(window.turns))]
        too_large_chars = float("inf")
        while parts:
            lines = parts.pop()
            halves = _halves(lines)
            # A part near the size of one that failed would only waste a call.
            if not halves or _chars(lines) < 0.8 * too_large_chars:
                finished = window.trigger in ("close", "idle") and not parts
                question = prompt.question(model, lines, policy, finished=finished)
                try:
                    proposals += await self._client.ask(
                        question, prompt.read_proposal, budget, divisible=bool(halves)
                    )
                    continue
                except TooLarge:
                    too_large_chars = _chars(lines)
            parts += [half for half in reversed(halves) if any(turn.role == "user" for _, turn in half)]
        return proposals


def _chars(lines: Sequence[Line]) -> int:
    return sum(len(turn.content) for _, turn in lines)


def _halves(lines: list[Line]) -> list[list[Line]]:
    """The most even cut that keeps a question with its answer, or else a cut inside the longest turn."""
    total, before, cuts = _chars(lines), 0, []
    for index, (_, turn) in enumerate(lines[:-1], start=1):
        before += len(turn.content)
        if turn.role == "user":
            cuts.append((abs(total - 2 * before), index))
    last_user = max((index for index, (_, turn) in enumerate(lines) if turn.role == "user"), default=0)
    if between_users := [cut for cut in cuts if cut[1] <= last_user]:
        index = min(between_users)[1]
        return [lines[:index], lines[index:]]
    return _cut_longest(lines)


def _cut_longest(lines: list[Line]) -> list[list[Line]]:
    index = max(range(len(lines)), key=lambda each: len(lines[each][1].content))
    position, turn = lines[index]
    text, middle = turn.content, len(turn.content) // 2
    if middle < _SMALLEST_PIECE_CHARS:
        return []
    breaks = (text.rfind(mark, middle // 2, middle) for mark in (". ", "\n", "。", " "))
    cut = next((found + 1 for found in breaks if found > 0), middle)
    head, tail = ((position, replace(turn, content=piece)) for piece in (text[:cut], text[cut:]))
    return [[*lines[:index], head], [tail, *lines[index + 1 :]]]
