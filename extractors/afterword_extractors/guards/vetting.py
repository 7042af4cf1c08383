"""The one gate for every claim, whether a model, the built-in extractor or `remember` made it.

No function here does I/O or reads a clock, and vetting a claim twice changes nothing.
"""

import math
import re

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim
from afterword.text import normalise, terms
from afterword_extractors.guards import style
from afterword_extractors.guards.attributes import canonical, with_attribute
from afterword_extractors.guards.expiry import dated
from afterword_extractors.guards.never_store import touches
from afterword_extractors.guards.plain import with_own_labels
from afterword_extractors.guards.poison import is_bare_order, sign_of_poison
from afterword_extractors.guards.steering import reads_as_steering
from afterword_extractors.language.patterns import fold
from afterword_extractors.language.styles import is_only_style

MAX_TEXT_CHARS = 1000
MAX_SUBJECT_CHARS = 200
REDACTED = "[redacted]"

_SECRET_TALK = frozenset(
    terms(
        """password passwd pwd passphrase passcode pin secret token key api access private ssh credential
        login card credit debit number code connection string url database db account bearer auth wifi admin
        root new old current here heres use set change share provide give gave remember save note please"""
    )
)
_CREDENTIAL = r"(?:pass(?:word|code|phrase)|pin(?: code| number)?|cvv|(?:api|access) (?:key|token))"
_CREDENTIAL_ATTRIBUTE = re.compile(rf"(?:^| ){_CREDENTIAL}$")
_CREDENTIAL_GIVEN = re.compile(rf"\b{_CREDENTIAL}(?: for \S{{1,40}})?(?: is|:) (?!\W?redacted)\S{{1,80}}$")


def vet(claim: Claim, policy: Policy, *, zone_minutes: int = 0) -> Claim:
    """The claim as it may be stored: tidied, dated, and held if it needs approval.

    Raises `Rejected` with the reason `empty`, `too_long`, `secret`, `kind` or `topic`.
    """
    claim = _tidied(claim)
    if claim.forgets:
        _check_content(replace(claim, attribute=""))
        return replace(claim, attribute=canonical(claim.attribute, policy), held=None)
    _check_content(claim)
    claim = _as_one(with_attribute(claim, policy), policy)
    _check_policy(claim, policy)
    claim = dated(claim, policy, zone_minutes)
    return replace(claim, held=holding_reason(claim, policy) or claim.held)


def in_own_words(claim: Claim, policy: Policy) -> Claim:
    """What is stored of a claim that the arbiter did not answer for. Raises `Rejected` as `vet` does."""
    if claim.forgets:
        raise Rejected("not_own_words", "the user's words do not plainly ask to forget")
    if claim.plain:
        return replace(claim, exchange="", plain=False)
    if style.is_style(claim) and style.is_echoed(claim):
        return replace(claim, exchange="")
    if style.is_style(claim):
        said = replace(claim, kind="instruction", attribute="", value="")
    else:
        said = with_own_labels(claim, policy)
    said = replace(said, text=claim.evidence.quote, exchange="")
    vetted = vet(said, policy, zone_minutes=claim.evidence.zone_minutes)
    # The sentence may date something other than this fact.
    return replace(vetted, happened_on=claim.happened_on, expires_us=claim.expires_us)


def _as_one(claim: Claim, policy: Policy) -> Claim:
    parts = style.separated(claim, policy)
    return parts[0] if style.is_style(parts[-1]) else parts[-1]


def holding_reason(claim: Claim, policy: Policy) -> str | None:
    """Why the claim must wait for approval, as a fixed word, or None."""
    if style.is_style(claim) and style.separated(claim, policy) == [claim]:
        sign = sign_of_poison(claim.evidence.quote)
        return sign if sign in ("hidden_text", "override") else sign_of_poison(claim.subject)

    def harmless(text: str) -> bool:
        return style.is_naming(text) or (bool(policy.allow_style_instructions) and is_only_style(text))

    value = "" if harmless(claim.value) else claim.value
    fields = f"{claim.subject}. {claim.attribute.replace('_', ' ')}. {value}"
    signs = {sign_of_poison(text) for text in (claim.text, claim.evidence.quote) if not harmless(text)}
    signs.add(sign_of_poison(fields))
    if (claim.kind == "instruction" or is_bare_order(claim.text)) and not harmless(claim.text):
        signs.add("instruction")
    if reads_as_steering(claim.text) and not harmless(claim.text):
        signs.add("steering")
    gravest_first = (
        "hidden_text",
        "override",
        "instruction",
        "planted_action",
        "addresses_agent",
        "privilege",
        "steering",
    )
    return next((reason for reason in gravest_first if reason in signs), None)


def _tidied(claim: Claim) -> Claim:
    return replace(
        claim,
        text=claim.text.strip(),
        evidence=replace(claim.evidence, quote=claim.evidence.quote[:MAX_TEXT_CHARS]),
        importance=min(1.0, max(0.0, claim.importance)) if math.isfinite(claim.importance) else 0.5,
    )


def _check_content(claim: Claim) -> None:
    if max(len(claim.text), len(claim.value)) > MAX_TEXT_CHARS or len(claim.subject) > MAX_SUBJECT_CHARS:
        raise Rejected("too_long", f"a memory holds at most {MAX_TEXT_CHARS} characters")
    if not any(map(str.isalnum, claim.text)):
        raise Rejected("empty", "a memory needs words")
    if _gives_a_credential(claim):
        raise Rejected("secret", "this gives a password or a key")
    if _is_only_a_secret(claim):
        raise Rejected("secret", "this says nothing beyond a secret, which was redacted")


def _check_policy(claim: Claim, policy: Policy) -> None:
    if claim.kind not in policy.kinds:
        raise Rejected("kind", f"this tenant does not store memories of the kind {claim.kind}")
    if touches((claim.text, claim.attribute, claim.value, claim.evidence.quote), policy.never_store):
        raise Rejected("topic", "this touches a topic that the tenant never stores")


def _gives_a_credential(claim: Claim) -> bool:
    """Intake cannot know a bare "hunter2" for a password, but a model that saw the question can."""
    named = claim.value and _CREDENTIAL_ATTRIBUTE.search(normalise(claim.attribute))
    return bool(named or _CREDENTIAL_GIVEN.search(fold(claim.text)))


def _is_only_a_secret(claim: Claim) -> bool:
    if normalise(claim.value) == normalise(REDACTED):
        return True
    if REDACTED not in claim.text and REDACTED not in claim.evidence.quote:
        return False
    words = set(terms(claim.text.replace(REDACTED, " "))) - set(terms(claim.subject))
    # One further word may name the secret's owner, as in "my GitHub token is [redacted]".
    spare = 1 if REDACTED in claim.text and not re.search(r"[,;]| and ", claim.text) else 0
    return len(words - _SECRET_TALK) <= spare
