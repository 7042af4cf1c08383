"""Puts one claim through the extract stage's guards, beside a few lines of chat."""

from datetime import datetime

from afterword.policy import Policy
from afterword.ports import Findings
from afterword.records import Claim, Scope, Turn, Window
from afterword.times import to_us
from afterword_extractors.guards.vetting import in_own_words
from afterword_streams.extract.guarding import guarded

MONDAY = to_us(datetime.fromisoformat("2026-03-02T09:00:00Z"))
WITH_MODEL = Policy(model="m")


def window(lines):
    """Lines are "A: ..." for the assistant, "Name> ..." for a named user, or the user's bare words."""
    turns = []
    for index, line in enumerate([lines] if isinstance(lines, str) else lines):
        name, _, content = line.removeprefix("A: ").rpartition("> ")
        role = "assistant" if line.startswith("A: ") else "user"
        turns.append(Turn(f"id{index}", f"t{index}", role, content, MONDAY, MONDAY + 1, name=name or None))
    return Window("w", Scope("acme", "u1"), "s1", "close", turns)


def findings(lines, text, *, quote=None, turn=-1, policy=WITH_MODEL, **fields):
    said = window(lines)
    evidence = said.cite(turn % len(said.turns), said.turns[turn].content if quote is None else quote)
    return guarded(Findings([Claim(text, evidence, **fields)]), said, policy)


def checked(lines, text, **fields):
    (claim,) = findings(lines, text, **fields).claims
    return claim


def outcome(lines, text, **fields):
    """`plain`, `doubtful` or the reason for a refusal."""
    found = findings(lines, text, **fields)
    if not found.claims:
        return next(iter(found.counts)).removeprefix("refused:")
    return "doubtful" if found.claims[0].exchange else "plain"


def unanswered(lines, text, *, policy=WITH_MODEL, **fields):
    """What is stored when the arbiter says nothing."""
    claims = findings(lines, text, policy=policy, **fields).claims
    return [in_own_words(each, policy) if each.exchange else each for each in claims]
