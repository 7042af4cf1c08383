"""All that was taken back, as records with no text that can be kept outside the log and sent to another.

The ledger has the erasures, merges, edits, deletes and opt-outs, and how their turns were first heard, by which those
are known when they are sent again. Forgets, rejections and corrections are mentions of `memories`, or commands that
have yet to be applied.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self, cast

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Scope, author_of
from afterword.text import digest
from afterword_core.entries import Entry, Mention, mentions_in
from afterword_core.ports import Store
from afterword_core.records import Command, Erasure, Hearing, Hearings, Merge, TurnHashes, Withheld
from afterword_core.rules.marks import corrections, forgets
from afterword_core.rules.merging import absorb
from afterword_core.turns import TurnId
from afterword_streams.consolidate.commands import decision
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.ledger.rows import LedgerRecord
from afterword_streams.ledger.topics import LogLedger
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
Carried = Withheld | Decided
"""In a user's export."""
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
        self._ledger.close()
        self._memories.close()

    async def read(self) -> None:
        await self._read_ledger()
        await self._read_memories()

    async def _read_ledger(self) -> None:
        ledger, concerned = self._ledger, set[tuple[str, str | None]]()
        await ledger.refresh()
        async for record in ledger.records(read=self._read):
            if isinstance(record, Erasure | Merge):
                concerned.add((record.tenant_id, record.user_id))
            elif isinstance(record, TurnHashes) or (
                isinstance(record, Hearings) and not ledger.concerns(record.scope)
            ):
                continue
            else:
                concerned.add((record.scope.tenant_id, record.scope.user_id))
            if not isinstance(record, Hearings):
                self._emit(record)
        if concerned:
            await ledger.refresh()
            await ledger.refresh_heard()
        for tenant_id, user_id in sorted(concerned, key=str):
            family = ledger.merges.family(Scope(tenant_id, user_id)) if user_id else []
            for id in dict.fromkeys([user_id, *(each.user_id for each in family)]):
                for found in _unwanted_turns(ledger, tenant_id, id):
                    self._once(found)

    async def _read_memories(self) -> None:
        log, generations = self._log, self._generations
        if await log.partitions(self._topics.control):
            await generations.refresh()
        if (topics := generations.topics()) != self._topics:
            self._memories.close()
            self._topics, self._memories = topics, Snapshot(log, topics.memories)
        starts, since = await offsets(log, topics, "consolidate", topics.commands), self._memories.version
        await self._memories.load_all()
        await transfer(in_snapshot(self._memories, since), self._ledger, self._of_holdings)
        waiting: list[InFlight] = []

        async def collect(lot: list[InFlight]) -> None:
            waiting.extend(lot)

        await transfer(unapplied(log, generations, starts), self._ledger, collect)
        await self._of_commands(waiting)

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
                await self._decide(each, [one for one in commands if isinstance(one, Moved)])

    async def _decide(self, command: Command, moving: Sequence[Moved]) -> None:
        """As its consolidator will. A memory's id would find nothing in a backup that is older than the memory."""
        account = self._ledger.merges.account(command.scope)
        for each in (command, redirected(command, account)):
            workspace = Workspace(cast(Store, _NothingStored()), each.scope, self._ledger.merges)
            workspace.stage(self._memories.entries(each.scope))
            for moved in (one for one in moving if one.account == each.scope):
                workspace.stage(absorb(each.scope, await workspace.everything(), moved.mentions))
            with suppress(Rejected):
                await workspace.add([await decision(workspace, each, Policy())])
                self._note(each.scope, mentions_in(await workspace.everything()))
                return

    def _note(self, scope: Scope, mentions: Sequence[Mention]) -> None:
        for mention in (*forgets(mentions), *corrections(mentions)):
            self._once(Decided(scope, NO_GENERATION, mention))

    def _once(self, record: TakenBack) -> None:
        if (name := digest(encode(record).decode())) not in self._emitted:
            self._emitted.add(name)
            self._emit(record)


class _NothingStored:
    async def entries(self, *_: object) -> list[Entry]:
        return []

    get = find = entries


def _unwanted_turns(ledger: LogLedger, tenant_id: str, user_id: str | None) -> list[Hearings]:
    """The turns that were erased, deleted, edited, opted out or cited by a forgotten memory."""
    found: dict[tuple[Scope, str], list[Hearing]] = defaultdict(list)
    for scope, session_id, turn in ledger.rows.hearings(tenant_id, user_id):
        fate = ledger.fate_of(scope, session_id, TurnId(turn.root, turn.version), turn.said_us, turn.sent_us)
        if fate or turn.root in ledger.rows.acts(scope, session_id):
            found[scope, session_id].append(turn)
    heard = (Hearings(*session, turns) for session, turns in found.items())
    return [ledger.standing(each) or each for each in heard]


async def taken_back_by(ledger: LogLedger, store: Store, user: Scope, namespace: str | None) -> list[Carried]:
    """For one user's export, which may be imported under other ids and beside other memories.

    So it has no erasure or delete, which would remove those. It names their turns, of which no later copy may be read.
    """
    found: list[Carried] = []
    await ledger.refresh([user])
    if ledger.concerns(user):
        await ledger.refresh_heard([user])
        for id in (user, *ledger.merges.former(user)):
            for each in _unwanted_turns(ledger, id.tenant_id, id.user_id):
                roots = tuple(dict.fromkeys(turn.root for turn in each.turns))
                scope = replace(each.scope, user_id=user.user_id)
                found.append(Withheld(scope, each.session_id, 0, 0, roots, "opted_out"))
    for scope in await store.scopes(user.tenant_id, user_id=user.user_id):
        entries = ledger.rederived(scope, await store.entries(scope))
        found += (Decided(scope, NO_GENERATION, each) for each in forgets(mentions_in(entries)))
    return [each for each in found if namespace in (None, each.scope.namespace)]


async def taken_back_in(ledger: LogLedger, store: Store, group: Scope, ids: Sequence[str]) -> list[Carried]:
    """A member's part of that, in one namespace of a group."""
    found: list[Carried] = []
    for each in await taken_back_by(ledger, store, group.user, group.namespace):
        if isinstance(each, Withheld):
            own = tuple(root for root in each.turns if author_of(root) in ids)
            found += [replace(each, turns=own)] if own else []
        elif not set(each.mention.authors).isdisjoint(ids):
            found.append(each)
    return found


async def unless_known(ledger: LogLedger, withheld: Withheld) -> list[Withheld]:
    """An export's turns, less those that this log has heard of itself, and has its own word on."""
    scope, session_id = withheld.scope, withheld.session_id
    await ledger.refresh([scope])
    await ledger.refresh_heard([scope])
    known = ledger.rows.acts(scope, session_id)
    new = tuple(each for each in withheld.turns if each not in known and not ledger.rows.heard(scope, each))
    return [replace(withheld, turns=new)] if new else []


async def send_taken_back(
    log: Log, generations: Generations, ledger: LogLedger, records: Sequence[TakenBack]
) -> None:
    """Each keeps its own time, so what a user said afterwards stays. Sending one twice changes nothing."""
    await ledger.send([each for each in records if not isinstance(each, Decided)])
    commands: list[InFlight] = [each for each in records if isinstance(each, Decided)]
    await transfer(each_of(commands), ledger, to_consolidators(log, generations))
