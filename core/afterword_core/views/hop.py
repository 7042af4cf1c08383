"""Following one hop: from the best results of a search to the other memories of the entities they name."""

from collections.abc import Sequence
from math import sqrt

from msgspec.structs import asdict

from afterword.memory import Memory, ScoredMemory
from afterword_core.views.graph import resolve

SEEDS = 3
_PULL = 0.8
"""How far a linked memory's score moves towards its seed's, one of the top results. With more links it is less."""
_UNFOUND = 1.0
"""A memory that the search did not find starts this far below the last result."""


def follow(found: Sequence[ScoredMemory], memories: Sequence[Memory]) -> list[ScoredMemory]:
    """`found` is best first, and `memories` are all that may be returned. None outranks its seed."""
    if not found:
        return []
    own, least = {each.id: each.score for each in found}, found[-1].score - _UNFOUND
    results = {each.id: each for each in found}
    # Everything that a speaker says is linked to them, so that link says nothing.
    for node in (node for node in resolve(memories) if not node.speaks and len(node.memories) > 1):
        ids = {memory.id for memory in node.memories}
        seed = next((each for each in found[:SEEDS] if each.id in ids), None)
        if seed is None:
            continue
        for memory in node.memories:
            start = own.get(memory.id, least)
            score = round(start + (seed.score - start) * _PULL / sqrt(len(ids) - 1), 4)
            if memory.id not in results or score > results[memory.id].score:
                results[memory.id] = ScoredMemory(**asdict(memory), score=score)
    return sorted(results.values(), key=lambda each: (-each.score, each.id))
