"""The commands, extractions and sweeps that the consolidator could not apply."""

import itertools
from collections import Counter

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Evidence, Scope
from afterword.text import digest
from afterword_core.ports import Store
from afterword_core.records import Command, DeadLetter, Extraction
from afterword_streams.consolidate.commands import apply_command
from afterword_streams.consolidate.extractions import Job, apply_extraction
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.dead_letters import SWEEP, Position, dead_letter, send_dead_letters
from afterword_streams.runtime.containment import SELF_TEST_SCOPE, self_test
from afterword_streams.runtime.context import Context

_flats = itertools.count(1)


class Failures:
    """Collects a round's dead letters. Each method that adds one returns what to count for it."""

    def __init__(self, context: Context, store: Store, partition: int, with_arbiter: bool) -> None:
        self._context, self._store, self._partition = context, store, partition
        self._with_arbiter = with_arbiter
        self._letters: list[DeadLetter] = []

    def of_record(self, error: Rejected, topic: str, offset: int, scope: Scope | None = None) -> Counter[str]:
        position = Position(topic, self._partition, offset)
        return self._add(dead_letter("consolidate", error, position, self._context.clock(), scope))

    def of_sweep(self, error: Rejected, scope: Scope) -> Counter[str]:
        """A sweep comes from no record, so its letter is named for its scope."""
        position = Position(SWEEP, self._partition, 0)
        letter = dead_letter("consolidate", error, position, self._context.clock(), scope)
        letter.id = digest(letter.id, *scope.salt)
        return self._add(letter)

    async def send(self) -> None:
        """Call before the checkpoints move. Raises `Misconfigured` instead if every record would fail."""
        if not self._letters:
            return
        # Taken at once, since the backlog may add more while these are sent.
        letters, self._letters = self._letters, []
        context, failed = self._context, {letter.topic for letter in letters}
        workspace, policy = Workspace(self._store, SELF_TEST_SCOPE), context.policies.default
        # A new text each time, since a cached vector would not show that the embedder still works.
        said = f"I live in Leeds, in flat {next(_flats)}."
        with self_test("consolidate"), workspace.all_or_nothing():
            if context.topics.extractions in failed:
                await apply_extraction(workspace, _harmless_job(said, policy), self._with_arbiter, [])
            if context.topics.commands in failed:
                command = Command("self-test", SELF_TEST_SCOPE, "remember", 0, 0, content=said)
                await apply_command(workspace, command, policy, 0, [])
        await send_dead_letters(context.log, context.topics, letters)

    def _add(self, letter: DeadLetter) -> Counter[str]:
        self._letters.append(letter)
        return Counter({f"dead_letters:{letter.reason}": 1})


def _harmless_job(said: str, policy: Policy) -> Job:
    claim = Claim(said, Evidence("self-test", said, 0, 0), attribute="town", value="Leeds")
    return Job.of(0, Extraction("self-test", 0, SELF_TEST_SCOPE, [claim], {}, 0), policy)
