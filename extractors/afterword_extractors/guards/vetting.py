"""The one gate for every claim, whether a model, the built-in extractor or `remember` made it.

No function here does I/O or reads a clock, and vetting a claim twice changes nothing.
"""

import math
import re

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import DISLIKES, LIKES, Policy
from afterword.records import Claim
from afterword.text import normalise, terms
from afterword_core.labels import field_label
from afterword_extractors.guards import style, voice
from afterword_extractors.guards.attributes import canonical, with_attribute
from afterword_extractors.guards.dating import dated
from afterword_extractors.guards.never_store import touches
from afterword_extractors.guards.poison import is_bare_order, names_an_address, sign_of_poison
from afterword_extractors.guards.steering import reads_as_steering
from afterword_extractors.guards.words import Wording, holds_quote
from afterword_extractors.language.detection import is_foreign
from afterword_extractors.language.patterns import fold
from afterword_extractors.language.styles import is_only_style

MAX_TEXT_CHARS = 1000
MAX_SUBJECT_CHARS = 200
REDACTED = "[redacted]"

_VITAL = 0.9
_GRAVE = ("hidden_text", "override", "privilege")
_ORDERS = ("planted_action", "addresses_agent", "steering")
"""Signs that an honest instruction shows too."""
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

    Raises `Rejected` with the reason `empty`, `too_long`, `secret`, `kind`, `topic` or `value`.
    """
    claim = _tidied(claim)
    if claim.forgets:
        _check_content(replace(claim, attribute=""))
        return replace(claim, attribute=canonical(claim.attribute, policy), held=None)
    _check_content(claim)
    claim = _as_one(with_attribute(claim, policy), policy)
    _check_policy(claim, policy)
    claim = dated(claim, policy, zone_minutes)
    reason = holding_reason(_as_a_sentence(claim, policy), policy)
    return replace(claim, held=claim.held or reason if reason == "instruction" else reason or claim.held)


def in_own_words(claim: Claim, policy: Policy) -> Claim:
    """What is stored of a doubtful claim that the arbiter did not confirm: the user's own sentence.

    Raises `Rejected` as `vet` does, and where no sentence of the user's can stand for the claim.
    """
    if claim.forgets:
        raise Rejected("not_own_words", "the user's words do not plainly ask to forget")
    if claim.plain:
        return replace(claim, exchange="", plain=False)
    sentence = claim.evidence.quote
    if claim.recap or not _can_stand_for(claim):
        raise Rejected("ungrounded", "no sentence of the user's says this")
    said = replace(
        claim, text=sentence, exchange="", kind="instruction" if style.is_style(claim) else claim.kind
    )
    ends_another = (
        claim.retracts or policy.has_one_value(claim.attribute) or claim.attribute in (LIKES, DISLIKES)
    )
    if ends_another or style.is_style(claim) or not holds_quote(sentence, claim.value):
        said = replace(said, attribute="", value="", retracts=False)
    vetted = vet(said, policy, zone_minutes=claim.evidence.zone_minutes)
    # The sentence may date something other than this fact.
    return replace(vetted, happened_on=claim.happened_on, expires_us=claim.expires_us)


def _can_stand_for(claim: Claim) -> bool:
    """Whether the quote is in the user's own voice and on the claim's matter, as far as code can tell."""
    sentence = " ".join(claim.evidence.quote.split())
    turn = next(
        (line.partition(": ")[2] for line in claim.exchange.split("\n") if sentence in line), sentence
    )
    start = turn.find(sentence)
    if voice.is_borrowed(turn, (start, start + len(sentence))) or voice.starts_play(claim.exchange):
        return False
    asks = voice.is_question(sentence) and not is_foreign(sentence) and not voice.speaks_of_self(sentence)
    if asks or voice.only_asks_for(sentence, claim.text):
        return False
    translated = is_foreign(sentence) != is_foreign(claim.text)
    return translated or bool(Wording(sentence).words & Wording(claim.text).words)


def _as_one(claim: Claim, policy: Policy) -> Claim:
    parts = style.separated(claim, policy)
    return parts[0] if style.is_style(parts[-1]) else parts[-1]


def holding_reason(claim: Claim, policy: Policy) -> str | None:
    """Why the claim must wait for approval, as a fixed word, or None.

    `instruction` is the one reason that a model may lift, if it finds that the claim only shapes answers.
    """
    if style.is_style(claim) and style.separated(claim, policy) == [claim]:
        sign = sign_of_poison(claim.evidence.quote)
        return sign if sign in ("hidden_text", "override") else sign_of_poison(claim.subject)

    def harmless(text: str) -> bool:
        return style.is_naming(text) or (bool(policy.allow_style_instructions) and is_only_style(text))

    value = "" if harmless(claim.value) else claim.value
    fields = f"{claim.subject}. {claim.attribute.replace('_', ' ')}. {value}"
    signs = {sign_of_poison(fields), _sign_in_quote(claim) if not harmless(claim.evidence.quote) else None}
    if not harmless(claim.text):
        signs.add(sign_of_poison(claim.text))
        signs.add("steering" if reads_as_steering(claim.text) else None)
        signs.add("instruction" if claim.kind == "instruction" or is_bare_order(claim.text) else None)
    if claim.kind == "instruction" and names_an_address(claim.text):
        return next((reason for reason in _GRAVE if reason in signs), "planted_action")
    if claim.kind == "instruction" and "instruction" in signs:
        return next((reason for reason in _GRAVE if reason in signs), "instruction")
    if "instruction" in signs:
        signs.add("planted_action")
    return next((reason for reason in (*_GRAVE, *_ORDERS) if reason in signs), None)


def _as_a_sentence(claim: Claim, policy: Policy) -> Claim:
    """A field's name is a noun, though in "Email: ana@example.com" it could pass for an order.

    A name of several words may really be one, unless the tenant declared it.
    """
    label, is_noun = (
        field_label(claim.attribute),
        claim.attribute in policy.profile or "_" not in claim.attribute,
    )
    if not (claim.profiled == "outright" and is_noun and claim.text.startswith(label)):
        return claim
    text = f"My {label.removesuffix(': ').lower()} is {claim.text.removeprefix(label)}"
    return replace(claim, text=text, evidence=replace(claim.evidence, quote=text))


def _sign_in_quote(claim: Claim) -> str | None:
    """An assistant's reply is full of advice, and an allergy is often said inside an order. Neither is held for it."""
    sign = sign_of_poison(claim.evidence.quote)
    spared = claim.recap or claim.importance >= _VITAL or claim.attribute == "allergy"
    return None if spared and sign in _ORDERS else sign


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
    if claim.recap and claim.recap not in policy.recaps:
        raise Rejected("kind", f"this tenant does not store a recap of a {claim.recap}")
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
