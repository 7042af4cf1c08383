"""The commands, extractions and sweeps that the consolidator could not apply."""

import itertools
from collections import Counter
from collections.abc import Sequence

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Evidence, Scope
from afterword.text import digest
from afterword_core.ports import Store
from afterword_core.records import Command, DeadLetter, Extraction
from afterword_streams.consolidate.commands import apply_command
from afterword_streams.consolidate.extractions import Job, apply_extraction
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.dead_letters import SWEEP
from afterword_streams.runtime.committer import Committer
from afterword_streams.runtime.containment import (
    SELF_TEST_SCOPE,
    self_test,
)
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease

_flats = itertools.count(1)


class Failures:
    """Each method that gives up on something returns what to count for it."""

    def __init__(self, context: Context, store: Store, lease: Lease, with_arbiter: bool) -> None:
        self._context, self._store, self._with_arbiter = context, store, with_arbiter
        self.committer = Committer("consolidate", context, lease, self._test_itself)

    def of_record(self, error: Rejected, topic: str, offset: int, scope: Scope | None = None) -> Counter[str]:
        return self.committer.give_up(self.committer.letter(error, topic, offset, scope))

    def of_sweep(self, error: Rejected, scope: Scope) -> Counter[str]:
        """A sweep comes from no record, so its letter is named for its scope."""
        letter = self.committer.letter(error, SWEEP, 0, scope)
        letter.id = digest(letter.id, *scope.salt)
        return self.committer.give_up(letter)

    async def _test_itself(self, letters: Sequence[DeadLetter]) -> None:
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


def _harmless_job(said: str, policy: Policy) -> Job:
    claim = Claim(said, Evidence("self-test", said, 0, 0), attribute="town", value="Leeds")
    return Job.of(0, Extraction("self-test", 0, SELF_TEST_SCOPE, [claim], {}, 0), policy)
