"""Reads a turn with those before it: a short reply with its question, and a sentence that was sent in pieces."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from afterword.records import Turn
from afterword.times import MINUTE
from afterword_extractors.builtin.casing import is_name
from afterword_extractors.builtin.endings import negated
from afterword_extractors.builtin.phrasing import Reading, pattern, plain
from afterword_extractors.builtin.tastes import essence, read_taste

_TAIL_CHARS = 300
_YES = pattern(
    r"(?:yes|yeah|yep|yup|correct|that's right|I am|I do)(?:[.!]*$|[.!] |,? (?P<since>since [\w ]{1,20}))"
)
_NO = pattern(
    r"(?:no|nope)(?:[.!]*$|[,.!] (?:I (?:don't|do not|never|didn't)"
    r"|I'm not|not\b|that(?:'s| is| was) (?:my|not)))"
    r"|that(?:'s| is) (?:wrong|not (?:true|right|me)|incorrect)|not any ?more|I never said that"
)
_YES_OR_NO_QUESTION = pattern(r"(?:so,? |and )?(are|do) you (?:still )?([^,?]{1,80})\?$")
_RECALL = pattern(
    r"\b(?:you (?:told me|said|mentioned)|I (?:remember|recall))(?: that)? you('re| are|'ve)? ([^,.!?]{1,80})"
)
_OPEN_QUESTIONS = [
    (pattern(rf"(?:{question})(?: now| these days)?\?$"), opening)
    for question, opening in [
        (r"where do you live|where are you based|(?:what|which) city do you live in", "I live in"),
        (r"where do you work|who do you work for", "I work at"),
        (r"what should I call you", "My name is"),
        (r"what do you do for (?:a living|work)", "I am"),
        (r"how old are you", "I am"),
        (r"(?:what|which) time ?zone are you in", "My time zone is"),
        (r"what are you allergic to|any allergies", "I am allergic to"),
    ]
]
_WHAT_IS_YOUR = pattern(
    r"\b(?:what|who|when)(?:'s| (is|are)) your ([\w' -]{1,40}?)(?: now| these days| again)?\?$"
)
_WHICH_DO_YOU = pattern(r"\b(?:what|which) (?:\w+ ){0,3}(do|are) you (?:currently )?(\w+(?: \w+)?)\?$")
_ABOUT_THE_SPEAKER = pattern(
    r"(?:so,? |and )?(?:what|which|who|where|when|how (?:many|long|often)).*\byour?\b.*\?$"
)
_SHORT_ANSWER = pattern(
    r"(?:it's |in |at )?(?!(?:no|none|nope|not|nothing"
    r"|nowhere|why|I|my|yes|yeah|sure|ok|guess|secret|skip)\b)"
    r"((?:[\w/+'-]+ ){0,3}[\w/+'-]+)[.!]?"
)
_LINKS = r"(?:to|in|at|for|with|of|from|as|and|but|because)"
_UNFINISHED = pattern(rf"\b(?:{_LINKS}|on|an?|the|my|our|is|are|am|i['’]?m|called|named)$")
_BREAKS_OFF = pattern(
    r"^(?!.*\b(?:what|that|which|who)\b).*\b(?:(?<!used )(?<!like )to|at|from|an?|the|my|our|called|named)$"
)
_GOES_ON = re.compile(rf"{_LINKS} (?!(?:[Ii]|im|my|we)\b)")
_SENDER = re.compile(r"(?!(?i:user|me|human)\b)(\w{1,20}(?: \w{1,20})?): ")
_BURST_US = 2 * MINUTE


def with_senders(turns: Sequence[Turn]) -> list[Turn]:
    """Where a name opens every turn of the user's, the platform put it there. One alone may open a quotation."""
    labels = {at: _SENDER.match(turn.content) for at, turn in enumerate(turns) if turn.role == "user"}
    named = list(turns)
    for at, label in labels.items():
        if len(labels) < 2 or not label or not is_name(label[1].split()[0]) or turns[at].name:
            return list(turns)
        named[at] = replace(turns[at], name=label[1], content=turns[at].content[label.end() :])
    return named


def joined_bursts(turns: Sequence[Turn]) -> list[Turn]:
    """The turns, with each sentence that runs over several of them moved whole into the last."""
    joined = list(turns)
    for index, turn in enumerate(turns[1:], 1):
        before = joined[index - 1]
        same_speaker = (before.role, before.name) == ("user", turn.name) and turn.role == "user"
        start, rest = before.content.rstrip(), turn.content.strip()
        is_open = start[-1:].isalnum() and turn.said_us - before.said_us <= _BURST_US
        if same_speaker and is_open and (_UNFINISHED.search(start[-20:]) or _GOES_ON.match(rest)):
            joined[index - 1 : index + 1] = (
                replace(before, content=""),
                replace(turn, content=f"{start} {rest}"),
            )
    return joined


def breaks_off(sentence: str) -> bool:
    """As "I am allergic to" does. It says nothing yet."""
    return _BREAKS_OFF.search(sentence) is not None


def answered(asked: str, reply: str) -> str | None:
    """The statement that the reply makes: "Where do you live?", "Porto." gives "I live in Porto."."""
    question, reply = _last_sentence(asked), reply.strip().replace("’", "'")
    if (closed := _YES_OR_NO_QUESTION.match(question)) and (yes := _YES.match(reply)):
        since = f" {yes['since']}" if yes["since"] else ""
        return f"{_own_words(closed[1], closed[2])}{since}."
    answer = _SHORT_ANSWER.fullmatch(reply[:_TAIL_CHARS])
    for rule, opening in _OPEN_QUESTIONS:
        if answer and rule.search(question):
            return f"{opening} {answer[1]}."
    if answer and (asked_for := _WHAT_IS_YOUR.search(question)):
        return f"My {asked_for[2]} {asked_for[1] or 'is'} {answer[1]}."
    if answer and (asked_for := _WHICH_DO_YOU.search(question)):
        return f"{_own_words(asked_for[1], asked_for[2])} {answer[1]}."
    return None


def tells_of_self(asked: str, reply: str) -> bool:
    """Whether a reply with no sentence of its own answers a question about the speaker."""
    question, reply = _last_sentence(asked), reply.strip().replace("’", "'")[:_TAIL_CHARS]
    if _YES_OR_NO_QUESTION.match(question):
        return bool(_YES.fullmatch(reply))
    return bool(_ABOUT_THE_SPEAKER.match(question) and _SHORT_ANSWER.fullmatch(reply))


def denied(recalled: str, reply: str) -> tuple[str, Reading] | None:
    """The wording and the retraction, when the reply denies what the assistant said about the speaker."""
    if not _NO.match(reply.strip().replace("’", "'")):
        return None
    said = _last_sentence(recalled)
    found = _RECALL.search(said) or (_YES_OR_NO_QUESTION.match(said) if " still " in said else None)
    if not found:
        return None
    statement = _own_words(found[1] or "", found[2])
    taste = read_taste(plain(statement), "")
    reading = (
        taste._replace(value=essence(taste.value), retracts=True) if taste else negated(plain(statement))
    )
    return (f"Not true: {statement}.", reading) if reading else None


def _last_sentence(content: str) -> str:
    return re.split(r"(?<=[.!?])\s", content.strip()[-_TAIL_CHARS:].replace("’", "'"))[-1].strip()


def _own_words(verb: str, rest: str) -> str:
    subject = {"are": "I am", "'re": "I am", "'ve": "I have"}.get(verb.strip().lower(), "I")
    return subject + " " + re.sub(r"\byour\b", "my", rest)
