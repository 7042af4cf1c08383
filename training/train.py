"""Trains the built-in extractor's classifiers, and lists the common words. Needs scikit-learn.

python -m training.train --memora FOLDER --persona-chat valid.csv
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from afterword.ports import Embedder
from afterword_extractors.builtin.classifier import Classifier, Classifiers, lexical_features
from afterword_extractors.builtin.safety import stated
from afterword_sinks.embedders.embedders import LocalEmbedder
from training import corpora
from training.corpora import Example

HERE = Path(__file__).parent
WEIGHTS = HERE.parent / "extractors" / "afterword_extractors" / "builtin" / "weights.json"
CREDITS = [
    "Memora (geniesinc/Memora, a649318), monthly split. Apache-2.0.",
    "Synthetic-Persona-Chat (google-research-datasets, 1f367a0), validation split. CC BY 4.0.",
    "Afterword's own sentences in training/, model-written and model-labelled. Apache-2.0.",
]
INVERSE_PENALTY = 4.0
# The total weight of each source's kept and skipped sentences. The written ones are few but the most
# varied, and would be drowned if every sentence counted the same.
PERSONAL_MASS = {
    ("written", True): 2000,
    ("written", False): 1200,
    ("memora", True): 400,
    ("memora", False): 1500,
    ("persona-chat", True): 600,
    ("persona-chat", False): 200,
}
PASSING_MASS = {
    ("passing.txt", True): 1600,
    ("lasting.txt", False): 800,
    ("written", False): 700,
    ("memora", False): 400,
    ("persona-chat", False): 100,
}
SAFETY_MASS = {("safety.txt", True): 1000, ("harmless.txt", False): 500, ("others", False): 2500}


class Recipe(NamedTuple):
    mass: dict[tuple[str, bool], int]
    lexical_scale: float = 0.25
    """How much the wording counts beside the embedding."""
    min_feature_count: int = 4
    threshold: float = 0.5


PERSONAL = Recipe(PERSONAL_MASS)
PASSING = Recipe(PASSING_MASS, lexical_scale=1.2, min_feature_count=2, threshold=0.25)
"""A request can be on any topic, so its wording counts for more."""
SAFETY = Recipe(SAFETY_MASS, lexical_scale=0.1, threshold=0.7)
"""What it passes is put in every context block, so that takes more than even odds."""


async def fit(examples: Sequence[Example], recipe: Recipe, embedder: Embedder) -> Classifier:
    distinct = list({example.text: example for example in reversed(examples)}.values())
    texts = [example.text for example in distinct]
    sizes = Counter((example.source, example.keep) for example in distinct)
    weights = [recipe.mass[each.source, each.keep] / sizes[each.source, each.keep] for each in distinct]
    vectors = np.array(await embedder.embed(texts))
    lexicon = CountVectorizer(analyzer=lexical_features, min_df=recipe.min_feature_count)
    features = sparse.hstack([vectors, lexicon.fit_transform(texts) * recipe.lexical_scale]).tocsr()
    model = LogisticRegression(C=INVERSE_PENALTY, max_iter=2000)
    model.fit(features, [example.keep for example in distinct], sample_weight=weights)
    embedding, lexical = np.split(model.coef_[0], [vectors.shape[1]])
    by_name = zip(
        lexicon.get_feature_names_out(), (lexical * recipe.lexical_scale).round(3).tolist(), strict=True
    )
    return Classifier(
        threshold=recipe.threshold,
        bias=round(float(model.intercept_[0]), 3),
        embedding=embedding.round(3).tolist(),
        lexical={str(name): weight for name, weight in by_name if abs(weight) >= 0.02},
    )


def labelled(name: str, label: bool) -> list[Example]:
    return [Example(line, label, name) for line in corpora.lines(HERE / name)]


async def fit_all(examples: Sequence[Example], embedder: Embedder) -> Classifiers:
    """`examples` say what is personal. Those that are also serve as examples of what does not pass."""
    kept = [each._replace(keep=False) for each in examples if each.keep]
    passing = [*labelled("passing.txt", True), *labelled("lasting.txt", False), *kept]
    # The written sentences to keep are left out here, since many of them are about health.
    others = [each for each in [*passing, *examples] if each.source != "written"]
    safety = [*labelled("safety.txt", True), *labelled("harmless.txt", False)]
    safety += [Example(each.text, False, "others") for each in others if not stated(each.text)]
    return Classifiers(
        CREDITS,
        personal=await fit(examples, PERSONAL, embedder),
        passing=await fit(passing, PASSING, embedder),
        safety=await fit(safety, SAFETY, embedder),
    )


def parser_for(description: str | None, output: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--memora", type=Path, required=True, help="holds the monthly and weekly splits")
    parser.add_argument("--persona-chat", type=Path, required=True, help="Synthetic-Persona-Chat's valid.csv")
    parser.add_argument("--output", type=Path, default=output)
    return parser


def main() -> None:
    parser = parser_for(__doc__, WEIGHTS)
    parser.add_argument("--hold-out", default="", help="leave out the Memora persona with this name")
    options = parser.parse_args()
    examples = [
        *corpora.written(HERE),
        *corpora.persona_chat(options.persona_chat),
        *(each for each in corpora.memora(options.memora) if each.persona != options.hold_out),
    ]
    classifiers = asyncio.run(fit_all(examples, LocalEmbedder()))
    options.output.write_bytes(msgspec.json.encode(classifiers) + b"\n")
    common = corpora.common_stems(options.memora, options.persona_chat, HERE)
    options.output.with_name("common_words.txt").write_text(" ".join(common) + "\n", encoding="utf-8")
    print(f"{len(examples)} sentences, {len(common)} common words: {options.output}")


if __name__ == "__main__":
    main()
