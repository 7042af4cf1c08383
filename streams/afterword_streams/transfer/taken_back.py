"""All that was taken back, as records with no text that can be kept outside the log and sent to another.

The ledger has the erasures, merges, edits and deletes. Forgets, rejections and corrections are mentions of `memories`,
or commands that have yet to be applied.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Self, cast

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Scope
from afterword.text import digest
from afterword_core.entries import Entry, Mention, mentions_in
from afterword_core.ports import Store
from afterword_core.records import Command
from afterword_core.rules.taken_back import corrections, forgets
from afterword_streams.consolidate.commands import decision
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.ledger.topics import LedgerRecord, LogLedger
from afterword_streams.log.commands import Decided, Moved, redirected
from afterword_streams.log.generations import Generations
from afterword_streams.log.protocol import Log, encode
from afterword_streams.transfer.copying import (
    Holding,
    InFlight,
    each_of,
    in_snapshot,
    offsets,
    to_consolidators,
    transfer,
    unapplied,
)
from afterword_streams.transfer.tables import Snapshot

TakenBack = LedgerRecord | Decided
NO_GENERATION = 0


class TakenBackReader:
    """Each `read` emits what is new since the last, also across a promotion."""

    def __init__(self, log: Log, generations: Generations, emit: Callable[[TakenBack], None]) -> None:
        self._log, self._generations, self._emit = log, generations, emit
        self._topics = topics = generations.topics()
        self._ledger = LogLedger(log, generations)
        self._read: dict[tuple[str, int], int] = {}
        self._memories = Snapshot(log, topics.memories)
        self._emitted: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._memories.close()

    async def read(self) -> None:
        log, generations = self._log, self._generations
        async for record in self._ledger.records(heard=False, read=self._read):
            self._emit(record)
        if await log.partitions(self._topics.control):
            await generations.refresh()
        if (topics := generations.topics()) != self._topics:
            self._memories.close()
            self._topics, self._memories = topics, Snapshot(log, topics.memories)
        starts, since = await offsets(log, topics, "consolidate", topics.commands), self._memories.version
        await self._memories.load_all()
        await transfer(in_snapshot(self._memories, since), self._ledger, self._of_holdings)
        await transfer(unapplied(log, generations, starts), self._ledger, self._of_commands)

    async def _of_holdings(self, holdings: list[Holding]) -> None:
        for scope, entries in holdings:
            self._note(scope, mentions_in(entries))

    async def _of_commands(self, commands: list[InFlight]) -> None:
        for each in commands:
            if isinstance(each, Moved):
                self._note(each.account, each.mentions)
            elif isinstance(each, Decided):
                self._note(each.scope, [each.mention])
            elif each.action in ("forget", "reject"):
                await self._decide(each)

    async def _decide(self, command: Command) -> None:
        """As its consolidator will. A memory's id would find nothing in a backup that is older than the memory."""
        account = self._ledger.merges.account(command.scope)
        for each in (command, redirected(command, account)):
            workspace = Workspace(cast(Store, _NothingStored()), each.scope)
            workspace.stage(self._memories.entries(each.scope))
            with suppress(Rejected):
                self._note(each.scope, [await decision(workspace, each, Policy())])
                return

    def _note(self, scope: Scope, mentions: Sequence[Mention]) -> None:
        for mention in (*forgets(mentions), *corrections(mentions)):
            record = Decided(scope, NO_GENERATION, mention)
            if (name := digest(encode(record).decode())) not in self._emitted:
                self._emitted.add(name)
                self._emit(record)


class _NothingStored:
    async def entries(self, *_: object) -> list[Entry]:
        return []

    get = find = entries


async def send_taken_back(log: Log, generations: Generations, records: Iterable[TakenBack]) -> None:
    """Each keeps its own time, so what a user said afterwards stays. Sending one twice changes nothing."""
    ledger, records = LogLedger(log, generations), list(records)
    await ledger.send([each for each in records if not isinstance(each, Decided)])
    commands: list[InFlight] = [each for each in records if isinstance(each, Decided)]
    await transfer(each_of(commands), ledger, to_consolidators(log, generations))
