"""A model's replies, kept in a file so that a trial can be scored again without paying for them again.

The file is JSON Lines, with one `Recorded` a line. A request is known by a hash of its model, instructions, text and
schema, so a changed prompt is a new request. Replies hold users' words, so only the file's owner may read it.
"""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec

from afterword.errors import Misconfigured, Rejected
from afterword.text import digest
from afterword_extractors.llm.client import Budget, Item, ModelClient, TooLarge
from afterword_extractors.llm.dialect import Question
from afterword_extractors.llm.settings import ModelSettings
from afterword_service.evaluation.labels import read_lines


class Recorded(msgspec.Struct):
    version: Literal[1]
    request: str
    model: str
    purpose: str
    counts: dict[str, int]
    """The calls, tokens and cost that it took."""
    items: list[Any]
    """As the model gave them, with null for each that could not be read."""
    fault: str | None = None
    """`split` if it had to be asked in parts, or else why no reply was usable."""


class Recording:
    def __init__(self, path: Path, *, offline: bool) -> None:
        """Unless `offline`, a request that the file lacks goes to the model, and its reply is added."""
        self.path, self.offline = path, offline
        self.reused = 0
        self._lacking: Counter[str] = Counter()
        if not offline:
            self._append(b"")
        held = read_lines(path, Recorded, lambda line: line) if offline or path.stat().st_size else []
        self._replies = {each.request: each for each in held}

    @property
    def models(self) -> set[str]:
        return {each.model for each in self._replies.values() if each.purpose == "extract"}

    def find(self, question: Question) -> Recorded | None:
        found = self._replies.get(_key(question))
        self.reused += found is not None
        if found is None and self.offline:
            self._lacking[f"{question.purpose} by {question.model}"] += 1
            raise Rejected("not_recorded", "the recording lacks this request")
        return found

    def add(
        self, question: Question, counts: Counter[str], items: list[Any], fault: str | None = None
    ) -> None:
        reply = Recorded(1, _key(question), question.model, question.purpose, dict(counts), items, fault)
        self._replies[reply.request] = reply
        self._append(msgspec.json.encode(reply) + b"\n")

    def check(self) -> None:
        """The stages carry on after a request that was not answered, so this must be asked before scoring."""
        if self._lacking:
            lacking = ", ".join(f"{count} to {what}" for what, count in self._lacking.items())
            raise Misconfigured(
                f"nothing was scored: {self.path} lacks replies ({lacking}). The events, the model, a prompt "
                "or the settings differ from those it was made with; --record adds the missing ones"
            )

    def _append(self, line: bytes) -> None:
        try:
            self.path.touch(mode=0o600)
            with self.path.open("ab") as file:
                file.write(line)
        except OSError as error:
            raise Misconfigured(f"cannot write {self.path}: {error.strerror}") from None


class RecordingClient(ModelClient):
    def __init__(self, settings: ModelSettings, recording: Recording) -> None:
        super().__init__(settings)
        self._recording = recording

    async def ask(
        self,
        question: Question,
        read: Callable[[Any], Item | None],
        budget: Budget,
        *,
        divisible: bool = False,
    ) -> list[Item | None]:
        if reply := self._recording.find(question):
            items = _replayed(reply, budget)
        else:
            items = await self._recorded(question, read, budget, divisible)
        return [None if item is None else read(item) for item in items]

    async def _recorded(
        self, question: Question, read: Callable[[Any], object], budget: Budget, divisible: bool
    ) -> list[Any]:
        def unread(item: Any) -> Any:
            return None if read(item) is None else item

        before = budget.counts.copy()
        try:
            items = await super().ask(question, unread, budget, divisible=divisible)
        except (TooLarge, Rejected) as error:
            fault = error.reason if isinstance(error, Rejected) else "split"
            self._recording.add(question, budget.counts - before, [], fault)
            raise
        self._recording.add(question, budget.counts - before, items)
        return items


def _replayed(reply: Recorded, budget: Budget) -> list[Any]:
    budget.counts.update(reply.counts)
    if reply.fault == "split":
        raise TooLarge
    if reply.fault:
        raise Rejected(reply.fault, f"no usable reply was recorded: {reply.fault}", budget.counts)
    return reply.items


def _key(question: Question) -> str:
    return digest(question.model, question.instructions, question.text, json.dumps(question.schema), size=16)
