"""How many reworded or changed facts are put to the arbiter when the model names no attribute.

python -m benchmarks.arbiter
"""

import asyncio
from pathlib import Path

import numpy as np

from afterword.policy import Policy
from afterword.ports import Neighbour
from afterword.records import USER, Claim, Evidence, Scope
from afterword.rules.derive import derive
from afterword.rules.disputes import candidates
from afterword.rules.mentions import mentions_of
from afterword_sinks.embedders.embedders import LocalEmbedder

SCOPE = Scope("benchmark", "user")
OPENINGS = {"": USER, "The user": USER} | {name: name for name in ("Caroline", "Jon", "Mr Okafor", "Mei")}
"""How a text may begin, and its subject."""


def memory(opening, fact):
    text = f"{opening} {fact}.".strip()
    claim = Claim(text[0].upper() + text[1:], Evidence(fact, fact, 0, 0), subject=OPENINGS[opening])
    return derive(SCOPE, mentions_of(SCOPE, [claim], Policy()))[0]


async def main():
    lines = Path(__file__).with_name("related.txt").read_text().splitlines()[1:]
    embedder = LocalEmbedder()
    for opening in OPENINGS:
        asked = 0
        for line in lines:
            old, new = (memory(opening, fact) for fact in line.split(" | "))
            cosine = np.dot(*await embedder.embed([old.text, new.text]))
            asked += len(candidates(new, [Neighbour(old, cosine)]))
        print(f"{opening or 'No subject'}: {asked} of {len(lines)}")


if __name__ == "__main__":
    asyncio.run(main())
