"""Reads a short reply together with what the assistant had just asked or recalled."""

import re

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
        (r"what(?:'s| is) your name|what should I call you", "My name is"),
        (r"what do you do for (?:a living|work)", "I am"),
        (r"how old are you", "I am"),
        (r"when(?:'s| is) your birthday", "My birthday is"),
        (r"what(?:'s| is) your time ?zone|(?:what|which) time ?zone are you in", "My time zone is"),
        (r"what are you allergic to|any allergies", "I am allergic to"),
    ]
]
_ABOUT_THE_SPEAKER = pattern(
    r"(?:so,? |and )?(?:what|which|who|where|when|how (?:many|long|often)).*\byour?\b.*\?$"
)
_SHORT_ANSWER = pattern(
    r"(?:it's |in |at )?(?!(?:no|none|nope|not|nothing"
    r"|nowhere|why|I|my|yes|yeah|sure|ok|guess|secret|skip)\b)"
    r"((?:[\w/+'-]+ ){0,3}[\w/+'-]+)[.!]?"
)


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
