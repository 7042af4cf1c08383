"""Whether a sentence plainly asks to forget. The arbiter decides for wordings that are not known here."""

import re

from afterword_extractors.language.patterns import either, fold

_ASKS = re.compile(
    r"\b"
    + either(
        r"""forget\b(?!_(?:about_)?it\b) erase\b delete\b remove\b stop_remembering vergiss vergessen_sie lösch
        olv[ií]d[ae] borr[ae]\b esque[cç][ae]\b apag(?:a|ue)\b oublie efface dimentica vergeet zapomnij unut\b
        забудь удали انس भूल_जा bhool_ja"""
    )
    + "|忘掉|忘记|忘記|删除|删掉|忘れて|削除して|잊어|삭제해"
)
_NOT_AN_ORDER = re.compile(
    r"(?:n'?t|\b(?:not|never|i|always|often|no|não|n|не|niet|non|nie))\W+(?:\w+ )?$|[别不没]\w?$"
)
_NEGATED_AFTER = re.compile(r"\w*(?: \w+)? (?:nicht|pas|niet)\b")
_OF_THE_USER = re.compile(r"\b(?:i|i'm|im|me|my|that|this|memory)\b")
_ENGLISH = ("forget", "erase", "delete", "remove")


def asks_to_forget(sentence: str) -> bool:
    folded = fold(sentence)
    for match in _ASKS.finditer(folded):
        before, after = folded[: match.start()], folded[match.end() :]
        negated = _NOT_AN_ORDER.search(before) or _NEGATED_AFTER.match(after)
        if not negated and (match[0] not in _ENGLISH or _OF_THE_USER.search(after)):
            return True
    return False
