"""Cuts a sentence into clauses, and puts a clause in the one form that the rules are written for."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from afterword.records import Kind
from afterword.text import terms
from afterword_extractors.builtin.sentences import hide_quotations


class Reading(NamedTuple):
    """What a rule made of a clause."""

    attribute: str
    value: str
    kind: Kind = "fact"
    retracts: bool = False
    adds: bool = False


class Clause(NamedTuple):
    start: int
    end: int
    elided: bool
    """It shares the subject of the clause before it: "I live in Oslo and *work at Talo*"."""


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.I)


class Rule:
    """A pattern whose first group holds an attribute's value. `value_of` extracts it, or returns ""."""

    def __init__(self, attribute: str, source: str, value_of: Callable[[str], str]) -> None:
        self.attribute = attribute
        self.pattern = pattern(source)
        self.value_of = value_of


def first_reading(rules: Sequence[Rule], form: str) -> Reading | None:
    for rule in rules:
        if (found := rule.pattern.match(form)) and (value := rule.value_of(found[1])):
            return Reading(rule.attribute, value)
    return None


POLITELY = (
    r"(?:(?:please|pls|plz|kindly|just|now|(?:can|could|would|will) (?:you|u)|help me(?: to)?"
    r"|I(?: want| need| would like|['’]d like) you to|you can),? ){0,3}"
)
"""What may stand before the verb of a request."""
LONG_AGO = pattern(
    r"\b(?:when (?:I|we) (?:was|were)"
    r"|as an? (?:kid|child|teen\w*|student|boy|girl)|growing up|back (?:in|then)"
    r"|in (?:high school|school|college|my (?:youth|childhood|twenties)))\b"
)
_WHEN = r"(?:now|lately|recently|these days|nowadays|currently|honestly|actually|then|since then),? "
_CLAUSE_BORDER = pattern(
    rf"(?:;|,? (?:but|and|so|though|although)\b,?|,| ?[–—]| -) ?(?=(?:{_WHEN}){{0,2}}(?:I|my|we|call me)\b)"
    r"|(?P<elided>,? (?:and|but) |, )"
    r"(?=(?:now )?(?:live in|work (?:at|for|as)|moved to|love|hate|am|joined) )"
    r"|;|,? but "
)
_REWRITES = [
    (pattern(source), replacement)
    for source, replacement in [
        (r"[’‘]", "'"),
        (r"\s+", " "),
        (
            rf"^(?:{_WHEN}|(?:last|this) \w+,? |yesterday,? |today,? |as of \w+,? |(?:in|since) \d{{4}},? )+",
            "",
        ),
        (r"^(?:the )?user's\b", "my"),
        (r"^(?:the )?user\b", "I"),
        (r"\b(?:can'?t|cannot)\b", "can not"),
        (r"\b(?:don'?t|doesn'?t|does not)\b", "do not"),
        (r"\b(have|has|is|did)n'?t\b", r"\1 not"),
        (r"\bI'?m\b", "I am"),
        (r"\b(I|we)'?ve\b", r"\1 have"),
        (r"\bwe're\b", "we are"),
        (r"\bname's\b", "name is"),
        (r"\bany more\b", "anymore"),
        (r"^(?:I )?is\b", "I am"),
        (r"^(?:I )?has\b", "I have"),
    ]
]
_ADVERBS = re.compile(
    r"\b(?:really|actually|just|absolutely|totally|definitely|honestly|still|currently|recently|finally|quite"
    r"|super|very|always|truly|particularly|especially|completely|officially|genuinely|simply|also|kind of"
    r"|severely|strongly|personally|(?:much |way )?more(?= into| drawn| interested)|much(?= prefer)"
    r"|(?:so|that)(?= into)|(?:(?<=\bI )|(?<=\bam )|(?<=\bhave ))now) "
)
HAS_SUBJECT = pattern(r"(?:I|we|my|our)\b")
_PHRASE_END = pattern(
    r"[,;:!?()–—]|\.(?!\w)(?<!\b[A-Z]\.)(?<!\bSt\.)| - "
    r"| (?:because|but|so|since|though|although|which|who"
    r"|when|while|now|lately|recently|anymore|again|too|either"
    r"|instead|these days|nowadays|a (?:lot|bit)(?! of)|lol|very much|much|way more"
    r"|more than|rather than|at all|as well"
    r"|right now|at the moment|for (?:good|now|years|a while)"
    r"|(?:last|this|next) (?:week|month|year)|yesterday"
    r"|today|(?:\w+|a few|a couple of) (?:day|week|month|year)s? ago"
    r"|in (?:19|20)\d\d(?!s)|and (?:I|it|my|they))\b"
)
_POINTS_ELSEWHERE = pattern(r"(?:it|them|him|her|his|their|its|that|this|those|these|one|there|both)\b")
_NO_OBJECT = pattern(r"(?:you|your|how|what|when|where|the way|not)\b")
_ARTICLE = pattern(r"^(?:a lot of|a bit of|an?|the|my|our|to) ")
_MAX_VALUE_CHARS = 100


def clauses(text: str) -> list[Clause]:
    found, start, elided = [], 0, False
    for border in _CLAUSE_BORDER.finditer(hide_quotations(text)):
        found.append(Clause(start, border.start(), elided))
        start, elided = border.end(), bool(border["elided"])
    return [*found, Clause(start, len(text), elided)]


def plain(clause: str) -> str:
    """First person, contractions spelled out, no emphasis: "The user's just moved" reads like "I moved"."""
    clause = clause.strip()
    for rule, replacement in _REWRITES:
        clause = rule.sub(replacement, clause)
    return _ADVERBS.sub("", clause[:1].lower() + clause[1:] if clause[:5] == "Just " else clause)


def with_subject(form: str) -> str:
    return form if HAS_SUBJECT.match(form) else f"I {form}"


def points_elsewhere(phrase: str) -> bool:
    """Whether the phrase opens with a pronoun, and so names nothing by itself."""
    return _POINTS_ELSEWHERE.match(phrase) is not None


def head_phrase(rest: str) -> str:
    """The thing named at the start of `rest`, or nothing if it names none."""
    phrase = _PHRASE_END.split(rest, maxsplit=1)[0].strip()
    if points_elsewhere(phrase) or _NO_OBJECT.match(phrase) or len(phrase) > _MAX_VALUE_CHARS:
        return ""
    phrase = re.sub(r"[\"“”*]", "", _ARTICLE.sub("", phrase)).strip()
    return phrase if terms(phrase) else ""
