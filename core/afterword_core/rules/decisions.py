"""A user's decisions about a memory, as mentions.

Each names facts and evidence by hash, not by memory id. It therefore also applies to turns that are still
being extracted, and to memories that a replay builds again with another model.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim
from afterword_core.entries import Act, Entry, Mention
from afterword_core.records import Command
from afterword_core.rules.keys import VERSION, kin
from afterword_core.rules.mentions import mention_id, mentions_of


def evidence_keys(target: Entry) -> tuple[str, ...]:
    """The turns and quotes behind a memory, and behind the versions that it corrected."""
    return _sorted(key for each in target.mentions for key in (each.turn, each.quote, *each.covers))


def approve(command: Command, target: Entry) -> Mention:
    """Approve the wording of a pending memory, and no other."""
    return _mark(command, target, "approve", (target.mentions[0].wording,))


def forget(command: Command, target: Entry, sharing: Sequence[Entry]) -> Mention:
    """Forget a memory, or reject a pending one.

    `sharing` holds the entries found by its `evidence_keys` and its kin. Unless one of them is another fact of
    that kin, the forget also covers other wordings that were said before it and have yet to arrive.
    """
    act, facts = _removal(target, _lineage(target))
    own = kin(target.mentions[0])
    others = (each for entry in sharing for each in entry.mentions if each.claim and each.act != "retract")
    alone = not any(kin(each) == own and set(facts).isdisjoint(each.facts) for each in others)
    return replace(
        _mark(command, target, act, facts),
        covers=evidence_keys(target),
        spares=_spared(target, sharing),
        kin=own if alone and act == "forget" and target.mentions[0].act != "retract" else "",
    )


def correct(
    command: Command, target: Entry, sharing: Sequence[Entry], claim: Claim, policy: Policy
) -> Mention:
    """`claim` is the new text. It keeps the target's subject, at least its importance, and its slot if it fits.

    With no tags of its own, it keeps the target's.
    """
    said_us = _after(command, target)
    # Of two equal tags the later stays, so that the newest value of a key is still the last.
    tags = claim.evidence.tags or tuple(reversed(dict.fromkeys(reversed(target.tags))))
    claim = replace(
        claim,
        evidence=replace(claim.evidence, said_us=said_us, tags=tags),
        subject=target.subject,
        importance=max(claim.importance, target.importance),
    )
    [mention] = mentions_of(command.scope, [claim], policy, command.origin)
    return replace(
        mention,
        act="correct",
        adds=target.mentions[0].adds,
        memory_id=target.id,
        slot=mention.slot or (target.mentions[0].slot if claim.attribute == target.attribute else ""),
        rivals=_lineage(target),
        covers=evidence_keys(target),
        spares=_spared(target, sharing),
    )


def sweep_away(target: Entry) -> Mention:
    """Remove an expired memory, and nothing said before or after it."""
    first, last = target.mentions[0], target.mentions[-1]
    act, facts = _removal(target, _sorted(key for each in target.mentions for key in each.facts))
    id = mention_id(target.scope, last.id, "swept")
    return Mention(id, act, last.said_us, last.sent_us, facts, since_us=first.said_us, keys_version=VERSION)


def _removal(target: Entry, facts: tuple[str, ...]) -> tuple[Act, tuple[str, ...]]:
    """The act and the keys that remove a memory.

    A retraction of a fact, and a pending claim of it, share its key. Removing either must leave the fact itself.
    """
    if target.status == "pending":
        return "reject", (target.mentions[0].wording,)
    first = target.mentions[0]
    if first.act == "retract" and not first.stands:
        return "forget", ()
    # With the wordings that were approved, so that they need approval again.
    return "forget", _sorted([*facts, *(each.wording for each in target.mentions if each.held)])


def _mark(command: Command, target: Entry, act: Act, facts: tuple[str, ...]) -> Mention:
    id = mention_id(command.scope, command.id)
    return Mention(
        id, act, _after(command, target), command.sent_us, facts, origin=command.origin, keys_version=VERSION
    )


def _after(command: Command, target: Entry) -> int:
    """A decision's time: later than the memory that it is about, even if a producer's clock was ahead."""
    return max(command.said_us, target.mentions[-1].said_us + 1)


def _lineage(target: Entry) -> tuple[str, ...]:
    """The keys of a memory's fact, and of the versions that it corrected."""
    earlier = [key for each in target.mentions if each.act == "correct" for key in each.rivals]
    return _sorted([*earlier, *(key for each in target.mentions for key in each.facts)])


def _spared(target: Entry, sharing: Sequence[Entry]) -> tuple[str, ...]:
    """The ids and fact keys of the other memories that came from the target's turns."""
    lineage = set() if target.status == "pending" else set(_lineage(target))
    others = [each for entry in sharing if entry.id != target.id for each in entry.mentions if each.claim]
    return _sorted(
        key for each in others if lineage.isdisjoint(each.facts) for key in (each.id, each.facts[0])
    )


def _sorted(keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(keys) - {""}))
