"""Changing a scope's memories on someone's behalf.

Commands go straight to their topic, past any backlog of turns, and rules alone apply them.
Each is tried against the store first, so that the caller hears of a refusal.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal
from uuid import uuid4

from afterword.errors import Rejected
from afterword.memory import Memory
from afterword.policy import Policy
from afterword.records import Claim, Scope
from afterword.times import wall_clock
from afterword.wire import Export, ForgetPreview, Outcome
from afterword_core.entries import Entry, Removal
from afterword_core.records import Action, Command, Erasure, Merge
from afterword_core.rules.mentions import mentions_of
from afterword_service.access.audit import Audit
from afterword_service.app.live_waits import Barrier, caught_up
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline
from afterword_service.memories.exporting import export_of
from afterword_streams.consolidate.commands import decision, remembered
from afterword_streams.consolidate.forgetting import effect_of
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.intake.formats.event import Event, event_rejection, prepare
from afterword_streams.intake.formats.items import to_item
from afterword_streams.log.barrier import commands_applied, commands_passed, settled
from afterword_streams.log.commands import redirected, send_commands
from afterword_streams.log.protocol import encode
from afterword_streams.runtime.containment import contained

Speaker = Literal["user", "agent"]


class Control:
    """Methods raise `Rejected` when they would change nothing, and have then written nothing.

    In a group's scope they act as the member `author`, or with none as its backend.
    """

    def __init__(self, runtime: Runtime, audit: Audit, judging_seconds: float = 0) -> None:
        """A process whose consolidator ends with it gives the arbiter `judging_seconds` after each command."""
        self._runtime, self._audit, self._judging_seconds = runtime, audit, judging_seconds

    async def remember(
        self,
        actor: str,
        scope: Scope,
        content: str | None,
        origin: Speaker = "user",
        wait: bool = True,
        zone_minutes: int = 0,
        tags: dict[str, str] | None = None,
        author: str = "",
        attribute: str | None = None,
        value: str | None = None,
    ) -> Outcome:
        command = _command(
            scope,
            author,
            "remember",
            content=content,
            origin=origin,
            tags=tags,
            attribute=attribute,
            value=value,
        )
        command.zone_minutes = zone_minutes
        policy = (await self._runtime.tenants()).policies.of(scope.tenant_id)
        claims, refused = _claims_of(command, policy)
        if not await self._apply(actor, command, wait):
            return Outcome(False, [], refused)
        turn = mentions_of(scope, claims, policy)[0].turn
        if found := await (await self._runtime.reader()).find(scope, [turn]):
            return _applied(found, refused)
        return Outcome(await self.wait_until_applied(), [], refused)  # A former id passes it on.

    async def decide(
        self,
        actor: str,
        scope: Scope,
        action: Action,
        memory_id: str,
        content: str | None = None,
        origin: Speaker = "user",
        wait: bool = True,
        zone_minutes: int = 0,
        tags: dict[str, str] | None = None,
        author: str = "",
    ) -> Outcome:
        """Correct, approve, reject or forget."""
        store, policy = (
            await self._runtime.reader(),
            (await self._runtime.tenants()).policies.of(scope.tenant_id),
        )
        command = _command(
            scope, author, action, memory_id=memory_id, content=content, origin=origin, tags=tags
        )
        command.zone_minutes, workspace = zone_minutes, await self._workspace(scope)
        if not await workspace.resolve(memory_id) and (account := await self._account(scope)) != scope:
            # A former id may still decide about its memories, and is shown nothing of the account.
            with contained():
                await decision(Workspace(store, account), redirected(command, account), policy, fit=False)
            await self.send(actor, [command])
            return Outcome(wait and await self.wait_until_applied(), [], [])
        with contained():
            mention = await decision(workspace, command, policy, fit=False)
        target = await workspace.resolve(memory_id)
        if target and action == "correct" and _is_current_as(target, command.content):
            return _applied([target])
        if not await self._apply(actor, command, wait):
            return Outcome(False, [], [])
        if action == "correct":
            return _applied(await store.find(scope, [mention.turn]))
        target = await Workspace(store, scope).resolve(memory_id)
        return _applied([target] if target else [])

    async def check(self, command: Command) -> None:
        """Raises what `remember` or `decide` would, and sends nothing."""
        policy = (await self._runtime.tenants()).policies.of(command.scope.tenant_id)
        if command.action == "remember":
            _claims_of(command, policy)
            return
        store, scope = await self._runtime.reader(), command.scope
        if not await Workspace(store, scope).resolve(command.memory_id or ""):
            scope = await self._account(scope)
        with contained():
            await decision(
                await self._workspace(scope),
                command if scope == command.scope else redirected(command, scope),
                policy,
            )

    async def preview_forget(self, scope: Scope, memory_id: str, author: str = "") -> ForgetPreview:
        workspace = await self._workspace(scope)
        command = _command(scope, author, "forget", memory_id=memory_id, content=None, origin="user")
        with contained():
            # No policy bears on a forget.
            forget = await decision(workspace, command, Policy())
            assert isinstance(forget, Removal)
            effect = await effect_of(workspace, forget)
        return ForgetPreview(_oldest_first(effect.gone), _oldest_first(effect.trimmed))

    async def export(
        self,
        actor: str,
        whose: Scope,
        namespace: str | None = None,
        author: str = "",
        groups: Collection[str] | None = None,
    ) -> Export:
        """With no namespace, all of them. `export_of` explains the rest."""
        found = await export_of(self._runtime, whose.user, namespace, author, groups)
        await self._audit.note(actor, "export", whose.tenant_id, whose.user_id, None, namespace, author)
        return found

    async def send(self, actor: str, commands: Sequence[Command | Erasure | Merge]) -> None:
        """On return they are in the audit log and in their topic, and every read goes by the erasures."""
        runtime = self._runtime
        await self._audit.note_commands(actor, commands)
        async with log_deadline():
            await send_commands(await runtime.log(), await runtime.addressed_generations(), commands)
        if any(isinstance(each, Erasure) for each in commands):
            await runtime.until_readers_know()

    async def wait_until_applied(self) -> bool:
        """For the commands so far and what they pass on to accounts. False if that takes too long."""
        return await self._wait(commands_applied)

    async def _wait(self, applied: Barrier) -> bool:
        if not await caught_up(self._runtime, applied):
            return False
        if self._judging_seconds:
            judged = partial(settled, stages=["consolidate"], backfill=False)
            await caught_up(self._runtime, judged, self._judging_seconds)
        return True

    async def _workspace(self, scope: Scope) -> Workspace:
        """In a group, it knows which ids are one member."""
        async with log_deadline():
            merges = (await self._runtime.ledger()).merges if scope.group else None
        return Workspace(await self._runtime.reader(), scope, merges)

    async def _account(self, scope: Scope) -> Scope:
        async with log_deadline():
            return (await self._runtime.ledger()).merges.account(scope)

    async def _apply(self, actor: str, command: Command, wait: bool) -> bool:
        await self.send(actor, [command])
        return wait and await self._wait(commands_passed)


def _claims_of(command: Command, policy: Policy) -> tuple[list[Claim], list[str]]:
    """What a `remember` would store, and why any part would not be."""
    with contained():
        claims, refusals = remembered(command, policy)
    if not claims:
        raise Rejected(refusals[0].reason, f"nothing of it may be stored: {refusals[0]}")
    return claims, sorted({each.reason for each in refusals})


def command_of(event: Event) -> Command | Erasure | Merge:
    """A checked and redacted command, received now. Without an id of its own it is no repeat of any other."""
    try:
        prepare(event)
        event.sent_us, event.turn_id = None, event.turn_id or uuid4().hex
        command = to_item(event, wall_clock(), 0)
        encode(command)
    except Exception as error:
        raise event_rejection(event, error) from None
    assert isinstance(command, Command | Erasure | Merge)
    return command


def _command(
    scope: Scope,
    author: str,
    action: Action,
    *,
    memory_id: str | None = None,
    content: str | None,
    origin: Speaker,
    tags: dict[str, str] | None = None,
    attribute: str | None = None,
    value: str | None = None,
) -> Command:
    event = Event(scope.tenant_id, scope.user_id, action, content=content, memory_id=memory_id, origin=origin)
    event.memory_namespace, event.memory_tags = scope.namespace, tags
    event.attribute, event.value = attribute, value
    if scope.group:
        event.user_id, event.memory_group = author or None, scope.group
    command = command_of(event)
    assert isinstance(command, Command)
    return command


def _is_current_as(memory: Entry, text: str) -> bool:
    """Stating a disputed or expired memory again does change it."""
    return memory.status_at(wall_clock()) == "current" and memory.text.split() == text.split()


def _oldest_first(entries: Sequence[Entry]) -> list[Memory]:
    now_us = wall_clock()
    return [each.view(now_us) for each in sorted(entries, key=lambda each: (each.valid_from_us, each.id))]


def _applied(entries: Sequence[Entry], refused: Sequence[str] = ()) -> Outcome:
    now_us = wall_clock()
    return Outcome(True, [each.view(now_us) for each in entries if each.status != "removed"], list(refused))
