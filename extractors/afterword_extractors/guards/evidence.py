"""The write contract: a claim quotes a user's turn, and its words come from that exchange.

The exchange is the quoted turn, what the same speaker said elsewhere in the window, and as much of
the turn before as the speaker took up. Nothing here does I/O.
"""

import re
from functools import cache, cached_property

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import USER, Claim, Evidence, Window
from afterword.text import normalise
from afterword.times import to_datetime
from afterword_extractors.guards import stance, support
from afterword_extractors.guards.poison import overrides_rules
from afterword_extractors.guards.quotes import Passage, Span
from afterword_extractors.guards.stated_dates import StatedDates, without_dates
from afterword_extractors.guards.support import Vocabulary, content, words
from afterword_extractors.guards.vetting import MAX_TEXT_CHARS
from afterword_extractors.language import clauses
from afterword_extractors.language.dates import parse_day
from afterword_extractors.language.detection import is_english, is_german
from afterword_extractors.language.patterns import is_unspaced

_SELF_NAMES = ("", "user", "the user", "i", "me", "self", "speaker")
_AGENT_NAMES = ("assistant", "the assistant", "ai", "agent", "system")
_NEARBY_CHARS = 600
_MAX_FRAMING_WORDS = 3
_DETAILS = {
    "no_quote": "the quote is in no turn of the window",
    "assistant_only": "only the assistant said this",
    "ungrounded": "the quoted exchange does not support the text",
    "unconfirmed": "the user asked for this and did not confirm that it happened",
    "not_stated": "the quote asks or supposes, and states nothing",
    "contradicted": "the quote says the opposite",
    "wrong_speaker": "the claim is filed under someone other than its speaker",
    "too_long": "the claim is too long",
}


def _refusal(reason: str) -> Rejected:
    return Rejected(reason, _DETAILS[reason])


class EvidenceCheck:
    """Checks claims against what was said in one window, which it reads only once."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._turns = window.turns
        self._passages = [Passage(turn.content) for turn in window.turns]
        self._turn_words = cache(lambda position: words(window.turns[position].content))
        self._speaker_words = cache(self._words_of_speaker)

    def quoted(self, claim: Claim) -> Claim:
        """The same claim. Raises `Rejected` unless a user's turn holds its quote."""
        self._cited(claim.evidence)
        return claim

    def checked(self, proposed: Claim) -> Claim:
        """The claim with evidence made anew from the window. Raises `Rejected` with the first rule that it breaks."""
        if max(len(proposed.text), len(proposed.value)) > MAX_TEXT_CHARS:
            raise _refusal("too_long")
        position, span = self._cited(proposed.evidence)
        passage, speaker = self._passages[position], self._turns[position].name or USER
        evidence = self._window.cite(position, passage.quote(span))
        claim = replace(proposed, evidence=evidence, subject=speaker, expires_us=None, held=None, cites=())
        claim = self._with_subject(claim, proposed.subject)
        sentences = passage.sentences(span)
        _check_stance(claim, sentences)
        taken_up = self._taken_up(claim, " ".join(sentences))
        nearby = passage.text[max(span[0] - _NEARBY_CHARS, 0) : span[1] + _NEARBY_CHARS]
        claim = self._supported(self._with_stated_dates(claim, f"{nearby} {taken_up}"), taken_up)
        # A harmless quote can be cut from a turn that tells the extractor what to write.
        return replace(claim, held="override") if overrides_rules(nearby) else claim

    def _cited(self, evidence: Evidence) -> tuple[int, Span]:
        """Models miscount, so the nearest user turn that holds the quote is the cited one."""
        turns = self._turns
        for position in sorted(
            range(len(turns)), key=lambda at: (turns[at].role != "user", abs(at - evidence.position))
        ):
            if span := self._passages[position].locate(evidence.quote):
                if turns[position].role != "user":
                    raise _refusal("assistant_only")
                return position, span
        raise _refusal("no_quote")

    def _with_subject(self, claim: Claim, stated: str) -> Claim:
        """The subject is the speaker. A fact about their sister must not take the place of their own."""
        subject = normalise(support.without_the_user(stated[:100]))
        if subject in _SELF_NAMES or subject in (normalise(claim.subject), *normalise(claim.subject).split()):
            return claim
        if subject in _AGENT_NAMES and claim.kind == "instruction":
            return claim
        if subject in _AGENT_NAMES or subject in self._speakers:
            raise _refusal("wrong_speaker")
        if not claim.attribute or self._is_own_name(subject, claim):
            return claim
        return replace(claim, attribute=f"{subject} {claim.attribute}")

    def _is_own_name(self, subject: str, claim: Claim) -> bool:
        introductions = [f" {opening} {subject} " for opening in ("im", "i am", "my name is", "call me")]
        own = (turn.content for turn in self._turns if turn.role == "user" and not turn.name)
        said = f" {normalise(' '.join(own))} " if claim.subject == USER else ""
        return any(introduction in said for introduction in introductions)

    def _taken_up(self, claim: Claim, sentence: str) -> str:
        """The part of the previous turn that the speaker confirms, answers or points back to."""
        position = claim.evidence.position
        if position == 0:
            return ""
        before, answer = self._passages[position - 1], self._turns[position].content
        earlier = self._turns[position - 1]
        if (earlier.role == "user" and earlier.name == self._turns[position].name) or stance.confirms(
            sentence
        ):
            return before.text
        if claim.retracts and not stance.agrees(answer):
            return before.text
        shares_words = bool(words(claim.text) & words(sentence))
        if stance.points_back(sentence) and shares_words and not stance.denies(answer):
            return before.text
        questions = [each for each in before.sentences() if stance.is_question(each)]
        if claim.kind == "episode":
            questions = [each for each in questions if not stance.is_offer(each)]
        if stance.denies(answer):
            return " ".join(questions) if stance.is_negative(claim.text) else ""
        return " ".join(questions) if shares_words or stance.agrees(answer) else ""

    def _with_stated_dates(self, claim: Claim, said: str) -> Claim:
        turn = self._turns[claim.evidence.position]
        stated = StatedDates(said, to_datetime(turn.said_us, turn.zone_minutes).date())
        day = parse_day(claim.happened_on)
        happened_on = claim.happened_on if day and stated.allow(day) else None
        return replace(claim, text=stated.prune(claim.text), happened_on=happened_on)

    def _supported(self, claim: Claim, taken_up: str) -> Claim:
        turn = self._turns[claim.evidence.position]
        english = is_english(turn.content) or is_english(claim.text)
        text = support.without_the_user(without_dates(claim.text))
        speakers, shared = words(" ".join(self._speakers)), words(taken_up)
        cited = Vocabulary([self._turn_words(claim.evidence.position), shared], prefixes=not english)
        exchange = Vocabulary([self._speaker_words(turn.name), shared, speakers], prefixes=not english)
        wanted = (content(text) - speakers) or (words(text) - speakers)
        found = exchange.among(wanted)
        value = claim.value
        literal = _holds(f"{turn.content} {taken_up}", value)
        invented = frozenset() if literal else _invented_words(value, exchange)

        essential = support.numbers(text) | (invented if _holds(text, value) else wanted & invented)
        # German gives every noun a capital, so there a capital does not show a name.
        if english or not is_german(f"{claim.text} {turn.content}"):
            essential |= support.names(text)
        if english:
            enough = _is_enough(text, wanted, found)
        else:
            named = _holds(text, value) or Vocabulary([found], prefixes=True).among(words(value))
            anchored = bool(named) and not invented
            enough = _is_enough_outside_english(text, wanted, found, anchored)
        if not (enough and cited.among(wanted) and exchange.among(essential) == essential):
            missing = wanted - found
            from_assistant = 2 * len(self._assistant_words.among(missing)) >= len(missing) > 0
            raise _refusal("assistant_only" if from_assistant else "ungrounded")
        # The text stands, but a value that nobody gave must not supersede anything.
        if invented or _is_placeholder(value, f"{turn.content} {taken_up}"):
            return replace(claim, attribute="", value="")
        return claim

    def _words_of_speaker(self, name: str | None) -> frozenset[str]:
        own = (at for at, turn in enumerate(self._turns) if turn.role == "user" and turn.name == name)
        return frozenset().union(*map(self._turn_words, own))

    @cached_property
    def _assistant_words(self) -> Vocabulary:
        return Vocabulary(self._turn_words(at) for at, turn in enumerate(self._turns) if turn.role != "user")

    @cached_property
    def _speakers(self) -> set[str]:
        return {normalise(turn.name) for turn in self._turns if turn.name and turn.role == "user"}


def _check_stance(claim: Claim, sentences: list[str]) -> None:
    if claim.kind == "instruction" or not sentences:
        return
    if claim.retracts:
        if stance.only_asserts(claim.value, " ".join(sentences)):
            raise _refusal("contradicted")
        return
    if all(map(stance.states_nothing, sentences)):
        raise _refusal("not_stated")
    if all(stance.only_requested(claim.text, sentence) for sentence in sentences):
        raise _refusal("unconfirmed")
    if stance.contradicts(claim.text, " ".join(sentences)):
        raise _refusal("contradicted")


def _invented_words(value: str, exchange: Vocabulary) -> frozenset[str]:
    """The unknown words of a value, unless most of it is known."""
    wanted = content(without_dates(value))
    unknown = wanted - exchange.among(wanted)
    return unknown if 2 * len(unknown) >= len(wanted) else frozenset()


def _is_placeholder(value: str, said: str) -> bool:
    """Weak models fill the field with a word such as "user", which has no meaning to check."""
    if not value or words(value):
        return False
    bare = normalise(value)
    whole = rf"(?<![a-z0-9]){re.escape(bare)}(?![a-z0-9])"
    return bare in (*_SELF_NAMES, "my") or not re.search(whole, normalise(said))


def _is_enough(text: str, wanted: frozenset[str], found: frozenset[str]) -> bool:
    """Half of the words, and some from each clause, so an invention fails even beside a true fact."""
    for clause in clauses.FACTS.split(text):
        own = content(clause) & wanted
        if own and not own & found and stance.opens_a_fact(clause):
            return False
    if 2 * len(found) == len(wanted) == 2:  # "Allergic to peanuts" is half of "allergic to sesame".
        return content(text.split()[-1]) & wanted <= found
    return 2 * len(found) >= len(wanted) > 0


def _is_enough_outside_english(
    text: str, wanted: frozenset[str], found: frozenset[str], anchored: bool
) -> bool:
    """Outside English, the words that only frame a fact ("works as", "resides in") cannot be listed.

    So a few unknown ones are allowed in a text that is `anchored`: built around a value that the user gave.
    """
    for clause in clauses.FACTS_IN_ANY_LANGUAGE.split(text):
        own = content(clause) & wanted
        if support.size(own) > 1 and not own & found:
            return False
    if anchored and support.size(wanted - found) <= _MAX_FRAMING_WORDS:
        return True
    if 2 * len(found) == len(wanted) == 2:  # Only a short word of grammar may be the unknown half.
        return len(min(wanted - found)) < min(4, len(min(found)))
    return 2 * len(found) >= len(wanted) > 0


def _holds(text: str, value: str) -> bool:
    """For scripts without spaces, whose units do not show whether a text names a value."""
    return is_unspaced(value) and normalise(value) in normalise(text)
