"""Sending commands and erasures to the consolidator, past any backlog of turns."""

import contextlib
from collections.abc import Sequence
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from afterword.records import Scope, signed
from afterword.text import digest
from afterword_core.entries import Link, Mention
from afterword_core.records import Amendment, Command, Erasure, Merge, NamespaceErasure, Withheld
from afterword_core.rules.keys import moved_id
from afterword_streams.log.generations import Build, Generations
from afterword_streams.log.protocol import Codec, Log, Outgoing, addressed, encode


class Decided(msgspec.Struct, tag="decided.v2"):
    """What a generation made of a command. Unlike a memory id, it holds in every other generation too."""

    scope: Scope
    generation: int
    mention: Mention
    links: list[Link] = []
    """Those of a statement."""


class UpkeepStep(msgspec.Struct, tag="tended.v2"):
    """One step of upkeep. Its generation accepts all of it or none, and passes that on as `Decided`."""

    scope: Scope
    generation: int
    mentions: list[Mention]
    read: dict[str, str]
    """By id, the stamps of the memories that it would change or cite."""
    operations: dict[str, int]
    """Counted if it is accepted."""
    spent: dict[str, int]
    """Counted either way."""


class Moved(msgspec.Struct, tag="moved.v2"):
    """Mentions that one generation's consolidator passes on to an account."""

    scope: Scope
    """The former id under which they were said."""
    account_id: str
    generation: int
    built: list[int]
    """The generations that were complete at the time, and so move their own."""
    mentions: list[Mention]

    @property
    def account(self) -> Scope:
        return replace(self.scope, user_id=self.account_id)

    def is_for(self, build: Build) -> bool:
        """Its own generation applies it. So does a replay that was still being built from that one: it may have
        copied the memories after these had left the former id and before they reached the account.
        """
        number = build.generation.number
        return self.generation == number or (self.generation == build.parent and number not in self.built)


class Swap(msgspec.Struct, tag="swap.v1", omit_defaults=True):
    """Other readings for some of a scope's turns. `afterword_core.rules.readings` explains them."""

    scope: Scope
    turns: dict[str, str]
    """By name, the stamp of the reading that each must still have."""
    mentions: list[Mention]
    unseen: list[str] = []
    """The ids of the statements that were never compared with these."""
    generation: int = 0
    """The only one that applies it. With 0, all do but the trials."""

    def is_for(self, build: Build) -> bool:
        return self.generation == build.generation.number if self.generation else not build.trial


class FormerErasure(msgspec.Struct, tag="former-erasure.v1"):
    """The ledger has changed for a former id of this account."""

    scope: Scope


AnyCommand = (
    Command
    | Erasure
    | NamespaceErasure
    | Merge
    | Decided
    | UpkeepStep
    | Amendment
    | Withheld
    | Moved
    | Swap
    | FormerErasure
)
"""A record of the `commands` topic."""
decode_command: Codec[AnyCommand] = Codec(msgspec.json.Decoder(AnyCommand))
_ForAll = Command | Erasure | Merge | Amendment | Withheld | Decided | Moved | Swap


async def send_commands(
    log: Log, generations: Generations, commands: Sequence[Command | Erasure | Merge]
) -> None:
    """An erasure or a merge reaches `erasures` first, so every stage honours it before anything is changed."""
    commands = [_versioned(each) if isinstance(each, Erasure) else each for each in commands]
    erasures = [
        Outgoing(0, erasure_id(each).encode(), encode(each)) for each in commands if isinstance(each, Erasure)
    ]
    # The order of merges decides between them. No two share a key, so compaction keeps that order.
    merges = [Outgoing(0, uuid4().hex.encode(), encode(each)) for each in commands if isinstance(each, Merge)]
    await log.append(generations.topics().erasures, erasures + merges)
    if merges:  # The windower then finds the turns of edits that were sent under the other id.
        await generations.refresh()
        topic = generations.topics().log
        count, each = await log.partitions(topic), (each for each in commands if isinstance(each, Merge))
        await log.append(topic, [addressed(merge.former, count, merge) for merge in each])
    await append_commands(log, generations, commands)


async def append_commands(log: Log, generations: Generations, commands: Sequence[_ForAll]) -> None:
    """For every generation that is kept, whatever its partition count."""
    for topic, partitions in (await generations.command_topics()).items() if commands else ():
        await log.append(topic, [record for each in commands for record in _address(each, partitions)])


def redirected(command: Command, account: Scope) -> Command:
    """A former id's command about a memory, as a command about that memory in the account."""
    memory_id = command.memory_id
    with contextlib.suppress(ValueError):  # An event may carry any text as its `memory_id`.
        memory_id = moved_id(memory_id, command.scope, account)
    id, sender = digest(command.scope.user_id, command.id), sent_under(command).user_id
    return replace(command, id=id, scope=account, memory_id=memory_id, from_user_id=sender)


def sent_under(command: Command) -> Scope:
    return replace(command.scope, user_id=command.from_user_id or command.scope.user_id)


def erasure_id(erasure: Erasure) -> str:
    """The time is part of it, so compaction cannot let an older erasure replace a newer one."""
    namespace = () if erasure.namespace is None else (erasure.namespace,)
    author = (signed("", erasure.author),) if erasure.author else ()
    times = map(str, filter(None, (erasure.until_us, erasure.arrived_us)))
    return digest(erasure.tenant_id, erasure.user_id or "", *times, *namespace, *author)


def _versioned(erasure: Erasure) -> Erasure:
    return erasure if erasure.namespace is None else NamespaceErasure(**msgspec.structs.asdict(erasure))


def _address(command: _ForAll, partitions: int) -> list[Outgoing]:
    if isinstance(command, Moved):
        return [addressed(command.account, partitions, command)]
    if not isinstance(command, Erasure | Merge):
        return [addressed(command.scope, partitions, command)]
    if isinstance(command, Erasure) and command.user_id is not None and not command.is_personal:
        return [addressed(Scope(command.tenant_id, command.user_id), partitions, command)]
    key = msgspec.json.encode((command.tenant_id, command.user_id))  # A user may have spoken in any group.
    return [Outgoing(partition, key, encode(command)) for partition in range(partitions)]
