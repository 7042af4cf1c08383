"""The keys that say when two claims are surely one fact. Changing what they hash changes a stored format."""

import re
from collections.abc import Iterable
from hashlib import blake2b
from uuid import UUID

from afterword.policy import DISLIKES, LIKES
from afterword.records import Claim, Scope
from afterword.text import digest, normalise, terms

TASTES = LIKES, DISLIKES

_LOST_SIGN = re.compile(r"(?<=\w)[-\u2010-\u2013](?![\w-])|[<>]")
_SIGN_NAMES = {"<": " below ", ">": " above "}
_ARTICLE = re.compile(r"^(?:an?|the) ")
_EMPHASIS = re.compile(r" (?:too|now|as well|a lot|so much|very much)$")


def scoped(scope: Scope, *parts: str) -> str:
    return digest(*scope.salt, *parts, size=8)


def word_keys(scope: Scope, mark: str, words: Iterable[str]) -> set[str]:
    """`mark + scoped(scope, word)` for each word. It is written out for speed, since a claim has many."""
    start = "".join([f"{len(part)}:{part}" for part in scope.salt])
    return {
        mark
        + blake2b(f"{start}{len(word)}:{word}".encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()
        for word in words
    }


def moved_id(id: str, former: Scope, account: Scope) -> str:
    """What a mention's id becomes in a merge. It is the same by whichever chain of merges it gets there."""
    old, new = (int(digest(*each.salt, "merged", size=16), 16) for each in (former, account))
    return str(UUID(int=UUID(id).int ^ old ^ new))


def exact(text: str) -> str:
    """`normalise`, with the signs that it drops: blood type A- is not A."""
    return normalise(_LOST_SIGN.sub(lambda sign: _SIGN_NAMES.get(sign[0], "\u2212"), text))


def fact_keys(scope: Scope, claim: Claim, *, one_value: bool) -> tuple[str, ...]:
    """The last key is that of the text. One before it is shared with plain rewordings."""
    day = (claim.happened_on or "") if claim.kind == "episode" else ""
    about = "ending" if claim.retracts else "statement", claim.speaker, day
    text, value = exact(claim.text), _ARTICLE.sub("", exact(claim.value))
    if claim.profiled and value:  # One text may come with the values of several fields.
        return scoped(scope, *about, claim.attribute, value), scoped(
            scope, *about, claim.attribute, value, text
        )
    keys = (scoped(scope, *about, text),)
    if not (claim.attribute and value):
        return keys
    rest = () if one_value else _around(claim, text, value)
    return keys if rest is None else (scoped(scope, *about, claim.attribute, value, *rest), *keys)


def _around(claim: Claim, text: str, value: str) -> tuple[str, str] | None:
    """What the text says before and after its value, without the way in which it names the speaker."""
    before, found, after = f" {text} ".partition(f" {value} ")
    if not found:
        return None
    speaker = normalise(claim.subject).split()
    lead = [word for word in before.split() if terms(word) and word not in speaker]
    if claim.attribute in TASTES and len(lead) == 1 and lead[0].isascii():
        lead = []  # The verb says no more than the attribute does.
    return " ".join(lead), _EMPHASIS.sub("", f" {after}".rstrip())


def attribute_key(scope: Scope, claim: Claim) -> str:
    """Finds the served memories with its attribute, as candidates for the arbiter. It ties no facts together."""
    return "@" + scoped(scope, claim.speaker, claim.attribute)


PENDING = "@pending"
"""Finds the memories that wait for approval."""

WORDED = "@worded"
"""Finds the forgets that may reach a statement by its words."""

IN_CHAT = "@in "
"""Before the key of a session, it finds the `untraceable` statements of that session."""

BY = "@by "
"""Before a member's id, it finds all in a group that may hold their words."""

UNJUDGED = "@unjudged"
"""Finds the statements that the arbiter has yet to see."""

MERGED = "@merged"
"""Finds the mentions that came from a former user id and have no words, and so may still hold that id's keys."""
