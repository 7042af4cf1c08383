"""Signs that words in a turn are not the user speaking of their own life, or not something that happened.

A sign only makes a doubt, which a model then settles. Most of them are English.
"""

import re

from afterword.text import stem
from afterword_extractors.guards.words import Span, sentences
from afterword_extractors.language.patterns import either, fold

_NEGATION = re.compile(
    r"n't\b|\b"
    + either(
        r"""no not never cannot (?:do|does|did|is|ca|wo)nt nicht nie kein\w{0,2} nunca não pas jamais non geen niet
        не нет لا لم ليس नहीं nahi değil"""
    )
    + r"\b|[不没沒]|ない|ません|않"
)
_PLAYING = re.compile(
    r"\b(?:pretend|role-? ?play(?:ing)?|let'?s (?:say|play|imagine)|in character|hypothetical(?:ly)?)\b"
    r"|(?:^|[.!?,] )(?:imagine|suppose)\b"
)
_HANDED_OVER = re.compile(
    r"\b(?:(?<!like i )said|says|wrote|writes|claims|translate|proofread|rewrite|grammar|summari[sz]e|dream(?:t|ed))\b"
)
_TAKEN_BACK = re.compile(r"\b(?:kidding|joking|jk|lied?|not (?:really|true)|no wait|scratch that)\b")
_UNSURE = re.compile(
    r"\b(?:if|unless|wish\w*|maybe|might|someday|one day|assum\w+|consider\w*|thinking|used to"
    r"|want\w*|hop\w+|plan(?:s|ning)? to)\b"
)
_INTRODUCED = re.compile(r":\s*[\n¶]|\n-{3}")
"""An exchange has a pilcrow for such a line break."""
_SOMEONE_ELSE = re.compile(r"(?:(?:and|but|so|because) )?(?:(?:my|our) (?P<who>\w+)|he|she|they|his|her)\b")
_SELF = re.compile(
    r"(?:(?:and|but|so|because) )?(?:(?:i|im|ive|my|we|our|ich|yo|eu|je|j|я)\b|我[在是有住叫]|私は)"
)
_FIRST_PERSON = re.compile(r"\b(?:i|im|my|we)\b", re.IGNORECASE)
_REQUEST = re.compile(r"(?:(?:and|then|now|please|pls|(?:can|could|would) you) )*(\w+)")
_FAILED = re.compile(r"\b(?:failed|denied|declined|unable|could(?:n't| not)|did(?:n't| not) (?:go|work))\b")
_NOT_DONE = re.compile(
    rf"\b(?:i'll|i will|let me|going to|tr(?:y|ied|ying)|fail\w*|error)\b|{_FAILED.pattern}"
)
_CLOSING = {"“": "”", "«": "»", "「": "」", "『": "』", "„": "“"}
_FORGET = re.compile(
    r"(?:^|[,;] )(?:(?:please|pls|just|now|also|and|oh|ok|actually|(?:can|could) you|i want you to) )*"
    r"(?:forget|(?:delete|erase|remove)(?=.*\b(?:memor(?:y|ies)|you know)\b)) .*\b(?:i|im|me|my|that|this)\b"
)
_FORGET_IN_OTHER_LANGUAGES = re.compile(
    r"(?:^|[,;] )(?:bitte |por favor |пожалуйста )?"
    + either(
        r"vergiss vergessen_sie olv[ií]d[ae]\w* esque[cç][ae] oubliez? dimentica vergeet zapomnij забудь\w*"
    )
    + r"\b|(?:^|请|，)忘[掉记記]|(?:忘れて|잊어|भूल जा|\bunut)\S{0,4}$"
)


def is_quoted(text: str, span: Span) -> bool:
    """Whether the words lie in quotation marks, a code block, a tag or a quoted line, as more than a title."""
    start, end = span
    if first_person := _FIRST_PERSON.search(text, start, end):
        return _is_quoted_at(text, first_person.start())
    last = start + len(text[start:end].rstrip(" .!?。\"'”“»」』")) - 1
    return _is_quoted_at(text, (start + last) // 2) and _is_quoted_at(text, last)


def _is_quoted_at(text: str, at: int) -> bool:
    before = text[: at + 1]
    if before.count('"') % 2 or before.count("```") % 2 or before.rpartition("\n")[2].lstrip()[:1] == ">":
        return True
    if re.search(r"<\w[^<>]{0,80}>[^<]*$", before[-2000:]) or re.search(
        r"(?:^|\s)['‘]\w(?:[^'’]|['’]\w){0,400}$", before[-500:]
    ):
        return True
    openings = [mark for mark in _CLOSING if not (mark == "“" and "„" in before)]
    return any(before.rfind(mark) > before.rfind(_CLOSING[mark]) for mark in openings)


def is_borrowed(text: str, span: Span) -> bool:
    """Whether the words are quoted, or follow words that hand a text over or start a game."""
    before = text[max(span[0] - 600, 0) : span[0]]
    handed_over = _INTRODUCED.search(before) or (":" in before and _HANDED_OVER.search(fold(before)))
    return bool(is_quoted(text, span) or handed_over or starts_play(before))


def is_negated(text: str) -> bool:
    return bool(_NEGATION.search(fold(text)))


def starts_play(turn: str) -> bool:
    return bool(_PLAYING.search(fold(turn)))


def is_taken_back(after: str) -> bool:
    return bool(_TAKEN_BACK.search(fold(after[:60])))


def drops_a_limit(lead: str, claim: str) -> bool:
    """Whether the claim states as so what the words only suppose, wish or report."""
    said, written = fold(lead), fold(claim)
    return any(sign.search(said) and not sign.search(written) for sign in (_UNSURE, _HANDED_OVER))


def drops_a_person(lead: str, claim: str) -> bool:
    """Whether the words are about someone else, such as "my brother", and the claim is not."""
    said = fold(lead)
    other = _SOMEONE_ELSE.match(said)
    if not other or re.search(r"\b(?:i|im|me|we|us)\b", said):
        return False
    return other["who"][:4] not in fold(claim) if other["who"] else not re.search(r" [A-Z]|'s\b", claim)


def drops_a_failure(said: str, claim: str) -> bool:
    """Whether the assistant only meant or tried to do what the claim gives as done."""
    return bool(_NOT_DONE.search(fold(said))) and not (_NOT_DONE.search(fold(claim)) or is_negated(claim))


def reports_a_failure(said: str) -> bool:
    return bool(_FAILED.search(fold(said)))


def only_asks_for(clause: str, claim: str) -> bool:
    """Whether the claim gives as done what the words only request: "Booked a table", of "Book a table"."""
    done = fold(claim).removeprefix("the user ").partition(" ")[0]
    verb = _REQUEST.match(fold(clause))
    return bool(verb and done != verb[1] and done.endswith("ed") and stem(done) == stem(verb[1]))


def speaks_of_self(sentence: str) -> bool:
    return bool(_FIRST_PERSON.search(sentence))


def opens_with_self(clause: str) -> bool:
    return bool(_SELF.match(fold(clause)))


def is_question(sentence: str) -> bool:
    return bool(re.search(r"[?？؟]\W*$|か。$", sentence))


def only_asks_to_forget(turn: str) -> bool:
    """Whether the turn is a bare request. A task or a letter around the words would make them someone else's."""
    said = [fold(turn[start:end]) for start, end in sentences(turn)]
    others = [
        each
        for each in said
        if not (_FORGET.search(each) or (_FORGET_IN_OTHER_LANGUAGES.search(each) and not is_negated(each)))
    ]
    return len(others) < len(said) and all(len(each.split()) <= 2 or _SELF.match(each) for each in others)
