"""Importing the memories of a file. `afterword_streams.imports` says how."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from afterword.errors import Misconfigured, Rejected
from afterword.records import Scope
from afterword_core.records import Withheld
from afterword_core.rules.imports import Imported
from afterword_service.access.audit import Audit
from afterword_service.app.live_waits import caught_up
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline
from afterword_service.operations.publishing import Files, seekable
from afterword_streams.imports.planning import Plan, plan
from afterword_streams.imports.reading import INCOMPLETE, read_imports
from afterword_streams.imports.target import Target
from afterword_streams.imports.vetting import vetted
from afterword_streams.ledger.standing import NEVER
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.barrier import commands_passed
from afterword_streams.log.commands import Decided
from afterword_streams.runtime.containment import rejection
from afterword_streams.transfer.copying import LOT, InFlight, each_of, to_consolidators, transfer
from afterword_streams.transfer.taken_back import NO_GENERATION, Carried, unless_known

_LEFT_OUT_ON_PURPOSE = ("erased", "forgotten", "deleted")


class Report(msgspec.Struct):
    users: int = 0
    taken: int = 0
    unchanged: int = 0
    """They were stored already."""
    held: dict[str, int] = msgspec.field(default_factory=Counter)
    """By reason, those that were stored and wait for approval."""
    skipped: dict[str, int] = msgspec.field(default_factory=Counter)
    """By reason, those that had been erased, forgotten or deleted."""
    refused: dict[str, int] = msgspec.field(default_factory=Counter)
    undated: int = 0
    applied: bool = True
    """False if they are in the log, and no worker applied them in time."""


def read_file(path: Path, target: Target, report: Callable[[str], None]) -> "Import":
    """Raises `Misconfigured` if nothing of the file can be read."""
    files = Files([path], report)
    files.check()
    found = Import(files)
    try:
        with seekable(path) as file:
            items = list(read_imports(file, target))
    except (Rejected, OSError) as error:
        raise Misconfigured(f"{path}: {error}") from None
    for place, item in items:
        if isinstance(item, Rejected) and item.reason == INCOMPLETE:
            report(f"{path}: {item}")
        elif isinstance(item, Rejected):
            found.leave_out(place, item)
        elif isinstance(item, Imported):
            found.memories.append(item)
        else:
            found.taken_back.append(item)
    return found


class Import:
    def __init__(self, files: Files) -> None:
        self.memories: list[Imported] = []
        self.taken_back: list[Carried] = []
        self.report = Report()
        self._files = files

    def leave_out(self, place: str, error: Rejected) -> None:
        if error.reason in _LEFT_OUT_ON_PURPOSE:
            self.report.skipped[error.reason] += 1
        else:
            self.report.refused[error.reason] += 1
            self._files.problem(f"{self._files.paths[0]}: {place}: {error}")

    async def run(self, runtime: Runtime, actor: str, *, keep_approvals: bool, dry_run: bool) -> Report:
        ledger = await runtime.ledger()
        if not dry_run:
            await self._keep_out(runtime, actor, ledger)
        by_scope: dict[Scope, list[Imported]] = defaultdict(list)
        for memory in self.memories:
            by_scope[ledger.merges.account(memory.scope)].append(memory)
        self.report.users = len({scope.user for scope in by_scope if not scope.group})
        unsent: dict[Scope, Plan] = {}
        for number, (scope, memories) in enumerate(by_scope.items(), 1):
            unsent[scope] = await self._plan(runtime, ledger, scope, memories, keep_approvals)
            if number == len(by_scope) or sum(len(each.fates) for each in unsent.values()) >= LOT:
                if not dry_run:
                    new = [
                        Decided(to, NO_GENERATION, each)
                        for to, made in unsent.items()
                        for each in made.in_order()
                    ]
                    await self._send(runtime, actor, new)
                for scope, made in unsent.items():
                    await self._count(runtime, scope, made, read_back=self.report.applied and not dry_run)
                unsent = {}
        return self.report

    async def _keep_out(self, runtime: Runtime, actor: str, ledger: LogLedger) -> None:
        withheld = [
            new
            for each in self.taken_back
            if isinstance(each, Withheld)
            for new in await unless_known(ledger, each)
        ]
        await ledger.send(withheld)
        await self._send(runtime, actor, [each for each in self.taken_back if isinstance(each, Decided)])

    async def _plan(
        self,
        runtime: Runtime,
        ledger: LogLedger,
        scope: Scope,
        memories: list[Imported],
        keep_approvals: bool,
    ) -> Plan:
        policy, allowed = (await runtime.tenants()).policies.of(scope.tenant_id), []
        await ledger.refresh([scope])
        deleted = {each.id for each in memories if not ledger.claim(scope, each.claim)}
        for memory in memories:
            try:
                allowed.append(vetted(_unless_removed(memory, ledger), policy, keep_approvals=keep_approvals))
            except Exception as error:
                self.leave_out(memory.place, rejection(error))
            await asyncio.sleep(0)
        for memory in allowed:
            memory.scope = scope  # Only now, since a merged user's former id may have an erasure of its own.
            if memory.superseded_by in deleted:  # A deleted turn ends nothing, so the rules decide afresh.
                memory.status = memory.valid_to_us = memory.superseded_by = None
        return plan(scope, allowed, await (await runtime.reader()).entries(scope), policy)

    async def _send(self, runtime: Runtime, actor: str, records: Sequence[Decided]) -> None:
        """Each lot is applied before the next is sent, so other users' commands never wait long behind an import."""
        log, generations = await runtime.log(), await runtime.addressed_generations()

        async def apply(lot: list[InFlight]) -> None:
            async with log_deadline():
                await to_consolidators(log, generations)(lot)
            if self.report.applied:
                self.report.applied = await caught_up(
                    runtime, commands_passed, runtime.settings.give_up_seconds
                )

        for user in {each.scope.user for each in records}:
            await Audit(runtime).note(actor, "import", user.tenant_id, user.user_id)
        source: AsyncIterator[InFlight] = each_of(records)
        await transfer(source, await runtime.ledger(), apply)

    async def _count(self, runtime: Runtime, scope: Scope, made: Plan, *, read_back: bool) -> None:
        report, stored = self.report, None
        if read_back and any(made.mentions.values()):
            stored = {m.id for entry in await (await runtime.reader()).entries(scope) for m in entry.mentions}
        for memory, fate in made.fates.items():
            if fate == "forgotten":
                report.skipped[fate] += 1
            elif fate == "unchanged":
                report.unchanged += 1
            elif stored is not None and stored.isdisjoint(each.id for each in made.mentions[memory]):
                self.leave_out(
                    memory.place, Rejected("not_stored", "it was not stored; see the dead letters")
                )
            else:
                report.undated += _is_undated(memory)
                if fate == "held":
                    report.held[memory.claim.held or ""] += 1
                else:
                    report.taken += 1


def _is_undated(memory: Imported) -> bool:
    return memory.sources[0].said_us == memory.sources[0].sent_us


def _unless_removed(memory: Imported, ledger: LogLedger) -> Imported:
    """Its text is that of its first source. With no date, it may be from before any erasure."""
    scope, first = memory.scope, memory.sources[0]
    if ledger.erased(scope, first.said_us, first.sent_us, first.author) or (
        _is_undated(memory) and ledger.until(scope, first.author) != NEVER
    ):
        raise Rejected("erased", "the user was erased after this was said")
    if not ledger.claim(scope, memory.claim):
        raise Rejected("deleted", "its turn was deleted or edited")
    claims = (replace(memory.claim, evidence=each) for each in memory.sources)
    memory.sources = [each.evidence for each in claims if ledger.claim(scope, each)]
    return memory
