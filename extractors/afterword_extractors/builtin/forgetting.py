"""Reads what a user asks to have forgotten."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from afterword.records import Claim, Evidence
from afterword_extractors.builtin.phrasing import POLITELY, pattern, plain
from afterword_extractors.builtin.sentences import Span, spoken
from afterword_extractors.builtin.statements import CORE_ATTRIBUTES, read_statement
from afterword_extractors.builtin.vocabulary import RELATIONS

OPENS = r"(?:^|(?<=[,;:(–—-] )|(?<=\()|(?<=\bbut )|(?<=\band )|(?<=\bthough )|(?<!n.t )(?=\bplease ))"
DO_NOT = (
    r"(?:do not|don['’]?t|never|not|no need to|I(?: do not| don['’]?t) want you to"
    r"|I(?:['’]d| would) (?:rather|prefer)(?: that| if)? you (?:didn['’]?t|(?:did )?not)) "
)
_FROM_MEMORY = r" from (?:your |my )?memor(?:y|ies)"
_KNOWLEDGE = "(?:information|info|details|data|history|records?)"
_FORGET = pattern(
    rf"{OPENS}{POLITELY}(?:forget(?: about)?|stop remembering|{DO_NOT}(?:remember|memori[sz]e)"
    rf"|(?:delete|erase|remove|wipe)(?=.*{_FROM_MEMORY}| (?:what|everything) you (?:know|remember)"
    rf"| (?:all |everything (?:about|on) )?(?:me\b|my (?:\w+ ){{0,2}}{_KNOWLEDGE}\b)))"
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
_MINE = pattern(
    r"my (?:(?:home|current|first|full|food) )?(?P<noun>(?:(?!\b(?:is|are|was|has)\b)[\w -]){1,40})"
)
_EVERYTHING = pattern(
    rf"me|myself|all (?:of )?my (?:personal )?(?:{_KNOWLEDGE}|memories)|my personal {_KNOWLEDGE}"
    r"|(?:everything|all)(?: that)? (?:you know|you remember|I(?:['’]ve| have)? (?:ever )?told you)"
)
_HEALTH = pattern(r"my (?:medical|health|illness(?:es)?|conditions?|diagnos[ie]s|disease)(?: \w+)?")
_ASKED_AFTER = {
    "everything": _EVERYTHING,
    "health": _HEALTH,
    "home": pattern(r"where (?:I|we) live|where I am based|my (?:home )?(?:address|location|city|town|home)"),
    "employer": pattern(r"where I work|who I work for|my (?:workplace|company)"),
    "job": pattern(r"what I do(?: for (?:a living|work))?"),
    "age": pattern(r"how old I am"),
    "birthday": pattern(r"when I was born|my date of birth"),
    "allergy": pattern(r"what I am allergic to|my (?:food )?allerg(?:y|ies)"),
}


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
    mine = _MINE.fullmatch(what) and not _OF_THIS_CHAT.match(what)
    return what if mine or any(rule.fullmatch(plain(what)) for rule in _ASKED_AFTER.values()) else ""


def forgetting(what: str, evidence: Evidence, subject: str) -> list[Claim]:
    """With an attribute and no value, the request is for whatever value that attribute has."""
    if attribute := _attribute(plain(what)):
        return [Claim(what, evidence, subject=subject, attribute=attribute, forgets=True)]
    if mine := _MINE.fullmatch(what):
        return [Claim(re.sub(f" {_KNOWLEDGE}$", "", mine["noun"]), evidence, subject=subject, forgets=True)]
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
