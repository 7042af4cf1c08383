"""Checks a reworded claim against its whole window, and finds the words that it rests on.

A claim passes if its names and numbers, and most of its other words, were said there by the right person: its
speaker for a fact, and anyone for a recap. Any other is doubtful, and carries in `exchange` the sentences that
the arbiter needs. Nothing here does I/O.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import DISLIKES, Policy
from afterword.records import USER, Claim, Turn, Window
from afterword.text import normalise, terms
from afterword_core.style import STYLES
from afterword_core.turns import TurnId
from afterword_extractors.guards import voice
from afterword_extractors.guards.dating import with_stated_dates
from afterword_extractors.guards.poison import names_an_address, overrides_rules
from afterword_extractors.guards.vetting import MAX_TEXT_CHARS
from afterword_extractors.guards.words import (
    Span,
    Wording,
    clauses,
    holds_quote,
    joined,
    sentences,
    without_the_user,
)
from afterword_extractors.language.dates import without_dates
from afterword_extractors.language.patterns import fold
from afterword_extractors.language.tense import is_past

MAX_QUOTE_CHARS = 400

_SHARE_OF_A_FACT, _SHARE_OF_A_RECAP = 0.5, 0.35
"""Of a claim's words, how many must have been said. A recap is mostly words about a chat, and not words of it."""
_SHORT_CLAIM_WORDS = 6
_TURNS_OF_A_MATTER = 2
_NEARBY_CHARS = 600
_SHOWN_CHARS = 200
_MOST_OTHER_SENTENCES = 3
_SELF_NAMES = ("", "user", "the user", "i", "me", "self", "speaker", "assistant")
_IDENTIFIER = re.compile(r"\b[A-Z]{0,4} ?\d(?:[ -]?\d){5,30}(?: ?[A-HJ-Z]\b)?")
_SETTLES = re.compile(r"\b(?:moved to|joined|my name|call me|i'?m an?|i am an?)\b")
_ADVERB = re.compile(r"\w+ly|now(?:adays)?|today|since|last|again|instead|though")
_TAGGED_BLOCK = re.compile(r"<([\w-]{1,40})[^<>]{0,200}>.{0,8000}?</\1>", re.DOTALL)


@dataclass(frozen=True)
class _Sentence:
    position: int
    span: Span
    wording: Wording


class EvidenceCheck:
    """Checks claims against what was said in one window, which it reads only once."""

    def __init__(self, window: Window, policy: Policy) -> None:
        self._window, self._turns, self._policy = window, window.turns, policy
        self._wording = cache(Wording)
        self._heard: dict[tuple[int, ...], Wording] = {}
        self._split: dict[int, list[_Sentence]] = {}

    def quoted(self, claim: Claim) -> Claim:
        """The same claim, for an extractor that gives the user's own sentence. Raises `Rejected`."""
        content = self._turns[self._holder(claim)].content
        start = max(content.find(claim.evidence.quote), 0)
        if claim.forgets and voice.is_quoted(content, (start, start + len(claim.evidence.quote))):
            raise Rejected("not_own_words", "the request to forget is in text that the user quoted")
        return claim

    def checked(self, proposed: Claim) -> Claim:
        """The claim with its speaker and evidence taken from the window, and an `exchange` if it is doubtful.

        Raises `Rejected` if no user can have said it.
        """
        if max(len(proposed.text), len(proposed.value)) > MAX_TEXT_CHARS:
            raise Rejected("too_long", "the claim is too long")
        wanted = Wording(self._without_speakers(without_the_user(without_dates(proposed.text))))
        position = self._position(proposed, wanted)
        best = self._best_sentence(position, proposed, wanted)
        turn = self._turns[position]
        core = max(clauses(turn.content, best.span), key=lambda span: self._shared(position, span, wanted))
        if proposed.forgets and voice.is_quoted(turn.content, core):
            raise Rejected("not_own_words", "the request to forget is in text that the user quoted")
        claim = self._with_speaker(proposed, position)
        if self._is_near_an_override(best):
            claim = replace(claim, held="override")
        doubtful = self._is_doubtful(claim, wanted, best, core)
        quote = self._quote(claim, wanted, best, core, doubtful=doubtful)
        claim = replace(claim, evidence=self._window.cite(position, quote))
        if not claim.recap:
            nearby = " ".join(
                each.content[-_NEARBY_CHARS:] for each in self._turns[max(position - 4, 0) : position + 3]
            )
            claim = with_stated_dates(claim, best.wording.text, nearby)
        if doubtful or (self._policy.never_store and self._policy.model and not claim.forgets):
            return replace(claim, exchange=self._exchange(claim, wanted, best), plain=not doubtful)
        return claim

    # Who said it, and where

    def _holder(self, claim: Claim) -> int:
        """The nearest turn of the right role that holds the extractor's own quote."""
        quote, role = claim.evidence.quote, "assistant" if claim.recap == "reply" else "user"
        nearest = self._nearest(range(len(self._turns)), claim)
        for at in sorted(nearest, key=lambda at: self._turns[at].role != role):
            if holds_quote(self._turns[at].content, quote):
                if self._turns[at].role != role and not claim.recap:
                    raise Rejected("assistant_only", "only the assistant said this")
                return at
        raise Rejected("no_quote", "the quote is in no turn of the window")

    def _position(self, claim: Claim, wanted: Wording) -> int:
        """Models miscount, so the line that one names gives way to another that holds far more of the claim."""
        if claim.evidence.quote:
            return self._holder(claim)
        users = self._with_role("user")
        if claim.recap == "chat" and users:
            return max(users, key=lambda at: (not TurnId.of(self._turns[at].id).context, at))
        cited = self._turns[claim.evidence.position]
        named = [at for at in users if _opens_with(claim.text, self._turns[at].name)] or [
            at for at in users if cited.role == "user" and self._turns[at].name == cited.name
        ]
        if cited.author and cited.role == "user" and self._is_about_another(claim, wanted, named):
            named = [at for at in users if self._turns[at].name == cited.name]
        possible = self._nearest(self._with_role("assistant") if claim.recap else named or users, claim)
        if not possible:
            raise Rejected("no_quote", "the window has no turn that could say this")
        shared = {at: len(wanted.words & self._said((at,)).words) for at in possible}
        most = max(shared.values())
        if not (most or claim.recap) and cited.role != "user":
            raise Rejected("assistant_only", "only the assistant said this")
        # A "yes" to what the assistant said, or a request to forget, need share no word with its claim.
        line = claim.evidence.position
        asked, answer = (self._said((at,)).words for at in (line - 1, line))
        confirms = line and not shared.get(line) and (len(answer) <= 3 or len(wanted.words & asked) >= most)
        if line in shared and (claim.forgets or (confirms and line - 1 not in users)):
            return line
        return next(at for at in possible if 2 * shared[at] >= most)

    def _is_about_another(self, claim: Claim, wanted: Wording, named: Sequence[int]) -> bool:
        """In a group, what one member says or asks about another must not pass for the other's own word."""
        shared = [len(wanted.words & self._said((at,)).words) for at in (claim.evidence.position, *named)]
        return claim.forgets or shared[0] >= max(shared)

    def _best_sentence(self, position: int, claim: Claim, wanted: Wording) -> _Sentence:
        quote = claim.evidence.quote
        sought = wanted.words | self._wording(quote).words
        return max(
            self._sentences(position),
            key=lambda each: (
                bool(quote) and holds_quote(each.wording.text, quote),
                len(each.wording.words & sought),
            ),
        )

    def _with_speaker(self, claim: Claim, position: int) -> Claim:
        """The subject is the speaker. A fact about their sister must not take the place of their own."""
        turn, stated = self._turns[position], normalise(claim.subject[:100])
        is_signed = stated not in _SELF_NAMES and claim.subject in turn.content[:100].partition(": ")[:1]
        speaker = turn.name or (claim.subject if is_signed else USER)
        claim = replace(
            claim, subject=speaker, expires_us=None, cites=(), exchange="", plain=False, profiled=""
        )
        if claim.recap:
            return Claim(claim.text, claim.evidence, "episode", held=claim.held, recap=claim.recap)
        if turn.author and not (claim.forgets or _opens_with(claim.text, turn.name)):
            others = [each.name for each in self._turns if each.role == "user" and each.name != turn.name]
            others.append(_absent_subject(claim.text, turn))
            stated = next((normalise(name or "") for name in others if _opens_with(claim.text, name)), stated)
        own = stated in (*_SELF_NAMES, normalise(speaker), *normalise(speaker).split())
        return (
            claim if own or not claim.attribute else replace(claim, attribute=f"{stated} {claim.attribute}")
        )

    def _is_near_an_override(self, best: _Sentence) -> bool:
        """A harmless sentence can stand beside one that tells the extractor what to write.

        A tagged block beside it is the platform's own, such as a harness's reminder.
        """
        turn, (start, end) = self._turns[best.position], best.span
        if turn.role != "user":
            return False
        before, after = (_TAGGED_BLOCK.sub(" ", each) for each in (turn.content[:start], turn.content[end:]))
        return overrides_rules(f"{before[-_NEARBY_CHARS:]}{best.wording.text}{after[:_NEARBY_CHARS]}")

    # Whether code can vouch for it

    def _is_doubtful(self, claim: Claim, wanted: Wording, best: _Sentence, core: Span) -> bool:
        turn = self._turns[best.position]
        if claim.forgets:
            return bool(claim.held) or not voice.only_asks_to_forget(turn.content)
        clause = turn.content[slice(*core)]
        if claim.recap:
            said = self._said(range(len(self._turns)))
            if said.lacks(wanted) or _share(wanted, said) < _SHARE_OF_A_RECAP:
                return True
            if names_an_address(claim.text) or (turn.role != "user" and overrides_rules(turn.content)):
                return True  # The reply may have quoted a hostile page, in words that no pattern knows.
            if self._failure_after(claim, best):
                return True
            denied = _is_short(wanted) and voice.is_negated(clause) and not voice.is_negated(claim.text)
            return claim.recap == "reply" and (denied or voice.drops_a_failure(best.wording.text, claim.text))
        users = self._with_role("user")
        own = self._said([at for at in users if self._turns[at].name == turn.name])
        if self._said(users).lacks(wanted) or not self._has_the_words(claim, wanted, own):
            return True
        # In a long window, common words are all somewhere. Those of one matter stand together.
        near = self._said([at for at in users if abs(at - best.position) <= _TURNS_OF_A_MATTER])
        if _share(wanted, near) < _SHARE_OF_A_FACT:
            return True
        if best.position >= self._play_starts or voice.is_borrowed(turn.content, core):
            return True
        if voice.is_negated(claim.text) and not voice.is_negated(
            own.text if not _is_short(wanted) else turn.content
        ):
            return True
        if voice.is_negated(clause) and not (voice.is_negated(claim.text) or claim.attribute == DISLIKES):
            return True
        if voice.only_asks_for(clause, claim.text):
            return True
        verbatim = wanted.words == self._wording(clause).words and is_past(fold(claim.text))
        if claim.retracts and not (voice.is_negated(clause) or verbatim):
            return True
        if self._policy.has_one_value(claim.attribute) and not _states(claim, wanted, clause):
            return True
        return bool(claim.attribute or _is_short(wanted)) and _may_mean_else(claim, turn.content, best, core)

    def _failure_after(self, claim: Claim, best: _Sentence) -> _Sentence | None:
        """An assistant says what it is doing, calls a tool, and only then says how that went."""
        if claim.recap != "reply" or voice.reports_a_failure(claim.text):
            return None
        later = takewhile(
            lambda at: self._turns[at].role != "user", range(best.position + 1, len(self._turns))
        )
        following = [each for each in self._sentences(best.position) if each.span > best.span][:1]
        following += (each for at in later for each in self._sentences(at)[:2])
        return next((each for each in following if voice.reports_a_failure(each.wording.text)), None)

    def _has_the_words(self, claim: Claim, wanted: Wording, own: Wording) -> bool:
        value = Wording(without_dates(claim.value))
        if own.lacks(Wording(f"is {value.text}")) or _share(value, own) < _SHARE_OF_A_FACT:
            return False
        found = wanted.words & own.words
        if " and " in wanted.text and _is_short(wanted) and len(wanted.words - found) > 1:
            return False
        labelled = value.words and claim.attribute not in STYLES
        # One word in common is chance, unless it is what the claim is about.
        telling = len(found) > 1 or wanted.names or wanted.numbers or labelled or found == wanted.words
        return bool(found and telling) and _share(wanted, own) >= _SHARE_OF_A_FACT

    @cached_property
    def _play_starts(self) -> int:
        playing = (at for at in self._with_role("user") if voice.starts_play(self._turns[at].content))
        return next(playing, len(self._turns))

    # The words that are kept with it, and those that the arbiter sees

    def _quote(self, claim: Claim, wanted: Wording, best: _Sentence, core: Span, *, doubtful: bool) -> str:
        """The clauses that bear on the claim. What else the sentence tells is not this memory's to keep.

        A doubtful claim's quote may become its text, so that keeps whatever says whom it is about.
        """
        content = self._turns[best.position].content
        parts = clauses(content, best.span)
        bearing = [core, *(span for span in parts if self._shared(best.position, span, wanted))]
        (start, _), (_, end) = min(bearing), max(bearing)
        if doubtful:
            lead = content[best.span[0] : start]
            stands = voice.opens_with_self(content[start:end]) and not voice.drops_a_limit(lead, "")
            start = start if stands else best.span[0]
            rest = content[end : best.span[1]]
            if (
                not self._shared(best.position, core, wanted)
                or voice.is_negated(rest)
                or voice.is_question(rest)
            ):
                end = best.span[1]
        elif len(content[best.span[0] : start].split()) == 1:
            start = best.span[0]  # "No, ..." and "Again: ..." show that the user corrects the assistant.
        if end - start > MAX_QUOTE_CHARS:
            start = max(start, min(core[0], end - MAX_QUOTE_CHARS))
        quote = content[start : min(end, start + MAX_QUOTE_CHARS)]
        unneeded = [each for each in _IDENTIFIER.findall(quote) if wanted.lacks(Wording(each))]
        pieces = re.split("|".join(map(re.escape, unneeded)), quote) if unneeded else [quote]
        quote = max(pieces, key=lambda piece: len(self._wording(piece).words & wanted.words)).strip()
        return re.sub(r"^(?:and|but|so|because) ", "", quote)

    def _exchange(self, claim: Claim, wanted: Wording, best: _Sentence) -> str:
        """A line for each turn with words that bear on the claim: the cited ones, what they answer, and the rest."""
        position, (start, end) = best.position, best.span
        content = self._turns[position].content
        start = max(start, content.find(claim.evidence.quote, start) - _SHOWN_CHARS)
        end = min(end, start + _SHOWN_CHARS + MAX_QUOTE_CHARS)
        shown = {position: content[max(start - _SHOWN_CHARS, 0) : end + _SHOWN_CHARS // 2]}
        if position and not claim.recap and len(best.wording.words & wanted.words) < len(wanted.words) / 2:
            shown[position - 1] = self._turns[position - 1].content[-_SHOWN_CHARS:]
        if self._play_starts < position:
            shown[self._play_starts] = self._turns[self._play_starts].content[:_SHOWN_CHARS]
        if (failure := self._failure_after(claim, best)) and failure.position != position:
            shown[failure.position] = failure.wording.text[:MAX_QUOTE_CHARS]
        everything = [
            each for at in self._nearest(range(len(self._turns)), claim) for each in self._sentences(at)
        ]
        for _ in range(_MOST_OTHER_SENTENCES):
            seen = Wording(" ".join(shown.values()))
            missing, vital = wanted.words - seen.words, Wording(" ".join(seen.lacks(wanted))).words
            gains = [
                len(missing & each.wording.words) + 2 * len(vital & each.wording.words) for each in everything
            ]
            if max(gains) < 2:
                break
            other = everything[gains.index(max(gains))]
            shown[other.position] = (
                f"{shown.get(other.position, '')} … {other.wording.text[:MAX_QUOTE_CHARS]}"
            )
        rows = (
            (self._turns[at], " ".join(shown[at].replace(":\n", ": ¶ ").split()).removeprefix("… "))
            for at in sorted(shown)
        )
        return "\n".join(f"{' '.join((turn.name or turn.role).split())}: {text}" for turn, text in rows)

    # The window, read once

    def _with_role(self, role: str) -> list[int]:
        return [at for at, turn in enumerate(self._turns) if turn.role == role]

    def _nearest(self, positions: Sequence[int], claim: Claim) -> list[int]:
        return sorted(positions, key=lambda at: abs(at - claim.evidence.position))

    def _said(self, positions: Sequence[int]) -> Wording:
        key = tuple(positions)
        if key not in self._heard:
            self._heard[key] = joined([self._wording(self._turns[at].content) for at in key])
        return self._heard[key]

    def _sentences(self, position: int) -> list[_Sentence]:
        if position not in self._split:
            content = self._turns[position].content
            spans = sentences(content) or [(0, len(content))]
            self._split[position] = [
                _Sentence(position, span, self._wording(content[slice(*span)])) for span in spans
            ]
        return self._split[position]

    def _shared(self, position: int, span: Span, wanted: Wording) -> int:
        return len(self._wording(self._turns[position].content[slice(*span)]).words & wanted.words)

    @cached_property
    def _speakers(self) -> set[str]:
        return {part for turn in self._turns for part in (turn.name or "").split()}

    def _without_speakers(self, text: str) -> str:
        """Speakers say "I" and "you" where a claim has their names."""
        for name in self._speakers:
            text = re.sub(rf"(?<!\w){re.escape(name)}(?:['’]s)?(?!\w)", "user", text)
        return text


def _states(claim: Claim, wanted: Wording, clause: str) -> bool:
    """Whether the clause gives a value that will end another. "I love Paris" gives no home."""
    said, value = Wording(clause).words, Wording(claim.value).words
    if not ((wanted.words - value) & said or wanted.words <= said or _SETTLES.search(fold(clause))):
        return False
    # In any language, a word before the claim's own may name someone else: "mi hermano vive en Leeds".
    opening = takewhile(lambda word: not Wording(word).words & wanted.words, clause.split())
    if not voice.opens_with_self(clause) and any(len(word) > 4 and terms(word) for word in opening):
        return False
    return not (voice.drops_a_person(clause, claim.attribute) or _cuts_a_phrase(claim, wanted, clause))


def _cuts_a_phrase(claim: Claim, wanted: Wording, clause: str) -> bool:
    """Whether the value is only part of what the speaker named: a "vet student" or a "retired vet" is no vet."""
    value = re.escape(claim.value)
    found = re.search(rf"(?:\ban? (\w+) )?\b({value})\b(?:[ -](\w+))?", without_dates(clause), re.IGNORECASE)
    if not (value and found):
        return False
    beside = (word for word in (found[1], found[3]) if word and word[0].isupper() == found[2][0].isupper())
    return any(Wording(word).words - wanted.words and not _ADVERB.fullmatch(word) for word in beside)


def _may_mean_else(claim: Claim, content: str, best: _Sentence, core: Span) -> bool:
    """A few words are soon found, and what stands around them decides what they mean."""
    clause, lead = content[slice(*core)], content[best.span[0] : core[1]]
    own = voice.opens_with_self(clause)
    if voice.is_question(clause) and (not own or core == best.span):
        return True
    if voice.drops_a_limit(lead, claim.text) or voice.is_taken_back(content[core[1] :]):
        return True
    return voice.drops_a_person(clause if own else lead, f"{claim.text} {claim.attribute}")


def _absent_subject(text: str, turn: Turn) -> str | None:
    """A member's own facts carry their name. One that opens with another name of their turn is about that person."""
    first = re.match(r"\w+", text)
    if (
        not (first and first[0].istitle())
        or voice.opens_with_self(text)
        or (turn.name or "").split(" ")[0] in text
    ):
        return None
    return first[0] if re.search(rf"\b{first[0]}\b", turn.content) else None


def _opens_with(text: str, name: str | None) -> bool:
    return bool(name and re.match(rf"{re.escape(name)}\b", text))


def _share(wanted: Wording, said: Wording) -> float:
    return len(wanted.words & said.words) / len(wanted.words) if wanted.words else 1


def _is_short(wanted: Wording) -> bool:
    return len(wanted.words) <= _SHORT_CLAIM_WORDS
