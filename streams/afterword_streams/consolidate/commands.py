"""Applying the records of `commands`.

Rules alone do it, so they work while the model is down. What they state is marked `unjudged` for the arbiter.
"""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import USER, Claim, Evidence, Kind, Scope
from afterword_core.entries import (
    Derived,
    Entry,
    Mark,
    Mention,
    Removal,
)
from afterword_core.labels import field_label
from afterword_core.ports import Store
from afterword_core.records import Command, Erasure
from afterword_core.rules import decisions
from afterword_core.rules.keys import TASTES
from afterword_core.rules.mentions import mention_id, mentions_of
from afterword_core.rules.tending import stamp
from afterword_core.style import STYLES
from afterword_extractors.builtin import read_statement
from afterword_extractors.builtin.fields import with_fields
from afterword_extractors.guards.unread import until_read
from afterword_extractors.guards.vetting import MAX_SUBJECT_CHARS, vet
from afterword_streams.consolidate.forgetting import fitted, sharing_with
from afterword_streams.consolidate.workspace import Workspace, member_keys
from afterword_streams.log.commands import Decided, UpkeepStep


async def apply_command(
    workspace: Workspace,
    command: Command | Decided | UpkeepStep,
    policy: Policy,
    generation: int,
    decided: list[Mention],
) -> Counter[str]:
    """Stage one record of `commands`. Mentions that other generations must hear of are added to `decided`."""
    if isinstance(command, Decided):
        if not await _is_applied(workspace, command, generation):
            await workspace.add([_adopted(command, generation), *command.links])
        return Counter()
    if isinstance(command, UpkeepStep):
        ours = command.generation == generation
        return await _apply_upkeep(workspace, command, decided) if ours else Counter()
    if command.action == "remember":
        claims, refusals = remembered(command, policy)
        counts = Counter(f"commands_refused:{each.reason}" for each in refusals) + Counter(claims=len(claims))
        stated = mentions_of(command.scope, map(workspace.keyed, claims), policy, command.origin)
        return counts + await workspace.add([replace(each, unjudged=True) for each in stated])
    try:
        decided.append(await decision(workspace, command, policy))
    except Rejected as error:
        return Counter({f"commands_refused:{error.reason}": 1})
    return await workspace.add(decided[-1:])


async def erased_scopes(store: Store, erasure: Erasure) -> list[Scope]:
    """The scopes that an erasure covers, of those that the store holds anything of."""
    if erasure.user_id is None:
        return list(filter(erasure.covers, await store.scopes(erasure.tenant_id)))
    named = Scope(erasure.tenant_id, erasure.user_id, erasure.namespace or "")
    if erasure.namespace is not None:
        return [named]
    return sorted({named, *await store.scopes(erasure.tenant_id, user_id=erasure.user_id)})


async def groups_with(
    store: Store, tenant_id: str, ids: Iterable[str], namespace: str | None = None
) -> list[Scope]:
    """The groups that may hold words of these user ids, in one namespace or in each."""
    found = await store.scopes(tenant_id, keys=member_keys(ids))
    return [each for each in found if namespace in (None, each.namespace)]


async def sweep_expired(workspace: Workspace, policy: Policy, now_us: int) -> Counter[str]:
    due = [each for each in await workspace.everything() if decisions.due_for_sweep(each, policy, now_us)]
    await workspace.add([decisions.sweep_away(entry) for entry in due])
    return +Counter({"operations:expire": len(due)})


def remembered(command: Command, policy: Policy) -> tuple[list[Claim], list[Rejected]]:
    """The claims of a `remember` that pass the guards, and why each of the others does not."""
    text, evidence, subject = (
        command.content,
        _evidence(command),
        command.name or command.author[:MAX_SUBJECT_CHARS] or USER,
    )
    if attribute := command.attribute:
        kind: Kind = "preference" if attribute in (*STYLES, *TASTES) else "fact"
        read = [Claim(text, evidence, kind, subject, attribute, command.value, profiled="outright")]
    else:
        read = with_fields(read_statement(text, evidence, subject), policy)
    claims, refusals = [], []
    for claim in read:
        try:
            claims.append(_vetted(claim, command, policy))
        except Rejected as error:
            refusals.append(error)
    return claims, refusals


def corrected(command: Command, target: Entry, policy: Policy) -> Claim:
    """The user's text, word for word. Its kind and attribute are read from it, or else kept from `target`."""
    if target.status == "superseded":
        raise Rejected("superseded", "a superseded memory is history; correct the one that replaced it")
    evidence = _evidence(command)
    readings = with_fields(read_statement(command.content, evidence), policy)
    read = next((each for each in readings if not each.retracts), None)
    if any(each.profiled for each in target.claims) and not (read and read.attribute == target.attribute):
        # The field stays, so the text must be its value.
        value = re.sub(f"(?i)^{re.escape(field_label(target.attribute))}", "", command.content)
        read = Claim("", evidence, target.kind, attribute=target.attribute, value=value, profiled="outright")
    elif read is None or not (read.attribute or read.kind == "instruction"):
        read = Claim(
            "",
            evidence,
            target.kind,
            attribute=target.attribute,
            happened_on=read.happened_on if read else None,
        )
    return _vetted(replace(read, text=command.content, evidence=evidence), command, policy)


def _vetted(claim: Claim, command: Command, policy: Policy) -> Claim:
    return until_read(vet(claim, policy, zone_minutes=command.zone_minutes), command.origin, policy)


async def decision(workspace: Workspace, command: Command, policy: Policy, fit: bool = True) -> Mention:
    """The mention that a correct, approve, reject or forget amounts to. Raises `Rejected`, and stages nothing.

    Fitting a forget reads the whole scope, which a caller that only checks the command can spare.
    """
    target = await workspace.resolve(command.memory_id)
    if target is None:
        raise Rejected("unknown_memory", "no memory has that id")
    pending = target.status == "pending"
    if command.author and command.action != "approve":
        _require_own(workspace.merges.ids_of(command.scope, command.author), command, target)
    if command.action in ("approve", "reject") and not (pending or target.only_for):
        raise Rejected("not_pending", "the memory is not waiting for approval")
    if command.action == "approve" and command.origin != "user":
        raise Rejected("agent_approval", "an agent cannot approve a memory")
    if command.action == "approve":
        return decisions.approve(command, target)
    sharing = await sharing_with(workspace, target)
    if command.action in ("forget", "reject"):
        forget = decisions.forget(command, target, sharing)
        return await fitted(workspace, forget, target) if fit else forget
    if pending:
        raise Rejected("pending", "approve or reject a pending memory before correcting it")
    if any(each.id == target.superseded_by and isinstance(each.first, Derived) for each in sharing):
        # Upkeep replaced it by a summary. It is still true, so it may be corrected.
        target = replace(target, status="current")
    correction = decisions.correct(command, target, sharing, corrected(command, target, policy), policy)
    return replace(correction, unjudged=True)


def _require_own(ids: list[str], command: Command, target: Entry) -> None:
    """A recap may hold the words of all who took part, so each of them may remove it."""
    own = [each in ids for each in target.authors]
    if not (any(own) and (all(own) or command.action != "correct")):
        raise Rejected("not_author", "a member of a group may change only what they said")


async def _apply_upkeep(workspace: Workspace, step: UpkeepStep, decided: list[Mention]) -> Counter[str]:
    """The step is dropped if a memory that upkeep read for it has changed since."""
    now = {id: stamp(entry) for id in step.read if (entry := await workspace.get(id))}
    if now != step.read or not step.mentions:
        return Counter(step.spent) + Counter({"operations:upkeep_stale": 1})
    decided += step.mentions
    await workspace.add(step.mentions)
    return Counter(step.spent) + Counter(step.operations)


async def _is_applied(workspace: Workspace, decided: Decided, generation: int) -> bool:
    """Whether it is this generation's own forget, and is stored. Adding it again would read the whole scope."""
    mention = decided.mention
    if decided.generation != generation or decided.links or not isinstance(mention, Removal):
        return False
    return (stored := await workspace.get(mention.id)) is not None and mention in stored.mentions


def _adopted(decided: Decided, generation: int) -> Mention:
    """Two generations can find different facts behind one forget. The other's gets a new id, so both apply."""
    if decided.generation == generation or not isinstance(decided.mention, Mark):
        return decided.mention
    return replace(decided.mention, id=mention_id(decided.scope, decided.mention.id, str(decided.generation)))


def _evidence(command: Command) -> Evidence:
    return Evidence(
        command.id,
        command.content,
        command.said_us,
        command.sent_us,
        zone_minutes=command.zone_minutes,
        tags=command.tags,
        user_id=command.from_user_id,
    )
