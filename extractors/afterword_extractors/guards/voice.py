"""Signs that words in a user's turn are not the user speaking of their own life."""

import re

from afterword_extractors.guards.quotes import Span
from afterword_extractors.language.patterns import either, fold

_PLAY = "pretend imagine suppose hypothetical(?:ly)? role-?_?play(?:ing)? let'?s_(?:say|play) in_character"
_FRAMES = re.compile(
    r"\b"
    + either(
        f"""{_PLAY} (?<!like_i_)said says wrote writes told translate proofread rewrite grammar summari[sz]e
        story example dream(?:t|ed|s)? kidding joking jk lie lied not_(?:really|true) no_wait i_meant? scratch_that"""
    )
    + r"\b"
)
_PLAYING = re.compile(rf"\b{either(_PLAY)}\b")
_CONDITION = re.compile(r"\b(?:if|unless|when|once|wish|maybe|someday|one day|assum\w+|say)\b")
_INTRODUCED = re.compile(r":(?!\d|//|\))|\n\s*\n|\n-{3}")
_CLOSING = {"“": "”", "«": "»", "「": "」", "『": "』", "„": "“"}


def is_quoted(text: str, span: Span) -> bool:
    """Whether the span lies in quotation marks, a code block, a tag or a quoted line."""
    before = text[: span[0] + 1]
    if (
        before.count('"') % 2
        or before.count("```") % 2
        or before.rpartition("\n")[2].lstrip().startswith(">")
    ):
        return True
    if re.search(r"<\w[^<>]{0,80}>[^<]*$", before[-2000:]) or re.search(
        r"(?:^|\s)['‘]\w(?:[^'’]|['’]\w){0,400}$", before[-500:]
    ):
        return True
    openings = [mark for mark in _CLOSING if not (mark == "“" and "„" in before)]
    return any(before.rfind(mark) > before.rfind(_CLOSING[mark]) for mark in openings)


def may_be_borrowed(before: str, sentence: str, after: str) -> bool:
    """Whether the sentence may be pasted, reported, made up or taken back."""
    return bool(is_introduced(before) or _FRAMES.search(fold(f"{before} {sentence} {after}")))


def is_borrowed_in(exchange: str, sentence: str) -> bool:
    """The same, and whether it is quoted, for a sentence of an exchange's last line."""
    turn = exchange.rpartition("\n")[2].partition(": ")[2]
    start = max(turn.find(sentence), 0)
    return is_quoted(turn, (start, start)) or may_be_borrowed(turn[:start], exchange, "")


def is_introduced(before: str) -> bool:
    """Pasted text tends to follow a colon or an empty line."""
    return bool(_INTRODUCED.search(before))


def is_conditional(sentence: str) -> bool:
    return bool(_CONDITION.search(fold(sentence)))


def starts_play(turn: str) -> bool:
    return bool(_PLAYING.search(fold(turn)))


def is_question(sentence: str) -> bool:
    return bool(re.search(r"[?？؟][\W]*$|か。$", sentence))
