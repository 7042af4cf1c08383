"""From a claim to a mention, and the keys by which mentions find each other.

Similarity never decides here. `keys.py` says when two claims are the same fact.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from uuid import UUID

from msgspec.structs import replace

from afterword.policy import DISLIKES, LIKES, Policy
from afterword.records import Claim, Origin, Scope
from afterword.text import digest, normalise, terms
from afterword.times import DAY
from afterword_core.entries import (
    Approval,
    Assertion,
    Correction,
    Decay,
    Forget,
    Hold,
    Link,
    Mention,
    Note,
    Removal,
    Retraction,
    Statement,
    Tie,
    basis_of,
)
from afterword_core.rules import keys
from afterword_core.turns import TurnId

MAX_TERMS = 24
# A short quote ("yes", "me too") recurs with other meanings, so a forget must not match other turns by it.
MIN_QUOTE_TERMS = 3
_ONE_VALUE_STYLES = "reply_language", "reply_length", "contact_channel"
_ORDINARY, _IMPORTANT = 0.5, 0.7
_NOT = re.compile(r"\b(?:not|never|no|dont|doesnt|isnt|arent|hasnt|havent)\b")
_CHANGED = re.compile(r"\b(?:no longer|any ?more|any longer)\b")
_AFTERTHOUGHT = re.compile(r" (?:after all|at all|any ?more|any longer|now|though)$")


def key(scope: Scope, *parts: str) -> str:
    return keys.scoped(scope, *parts)


def mention_id(scope: Scope, *parts: str) -> str:
    """Also the id of the memory that this mention opens."""
    return str(UUID(digest(*scope.salt, *parts, size=16)))


def mentions_of(
    scope: Scope,
    claims: Iterable[Claim],
    policy: Policy,
    origin: Origin = "extracted",
    model: str = "",
    prompt_version: str = "",
) -> list[Statement]:
    """Ids come from the evidence, so the same evidence gives the same id under any model."""
    ranks: Counter[tuple[str, str]] = Counter()
    mentions: list[Statement] = []
    ordered = sorted(claims, key=lambda each: (each.retracts, each.attribute, each.value, each.text))
    stated = {
        (each.evidence.event_id, each.attribute) for each in ordered if not (each.retracts or each.recap)
    }
    for claim in ordered:
        evidence = claim.evidence
        cited = str(TurnId.of(evidence.event_id).as_first_sent), normalise(evidence.quote)
        if claim.recap:
            cited = cited[0], f"\0{claim.recap}"
        ranks[cited] += 1
        quoted = (cited[1], claim.member) if claim.member else cited[1:]
        kin, wording, slot = _identify(scope, claim, policy)
        taste = bool(slot) and claim.attribute in keys.TASTES
        # "I switched from A to B" is told by its new value.
        followed = claim.attribute and (evidence.event_id, claim.attribute) in stated
        stands = claim.retracts and not followed and _matters(claim, policy)
        facts = keys.fact_keys(scope, claim, one_value=bool(slot) and not taste)
        place = replace(scope, user_id=evidence.user_id) if evidence.user_id else scope
        id = mention_id(place, *cited, str(ranks[cited]))
        if claim.recap:  # It is a fact of its own, and the same one however a replay words it.
            facts, slot, taste = (kin := key(place, "recap", id),), "", False
        make = partial(Retraction, stands=stands) if claim.retracts and not claim.recap else Assertion
        lifetime_us = round(policy.lifetime_days.get(claim.kind, 0) * DAY)
        mentions.append(
            make(
                id=keys.moved_id(id, place, scope) if evidence.user_id else id,
                said_us=evidence.said_us,
                sent_us=evidence.sent_us,
                facts=(kin,) if claim.retracts and not stands else facts,
                claim=claim,
                origin=origin,
                slot=slot,
                wording=wording,
                turn=key(place, "turn", str(TurnId.of(evidence.event_id).in_any_reading)),
                quote=key(scope, "quote", *quoted) if len(terms(cited[1])) >= MIN_QUOTE_TERMS else "",
                session=key(place, "session", evidence.session_id) if evidence.session_id else "",
                position=evidence.position,
                dated=evidence.dated,
                held=claim.held is not None,
                timed=bool(lifetime_us) and claim.expires_us == evidence.said_us + lifetime_us,
                model=model,
                prompt_version=prompt_version,
                kin=kin,
                adds=claim.adds and bool(slot) and not (taste or claim.retracts),
                taste=taste,
                merged_from=(evidence.user_id,) if evidence.user_id else (),
                authors=claim.authors if scope.group else (),
            )
        )
    return mentions


def link(
    statement: Statement, relation: Tie, other: str, *, wrong: bool = False, judged: bool = True
) -> Link:
    """A verdict on a statement and the fact that has the key `other`."""
    return Link(
        str(UUID(digest(statement.id, relation, other, str(judged), size=16))),
        statement.said_us,
        statement.sent_us,
        relation,
        statement.facts[0],
        other,
        statement.id,
        wrong,
        judged,
        turn=statement.turn,
        merged_from=statement.merged_from,
        authors=statement.authors,
    )


def _matters(ending: Claim, policy: Policy) -> bool:
    """Having left a town or dropped a taste says little about today. Having given up a food or a habit says much.

    So does a plain denial, such as "I am not allergic to penicillin", which tells of no change at all.
    """
    said = normalise(ending.text)
    if ending.attribute == "allergy" or (
        ending.kind != "episode" and _NOT.search(said) and not _CHANGED.search(said)
    ):
        return True
    passing = (
        policy.has_one_value(ending.attribute) or ending.attribute in keys.TASTES
    ) and ending.attribute != "diet"
    return ending.importance >= (_IMPORTANT if passing or ending.kind == "episode" else _ORDINARY)


def _identify(scope: Scope, claim: Claim, policy: Policy) -> tuple[str, str, str]:
    """The keys of a claim's kin, wording and slot."""
    subject, attribute = claim.speaker, claim.attribute
    value = " ".join(terms(claim.value)) or normalise(claim.value)
    episode = claim.kind == "episode"
    day = (claim.happened_on or "") if episode else ""
    wording = key(scope, "retraction" if claim.retracts else "text", subject, day, normalise(claim.text))
    fact = key(scope, "fact", subject, attribute, value, day) if attribute and value else wording
    if episode or (claim.retracts and value):
        return fact, wording, ""
    # A retraction with no value ("I am out of work") takes the slot, and so ends whatever is in it.
    if policy.has_one_value(attribute) or attribute in _ONE_VALUE_STYLES:
        return fact, wording, key(scope, "slot", subject, attribute)
    if attribute in (LIKES, DISLIKES) and value:
        return fact, wording, key(scope, "taste", subject, value)
    return fact, wording, ""


def order(mention: Mention) -> tuple[int, bool, bool, str, int, bool, str]:
    """Event time. At one instant a user's own statement comes after an inference, and so wins."""
    if not isinstance(mention, Statement):
        return mention.said_us, True, False, "", 0, False, mention.id
    return (
        mention.said_us,
        False,
        mention.origin == "user",
        mention.session,
        mention.position,
        isinstance(mention, Retraction),
        mention.id,
    )


def withdraws(retraction: Mention, other: Mention) -> bool:
    """Whether "no longer X" ends a fact that names X, though their keys differ."""
    if not (isinstance(retraction, Retraction) and isinstance(other, Statement)):
        return False
    ended, held = retraction.claim, other.claim
    if not (ended and held) or isinstance(other, Retraction) or held.recap:
        return False
    return (
        ended.kind == held.kind
        and ended.speaker == held.speaker
        and (ended.attribute == held.attribute or not (ended.attribute and held.attribute))
        and bool(named := _ended(ended))
        and named <= _named(other, held)
    )


def _terms(text: str) -> frozenset[str]:
    return frozenset(terms(text)[:MAX_TERMS])


def _ended(retraction: Claim) -> frozenset[str]:
    return _terms(_AFTERTHOUGHT.sub("", normalise(retraction.value)))


def _named(mention: Statement, claim: Claim) -> frozenset[str]:
    """The words by which a retraction can name this fact.

    Where a user's own sentence is kept, its value is a guess and any of its words may be the topic.
    """
    one_value = mention.slot and claim.attribute not in (LIKES, DISLIKES)
    guessed = not claim.value or (not one_value and normalise(claim.text) in normalise(claim.evidence.quote))
    return _terms(claim.text if guessed else claim.value)


def words(mention: Mention) -> frozenset[str]:
    """The words to index a mention by. A retraction shares one with every mention that it `withdraws`."""
    if not isinstance(mention, Statement) or mention.claim is None or mention.claim.recap:
        return frozenset()
    if isinstance(mention, Retraction):
        # A fact that it withdraws holds all its words, so looking up the longest one is enough.
        return frozenset(sorted(_ended(mention.claim), key=lambda word: (-len(word), word))[:1])
    return _named(mention, mention.claim)


def _keys(mention: Mention) -> set[str]:
    """Those of the facts and wordings that it concerns."""
    match mention:
        case Link():
            return {mention.fact, mention.other}
        case Approval():
            return {mention.wording}
        case Forget():
            return {*mention.facts, *mention.kins}
        case Hold():
            return {mention.id, *mention.facts}
        case Note():
            return {mention.id, mention.about}
        case Decay():
            return {mention.id}
    if isinstance(mention, Removal):
        return set(mention.facts)
    ended = mention.replaces if isinstance(mention, Correction) else ()
    ended = mention.ends if isinstance(mention, Retraction) else ended
    return {*mention.facts, *ended, mention.slot, mention.wording, mention.kin}


def is_recap(mention: Mention) -> bool:
    return bool(mention.claim and mention.claim.recap)


def evidence_of(mention: Mention) -> set[str]:
    """The keys of its turn and its quote."""
    return {mention.turn, mention.quote if isinstance(mention, Statement) else ""} - {""}


def _covered(mention: Mention) -> tuple[str, ...]:
    if isinstance(mention, Removal):
        return *mention.covers, *mention.trims
    return mention.covers if isinstance(mention, Correction) else ()


def offers(scope: Scope, mention: Mention) -> set[str]:
    """The keys by which the store finds the entry that holds this mention.

    A word of a statement has the prefix "+", a word of a retraction "-", and a covered turn or quote "!".
    """
    named = keys.word_keys(scope, "-" if isinstance(mention, Retraction) else "+", words(mention))
    covers = {"!" + each for each in _covered(mention)}
    grounds = {
        key for each in basis_of(mention) for key in (*each.facts, *evidence_of(each), "!" + each.turn)
    }
    merged = keys.MERGED if mention.merged_from and not mention.claim else ""
    chat = keys.IN_CHAT + mention.session if isinstance(mention, Statement) and mention.untraceable else ""
    worded = keys.WORDED if isinstance(mention, Removal) and mention.names else ""
    unjudged = keys.UNJUDGED if isinstance(mention, Statement) and mention.unjudged and mention.claim else ""
    flags = {merged, worded, chat, unjudged, *(_member_keys(mention) if scope.group else ())}
    return (_keys(mention) | named | covers | grounds | evidence_of(mention) | flags) - {""}


def _member_keys(mention: Mention) -> set[str]:
    claim = mention.claim
    drawn = (each[0] for each in claim.drew_on.authors) if claim and claim.drew_on else ()
    return {keys.BY + each for each in (*mention.authors, *drawn)}


def wants(mention: Mention) -> set[str]:
    """The keys to look up for this mention. Any entry that `offers` one of them bears on it."""
    covered_by = {"!" + each for each in evidence_of(mention)}
    grounds = {key for each in basis_of(mention) for key in (each.turn, *wants(each))}
    chat = keys.IN_CHAT + mention.session if isinstance(mention, Statement) and is_recap(mention) else ""
    return (_keys(mention) | covered_by | grounds | {*_covered(mention), chat}) - {""}


def suspects(scope: Scope, mention: Mention) -> set[str]:
    """Further keys to look up. An entry that `offers` one bears on this mention only if `withdraws` says so."""
    return keys.word_keys(scope, "+" if isinstance(mention, Retraction) else "-", words(mention))


def reaches(mark: Removal | Correction, other: Statement) -> bool:
    """Whether a forget or a correction covers the evidence of a statement."""
    cited = (other.turn in mark.covers or other.quote in mark.covers) and mark.bears_on(other)
    return cited and not any(each in mark.spares for each in (other.id, other.kin, *other.facts))
