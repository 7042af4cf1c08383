"""Reads what a user asks not to have remembered, and what they ask to have forgotten."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from afterword.records import Claim, Evidence
from afterword_extractors.builtin.phrasing import POLITELY, pattern, plain
from afterword_extractors.builtin.sentences import Sentence, Span, all_sentences, spoken
from afterword_extractors.builtin.statements import CORE_ATTRIBUTES, read_statement
from afterword_extractors.builtin.vocabulary import RELATIONS

_OPENS = r"(?:^|(?<=[,;:(–—-] )|(?<=\()|(?<=\bbut )|(?<=\band )|(?<!n.t )(?=\bplease ))"
_DO_NOT = r"(?:do not|don['’]?t|never|not|no need to|I(?: do not| don['’]?t) want you to|I['’]d rather you didn['’]?t) "
_KEEP = r"(?:remember|memori[sz]e|save|store|record|retain|keep|log|note)"
_THIS = r"(?:any of )?(?:this|that|it|the following|what I\b[\w'’ ]{1,30})(?: (?:next )?(?:part|bit|one|info\w*))?"
_OFF_RECORD = pattern(
    r"\boff[- ]the[- ]record\b(?! (?:player|label|shelf|books))"
    rf"|{_OPENS}{POLITELY}(?:{_DO_NOT}(?:{_KEEP}(?: or {_KEEP})? {_THIS}"
    r"(?= ?(?:[,.;:!?)–—-]|$)| (?:but|please|pls|though|about me|anywhere|down|for later|I|im|my)\b)"
    rf"|\w+ {_THIS} (?:in|to|into) (?:your |my )?memor(?:y|ies))|keep {_THIS} out of (?:your )?memory)"
)
_AHEAD = pattern(r"\b(?:something|next|following|about to|going to|go off)\b|:$")
_OF_THE_SPEAKER = pattern(r"\b(?:I|im|my|we)\b(?! (?:just )?(?:said|told))")
_BACK = pattern(r"\b(?:that|it|said|told)\b")
_FROM_MEMORY = r" from (?:your |my )?memor(?:y|ies)"
_FORGET = pattern(
    rf"{_OPENS}{POLITELY}(?:forget(?: about)?|stop remembering|{_DO_NOT}(?:remember|memori[sz]e)"
    rf"|(?:delete|erase|remove|wipe)(?=.*{_FROM_MEMORY}| (?:what|everything) you (?:know|remember)))"
    rf" (?P<what>.+?)(?:{_FROM_MEMORY})?(?:,? (?:please|pls|now|too|thanks))*(?:[.!?]*$|[,;]| and (?=I\b|tell))"
)
_ALL_ABOUT = pattern(
    r"(?:what|everything|anything|all)(?: that)?(?: (?:I|you)(?:['’]ve)? \w+(?: you)?)? about (?P<topic>.+)"
)
_THAT = pattern(
    r"(?:the fact )?(?:that )?(?:I (?:ever )?(?:said|told you|mentioned) (?:that )?)?(?=I\b|im\b|my |we )"
)
_OF_THIS_CHAT = pattern(
    r"my (?:last|previous|earlier|first|other) |my (?:question|request|message)|I (?:asked|said|mentioned)\b"
)
_MINE = pattern(r"my (?:(?:home|current|first|full|food) )?(?P<noun>[\w -]{1,40})")
_ASKED_AFTER = {
    "home": pattern(r"where (?:I|we) live|where I am based|my (?:home )?(?:address|location|city|town|home)"),
    "employer": pattern(r"where I work|who I work for|my (?:workplace|company)"),
    "job": pattern(r"what I do(?: for (?:a living|work))?"),
    "age": pattern(r"how old I am"),
    "birthday": pattern(r"when I was born|my date of birth"),
    "allergy": pattern(r"what I am allergic to|my (?:food )?allerg(?:y|ies)"),
}


class OffRecord(NamedTuple):
    """What a request not to remember covers."""

    span: Span
    turn_before: bool = False
    turn_after: bool = False


def off_record(content: str) -> OffRecord | None:
    """The request covers its sentence and the rest of the turn, and what went before if it may point there."""
    for sentence in all_sentences(content):
        if not (cue := _OFF_RECORD.search(sentence.text)):
            continue
        back, ahead = bool(_BACK.search(cue[0])), bool(_AHEAD.search(sentence.text))
        if not back and len(sentence.text[cue.end() :].split()) > 2:
            return OffRecord((sentence.start - len(sentence.lead_in), len(content)))
        alone = _says_no_more(content, sentence, cue[0])
        return OffRecord((0, len(content)), turn_before=alone and not ahead, turn_after=alone and not back)
    return None


def _says_no_more(content: str, request: Sentence, cue: str) -> bool:
    """Whether the turn holds only the request, which must then be about another turn."""
    rest = request.text.replace(cue, "")
    tells = _OF_THE_SPEAKER.search(rest) and not _AHEAD.search(rest)
    return not tells and len(content[: request.start].split() + content[request.end :].split()) <= 2


def requests_to_forget(content: str) -> Iterator[tuple[Span, str]]:
    """Where each request stands in the turn, and the words for what is to be forgotten."""
    for sentence in spoken(content):
        if (found := _FORGET.search(sentence.text)) and (what := _about_the_speaker(found["what"])):
            start, end = sentence.start + found.start(), sentence.start + found.end()
            yield (start, end), what


def _about_the_speaker(what: str) -> str:
    """Nothing for "forget it" or "forget the budget", which only steer the chat."""
    if topic := _ALL_ABOUT.fullmatch(what):
        return topic["topic"] if topic["topic"].lower() not in ("it", "that", "this") else ""
    if opening := _THAT.match(what):
        what = what[opening.end() :]
        return "" if _OF_THIS_CHAT.match(what) else what
    return what if any(rule.fullmatch(plain(what)) for rule in _ASKED_AFTER.values()) else ""


def forgetting(what: str, evidence: Evidence, subject: str) -> list[Claim]:
    """With an attribute and no value, the request is for whatever value that attribute has."""
    if attribute := _attribute(plain(what)):
        return [Claim(what, evidence, subject=subject, attribute=attribute, forgets=True)]
    return [
        replace(
            claim, evidence=evidence, kind="fact" if claim.kind == "instruction" else claim.kind, forgets=True
        )
        for claim in read_statement(what, evidence, subject)
        if not claim.retracts
    ]


def _attribute(what: str) -> str:
    if mine := _MINE.fullmatch(what):
        noun = mine["noun"].lower().replace(" ", "_")
        if noun in CORE_ATTRIBUTES or noun in RELATIONS:
            return noun
    return next((attribute for attribute, rule in _ASKED_AFTER.items() if rule.fullmatch(what)), "")
