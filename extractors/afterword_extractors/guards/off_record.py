"""What a user asks not to have remembered: "off the record", "don't remember that".

English requests are read here, and the words that they cover are taken out of a window before any extractor
sees it. A model reports requests in any language, and the claims that they cover are then refused. A request that
reaches beyond its window leaves as a claim, for `afterword_core.rules.off_record`.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from afterword.records import USER, Claim, Window
from afterword_core.rules.off_record import ATTRIBUTE, Reach
from afterword_extractors.builtin.forgetting import DO_NOT, OPENS, requests_to_forget
from afterword_extractors.builtin.phrasing import POLITELY, pattern
from afterword_extractors.builtin.sentences import Sentence, all_sentences, spoken
from afterword_extractors.language.markup import without_markup

WITHHELD = "withheld"
"""Stands among an extraction's `refusals` for a whole turn that a model reported to be off the record."""

_KEEP = (
    r"(?:remember|memori[sz]e|save|store|record|retain|keep|log|note|write|hold on to"
    r"|(?:keep|make|take) (?:an?y? )?(?:note|record|memory)s? (?:of|about|on))"
)
_CHAT = r"(?:this|the|our|today['’]s) (?:whole |entire )?(?:chat|conversation|session|thread)"
_THIS = (
    rf"(?:(?:any of |anything (?:from|in) |the rest of )?{_CHAT}|anything(?: else| more)?(?: (?:I|we) \w+(?: you)?)?"
    r"|(?:any of )?(?:this|that|it|the following|what I\b[\w'’ ]{1,30})(?: (?:next |last )?(?:part|bit|one|info\w*))?)"
)
_REQUEST = pattern(
    r"\boff[- ]the[- ]record\b(?! (?:player|label|shelf|books))"
    rf"|{OPENS}(?:(?:from (?:now|here) on|for the rest of {_CHAT}),? )?{POLITELY}"
    rf"(?:(?:{DO_NOT}{_KEEP}(?: or {_KEEP})? {_THIS}"
    rf"|stop (?:remembering|saving|recording) {_THIS}|stop remembering(?: things)?)"
    r"(?= ?(?:[,.;:!?)–—-]|$)| (?:but|please|pls|though|about me|anywhere|down|for|from|today|I|im|my)\b)"
    rf"|{DO_NOT}\w+ {_THIS} (?:in|to|into) (?:your |my )?memor(?:y|ies)"
    r"|(?:scratch|strike|erase|delete|remove|wipe) (?:that|this|it) from (?:your |the )?(?:memory|record)\b"
    r"|forget (?:that )?I (?:ever )?(?:said|told you) th(?:at|is)(?= ?[,.!]|$)"
    rf"|(?:keep|leave) {_THIS} (?:out of (?:your )?(?:memory|notes)|between (?:us|you and me)))"
)
_ANY_REQUEST = re.compile(rf"{_KEEP}|saving|memor|forget|leave")
"""Every match of `_REQUEST` or `_RESUMES` holds one of these. Most turns hold none, and are not cut into sentences."""
_FROM_HERE = pattern(
    r"\b(?:rest of|from (?:now|here|this point)|until I|(?:go|going|are|we['’]re) off|anything)\b"
    r"|\bstop remembering\b(?! (?:th(?:is|at)|it|what)\b)"
)
_WHOLE_CHAT = pattern(rf"(?<!rest of ){_CHAT}")
_RESUMES = pattern(
    r"\bback on (?:the )?record\b|\byou (?:can|may) (?:start remembering|remember \w* ?again)\b"
)
_AHEAD = pattern(r"\b(?:something|next|following|about to|going to)\b|:$")
_OF_THE_SPEAKER = pattern(r"\b(?:I|im|my|we)\b(?! (?:just )?(?:said|told))")
_BACK = pattern(r"\b(?:that|it|said|told)\b")


class _Request(NamedTuple):
    position: int
    start: int
    """Where in its turn the withheld words begin. For `resume`, they end before the turn."""
    reach: Reach | None = None
    and_next: bool = False


class Withheld(NamedTuple):
    starts: dict[int, int]
    """By a turn's position: where in it the withheld words begin. They run to its end."""
    requests: list[Claim]
    """Those that reach beyond the window."""


def on_record(window: Window) -> tuple[Window, list[Claim]]:
    """The window less what English requests cover, and the requests that reach beyond it.

    Every turn keeps its place, and a request to forget is heard even off the record.
    """
    starts, requests = _withheld(window, _in_english(window))
    turns = list(window.turns)
    for position, start in starts.items():
        turn = turns[position]
        rest = turn.content[start:] if turn.role == "user" else ""
        forgets = [rest[slice(*span)] for span, _ in requests_to_forget(rest)]
        turns[position] = replace(turn, content="\n".join(filter(None, (turn.content[:start], *forgets))))
    return replace(window, turns=turns) if starts else window, requests


def is_request(claim: Claim) -> bool:
    return claim.forgets and claim.attribute == ATTRIBUTE


def reported(window: Window, claims: Iterable[Claim]) -> Withheld:
    """What the requests that a model reports cover. Only a user's turn can make one."""
    reaches: tuple[Reach, ...] = ("last", "rest", "all", "resume")
    requests = [
        _Request(each.evidence.position, 0, reach)
        for each in claims
        for reach in reaches
        if is_request(each) and each.value == reach and window.turns[each.evidence.position].role == "user"
    ]
    return _withheld(window, sorted(requests, key=lambda each: each.position))


def _withheld(window: Window, requests: Iterable[_Request]) -> Withheld:
    turns, starts, beyond = window.turns, dict[int, int](), list[Claim]()
    for position, start, reach, and_next in requests:
        own = [
            at for at, turn in enumerate(turns) if turn.role == "user" and turn.name == turns[position].name
        ]
        before, after = [at for at in own if at < position], [at for at in own if at > position]
        if reach == "resume":
            starts = {at: each for at, each in starts.items() if at != position and at not in after}
        else:
            starts.setdefault(position, start)
        if and_next and not after and window.trigger != "close":
            reach = "rest"  # The turn that it means is in a later window, where it cannot be told from the others.
        covered = {"last": before[-1:], "rest": after, "all": own}.get(reach or "", [])
        starts |= dict.fromkeys([*covered, *after[:and_next]], 0)
        if reach and not (reach == "last" and before):
            subject, evidence = turns[position].name or USER, window.cite(position, "")
            beyond.append(Claim("Off the record", evidence, "fact", subject, ATTRIBUTE, reach, forgets=True))
    for position, turn in enumerate(turns):
        if turn.role != "user" and position - 1 in starts:
            starts[position] = 0  # A reply repeats what it answers.
    return Withheld(starts, beyond)


def _in_english(window: Window) -> Iterator[_Request]:
    for position, turn in enumerate(window.turns):
        if turn.role != "user":
            continue
        plain = without_markup(turn.content)
        if not _ANY_REQUEST.search(plain.casefold()):
            continue
        if _RESUMES.search(plain):
            yield _Request(position, 0, "resume")
        for sentence in all_sentences(plain):
            if cue := _REQUEST.search(sentence.text):
                request = _read(position, plain, sentence, cue[0], cue.end())
                yield request if plain == turn.content else request._replace(start=0)
                break


def _read(position: int, content: str, sentence: Sentence, cue: str, cue_end: int) -> _Request:
    """A request covers its sentence and the rest of the turn, and what went before if it may point there."""
    text, start = sentence.text, sentence.start - len(sentence.lead_in)
    said = content[start : sentence.end]
    if sentence in spoken(content):
        if _WHOLE_CHAT.search(said):
            return _Request(position, 0, "all")
        if _FROM_HERE.search(said):
            return _Request(position, start, "rest")
    back, ahead = bool(_BACK.search(cue)), bool(_AHEAD.search(text))
    if not back and len(text[cue_end:].split()) > 2:
        return _Request(position, start)
    rest = text.replace(cue, "")
    tells = _OF_THE_SPEAKER.search(rest) and not _AHEAD.search(rest)
    alone = not tells and len(content[: sentence.start].split() + content[sentence.end :].split()) <= 2
    return _Request(position, 0, "last" if alone and not ahead else None, and_next=alone and not back)
