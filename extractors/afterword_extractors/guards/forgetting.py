"""Whether a turn plainly asks to forget. The arbiter decides about any other, since a forget cannot be undone."""

import re

from afterword_extractors.guards import tokens
from afterword_extractors.guards.quotes import Passage
from afterword_extractors.language.patterns import either, fold
from afterword_extractors.language.styles import has_negation

_FEW_WORDS = 2
_IN_ENGLISH = re.compile(
    r"(?:^|[,;] )(?:(?:please|pls|just|now|also|and|oh|ok|actually|(?:can|could) you|i want you to) )*"
    r"(?:forget|(?:delete|erase|remove)(?=.*\b(?:memor(?:y|ies)|you know)\b)) .*\b(?:i|im|me|my|that|this)\b"
)
_IMPERATIVE = re.compile(
    r"(?:^|[,;] )(?:bitte |por favor |пожалуйста )?"
    + either(
        r"vergiss vergessen_sie olv[ií]d[ae]\w* esque[cç][ae] oubliez? dimentica vergeet zapomnij забудь\w*"
    )
    + r"\b|(?:^|请|，)忘[掉记記]|(?:忘れて|잊어|भूल जा|\bunut)\S{0,4}$"
)


def asks_to_forget(sentences: list[str], rest: str) -> bool:
    """`rest` is what else the turn holds. A task or a letter around the words would make them someone else's."""
    others = [each for each in (*sentences, *Passage(rest).sentences()) if not _orders(each)]
    return any(map(_orders, sentences)) and all(map(_is_aside, others))


def _orders(sentence: str) -> bool:
    folded = fold(sentence)
    return bool(_IN_ENGLISH.search(folded) or (_IMPERATIVE.search(folded) and not has_negation(folded)))


def _is_aside(sentence: str) -> bool:
    words = tokens.of_speech(sentence)
    return len(words) <= _FEW_WORDS or words[0] == tokens.SELF
