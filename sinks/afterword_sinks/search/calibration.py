"""Putting any embedder's cosines on one scale, so that the thresholds of a search hold for all.

Unrelated texts have a cosine near 0.1 with one embedder and 0.75 with another, and an English
embedder finds all Russian texts alike. So the scale is measured on samples in the query's script.
"""

import unicodedata
from collections import Counter
from typing import NamedTuple, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from afterword.ports import Embedder
from afterword_sinks.embedders.embedders import DEFAULT_MODEL
from afterword_sinks.qdrant.collection import Collection
from afterword_sinks.search.samples import SCRIPTS, samples

# The default embedder on the English samples: the mean and the standard deviation of a question's
# cosine with the answers to other questions, and how much nearer its own answer is.
_UNRELATED, _SPREAD, _GAP = 0.024, 0.061, 0.43
_CLEAR_GAP = 2.0
"""The gap, in standard deviations, of an embedder that understands the samples."""
_LEAST_SPREAD, _LEAST_TRUST = 0.005, 0.25

_Cosines = TypeVar("_Cosines", float, NDArray[np.float64])


class Scale(NamedTuple):
    """A straight line from an embedder's cosines to the standard ones, those of the default embedder."""

    unrelated: float = _UNRELATED
    slope: float = 1.0
    understood: bool = True

    @classmethod
    def of(cls, cosines: NDArray[np.float64]) -> Self:
        """Row and column n are a question and its answer."""
        others = cosines[~np.eye(len(cosines), dtype=bool)]
        unrelated, spread = float(others.mean()), max(_LEAST_SPREAD, float(others.std()))
        gap = float(cosines.diagonal().mean()) - unrelated
        if gap >= _CLEAR_GAP * spread:
            # Neither chance nor a right answer is stretched further than it reaches on the standard scale.
            return cls(unrelated, min(_SPREAD / spread, _GAP / gap))
        # These cosines are mostly noise. Flattening them leaves the decision to keywords.
        trust = max(_LEAST_TRUST, gap / (_CLEAR_GAP * spread))
        return cls(unrelated, trust * min(1.0, _SPREAD / spread), understood=False)

    def standard(self, cosine: _Cosines) -> _Cosines:
        return _UNRELATED + (cosine - self.unrelated) * self.slope


_measured: WeakKeyDictionary[Embedder, dict[tuple[str, str], Scale]] = WeakKeyDictionary()


async def scale_for(collection: Collection, query: str) -> Scale:
    """Measured once in a process. Nothing is stored, so it holds for a collection of any age."""
    script = script_of(query)
    if (collection.layout.embedder, script) == (DEFAULT_MODEL, "LATIN"):
        return Scale()
    known, key = _measured.setdefault(collection.embedder, {}), (script, collection.layout.query_prefix)
    if key not in known:
        questions, answers = samples(script)
        asked, stored = await collection.embed_queries(questions), await collection.embed(answers)
        scale = Scale.of(np.array(asked) @ np.array(stored).T)
        # The samples say nothing of a special-purpose embedder that fails even the English ones.
        known[key] = scale if scale.understood or script != "LATIN" else Scale(understood=False)
    return known[key]


def script_of(text: str) -> str:
    """The script of most of its letters. Thai stands in for those that have no samples."""
    if text.isascii():
        return "LATIN"
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", text[:400]))
    counts = Counter(unicodedata.name(letter, "CJK").split()[0].split("-")[0] for letter in letters)
    # A Latin letter is a fraction of a word, and names in Latin letters turn up in every script.
    script = max(counts, key=lambda each: counts[each] / (3 if each == "LATIN" else 1), default="LATIN")
    if script == "KATAKANA" or (script == "CJK" and counts["HIRAGANA"]):
        return "HIRAGANA"
    return script if script in SCRIPTS else "THAI"


async def is_multilingual(embedder: Embedder) -> bool:
    """Whether it pairs most sample sentences in three other scripts with their English translations."""
    if embedder.name == DEFAULT_MODEL:
        return False
    english = samples("LATIN")[1]
    others = [text for script in ("CYRILLIC", "CJK", "ARABIC") for text in samples(script)[1]]
    vectors = np.array(await embedder.embed(english + others))
    nearest = (vectors[len(english) :] @ vectors[: len(english)].T).argmax(axis=1)
    return bool((nearest == np.arange(len(others)) % len(english)).mean() > 0.75)
