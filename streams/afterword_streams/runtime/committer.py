"""The end of a stage's work on some records: their dead letters, and the commit. Every stage commits through here.

A checkpoint moves last, so a crash at any step before it only repeats work, and no work is counted twice.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_core.records import DeadLetter
from afterword_streams.log.protocol import Checkpoint
from afterword_streams.log.topics import StageName
from afterword_streams.runtime.containment import Position, dead_letter, send_dead_letters
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Finished, Lease

SelfTest = Callable[[Sequence[DeadLetter]], Awaitable[None]]
"""Given the letters that are about to be sent, raises `Misconfigured` if every record would fail."""


class Sink(Protocol):
    """A store that a stage writes beside the log, and that may be restored or lost at any moment."""

    async def make_durable(self) -> None: ...

    async def check(self) -> None:
        """Raises unless it is still the store that the stage has read and written."""

    def noted_in(self, topic: str, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint, with the store's position if this topic's checkpoints hold that."""


class Committer:
    def __init__(
        self, stage: StageName, context: Context, lease: Lease, self_test: SelfTest | None = None
    ) -> None:
        self._stage, self._context, self._lease, self._self_test = stage, context, lease, self_test
        self._letters: list[DeadLetter] = []
        self._sending = asyncio.Lock()

    def letter(
        self, error: Rejected, topic: str, offset: int, scope: Scope | None = None, sent_us: int | None = None
    ) -> DeadLetter:
        """For a record of this partition. Erasures go by `sent_us`, which is now unless it is given."""
        sent_us = self._context.clock() if sent_us is None else sent_us
        return dead_letter(self._stage, error, Position(topic, self._lease.partition, offset), sent_us, scope)

    def give_up(self, letter: DeadLetter) -> Counter[str]:
        """Returns what to count for it. The letter is in the log before any checkpoint moves again."""
        self._letters.append(letter)
        return Counter({f"dead_letters:{letter.reason}": 1})

    async def send_letters(self) -> None:
        """Call it before appending output from which a new owner would conclude that their records are done."""
        async with self._sending:
            if letters := list(self._letters):
                if self._self_test:
                    await self._self_test(letters)
                await send_dead_letters(self._context.log, self._context.topics, letters)
                del self._letters[: len(letters)]

    async def commit(self, *finished: Finished, sink: Sink | None = None, flush: bool = False) -> None:
        """Call it once the log has confirmed all output for the finished records."""
        # 1. Every record that was given up has its letter.
        await self.send_letters()
        # 2. The store has on disk what it was given.
        if sink and flush:
            await sink.make_durable()
        # 3. It has not been replaced meanwhile.
        if sink:
            await sink.check()
        # 4. The checkpoints move, each with its counts.
        for topic, checkpoint, tally in finished:
            await self._lease.commit(topic, sink.noted_in(topic, checkpoint) if sink else checkpoint, tally)
