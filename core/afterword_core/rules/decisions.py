"""A user's decisions about a memory, as mentions.

Each names facts and evidence by hash, not by memory id. It therefore also applies to turns that are still
being extracted, and to memories that a replay builds again with another model.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import asdict, replace

from afterword.policy import FOR_EVER_DAYS, Policy
from afterword.records import Claim, signed
from afterword.times import DAY
from afterword_core.entries import (
    Approval,
    Correction,
    Entry,
    Forget,
    Rejection,
    Removal,
    Retraction,
    mentions_in,
    statements_in,
)
from afterword_core.records import Command
from afterword_core.rules import wording
from afterword_core.rules.mentions import mention_id, mentions_of

DAYS_PAST_LIFETIME = 30


def evidence_keys(target: Entry) -> tuple[str, ...]:
    """The turns and quotes behind a memory, and behind the versions that it corrected."""
    earlier = (key for each in _corrections(target) for key in each.covers)
    return _sorted([*earlier, *(key for each in target.statements for key in (each.turn, each.quote))])


def sharing_keys(target: Entry) -> list[str]:
    """The keys of the entries that a decision about `target` must take care to leave alone."""
    return [
        *evidence_keys(target),
        target.first.kin,
        *(key for each in _corrections(target) for key in each.replaces),
    ]


def approve(command: Command, target: Entry) -> Approval:
    """Approve the wording of a pending memory or of a member's instruction, and no other."""
    shown = wording.fullest(target.statements)[-1] if target.only_for else target.first
    return Approval(*_when(command, target), shown.wording, authors=shown.authors)


def forget(command: Command, target: Entry, sharing: Sequence[Entry]) -> Removal:
    """Forget a memory, or reject a held one.

    `sharing` holds the entries found by its `sharing_keys`. Unless one of them is another fact of its kin, the
    forget also covers other wordings that were said before it and have yet to arrive.
    """
    mark = _removal(target, _lineage(target, sharing), *_when(command, target))
    mark = replace(
        mark, authors=tuple(dict.fromkeys(id for each in target.statements for id in each.authors))
    )
    if target.recap:  # The user's own facts from its turn are no part of it.
        return mark
    mark = replace(mark, covers=evidence_keys(target), spares=_spared(target, sharing))
    if isinstance(mark, Rejection) or isinstance(first := target.first, Retraction):
        return mark
    others = (
        each
        for each in statements_in(mentions_in(sharing))
        if each.claim and not isinstance(each, Retraction)
    )
    alone = not any(each.kin == first.kin and set(mark.facts).isdisjoint(each.facts) for each in others)
    return replace(mark, kins=(first.kin,)) if alone else mark


def correct(
    command: Command, target: Entry, sharing: Sequence[Entry], claim: Claim, policy: Policy
) -> Correction:
    """`claim` is the new text. It keeps the target's subject, at least its importance, and its slot if it fits.

    With no tags of its own, it keeps the target's. A recap stays a recap. In a group it stays its member's, and goes
    with them, though the backend may have written it.
    """
    _, said_us, _ = _when(command, target)
    # Of two equal tags the later stays, so that the newest value of a key is still the last.
    tags = claim.evidence.tags or tuple(reversed(dict.fromkeys(reversed(target.tags))))
    old = target.claims[0]
    id = signed(claim.evidence.event_id, claim.evidence.author or old.member)
    claim = replace(
        claim,
        evidence=replace(claim.evidence, event_id=id, said_us=said_us, tags=tags),
        keyed_as=old.member,
        subject=target.subject,
        importance=max(claim.importance, target.importance),
        retracts=False,
    )
    if target.recap:
        claim = replace(claim, recap=target.recap, kind="episode", attribute="", value="", expires_us=None)
        if old.drew_on and old.drew_on.authors:
            claim = replace(claim, drew_on=replace(old.drew_on, turns=(), replies=()))
    [said] = mentions_of(command.scope, [claim], policy, command.origin)
    slot = said.slot or (target.first.slot if claim.attribute == target.attribute else "")
    return Correction(
        **asdict(replace(said, adds=target.first.adds, slot=slot)),
        memory_id=target.id,
        replaces=_lineage(target, sharing),
        covers=() if target.recap else evidence_keys(target),
        spares=_spared(target, sharing),
    )


def retention_days(policy: Policy) -> float | None:
    """How long after its expiry a memory may be swept away. None if the tenant's never are."""
    if policy.expired_retention_days < FOR_EVER_DAYS:
        return policy.expired_retention_days
    return DAYS_PAST_LIFETIME if policy.lifetime_days else None


def due_for_sweep(entry: Entry, policy: Policy, now_us: int) -> bool:
    """A past plan is history. It goes only if the tenant limits retention, or the lifetime of its kind is over."""
    if entry.expires_us is None or (days := retention_days(policy)) is None:
        return False
    # An imported memory may have expired long ago. It too is kept for the retention, from its arrival.
    since_us: float = max(entry.expires_us, *(each.sent_us for each in entry.mentions))
    if policy.expired_retention_days == FOR_EVER_DAYS:
        since_us = max(
            since_us, entry.last.said_us + policy.lifetime_days.get(entry.kind, FOR_EVER_DAYS) * DAY
        )
    return since_us + days * DAY < now_us


def sweep_away(target: Entry) -> Removal:
    """Remove an expired memory, and nothing said before or after it."""
    last = target.last
    id = mention_id(target.scope, last.id, "swept")
    return replace(
        _removal(target, _facts(target), id, last.said_us, last.sent_us), since_us=target.first.said_us
    )


def _removal(target: Entry, facts: Iterable[str], id: str, said_us: int, sent_us: int) -> Removal:
    """A retraction of a fact, and a held claim of it, share its key. Removing either must leave the fact itself."""
    first = target.first
    if _is_held(target):
        return Rejection(id, said_us, sent_us, (first.wording,))
    if isinstance(first, Retraction) and not first.stands:
        return Forget(id, said_us, sent_us)
    # With the wordings that were approved, so that they need approval again.
    approved = (each.wording for each in target.statements if each.held or each.authors)
    return Forget(id, said_us, sent_us, _sorted([*facts, *approved]))


def _is_held(target: Entry) -> bool:
    return target.status == "pending" and not target.hold


def _when(command: Command, target: Entry) -> tuple[str, int, int]:
    """A decision's id and times. It comes after the memory that it is about, even if a producer's clock was ahead."""
    return (
        mention_id(command.scope, command.id),
        max(command.said_us, target.last.said_us + 1),
        command.sent_us,
    )


def _corrections(target: Entry) -> list[Correction]:
    return [each for each in target.mentions if isinstance(each, Correction)]


def _facts(entry: Entry) -> set[str]:
    aliases = (each.other for each in entry.links if each.relation == "same")
    return {*aliases, *(key for each in entry.statements for key in each.facts)}


def _lineage(target: Entry, sharing: Sequence[Entry]) -> tuple[str, ...]:
    """The keys of a memory's fact, and of the versions that it corrected, unless one of those holds again."""
    earlier = {key for each in _corrections(target) for key in each.replaces}
    holding = (_facts(each) for each in sharing if each.status in ("current", "disputed"))
    return _sorted(_facts(target) | earlier.difference(*holding))


def _spared(target: Entry, sharing: Sequence[Entry]) -> tuple[str, ...]:
    """The ids and fact keys of the other memories that came from the target's turns."""
    lineage = set() if _is_held(target) else set(_lineage(target, sharing))
    others = (entry for entry in sharing if target.id not in (entry.id, entry.moved_to))
    spoken = (each for each in statements_in(mentions_in(others)) if each.claim)
    return _sorted(
        key for each in spoken if lineage.isdisjoint(each.facts) for key in (each.id, each.facts[0])
    )


def _sorted(keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(keys) - {""}))
