"""Runs the built-in extractor and the guards over a few lines of chat."""

from afterword.policy import Policy
from afterword.records import Scope, Turn, Window
from afterword_extractors.builtin import BuiltinExtractor
from afterword_sinks.embedders.embedders import LocalEmbedder
from afterword_streams.extract.guarding import read

NOON_US = 1_772_452_800_000_000
EMBEDDER = LocalEmbedder()


async def consent():
    pass


def window(*lines):
    """A line is the user's, or a pair of a speaker and their words. The speaker `A` is the assistant."""
    turns = []
    for index, line in enumerate(lines):
        who, content = line if isinstance(line, tuple) else (None, line)
        role, name = ("assistant", None) if who == "A" else ("user", who)
        turns.append(Turn(f"e{index}", f"t{index}", role, content, NOON_US, NOON_US, name=name))
    return Window("w1", Scope("acme", "u1"), "s1", "close", turns)


async def extract(*lines, policy=None, embedder=EMBEDDER):
    said, policy = window(*lines), policy or Policy()
    [findings] = await read(BuiltinExtractor(embedder), [said], policy, consent)
    return findings


async def texts(*lines):
    return [claim.text for claim in (await extract(*lines)).claims if not claim.forgets]
