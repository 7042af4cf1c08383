"""Reads a statement into claims, by rules alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from afterword.policy import ONE_VALUE_ATTRIBUTES
from afterword.records import USER, Claim, Evidence, Kind
from afterword.text import terms
from afterword.times import to_datetime
from afterword_extractors.builtin import safety
from afterword_extractors.builtin.casing import lacks_capitals, with_capitals
from afterword_extractors.builtin.endings import read_ending, read_new_employer
from afterword_extractors.builtin.instructions import is_instruction, reason_for
from afterword_extractors.builtin.phrasing import HAS_SUBJECT, Clause, Reading, clauses, pattern, plain
from afterword_extractors.builtin.plans import apart
from afterword_extractors.builtin.profile import place, read_profile, read_relation
from afterword_extractors.builtin.sentences import MAX_CHARS, hide_quotations
from afterword_extractors.builtin.tastes import (
    essence,
    read_passed_taste,
    read_taste,
    sounds_like_taste,
    spellings,
)
from afterword_extractors.language.tense import COMMON_PAST_VERBS

CORE_ATTRIBUTES = frozenset({*ONE_VALUE_ATTRIBUTES, "allergy", "dietary_restriction"})
"""What is worth remembering whatever the classifier makes of the sentence."""

_DATED = pattern(
    r"\b(?:yesterday|today|tonight|ago|this (?:morning|afternoon|week|weekend|month)|recently|just"
    r"|last (?:night|week|weekend|month|year|spring|summer|autumn|fall|winter)|(?:last|on) \w{3,6}day\b"
    r"|in (?:19|20)\d\d)\b"
)
_PAST = pattern(
    r"(?:^|\b(?:I|we) )(?:just |recently |finally |also |actually )*"
    rf"(?:\w{{2,}}[^e\W]ed|{COMMON_PAST_VERBS})\b"
)
_WHEN_OR_HOW_MUCH = pattern(r"\d|\b(?:ago|yesterday|last \w+)\b")
_HAS_HAPPENED = pattern(r"now |moved |joined ")
_HAS_OR_IS = pattern(
    r"I(?: have| own| am|['’]m) (?:an? )?(?!(?:fine|good|well|back|here|sure|sorry|\w+ed)\b)\w+"
)
_LEANS_ON_CONTEXT = pattern(r"\b(?:it|them|him|her|his|their|that|anymore|tastes?|preferences?|my mind)\b")
_REPORTED = pattern(r"\b(?:said|says|thinks?|thought|claims?|told|asked|if|wish|would|pretend\w*)\b")
_NOW_AT = pattern(r"(?:I (?:am )?)?(?:start(?:ed)? )?(in|at|with|joined) (.+)")
_THE_USER = pattern(r"(?:the )?user ")
_STILL_SO = pattern(
    r"(?:(?:now|currently|is|has|was|lives|works|likes|loves|prefers|started|took|became) |\w+ [\w ]{1,60} instead\b)"
)
_GOES_ON = pattern(rf"(?:,? and |, )(?={_STILL_SO.pattern})")
MINOR_ENDING = 0.4
"""An importance at which a retraction only ends a memory, and does not become one."""
_ENDINGS_THAT_MATTER = ("habit", "diet", "dietary_restriction")
_IMPORTANCE: dict[Kind, float] = {"fact": 0.6, "preference": 0.5, "episode": 0.4, "instruction": 0.7}


@dataclass
class _Part:
    """A run of clauses that gives at most one assertion and one retraction."""

    start: int
    end: int
    prefix: str = ""
    readings: list[Reading] = field(default_factory=list)


def read_statement(text: str, evidence: Evidence, subject: str = USER) -> list[Claim]:
    """At least one claim. Nothing is judged or vetted here."""
    text = text.strip()
    today = to_datetime(evidence.said_us, evidence.zone_minutes).date()
    pieces = apart(text, today) if len(text) <= MAX_CHARS and not is_instruction(text) else []
    # Each piece quotes only itself, since a date in a claim's quote can make the claim expire.
    said = [
        (each.words, replace(evidence, quote=each.quote)) for each in pieces if each.quote in evidence.quote
    ]
    if (reason := is_instruction(text) and reason_for(text)) and reason[0] in evidence.quote:
        said = [(text, evidence), (reason[1], replace(evidence, quote=reason[0]))]
    return [
        _claim(words, reading._replace(value=value), cited, subject)
        for statement, cited in said or [(text, evidence)]
        for words, reading in _read(statement, subject)
        for value in _values(reading)
    ]


def _claim(words: str, reading: Reading, evidence: Evidence, subject: str) -> Claim:
    importance = 0.9 if reading.attribute in CORE_ATTRIBUTES else _IMPORTANCE[reading.kind]
    if reading.retracts and not _matters(words, reading):
        importance = MINOR_ENDING
    elif safety.matters_for_safety(words[:MAX_CHARS], reading):
        importance = safety.IMPORTANCE
    attribute, value, kind, retracts, adds = reading
    return Claim(words, evidence, kind, subject, attribute, value, retracts, importance, adds=adds)


def _values(reading: Reading) -> list[str]:
    passed_taste = reading.retracts and reading.kind == "preference"
    return spellings(essence(reading.value)) if passed_taste else [reading.value]


def _read(text: str, subject: str) -> list[tuple[str, Reading]]:
    if len(text) > MAX_CHARS:
        return [(text, Reading("", "", "instruction" if is_instruction(text[:MAX_CHARS]) else "fact"))]
    parts = _parts(text, subject)
    readings = [reading for part in parts for reading in part.readings]
    if is_instruction(text) and [reading.attribute for reading in readings] != ["name"]:
        return [(text, Reading("", "", "instruction"))]
    if not readings:
        return [(text, _unmatched(text))]
    return _worded(text, parts)


def _parts(text: str, subject: str) -> list[_Part]:
    parts: list[_Part] = []
    earlier: Reading | None = None
    reported = False
    for start, end, elided in _clauses(text):
        clause = text[start:end].strip()
        if clause.startswith(f"{subject} "):
            clause = "I" + clause.removeprefix(subject)
        goes_on = bool(earlier and earlier.retracts and _STILL_SO.match(clause))
        owned = goes_on or bool(HAS_SUBJECT.match(plain(clause)))
        elided = elided or (goes_on and _THE_USER.match(text) is not None)
        mine = owned or not parts or (elided and bool(parts[-1].readings or _HAS_HAPPENED.match(clause)))
        readings = _readings(clause, earlier, lacks_capitals(text)) if mine and not reported else []
        reported = reported or (not readings and bool(_REPORTED.search(hide_quotations(clause))))
        takes_up = earlier and readings and readings[0].value == earlier.value and earlier.value not in clause
        if parts and (takes_up or not (readings or (owned and _stands_alone(clause)))):
            parts[-1].end = end
            parts[-1].readings += [each for each in readings if earlier and earlier.retracts > each.retracts]
        else:
            parts.append(
                _Part(
                    start,
                    end,
                    _speaker(text) if elided else "",
                    readings,
                )
            )
        earlier = readings[-1] if readings else earlier
    return parts


def _clauses(text: str) -> Iterator[Clause]:
    """An ending is not served, so what follows it about the same person is a clause of its own."""
    for start, end, elided in clauses(text):
        border = _GOES_ON.search(hide_quotations(text), start, end)
        if border and read_ending(plain(text[start : border.start()])):
            yield Clause(start, border.start(), elided)
            start, elided = border.end(), True
        yield Clause(start, end, elided)


def _speaker(text: str) -> str:
    """The subject to put before a clause that leaves it out."""
    if text[:2].upper() in ("I ", "I'", "I’", "IM"):
        return "I "
    return found[0] if (found := _THE_USER.match(text)) else ""


def _readings(clause: str, earlier: Reading | None, uncased: bool) -> list[Reading]:
    form = plain(clause)
    if ended := read_passed_taste(form):
        current = read_taste(form, "")
        return [current, ended] if current and ended.value not in current.value else [ended]
    if facts := _facts(clause, with_capitals(form) if uncased else form, earlier):
        return [each._replace(value=each.value.lower()) if uncased else each for each in facts]
    taste = read_taste(form, earlier.value if earlier and earlier.kind == "preference" else "")
    return [taste] if taste else []


def _facts(clause: str, form: str, earlier: Reading | None) -> list[Reading]:
    if ended := read_ending(form):
        successor = read_new_employer(form) if ended.attribute == "employer" else None
        return [successor, ended] if successor else [ended]
    reading = read_profile(clause, form) or _successor(form, earlier)
    return [reading] if reading else []


def _successor(form: str, earlier: Reading | None) -> Reading | None:
    """The second half of "I used to live in Paris, but now I'm in Lyon"."""
    found = _NOW_AT.match(form)
    if not (found and earlier and earlier.retracts and (name := place(found[2]))):
        return None
    fits = earlier.attribute == ("home" if found[1] == "in" else "employer")
    return Reading(earlier.attribute, name) if fits else None


def _stands_alone(clause: str) -> bool:
    says_something = len(terms(clause)) >= 2 or bool(_HAS_OR_IS.match(clause))
    return says_something and not _LEANS_ON_CONTEXT.search(clause)


def _worded(text: str, parts: list[_Part]) -> list[tuple[str, Reading]]:
    """Gives each part its own words, and a lone part the whole text."""
    parts = [part for part in parts if part.readings or _stands_alone(text[part.start : part.end])]
    worded = []
    for part in parts:
        words = text if len(parts) == 1 else part.prefix + text[part.start : part.end].strip()
        readings = part.readings or [_unmatched(words)]
        if len(parts) == len(readings) == 1 and (past := _worth_recalling(words, readings[0])):
            readings = [past, *readings]
        worded += [(words, reading) for reading in sorted(readings, key=lambda each: each.retracts)]
    return worded


def _matters(words: str, ending: Reading) -> bool:
    """Whether the ending says something of today, as "I quit smoking" does."""
    return ending.attribute in _ENDINGS_THAT_MATTER and "used to" not in words


def _worth_recalling(words: str, ending: Reading) -> Reading | None:
    """A minor ending is never recalled, but "I sold my boat last week" and "I used to teach" stay true."""
    if not ending.retracts or ending.kind != "fact" or _matters(words, ending):
        return None
    if "used to" in words:
        return Reading(f"former_{ending.attribute}", ending.value)
    return Reading("", "", "episode") if _PAST.search(words) and _WHEN_OR_HOW_MUCH.search(words) else None


def _unmatched(text: str) -> Reading:
    form = plain(text)
    if relation := read_relation(form):
        return relation
    if sounds_like_taste(form):
        return Reading("", "", "preference")
    return Reading("", "", "episode" if _PAST.search(text) and _DATED.search(text) else "fact")
