"""Bringing the mentions of a former user id into an account.

Every key is a hash that includes the user's id, so the same fact has other keys under each id.

- The keys of *meaning* (facts, slots, wordings and quotes) are replaced by the account's. One fact said under both
  ids is then one memory, and `derive` orders the rest by event time.
- The keys of *place* (turns and sessions) stay, since two ids may each have a session "1" with a turn "1".

A hash can only be replaced with its words at hand, and a forget has none. So it keeps its old keys until the account
meets a claim that has them under the old id, at the merge or at any time after.

In a group nothing moves, and `joined` brings the keys of a member's former ids to those of the account.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from afterword.policy import Policy
from afterword.records import Claim, Scope
from afterword_core.entries import (
    Assertion,
    Entry,
    Mention,
    Retraction,
    Statement,
    basis_of,
    mentions_in,
)
from afterword_core.rules import changes
from afterword_core.rules.derive import derive
from afterword_core.rules.forget_requests import wide_keys
from afterword_core.rules.keys import fact_keys, moved_id, scoped
from afterword_core.rules.mentions import mentions_of

_ID_LENGTH = 36
_ID_FIELDS = "id", "memory_id", "statement", "spares", "trims", "untouched"
_KEY_FIELDS = (
    "facts",
    "kin",
    "kins",
    "slot",
    "wording",
    "quote",
    "covers",
    "spares",
    "ends",
    "replaces",
    "fact",
    "other",
    "subject",
)

M = TypeVar("M", bound=Mention)


def origin(scope: Scope, mention: Mention) -> Scope:
    """Where a mention of this scope was said."""
    return replace(scope, user_id=mention.merged_from[0]) if mention.merged_from else scope


def said_under(claim: Claim, user_id: str) -> Claim:
    return replace(claim, evidence=replace(claim.evidence, user_id=claim.evidence.user_id or user_id))


def moved(mention: Mention, former: Scope, account: Scope) -> Mention:
    """With its ids in the account. Its keys are replaced when it arrives."""

    def id_of(id: str) -> str:
        return moved_id(id, former, account) if len(id) == _ID_LENGTH else id

    mention = replace(_mapped(mention, _ID_FIELDS, id_of), merged_from=(*mention.merged_from, former.user_id))
    if isinstance(mention, Statement) and mention.claim:
        return replace(mention, claim=said_under(mention.claim, former.user_id))
    return mention


def absorb(scope: Scope, before: Sequence[Entry], arrived: Sequence[Mention]) -> list[Entry]:
    """The writes that add `moved` mentions to the whole scope. The first extraction of a turn stands."""
    known = mentions_in(before)
    ids, cited = {each.id for each in known}, {each.turn for each in known if each.claim}
    new = [each for each in arrived if each.id not in ids and not (each.claim and each.turn in cited)]
    if any(each.status != "removed" for each in before):  # They have yet to be compared with the account's.
        new = [
            replace(each, unjudged=True) if isinstance(each, Assertion | Retraction) else each for each in new
        ]
    keys = _new_keys(scope, new, [*new, *(each for each in known if not each.claim)])
    keys |= _new_keys(scope, known, filter(_names_others, new))
    return _rewritten(scope, before, [*known, *new], keys) if new else []


def keys_met(scope: Scope, waiting: Sequence[Entry], new: Iterable[Mention]) -> dict[str, str]:
    """The old keys that new claims give away, or none if the `waiting` entries hold none of them."""
    wordless = mentions_in(waiting)
    keys = _new_keys(scope, new, wordless)
    return keys if any(_rekeyed(each, keys) != each for each in wordless) else {}


def rekey(scope: Scope, before: Sequence[Entry], keys: Mapping[str, str]) -> list[Entry]:
    """`before` holds the whole scope."""
    return _rewritten(scope, before, mentions_in(before), keys)


def joined(scope: Scope, mentions: Sequence[Mention], ids: Sequence[str]) -> list[Mention]:
    """A group's mentions, with those of these ids as one member's. The first id is the account."""
    account, keys = ids[0], dict[str, str]()
    for claim in {each.claim for each in mentions if each.claim and each.claim.member in ids}:
        own, *others = (list(_member_keys(scope, replace(claim, keyed_as=id))) for id in ids)
        keys.update(pair for each in others for pair in zip(each, own, strict=True))

    def as_one(mention: Mention) -> Mention:
        if not set(ids).isdisjoint(mention.authors):
            mention = replace(mention, authors=tuple(dict.fromkeys((*mention.authors, *ids))))
        if isinstance(mention, Statement) and mention.claim and mention.claim.member in ids[1:]:
            mention = replace(mention, claim=replace(mention.claim, keyed_as=account))
        return _rekeyed(mention, keys)

    return list(map(as_one, mentions))


def _member_keys(scope: Scope, claim: Claim) -> Iterator[str]:
    yield from (scoped(scope, claim.speaker), *wide_keys(scope, claim.speaker))
    yield from _meaning_keys(scope, claim)


def _names_others(mention: Mention) -> bool:
    """Whether it may hold keys that its own words do not give."""
    if not (isinstance(mention, Assertion | Retraction) and mention.claim):
        return True
    return len(mention.facts) > 2 or (isinstance(mention, Retraction) and bool(mention.ends))


def _rewritten(
    scope: Scope, before: Sequence[Entry], mentions: Iterable[Mention], keys: Mapping[str, str]
) -> list[Entry]:
    return changes.difference(before, derive(scope, [_rekeyed(each, keys) for each in mentions]))


def _new_keys(scope: Scope, spoken: Iterable[Mention], holders: Iterable[Mention]) -> dict[str, str]:
    """The account's key for each key that the `spoken` words have under a former id of the `holders`."""
    formers = [replace(scope, user_id=id) for id in {id for each in holders for id in each.merged_from}]
    keys: dict[str, str] = {}
    for claim in {each.claim for each in spoken if each.claim} if formers else ():
        own = list(_meaning_keys(scope, claim))
        for former in formers:
            keys.update(zip(_meaning_keys(former, claim), own, strict=True))
    return keys


def _meaning_keys(scope: Scope, claim: Claim) -> Iterator[str]:
    """Those that the claim would have under any policy, since the tenant's may have changed."""
    for one_value in (True, False):
        policy = Policy(one_value_attributes=(claim.attribute,) if one_value else ())
        [mention] = mentions_of(scope, [claim], policy)
        yield from (mention.kin, mention.wording, mention.slot, mention.quote)
        yield from fact_keys(scope, claim, one_value=one_value)


def _rekeyed(mention: Mention, keys: Mapping[str, str]) -> Mention:
    return _mapped(mention, _KEY_FIELDS, lambda key: keys.get(key, key))


def _mapped(mention: M, fields: Sequence[str], change: Callable[[str], str]) -> M:
    """With each string in those of the fields that it has changed, and so in its basis."""
    old = asdict(mention)
    new: dict[str, Any] = {
        name: change(old[name]) if isinstance(old[name], str) else tuple(map(change, old[name]))
        for name in fields
        if name in old
    }
    if basis := basis_of(mention):
        new["basis"] = tuple(_mapped(each, fields, change) for each in basis)
    return replace(mention, **new)
