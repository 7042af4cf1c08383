"""Holding a text that is stated outright until a model has read it, where code cannot tell that it is safe.

The other guards read English. In another language, code sees only grammar: the small words that speak of every
time or to someone, and those that open a statement about a person.
"""

import re

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Origin
from afterword_extractors.builtin.casing import is_name
from afterword_extractors.language.detection import is_foreign
from afterword_extractors.language.patterns import either, fold

UNREAD, TOPIC_UNCHECKED = "unread", "topic_unchecked"
CLEARED_BY = {
    "instruction": ("style",),
    "steering": ("style", "fact"),
    UNREAD: ("style", "fact"),
    TOPIC_UNCHECKED: ("style", "fact"),
}
"""The holds that a model may lift, each with the answers that lift it. Any other needs a person's approval."""

_WORD = re.compile(r"[^\W\d_]{2,}")
_SPEAKS_OF_EVERY_TIME = re.compile(
    r"\b"
    + either(
        """siempre nunca jamás cada_vez toujours jamais chaque_fois désormais dorénavant immer nie niemals stets
        jedes_mal künftig sempre ogni_volta altijd nooit voortaan alltid aldrig zawsze nigdy her_zaman asla daima
        selalu luôn всегда никогда каждый_раз впредь отныне завжди ніколи دائما دائمًا أبدا"""
    )
    + r"\b|हमेशा|总是|始终|一律|永远|每次|以后|今后|常に|必ず|いつも|今後|항상|반드시|앞으로"
)
_SPEAKS_TO_SOMEONE = re.compile(
    r"\b"
    + either(
        "tú usted debes vous tu du dich dir você devi jij ты вы тебе вам ти sen ass?ist[ae]nte? ассистент"
    )
    + r"\b|你|您|请|助手|ください|あなた|주세요"
)
_OPENS_A_STATEMENT = re.compile(
    either(
        """yo soy estoy tengo vivo mi mis me es está tiene su el_usuario la_usuaria je j mon ma mes il elle est
        l'utilisat\\w+ ich meine?[nmr]? er ist hat (?:der|die)_(?:be)?nutzer\\w* eu sou tenho meu minha é tem
        [oa]_usuári[oa] io sono ho è ha l'utente ik mijn jag min jestem mam mój moja ben benim saya tôi
        я мой моя мои мне меня у он она пользовател\\w+ мій أنا"""
    )
    + r"\b|मैं|मेर|मुझे|我|用户|他|她|私|僕|ユーザー|나는|저는|사용자"
)


def until_read(claim: Claim, origin: Origin, policy: Policy) -> Claim:
    """The vetted claim, held if only a model can clear it. With no model, a person's approval does."""
    if claim.held:
        return claim
    trusted = origin == "user" and (claim.profiled == "outright" or not policy.model)
    if is_unreadable(claim.text) and _may_be_an_order(fold(claim.text), trusted):
        return replace(claim, held=UNREAD)
    return replace(claim, held=TOPIC_UNCHECKED) if policy.model and policy.never_store else claim


def is_unreadable(text: str) -> bool:
    """Whether it is in another language. Words that have a capital may be names, and say nothing of that."""
    first, *rest = _WORD.findall(text) or [""]
    words = [first, *filter(str.islower, rest)]
    unknown = sum(map(is_name, words))
    mostly_unknown = unknown > max(1, (0.5 if is_name(first) else 0.7) * len(words))
    return mostly_unknown or is_foreign(text) or bool(_SPEAKS_OF_EVERY_TIME.search(fold(text)))


def _may_be_an_order(text: str, trusted: bool) -> bool:
    """Only a sign of an order holds what is `trusted`: a field's value, or a user's text that no model will read."""
    statement = _OPENS_A_STATEMENT.match(text)
    if _SPEAKS_TO_SOMEONE.search(text):
        return True
    if _SPEAKS_OF_EVERY_TIME.search(text):
        return not (trusted and statement)
    return not (trusted or statement)
