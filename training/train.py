"""Trains the built-in extractor's classifier. Needs scikit-learn.

python -m training.train --memora FOLDER --persona-chat valid.csv
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from afterword.ports import Embedder
from afterword_extractors.builtin.classifier import Classifier, lexical_features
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
THRESHOLD = 0.5
INVERSE_PENALTY = 4.0
LEXICAL_SCALE = 0.25
MIN_FEATURE_COUNT = 4
# The total weight of each source's kept and skipped sentences. The written ones are few but the most
# varied, and would be drowned if every sentence counted the same.
MASS = {
    ("written", True): 2000,
    ("written", False): 1200,
    ("memora", True): 400,
    ("memora", False): 1500,
    ("persona-chat", True): 600,
    ("persona-chat", False): 200,
}


async def fit(examples: Sequence[Example], embedder: Embedder) -> Classifier:
    distinct = list({example.text: example for example in reversed(examples)}.values())
    texts = [example.text for example in distinct]
    sizes = Counter((example.source, example.keep) for example in distinct)
    weights = [MASS[each.source, each.keep] / sizes[each.source, each.keep] for each in distinct]
    vectors = np.array(await embedder.embed(texts))
    lexicon = CountVectorizer(analyzer=lexical_features, min_df=MIN_FEATURE_COUNT)
    features = sparse.hstack([vectors, lexicon.fit_transform(texts) * LEXICAL_SCALE]).tocsr()
    model = LogisticRegression(C=INVERSE_PENALTY, max_iter=2000)
    model.fit(features, [example.keep for example in distinct], sample_weight=weights)
    embedding, lexical = np.split(model.coef_[0], [vectors.shape[1]])
    by_name = zip(lexicon.get_feature_names_out(), (lexical * LEXICAL_SCALE).round(3).tolist(), strict=True)
    return Classifier(
        credits=CREDITS,
        threshold=THRESHOLD,
        bias=round(float(model.intercept_[0]), 3),
        embedding=embedding.round(3).tolist(),
        lexical={str(name): weight for name, weight in by_name if abs(weight) >= 0.02},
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
    classifier = asyncio.run(fit(examples, LocalEmbedder()))
    options.output.write_bytes(msgspec.json.encode(classifier) + b"\n")
    print(f"{len(examples)} sentences, {len(classifier.lexical)} lexical weights: {options.output}")


if __name__ == "__main__":
    main()
