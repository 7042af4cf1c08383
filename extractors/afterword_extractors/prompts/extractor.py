"""Extraction by a model: one call for a window, split if it does not fit, or for several small ones."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from afterword.errors import Misconfigured
from afterword.policy import Policy
from afterword.ports import Consent, Findings
from afterword.records import Window
from afterword_extractors.guards.words import Wording
from afterword_extractors.llm.client import Budget, ModelClient, TooLarge
from afterword_extractors.prompts import prompt
from afterword_extractors.prompts.rows import Row, read_row
from afterword_extractors.prompts.transcript import Line, shown_tokens

_SMALLEST_PIECE_CHARS = 200


class ModelExtractor:
    def __init__(self, client: ModelClient) -> None:
        self._client = client

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        model = _model_of(policy)
        if not any(turn.role == "user" and turn.content for turn in window.turns):
            return Findings(skipped="no_user_turn")
        budget = self._client.budget(consent)
        rows = await self._propose(window, model, policy, budget)
        return _findings(window, rows, budget.counts, policy)

    async def extract_together(
        self, windows: Sequence[Window], policy: Policy, consent: Consent
    ) -> list[Findings]:
        """The call and its malformed items are counted with the first window."""
        if len({window.scope for window in windows}) > 1:
            raise ValueError("two users' windows never share a call")
        numbers = count()
        chats = [[(next(numbers), turn) for turn in window.turns] for window in windows]
        budget = self._client.budget(consent)
        budget.calls_left = 1
        question = prompt.shared_question(_model_of(policy), chats, policy)
        given: list[list[Row | None]] = [[] for _ in windows]
        said = [Wording(" ".join(turn.content for _, turn in chat)) for chat in chats]
        for row in await self._client.ask(question, read_row, budget):
            index, placed = _placed(row, chats, said) if row else (0, None)
            given[index].append(placed)
        return [
            _findings(window, given[index], Counter() if index else budget.counts, policy)
            for index, window in enumerate(windows)
        ]

    async def _propose(self, window: Window, model: str, policy: Policy, budget: Budget) -> list[Row | None]:
        rows: list[Row | None] = []
        parts = [list(enumerate(window.turns))]
        too_large = float("inf")
        while parts:
            lines = parts.pop()
            halves = _halves(lines)
            # A part near the size of one that failed would only waste a call.
            if not halves or _size(lines) < 0.8 * too_large:
                question = prompt.question(model, lines, policy)
                try:
                    rows += await self._client.ask(question, read_row, budget, divisible=bool(halves))
                    continue
                except TooLarge:
                    too_large = _size(lines)
            parts += [half for half in reversed(halves) if any(turn.role == "user" for _, turn in half)]
        return rows


def _model_of(policy: Policy) -> str:
    if not policy.model:
        raise Misconfigured("no model is set for this tenant; set AFTERWORD_MODEL")
    return policy.model


def _findings(window: Window, rows: list[Row | None], counts: Counter[str], policy: Policy) -> Findings:
    if malformed := rows.count(None):
        counts["refused:malformed"] += malformed
    claims = [each.claim(window) for each in dict.fromkeys(rows) if each]
    return Findings(claims, counts, _model_of(policy), prompt.version(policy))


def _placed(row: Row, chats: Sequence[Sequence[Line]], said: Sequence[Wording]) -> tuple[int, Row]:
    """Its chat, and the row as if that had been asked about alone.

    Models miscount, so it belongs to the nearest chat that does not hold far fewer of its words than another.
    """
    words = Wording(row.text).words
    shared = [len(words & each.words) for each in said]
    _, index, position = min(
        (abs(number - row.line), index, position)
        for index, chat in enumerate(chats)
        for position, (number, _) in enumerate(chat)
        if 2 * shared[index] >= max(shared)
    )
    return index, row._replace(line=position)


def _size(lines: Sequence[Line]) -> int:
    return sum(shown_tokens(turn) for _, turn in lines)


def _halves(lines: list[Line]) -> list[list[Line]]:
    """The most even cut that keeps a question with its answer, or else a cut inside the longest turn."""
    total, before, cuts = _size(lines), 0, []
    for index, (_, turn) in enumerate(lines[:-1], start=1):
        before += shown_tokens(turn)
        if turn.role == "user":
            cuts.append((abs(total - 2 * before), index))
    last_user = max((index for index, (_, turn) in enumerate(lines) if turn.role == "user"), default=0)
    if between_users := [cut for cut in cuts if cut[1] <= last_user]:
        index = min(between_users)[1]
        return [lines[:index], lines[index:]]
    return _cut_longest(lines)


def _cut_longest(lines: list[Line]) -> list[list[Line]]:
    index = max(range(len(lines)), key=lambda each: shown_tokens(lines[each][1]))
    position, turn = lines[index]
    text, middle = turn.content, len(turn.content) // 2
    if middle < _SMALLEST_PIECE_CHARS:
        return []
    breaks = (text.rfind(mark, middle // 2, middle) for mark in (". ", "\n", "。", " "))
    cut = next((found + 1 for found in breaks if found > 0), middle)
    head, tail = ((position, replace(turn, content=piece)) for piece in (text[:cut], text[cut:]))
    return [[*lines[:index], head], [tail, *lines[index + 1 :]]]
