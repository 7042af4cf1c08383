"""Parts a plan from the lasting facts in its sentence, so that they do not expire with it."""

from datetime import date
from typing import NamedTuple

from afterword.text import terms
from afterword_extractors.builtin.phrasing import pattern
from afterword_extractors.builtin.sentences import hide_quotations, is_question
from afterword_extractors.language.dates import periods
from afterword_extractors.language.patterns import fold
from afterword_extractors.language.tense import is_past

_FINITE = r"(?:is|are|was|has|have|can['’]?t|cannot|can|will|won['’]?t|does(?:n['’]?t)?|don['’]?t)"
_PRONOUN = r"(?:he|she|they|who)"
_OWN_SUBJECT = rf"(?:I|im|ive|we|my|our)\b|(?:[\w'’-]+ ){{1,4}}?{_FINITE} "
_NO_SUBJECT = rf"(?:{_FINITE}|am|hope|plan|want|need|\w{{3,}}ing) "
_BORDER = pattern(
    r"(?:[,;]? (?:and|but|so|because|since|as)|[,;]| ?[–—]| -) "
    rf"(?={_PRONOUN}(?:s|\b)|{_OWN_SUBJECT}|what\b|how\b|any\b)"
    rf"|,? (?:and|but) (?={_NO_SUBJECT})|, (?={_FINITE} )| (?=who(?:['’]s)? )"
)
_PERSON = pattern(
    r"\b(?:my|our) (?:[\w-]+ ){0,2}?[\w-]+(?: in law)?"
    rf"(?=,|$|['’]s | (?:{_FINITE}|\w+s|who|and|on|in|for|at|to|next|this|tomorrow|tonight)\b)"
)
_STANDS_FOR = pattern(rf"{_PRONOUN}(?P<short>['’]?s|['’]re)?\b")
_LACKS_SUBJECT = pattern(_NO_SUBJECT)
_SPEAKER_FIRST = pattern(r"(?:I['’]?m|I am|I|we['’]re|we are|we)\b")
_LEANS = pattern(r"\b(?:it|that|this|there|them)\b|^(?:my|our) [\w-]+(?: in law)?$")


class Piece(NamedTuple):
    words: str
    """With the subject that it shares with an earlier clause."""
    quote: str


def apart(text: str, today: date) -> list[Piece]:
    """The clauses of a sentence that holds both a dated plan and something else. Nothing for any other."""
    if not periods(fold(text), today, past=False):
        return []
    pieces = [each for each in _pieces(text) if not is_question(each.words)]
    plans = [each for each in pieces if _is_ahead(each.words, today)]
    others = [each for each in pieces if each not in plans and _stands_alone(each.words)]
    return [each for each in pieces if each in plans or each in others] if plans and others else []


def _pieces(text: str) -> list[Piece]:
    borders = [border.span() for border in _BORDER.finditer(hide_quotations(text))]
    pieces: list[Piece] = []
    start = 0
    for end, following in [*borders, (len(text), len(text))]:
        clause = text[start:end].strip()
        pieces.append(Piece(_with_subject(clause, text[:start]) if start else clause, clause))
        start = following
    return pieces


def _with_subject(clause: str, before: str) -> str:
    people = _PERSON.findall(before)
    if pronoun := _STANDS_FOR.match(clause):
        verb = {"": "", "s": " is", "re": " are"}[(pronoun["short"] or "").lower().strip("'’")]
        return f"{people[-1]}{verb}{clause[pronoun.end() :]}" if people else clause
    if not _LACKS_SUBJECT.match(clause):
        return clause
    if people and before.startswith(people[0]):
        return f"{people[0]} {clause}"
    speaker = _SPEAKER_FIRST.match(before)
    in_progress = clause.partition(" ")[0].endswith("ing")
    return f"{speaker[0] if speaker and in_progress else 'I'} {clause}"


def _is_ahead(clause: str, today: date) -> bool:
    folded = fold(clause)
    return not is_past(folded) and any(each.last >= today for each in periods(folded, today, past=False))


def _stands_alone(clause: str) -> bool:
    return len(clause.split()) > 1 and bool(terms(clause)) and not _LEANS.search(clause)
