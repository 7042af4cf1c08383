"""Passing the work of a former user id on to its account, which is usually on another partition.

Turns of a former id are windowed and extracted where they always were, so a merge changes nothing upstream. Its
consolidator keeps none of the results:

- An extraction is copied to the account's partition, where it is compared with the account's memories.
- A command is applied as usual. One that names a memory which has already moved is sent after it.
- At the end of the round, all that the scope holds is sent as `Moved` records, and replaced by tombstones.

The records are appended before the tombstones are written. So a crash sends them twice, which changes nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry, Mention
from afterword_core.records import Command, Erasure, Extraction, Hearings, Merge
from afterword_core.rules import changes, merging
from afterword_streams.consolidate.changes import Cause
from afterword_streams.consolidate.decider import Share
from afterword_streams.consolidate.extractions import Job
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.consolidate.writer import MemoryWriter
from afterword_streams.ledger.topics import hearings_of_sources
from afterword_streams.log.commands import AnyCommand, FormerErasure, Moved, redirected
from afterword_streams.log.protocol import Outgoing, addressed
from afterword_streams.runtime.context import Context

MENTIONS_PER_RECORD = 500


class Handover:
    """For one round. Make it once the ledger is refreshed."""

    def __init__(self, context: Context, shares: Mapping[Scope, Share]) -> None:
        self._context, self._generations = context, context.generations
        self._ledger, self._shares = context.ledger, shares
        merges = context.ledger.merges
        self._accounts = {scope: merges.account(scope) for scope in shares if merges.is_merged(scope)}
        self._commands: list[Outgoing] = []
        self._extractions: list[Outgoing] = []

    async def divert(self, workspaces: Mapping[Scope, Workspace], judged_early: set[Job]) -> None:
        """Take out of the shares what only the accounts can decide."""
        for scope, account in self._accounts.items():
            share = self._shares[scope]
            share.commands = [
                (offset, command)
                for offset, command in share.commands
                if await self._stays(command, workspaces[scope], account)
            ]
            for job in share.jobs:
                self._extractions.append(self._to(account, self._copy(job.extraction, account)))
                share.passed_on.append(job)
            judged_early.difference_update(share.jobs)
            share.jobs = []

    async def send(self, workspaces: Mapping[Scope, Workspace], writer: MemoryWriter) -> None:
        """Call before the round's writes, to which it adds the tombstones."""
        if not self._accounts:
            return
        await self._generations.refresh()
        moved: list[Outgoing] = []
        heard: list[Hearings] = []
        for scope, account in self._accounts.items():
            entries = await workspaces[scope].everything()
            heard += hearings_of_sources(entries)
            moved += (self._to(account, each) for each in self._moves(scope, account, entries))
            workspaces[scope].cause = Cause("merge")
            workspaces[scope].stage(changes.difference(entries, []))
            memories = sum(entry.status != "removed" for entry in entries)
            self._shares[scope].command_counts += Counter({"operations:merge": memories})
        await writer.check()  # A restored store may have given what was since forgotten.
        log, topics = self._context.log, self._context.topics
        await self._ledger.send(heard)
        await log.append(topics.commands, moved + list(dict.fromkeys(self._commands)))
        await log.append(topics.extractions, self._extractions)

    async def _stays(self, command: AnyCommand, workspace: Workspace, account: Scope) -> bool:
        if isinstance(command, Merge) or (isinstance(command, Erasure) and command.user_id is not None):
            self._commands.append(self._to(account, FormerErasure(account.user)))
        if not (isinstance(command, Command) and command.memory_id):
            return True
        erased = self._ledger.erased(command.scope, command.said_us, command.sent_us)
        if erased or await workspace.resolve(command.memory_id):
            return True
        self._commands.append(self._to(account, redirected(command, account)))
        return False

    def _copy(self, found: Extraction, account: Scope) -> Extraction:
        """Its turns and their cost stay accounted for in the original."""
        standing = self._ledger.standing(found) or found
        return replace(standing, counts={}, turn_ids=[], moved_to=account.user_id)

    def _moves(self, scope: Scope, account: Scope, entries: Sequence[Entry]) -> Iterator[Moved]:
        by_origin: dict[Scope, list[Mention]] = defaultdict(list)
        for mention in (each for entry in self._ledger.rederived(scope, entries) for each in entry.mentions):
            by_origin[merging.origin(scope, mention)].append(merging.moved(mention, scope, account))
        builds = self._generations.builds
        built = [number for number in self._generations.kept if builds[number].state == "built"]
        for origin, mentions in by_origin.items():
            for some in _in_portions(mentions):
                yield Moved(origin, account.user_id, self._context.topics.generation.number, built, some)

    def _to(self, account: Scope, record: AnyCommand | Extraction) -> Outgoing:
        return addressed(account, self._context.partitions, record)


def _in_portions(mentions: Sequence[Mention]) -> list[list[Mention]]:
    """The claims of one turn stay together, since the account takes them all or none."""
    portions: list[list[Mention]] = []
    turn_of = attrgetter("turn")
    for _, together in groupby(sorted(mentions, key=turn_of), lambda each: each.turn or each.id):
        if not portions or len(portions[-1]) >= MENTIONS_PER_RECORD:
            portions.append([])
        portions[-1] += together
    return portions
