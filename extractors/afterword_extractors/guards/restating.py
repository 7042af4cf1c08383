"""Whether a claim is a clause of the speaker's own, word for word, with only its person changed.

Nothing may be added, left out or moved. That catches a dropped "not" or "my brother" in any language, with no
list of them. The lists here only name what is harmless, so a word that they lack makes a doubt and never an error.
"""

import re
from collections.abc import Iterator, Sequence

from afterword_extractors.guards import tokens
from afterword_extractors.guards.tokens import CUT, MY, SELF
from afterword_extractors.language.dates import mentions_time
from afterword_extractors.language.patterns import phrases
from afterword_extractors.language.tense import is_past

Words = Sequence[str]

_ENGLISH_SELF = re.compile(r"\b(?:i|im|ive|my|we|our)\b", re.IGNORECASE)
_JOINS = phrases("and but so because") | {CUT}
_OTHER_JOINS = phrases("und y et и")
_OPENERS = phrases("oh ok well yes yeah hi hey btw remember that please")
_ASIDE = re.compile(r"since |(?:at|as) (?:an?|the) ")
_TIMES = phrases("in on last next this yesterday today tonight tomorrow")
_LIMITS = phrases("not no never until till only except or")
_BEFORE_A_POSSESSION = phrases("for with to and")
_ADVERBS = phrases("always never just longer and")


def restates(
    claim: Words, sentence: str, *, opens: bool, asks: bool, dated: bool = False, named: bool = False
) -> bool:
    """`opens`: nothing came before that could give the sentence another subject. `asks`: it is a question.

    `dated`: the claim keeps the sentence's date apart. `named`: the claim ends in a name.
    """
    said = tokens.of_speech(sentence)
    english = bool(_ENGLISH_SELF.search(sentence)) or (sentence.isascii() and is_past(" ".join(said[:1])))
    for wanted in _forms(claim, named=named):
        for rest in _clauses(said, wanted, english=english, opens=opens):
            tail = _after(wanted, rest)
            if tail is not None and named and wanted is not claim and len(wanted) == 3 and not asks:
                return True
            if tail is not None and _may_be_cut(tail, sentence, english=english, asks=asks, dated=dated):
                return True
    return False


def _forms(claim: Words, *, named: bool) -> Iterator[Words]:
    """The claim and its short forms: "Has a sister named Ana" restates "my sister Ana"."""
    yield claim
    text = " ".join(claim)
    if owned := re.fullmatch(rf"(?:{SELF} has an?|{MY}) (\S+)(?:(?: is)? (?:named|called) (\S+))?", text):
        yield [MY, *filter(None, owned.groups())]
    if named and len(claim) == 4 and claim[0] == MY and claim[1] != "name" and claim[2] == "is":
        yield [MY, claim[1], claim[3]]


def _clauses(said: Words, wanted: Words, *, english: bool, opens: bool) -> Iterator[Words]:
    """What follows each place where the speaker starts to speak of themselves, with the subject filled in."""
    if len(wanted) < 2 or not said:
        return
    if not english:
        if opens and said[0] == SELF:
            yield said
        elif opens and tokens.implies_the_speaker(said[0], wanted[1]):
            yield [SELF, *said]
        return
    if opens and is_past(said[0]) and said[0] not in ("did", "was", "were", "had"):
        yield [SELF, *said]
    start, carried = 0, False
    for at, word in enumerate(said):
        if word in _JOINS:
            # "I live in Leeds and work at Talo", but not "I want to move and work at Talo".
            carried = word == "and" and _is_simple(said[start:at])
            start = at + 1
        elif word in (SELF, MY):
            presumed = word == MY and len(wanted) <= 3 and at and said[at - 1] in _BEFORE_A_POSSESSION
            if _OPENERS.issuperset(said[start:at]) or (presumed and _LIMITS.isdisjoint(said[:at])):
                yield said[at:]
        elif at == start and carried and not word.endswith("s"):
            yield [SELF, *said[at:]]


def _is_simple(clause: Words) -> bool:
    others = _LIMITS | {"to", "will", "would", "can", "could", "should", "might", "may", "that", SELF, MY}
    return len(clause) <= 6 and list(clause[:1]) == [SELF] and others.isdisjoint(clause[1:])


def _after(wanted: Words, said: Words) -> Words | None:
    """The rest of the sentence, if it begins with the wanted words."""
    at = 0
    for number, word in enumerate(wanted):
        at += at < len(said) and said[at] == CUT
        if at == len(said):
            return None
        is_verb = number > 0 and wanted[0] == SELF and (number == 1 or wanted[number - 1] in _ADVERBS)
        if said[at] != word and not (is_verb and tokens.is_third_person(said[at], word)):
            return None
        at += 1
    return said[at:]


def _may_be_cut(tail: Words, sentence: str, *, english: bool, asks: bool, dated: bool) -> bool:
    """Whether the claim is still true without the rest of its sentence."""
    end = next((at for at, word in enumerate(tail) if word in _JOINS), len(tail))
    own, later = tail[:end], tail[end + 1 :]
    if asks and len(later) < 3:
        return False
    if not english:
        return not tail or (tail[0] in _OTHER_JOINS and not asks)
    if len(later) <= 3 and not _LIMITS.isdisjoint(later):
        return False
    # ", or so they think" and ", my mum claims" take the clause back.
    if later and tail[end] == CUT and (later[0] in _LIMITS or (later[0] == MY and len(later) <= 4)):
        return False
    if not own:
        return True
    if not _LIMITS.isdisjoint(own):
        return False
    phrase = " ".join(own)
    if own[0] in _TIMES or own[-1] == "ago":
        return dated and len(own) <= 5 and mentions_time(phrase)
    at_a_name = own[0] == "at" and re.search(r"\bat [A-Z]", sentence)
    return bool(at_a_name or _ASIDE.match(phrase))
