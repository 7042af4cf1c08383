"""Reads a statement into claims, by rules alone."""

import re

from afterword.policy import DISLIKES, LIKES
from afterword.records import USER, Claim, Evidence

_WHO = r"^(?:(?:I|the user|user)(?:'m|'ve| am| is| have| has)? )?(?:just |now |really )?"
_RULES = [
    (attribute, re.compile(_WHO + rf"(?:{verbs}) (?!not\b)([^,.;!?]{{1,60}}?)(?: now)?(?:[,.;!]|$)", re.I))
    for attribute, verbs in {
        "home": "lives? in|moved to",
        "employer": r"works? (?:at|for)|left \w+ for",
        "name": "call me|my name is",
        "allergy": "allergic to",
        LIKES: "likes?|loves?|enjoys?",
        DISLIKES: "dislikes?|hates?|can't stand",
    }.items()
]


def read_statement(text: str, evidence: Evidence, subject: str = USER) -> list[Claim]:
    """At least one claim. Nothing is judged or vetted here."""
    for attribute, rule in _RULES:
        if found := rule.match(text):
            taste = attribute in (LIKES, DISLIKES)
            return [Claim(text, evidence, "preference" if taste else "fact", subject, attribute, found[1])]
    return [Claim(text, evidence, subject=subject)]
