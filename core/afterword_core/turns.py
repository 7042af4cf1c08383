"""A turn's identity, and the marks by which its text and its window are known without their words."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from afterword.policy import ONE_VALUE_ATTRIBUTES
from afterword.records import USER, Claim, Drawn, Turn, Window, author_of
from afterword.text import digest, normalise, terms
from afterword_core.labels import HEALTH_ATTRIBUTES
from afterword_core.style import STYLES

BLANK = "[erased]"
"""Stands in for removed text on the input topic, where an event with no text would be rejected."""
LONGEST_PIECE = 80
"""A longer text is not taken for a delta of a stream."""
_TELLING_TERMS = 3
_LONGEST_NAME = 100
_WORD = re.compile(r"[^\s\u2e80-\U0010ffff]+|(?=([\u2e80-\U0010ffff]{2}))")
"""In scripts that are written without spaces, each pair of characters."""


class TurnId(NamedTuple):
    """What `Turn.id` and `Evidence.event_id` hold. Memory ids hash the written form, so that never changes."""

    root: str
    """A hash of the session, the role and the producer's id. It is the same under every user id and namespace.
    In a group it is `signed` by its author."""
    version: str = ""
    """Names the text of an edit. Empty for the text that was first sent."""
    reading: str = ""
    """Set when the same text is read again. Its claims replace those of every lower reading."""
    context: bool = False
    """A copy that gives no claims."""
    part: str = ""
    """Numbers the parts of a split turn, except the last."""

    @classmethod
    def of(cls, written: str) -> "TurnId":
        if "/" not in written:
            return tuple.__new__(cls, (written, "", "", False, ""))  # Twice as fast as `cls(written)`.
        root, *rest = written.split("/")
        marked = {each[0]: each[1:] for each in rest if each.startswith(("e", "r", "c"))}
        part = "/".join(each for each in rest if not each.startswith(("e", "r", "c")))
        return cls(root, marked.get("e", ""), marked.get("r", ""), "c" in marked, part)

    def __str__(self) -> str:
        version, reading = self.version and f"e{self.version}", self.reading and f"r{self.reading}"
        return "/".join(filter(None, (self.root, version, reading, "c" * self.context, self.part)))

    @property
    def author(self) -> str:
        return author_of(self.root)

    @property
    def text(self) -> "TurnId":
        """The same for every reading, copy and part of one text."""
        return TurnId(self.root, self.version)

    @property
    def is_copy(self) -> bool:
        """Whether the turn is counted in another window."""
        return self.context or bool(self.reading)

    @property
    def in_any_reading(self) -> "TurnId":
        return self._replace(reading="")

    @property
    def as_first_sent(self) -> "TurnId":
        """The id that it would have if its text were all that was ever said."""
        return self._replace(version="", reading="")

    @property
    def mark(self) -> int:
        """Stands for its text among the texts of one session."""
        return zlib.crc32(f"{self.root}{self.version}".encode())


def text_hash(turn: Turn) -> str:
    """Empty if the text was removed."""
    return "" if turn.content in ("", BLANK) else digest(turn.content, size=8)


def stem_hash(turn: Turn) -> str:
    """Of an `open` text less its last word, which a new version of it nearly always begins with."""
    return digest(turn.content.rsplit(" ", 1)[0], size=8) if turn.form == "open" and text_hash(turn) else ""


def name_hash(turn: Turn) -> str:
    """Of what a reply would call a member: the first word of their name, or else their id."""
    word = next(iter(_words(turn.name)), "") if turn.name else normalise(turn.author)
    return digest(word, size=8) if word else ""


def name_hashes_in(text: str) -> set[str]:
    """The `name_hash` of anyone whom the text may name."""
    return {digest(form, size=8) for word in set(_words(text)) for form in (word, word.removesuffix("s"))}


def _words(text: str) -> list[str]:
    return [each[1] or each[0] for each in _WORD.finditer(normalise(text))]


def is_sentence(text: str) -> bool:
    """Whether it could be a message of its own, and not only a few words out of one."""
    words = text.split()
    if len(words) < (3 if text.rstrip().endswith((".", "!", "?")) else 4):
        return False
    return (words[0][0].isupper() or words[0] == "i") and any(map(str.islower, words[1:]))


def in_newest_readings(claims: Sequence[Claim], window: Window) -> list[Claim]:
    """A window may hold one text in two readings. Only the newer one's claims stand, and a model may cite either."""
    ids = sorted((TurnId.of(turn.id) for turn in window.turns), key=lambda each: each.reading)
    if len(newest := {each.in_any_reading: each for each in ids}) == len(ids):
        return list(claims)
    found: dict[Claim, Claim] = {}
    for claim in claims:
        id = TurnId.of(claim.evidence.event_id)
        said = replace(claim.evidence, event_id=str(newest.get(id.in_any_reading, id)))
        found.setdefault(replace(claim, evidence=replace(said, position=0)), replace(claim, evidence=said))
    return list(found.values())


def with_sources(claims: Sequence[Claim], window: Window) -> list[Claim]:
    """Each claim that says more than its own turn does may have taken that from any turn of the window."""
    if not claims:
        return []
    turns, by_id = window.turns, {turn.id: turn for turn in window.turns}
    drawn = Drawn(
        tuple(dict.fromkeys(TurnId.of(turn.id).mark for turn in turns)),
        min(turn.said_us for turn in turns),
        min(turn.sent_us for turn in turns),
        tuple(dict.fromkeys((TurnId(t.answers).mark, _reply_us(t)) for t in turns if t.answers)),
    )

    def sourced(claim: Claim) -> Claim:
        own = by_id.get(claim.evidence.event_id)
        name = (own and own.name) or ""
        alone = own and not (
            claim.recap or "\n" in claim.exchange or _adds_to(f"{name} {own.content}", claim)
        )
        if alone or claim.drew_on:
            return claim
        authors = _authors(turns, bool(claim.recap)) if window.scope.group else ()
        return replace(claim, drew_on=replace(drawn, speaker=name, authors=authors))

    return list(map(sourced, claims))


def _authors(turns: Sequence[Turn], of_recap: bool) -> tuple[tuple[str, int, int], ...]:
    """A recap retells the replies, and so may hold the words of whoever those repeat."""
    earliest: dict[str, tuple[int, int]] = {}
    for turn in turns:
        heard = turn.hears if of_recap and turn.hears else ()
        for author in filter(None, (turn.author, author_of(turn.answers or ""), *heard)):
            said_us, sent_us = earliest.get(author, (turn.said_us, turn.sent_us))
            earliest[author] = min(said_us, turn.said_us), min(sent_us, turn.sent_us)
    return tuple((author, *times) for author, times in earliest.items())


def with_names(window: Window) -> Window:
    """A group's window as an extractor reads it: each member has one name, which no other has."""
    if not window.scope.group:
        return window
    spoken = [turn for turn in window.turns if turn.role == "user"]
    names = {turn.author: turn.author for turn in spoken} | {t.author: t.name for t in spoken if t.name}
    names = {author: name[:_LONGEST_NAME] for author, name in names.items()}
    bearers = Counter(map(normalise, names.values()))
    for author, name in sorted(names.items()):
        if bearers[normalise(name)] > 1:
            # The number ends up in memories and summaries, so it must mean the same member in every window.
            labels = (f"{name} ({number})" for number in count(zlib.crc32(author.encode()) % 900 + 100))
            names[author] = next(each for each in labels if each not in names.values())
    turns = [replace(t, name=names[t.author]) if t.role == "user" else t for t in window.turns]
    return replace(window, turns=turns)


def _reply_us(reply: Turn) -> int:
    return reply.sent_us if TurnId.of(reply.id).version else min(reply.said_us, reply.sent_us)


def in_own_quote(claim: Claim) -> Claim | None:
    """What a claim's own turn bears out, without the rest of its window. None if that says nothing."""
    speaker, quote = claim.drew_on.speaker if claim.drew_on else "", claim.evidence.quote
    bare = replace(claim, drew_on=None, exchange=claim.exchange.rpartition("\n")[2])
    if not (claim.recap or _adds_to(f"{speaker} {quote}", claim)):
        return bare
    said = set(terms(quote))
    if claim.recap or (len(said) < _TELLING_TERMS and said.isdisjoint(terms(claim.text))):
        return None
    if claim.attribute in STYLES:
        # Its words are known to carry no order, and the quote's are not. Only a name could be from another turn.
        is_name = claim.attribute == "address_form" and claim.value not in STYLES["address_form"]
        return None if is_name and not said.issuperset(terms(claim.value)) else bare
    subject, attribute, value = (
        each if said.issuperset(terms(each)) else "" for each in (claim.subject, claim.attribute, claim.value)
    )
    if value and (claim.profiled or claim.attribute in (*ONE_VALUE_ATTRIBUTES, *HEALTH_ATTRIBUTES)):
        attribute = claim.attribute  # A profile's field is not named after anyone's words.
    subject = subject or speaker or USER
    return replace(bare, text=quote, subject=subject, attribute=attribute, value=value, fell_back=True)


def _adds_to(words: str, claim: Claim) -> bool:
    return not set(terms(words)).issuperset(terms(f"{claim.subject} {claim.text} {claim.value}"))
