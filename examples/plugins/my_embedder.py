"""An embedder that needs no model: texts are near each other when they share runs of three letters."""

import zlib
from collections.abc import Sequence

DIMENSIONS = 512


class TrigramEmbedder:
    name = "trigrams-1"

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [vector(text.lower()) for text in texts]


def vector(text: str) -> list[float]:
    counts = [0.0] * DIMENSIONS
    for start in range(max(1, len(text) - 2)):
        counts[zlib.crc32(text[start : start + 3].encode()) % DIMENSIONS] += 1
    return counts
