"""Keeps the final state of each fact in a window."""

import re

from afterword.policy import DISLIKES, LIKES, Policy
from afterword.records import Claim, Evidence
from afterword.text import terms
from afterword_core.calendar_names import WEEKDAYS
from afterword_extractors.builtin.casing import is_name
from afterword_extractors.builtin.phrasing import pattern
from afterword_extractors.builtin.sentences import Sentence
from afterword_extractors.builtin.statements import read_statement

_REACH_TURNS = 2
"""A correction reaches back to the speaker's turn before the assistant's reply."""
_REACH_CLAIMS = 50

_CORRECTS = pattern(r"\b(?:actually|sorry|oops|wait|correction|I mean|my bad|scratch that)\b")
_ADDS = pattern(r"\b(?:also|too|as well|another)\b")
_TAKES_BACK = pattern(
    r"(?:(?:I was |I'm )?(?:just|only) (?:kidding|joking)|jk|(?:scratch|forget) that)[.!]*$"
)
_WORDS = r"[\w$:'-]+(?: [\w$:'-]+){0,2}?"
_REPLACEMENT = pattern(
    rf"(?:(?:sorry|oops|no) )?(?P<cue>I meant?(?: to say)? |make that )?(?:(?:it|he|she|that)(?:['’]s| is| was) )?"
    rf"(?P<new>{_WORDS})(?:,? not (?P<old>{_WORDS}))?[.!]?"
)
_SHAPES = [
    re.compile(shape)
    for shape in (
        r"\$?\b(?:\d[\d:,]*\d|\d|one|two|three|four|five|six|seven|eight|nine|ten)\b",
        rf"\b(?:{'|'.join(WEEKDAYS).title()})s?\b",
        r"(?<!^)\b[A-Z][a-z]+(?: [A-Z][a-z]+)*\b",
    )
]


class SpeakerClaims:
    """One speaker's claims, in the order they were said."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.claims: list[Claim] = []
        self._last_said: list[Claim] = []

    def add(self, claims: list[Claim], lead_in: str = "") -> None:
        start = max(0, len(self.claims) - _REACH_CLAIMS)
        corrects = bool(_CORRECTS.search(lead_in))
        self.claims[start:] = [
            old
            for old in self.claims[start:]
            if not any(self._replaces(new, old, corrects) for new in claims)
        ]
        self.claims += claims
        self._last_said = claims

    def amend(self, sentence: Sentence, evidence: Evidence) -> bool:
        """Apply "just kidding" or "sorry, I meant Lyon" to the last statement. False if it is neither."""
        last = self.claims[-1] if self.claims else None
        if not last or evidence.position - last.evidence.position > _REACH_TURNS:
            return False
        if _TAKES_BACK.match(sentence.text):
            self.claims = [claim for claim in self.claims if claim != last and claim not in self._last_said]
            return True
        if not (last.retracts or last.forgets) and (text := _amended(last, sentence)):
            self.claims[-1:] = read_statement(text, evidence, last.subject)
            return True
        return False

    def _replaces(self, new: Claim, old: Claim, corrects: bool) -> bool:
        if old.retracts or old.forgets or new.adds:
            return False
        if new.forgets:
            named = bool(new.attribute) and new.attribute == old.attribute
            return (named and terms(new.value) in ([], terms(old.value))) or terms(new.text) == terms(
                old.text
            )
        if new.retracts:
            # The consolidator closes what other turns said, and leaves a turn's own claims alone.
            same_turn = new.evidence.event_id == old.evidence.event_id
            return same_turn and (new.attribute, new.value) == (old.attribute, old.value)
        same_value = terms(new.value) == terms(old.value)
        if new.attribute == old.attribute and self._policy.has_one_value(new.attribute):
            return not same_value
        if {new.attribute, old.attribute} == {LIKES, DISLIKES}:
            return same_value
        near = new.evidence.position - old.evidence.position <= _REACH_TURNS
        return corrects and near and _rewords(new.text, old.text)


def _rewords(new: str, old: str) -> bool:
    """Whether the two differ in one detail, as "I have two cats" and "I have three cats" do."""
    now, before = set(terms(new)), set(terms(old))
    lost, shared = before - now, before & now
    same_shape = len(shared) > 1 or any(shape.search(new) and shape.search(old) for shape in _SHAPES[:2])
    return len(lost) == 1 and bool(shared) and same_shape and not _ADDS.search(new)


def _amended(last: Claim, sentence: Sentence) -> str | None:
    found = _REPLACEMENT.fullmatch(sentence.text)
    if not found or not (found["cue"] or found["old"] or _CORRECTS.search(sentence.lead_in)):
        return None
    # "Sorry, Bob" is an apology, so a bare name needs "I meant".
    old = found["old"] or _counterpart(found["new"], last.text, _SHAPES if found["cue"] else _SHAPES[:2])
    if not old and found["cue"] and last.value.islower() and is_name(found["new"]):
        old = last.value
    whole_words = re.compile(rf"(?<!\w){re.escape(old)}(?!\w)")
    return (
        whole_words.sub(found["new"], last.text, count=1) if old and whole_words.search(last.text) else None
    )


def _counterpart(new: str, text: str, shapes: list[re.Pattern[str]]) -> str:
    """The only number, weekday or name in the text, if `new` is one too."""
    for shape in shapes:
        if shape.fullmatch(f" {new}", 1):
            alike: list[str] = shape.findall(text)
            return alike[0] if len(alike) == 1 else ""
    return ""
