"""Sorts a claim by its evidence: refused, plain, or doubtful and so for the arbiter to judge.

Code checks only what can be checked: that a user's turn holds the quote, and whether the claim is that user's
clause word for word. It never edits a claim's text, and it does no I/O.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import USER, Claim, Evidence, Window
from afterword.text import normalise, terms
from afterword.times import to_datetime
from afterword_extractors.guards import labels, stated_dates, style, tokens, voice
from afterword_extractors.guards.forgetting import asks_to_forget
from afterword_extractors.guards.plain import is_restated
from afterword_extractors.guards.poison import overrides_rules
from afterword_extractors.guards.quotes import MAX_QUOTE_CHARS, Passage, Span
from afterword_extractors.guards.shared_sentences import own_clauses
from afterword_extractors.guards.vetting import MAX_TEXT_CHARS
from afterword_extractors.language.dates import parse_period

_SELF_NAMES = ("", "user", "the user", "i", "me", "self", "speaker")
_AGENT_NAMES = ("assistant", "the assistant", "ai", "agent", "system")
_NEARBY_CHARS = 600
_SHOWN_CHARS = 200
_DEFAULT_POLICY = Policy()


@dataclass(frozen=True)
class _Cited:
    """The sentences that a quote touches, with what the turn holds on each side of them."""

    position: int
    span: Span
    before: str
    sentences: list[str]
    whole: str
    after: str
    lead: str
    """All that is near and comes before the quote itself."""


class EvidenceCheck:
    """Checks claims against what was said in one window, which it reads only once."""

    def __init__(self, window: Window, policy: Policy = _DEFAULT_POLICY) -> None:
        self._window, self._turns, self._policy = window, window.turns, policy
        self._passages = [Passage(turn.content) for turn in window.turns]

    def quoted(self, claim: Claim) -> Claim:
        """The same claim, for an extractor that gives the user's own sentence. Raises `Rejected`."""
        position, span = self._locate(claim.evidence)
        if claim.forgets:
            self._check_unquoted(position, span)
        return claim

    def checked(self, proposed: Claim, beside: Sequence[Claim] = ()) -> Claim:
        """The claim with evidence made anew from the window, and an `exchange` if it is doubtful.

        `beside` are the window's other claims. Raises `Rejected` if no user said its quote.
        """
        if max(len(proposed.text), len(proposed.value)) > MAX_TEXT_CHARS:
            raise Rejected("too_long", "the claim is too long")
        cited = self._cite(proposed.evidence)
        nearby = f"{cited.before}{cited.whole}{cited.after}"
        claim = replace(
            proposed,
            evidence=self._window.cite(cited.position, cited.whole),
            subject=self._turns[cited.position].name or USER,
            expires_us=None,
            # A harmless quote can be cut from a turn that tells the extractor what to write.
            held="override" if overrides_rules(nearby) else None,
            cites=(),
            exchange="",
            plain=False,
        )
        claim = self._with_stated_date(self._with_subject(claim, proposed.subject), cited)
        if claim.forgets:
            self._check_unquoted(cited.position, cited.span)
        if not self._is_plain(claim, cited):
            evidence = replace(claim.evidence, quote=self._own_words(claim, cited, beside))
            return replace(claim, evidence=evidence, exchange=self._exchange(claim, cited))
        if self._policy.never_store and self._policy.model and not claim.forgets:
            claim = replace(claim, exchange=self._exchange(claim, cited), plain=True)
        quote = self._passages[cited.position].quote(cited.span)
        # A few words that only point at the sentence would be poor evidence to show.
        enough = set(terms(claim.text)) & set(terms(cited.whole)) <= set(terms(quote))
        return replace(claim, evidence=replace(claim.evidence, quote=quote)) if enough else claim

    def _locate(self, evidence: Evidence) -> tuple[int, Span]:
        """Models miscount, so the nearest user turn that holds the quote is the cited one."""
        turns = self._turns
        for position in sorted(
            range(len(turns)), key=lambda at: (turns[at].role != "user", abs(at - evidence.position))
        ):
            if span := self._passages[position].locate(evidence.quote):
                if turns[position].role != "user":
                    raise Rejected("assistant_only", "only the assistant said this")
                return position, span
        raise Rejected("no_quote", "the quote is in no turn of the window")

    def _cite(self, evidence: Evidence) -> _Cited:
        position, span = self._locate(evidence)
        passage = self._passages[position]
        start, end = passage.around(span)
        text, near = passage.text, max(start - _NEARBY_CHARS, 0)
        before, after = text[near:start], text[end : end + _NEARBY_CHARS]
        return _Cited(
            position, span, before, passage.sentences(span), text[start:end], after, text[near : span[0]]
        )

    def _own_words(self, claim: Claim, cited: _Cited, beside: Sequence[Claim]) -> str:
        if voice.is_conditional(cited.whole) or voice.may_be_borrowed("", cited.whole, ""):
            return cited.whole
        passage = self._passages[cited.position]
        quotes = {each.evidence.quote for each in beside if each.evidence.position == cited.position}
        others = [span for span in map(passage.locate, quotes) if span]
        start, end = own_clauses(passage.text, passage.around(cited.span), cited.span, others, claim.text)
        return passage.text[start:end]

    def _check_unquoted(self, position: int, span: Span) -> None:
        if voice.is_quoted(self._turns[position].content, span):
            raise Rejected("not_own_words", "the request to forget is in text that the user quoted")

    def _with_subject(self, claim: Claim, stated: str) -> Claim:
        """The subject is the speaker. A fact about their sister must not take the place of their own."""
        subject, speaker = normalise(stated[:100]), normalise(claim.subject)
        if subject in (*_SELF_NAMES, speaker, *speaker.split()) or tokens.is_the_user(stated[:100]):
            return claim
        if subject in _AGENT_NAMES and claim.kind in ("instruction", "preference"):
            return claim
        if not claim.attribute or self._is_own_name(subject, claim):
            return claim
        return replace(claim, attribute=f"{subject} {claim.attribute}")

    def _is_own_name(self, subject: str, claim: Claim) -> bool:
        introductions = [f" {opening} {subject} " for opening in ("im", "i am", "my name is", "call me")]
        own = (turn.content for turn in self._turns if turn.role == "user" and not turn.name)
        said = f" {normalise(' '.join(own))} " if claim.subject == USER else ""
        return any(introduction in said for introduction in introductions)

    def _with_stated_date(self, claim: Claim, cited: _Cited) -> Claim:
        period = parse_period(claim.happened_on)
        earlier = " ".join(turn.content[-_NEARBY_CHARS:] for turn in self._turns[: cited.position][-4:])
        exchange = f"{earlier} {cited.before}{cited.whole}{cited.after}"
        if period is None or stated_dates.rules_out(cited.whole, exchange, period, _day(claim)):
            return replace(claim, happened_on=None)
        return replace(claim, happened_on=period.iso)

    def _is_plain(self, claim: Claim, cited: _Cited) -> bool:
        if claim.forgets:
            borrowed = claim.held or voice.may_be_borrowed(cited.lead, "", cited.after)
            return not borrowed and asks_to_forget(cited.sentences, f"{cited.before}\n{cited.after}")
        if voice.is_quoted(self._turns[cited.position].content, cited.span):
            return False
        if style.is_style(claim):
            return not voice.is_introduced(cited.lead) and style.is_asked_for(claim, cited.whole)
        if voice.may_be_borrowed(cited.lead, cited.whole, cited.after) or cited.position >= self._play_starts:
            return False
        period = parse_period(claim.happened_on)
        if period and not stated_dates.confirms(cited.whole, period, _day(claim)):
            return False
        if not labels.value_is_in(claim.value, cited.whole):
            return False
        opens = self._opens(cited)
        return len(cited.whole) < MAX_QUOTE_CHARS and any(
            is_restated(claim, sentence, self._policy, opens=opens and number == 0)
            for number, sentence in enumerate(cited.sentences)
        )

    def _opens(self, cited: _Cited) -> bool:
        """Whether a sentence with no subject, or in a language that code cannot read, stands by itself."""
        earlier = self._passages[cited.position - 1].sentences()[-1:] if cited.position else []
        own = Passage(cited.before).sentences()
        if tokens.of_speech(cited.whole)[:1] != [tokens.SELF] and any(map(voice.is_question, earlier)):
            return False
        return all(tokens.of_speech(each)[:1] == [tokens.SELF] for each in own if each)

    @cached_property
    def _play_starts(self) -> int:
        playing = (
            at
            for at, turn in enumerate(self._turns)
            if turn.role == "user" and voice.starts_play(turn.content)
        )
        return next(playing, len(self._turns))

    def _exchange(self, claim: Claim, cited: _Cited) -> str:
        """A line each for an earlier sentence that says who or what is meant, the turn before, and the turn."""
        shown = {cited.position: f"{cited.before[-_SHOWN_CHARS:]}{cited.whole}{cited.after[:_SHOWN_CHARS]}"}
        if cited.position == 0:
            return self._lines(shown)
        shown[cited.position - 1] = self._turns[cited.position - 1].content[-_SHOWN_CHARS:]
        if self._play_starts < cited.position:
            shown[self._play_starts] = self._turns[self._play_starts].content[:_SHOWN_CHARS]
        missing = set(terms(claim.text)) - set(terms(" ".join(shown.values())))
        sentences = self._sentences if missing else ()
        found, position, sentence = max(
            ((len(missing & words), at, each) for at, each, words in sentences if at != cited.position),
            default=(0, 0, ""),
        )
        if found:
            shown[position] = f"{sentence[:_SHOWN_CHARS]} {shown.get(position, '')}"
        return self._lines(shown)

    def _lines(self, shown: dict[int, str]) -> str:
        rows = ((self._turns[at], " ".join(shown[at].split())) for at in sorted(shown))
        return "\n".join(f"{' '.join((turn.name or turn.role).split())}: {text}" for turn, text in rows)

    @cached_property
    def _sentences(self) -> list[tuple[int, str, set[str]]]:
        return [
            (at, sentence, set(terms(sentence)))
            for at, passage in enumerate(self._passages)
            for sentence in passage.sentences()
        ]


def _day(claim: Claim) -> date:
    return to_datetime(claim.evidence.said_us, claim.evidence.zone_minutes).date()
