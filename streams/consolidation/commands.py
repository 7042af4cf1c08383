"""Applying a user's commands. Rules alone do it, so they work while the model is down."""

from collections import Counter

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.memory import Entry, Mention
from afterword.policy import Policy
from afterword.records import USER, Claim, Command, Evidence
from afterword.rules import changes, decisions
from afterword.rules.mentions import mentions_of
from afterword.times import DAY
from extractors.builtin import read_statement
from extractors.guards import vet
from streams.consolidation.workspace import Workspace


async def apply_command(workspace: Workspace, command: Command, policy: Policy) -> Counter[str]:
    if command.action == "remember":
        claims, counts = remembered(command, policy)
        return counts + await workspace.add(mentions_of(command.scope, claims, policy, command.origin))
    try:
        return await workspace.add([await decision(workspace, command, policy)])
    except Rejected as error:
        return Counter({f"commands_refused:{error.reason}": 1})


async def apply_erasure(workspace: Workspace, until_us: int) -> Counter[str]:
    before = await workspace.everything()
    writes = changes.erase(workspace.scope, before, until_us)
    workspace.stage(writes)
    memories = {entry.id for entry in before if entry.status != "removed"}
    return +Counter(
        {"operations:erase": sum(each.status == "removed" and each.id in memories for each in writes)}
    )


async def sweep_expired(workspace: Workspace, policy: Policy, now_us: int) -> Counter[str]:
    before_us = now_us - policy.expired_retention_days * DAY
    due = [
        each
        for each in await workspace.everything()
        # Counted from its arrival too, so that a backfill is not swept away by the next start.
        if each.expires_us is not None
        and max(each.expires_us, *(m.sent_us for m in each.mentions)) < before_us
    ]
    await workspace.add([decisions.sweep_away(entry) for entry in due])
    return +Counter({"operations:expire": len(due)})


def remembered(command: Command, policy: Policy) -> tuple[list[Claim], Counter[str]]:
    """The claims of a `remember` that pass the guards, and the counts of those that do not."""
    claims = []
    counts: Counter[str] = Counter()
    for claim in read_statement(command.content, _evidence(command), command.name or USER):
        try:
            claims.append(vet(claim, policy, zone_minutes=command.zone_minutes))
            counts["claims"] += 1
        except Rejected as error:
            counts[f"commands_refused:{error.reason}"] += 1
    return claims, counts


def corrected(command: Command, target: Entry, policy: Policy) -> Claim:
    """The user's text, word for word, with as much structure as the rules or the old version give."""
    if target.status == "superseded":
        raise Rejected("superseded", "a superseded memory is history; correct the one that replaced it")
    evidence = _evidence(command)
    read = next((each for each in read_statement(command.content, evidence) if not each.retracts), None)
    if read is None or not (read.attribute or read.kind == "instruction"):
        read = Claim(
            "",
            evidence,
            target.kind,
            attribute=target.attribute,
            happened_on=read.happened_on if read else None,
        )
    return vet(
        replace(read, text=command.content, evidence=evidence), policy, zone_minutes=command.zone_minutes
    )


async def decision(workspace: Workspace, command: Command, policy: Policy) -> Mention:
    """The mention that a correct, approve, reject or forget amounts to. Raises `Rejected`, and stages nothing."""
    target = await workspace.resolve(command.memory_id)
    if target is None:
        raise Rejected("unknown_memory", "no memory has that id")
    pending = target.status == "pending"
    if command.action in ("approve", "reject") and not pending:
        raise Rejected("not_pending", "the memory is not waiting for approval")
    if command.action == "approve" and command.origin != "user":
        raise Rejected("agent_approval", "an agent cannot approve a memory")
    if command.action == "approve":
        return decisions.approve(command, target)
    sharing = await workspace.find(decisions.evidence_keys(target))
    if command.action in ("forget", "reject"):
        return decisions.forget(command, target, sharing)
    if pending:
        raise Rejected("pending", "approve or reject a pending memory before correcting it")
    if any(each.id == target.superseded_by and each.mentions[0].basis for each in sharing):
        target = replace(target, status="current")  # Folded into a summary, it is still the fact to correct.
    return decisions.correct(command, target, sharing, corrected(command, target, policy), policy)


def _evidence(command: Command) -> Evidence:
    return Evidence(command.id, command.content, command.said_us, command.sent_us)
