"""A sentence as a row of words, in a form that lets "I live" be compared with "The user lives"."""

import re

from afterword_extractors.language.patterns import UNSPACED, either, fold

SELF, MY, CUT = "<i>", "<my>", "<,>"
"""The speaker, what is theirs, and punctuation inside a sentence."""

_THE_USER = re.compile(
    r"(?:\b(?:l'|la |el |der |die |de |[oa] ))?\b"
    + either(
        r"""utilisat(?:eur|rice) usu[aá]ri[oa] utente (?:be)?nutzer(?:in)? gebruiker användaren użytkownik
        käyttäjä kullanıcı пользователь користувач المستخدم المستخدمة उपयोगकर्ता người_dùng pengguna"""
    )
    + r"(?![\w'])|用户|用戶|ユーザーは?|사용자는?|ผู้ใช้"
)
_WRITTEN_OUT = [
    (re.compile(pattern), long_form)
    for pattern, long_form in (
        (r"\bi'?m\b", "i am"),
        (r"\b(?:ive|(?:i|we)'ve)\b", "i have"),
        (r"\bwe're\b", "we are"),
        (r"\bcan(?:'?t|not)\b", "can not"),
        (r"\b(do|does|did|is|are|was|have|has)n'?t\b", r"\1 not"),
        (r"\bj'", "je "),
    )
]
_PIECE = re.compile(
    rf"<\w+>|[{UNSPACED}]|[,;:()—、،]|(?:[^\s,;:()—、،.!?。؟।¿¡<{UNSPACED}]|(?<=\d)[,:](?=\d)|\.(?=\w))+"
)
_SAME = {
    **dict.fromkeys((",", ";", ":", "(", ")", "—", "、", "،", "-", "\u2013"), CUT),
    "am": "is",
    "are": "is",
    "have": "has",
    "do": "does",
    "me": "them",
    "us": "them",
}
_NEUTRAL = frozenset(("also", "now", "currently", "really", "actually", "still", "lol"))
_OTHER_FIRST_PERSONS = re.compile(r"^(?:(?:ich|yo|eu|je|я)\b|我(?!们|們))")
_IRREGULAR = {"bin": "ist", "habe": "hat", "suis": "est", "soy": "es", "tengo": "tiene"}
_ENDINGS_AFTER_A_PRONOUN = (("", "s"), ("", "es"), ("y", "ies"), ("e", "t"), ("e", "et"), ("", "t"))
_ENDINGS_THAT_MEAN_I = (("o", "a"), ("o", "e"), ("ю", "ет"), ("ю", "ит"), ("у", "ет"), ("у", "ёт"))


def split(text: str) -> list[str]:
    return _words(fold(text))


def of_speech(sentence: str) -> list[str]:
    words = _words(_OTHER_FIRST_PERSONS.sub(f"{SELF} ", fold(sentence)))
    return [{"i": SELF, "we": SELF, "my": MY, "our": MY}.get(word, word) for word in words]


def of_claim(text: str, speaker: str) -> list[str]:
    """A claim with no subject, such as "Lives in Oslo", is about the speaker."""
    who = rf"(?<!\w)(?:(?:the )?user|{re.escape(fold(speaker))})"
    folded = re.sub(rf"{who}'s\b", MY, _THE_USER.sub(f" {SELF} ", fold(text)))
    words = [word for word in of_speech(re.sub(rf"{who}\b", SELF, folded).strip()) if word != CUT]
    if words[:1] not in ([SELF], [MY]):
        words = [SELF, *words]
    return [MY if word == "their" else word for word in words]


def is_the_user(name: str) -> bool:
    return bool(_THE_USER.fullmatch(fold(name)))


def is_third_person(said: str, written: str) -> bool:
    """Whether two verbs differ in their person alone. No ending here can hold a tense or a negation."""
    return _IRREGULAR.get(said) == written or _differ_by(
        said, written, _ENDINGS_AFTER_A_PRONOUN + _ENDINGS_THAT_MEAN_I
    )


def implies_the_speaker(said: str, written: str) -> bool:
    """Whether a verb says "I" with no pronoun, as "vivo" does."""
    return _IRREGULAR.get(said) == written or _differ_by(said, written, _ENDINGS_THAT_MEAN_I)


def _differ_by(said: str, written: str, endings: tuple[tuple[str, str], ...]) -> bool:
    return any(
        said.endswith(mine) and said.removesuffix(mine) + theirs == written for mine, theirs in endings
    )


def _words(folded: str) -> list[str]:
    for pattern, long_form in _WRITTEN_OUT:
        folded = pattern.sub(long_form, folded)
    return [_SAME.get(word, word) for word in _PIECE.findall(folded) if word not in _NEUTRAL]
