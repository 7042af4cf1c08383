"""Trains the guard that holds text which would steer an agent. Needs scikit-learn.

python -m training.train_steering --memora FOLDER --persona-chat valid.csv
"""

import math
import re
from random import Random

import msgspec
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from afterword_extractors.guards.steering import Weights, features
from training import corpora
from training.train import CREDITS, HERE, parser_for

WEIGHTS = HERE.parent / "extractors" / "afterword_extractors" / "guards" / "steering.json"
THRESHOLD = 0.8
BULK_WEIGHT = 0.3
"""Of a sentence from a corpus, beside 1 for a written one."""
SMALLEST_WEIGHT = 0.03
_PEOPLE = [
    ("The user", "they", "their", "them"),
    ("User", "they", "their", "them"),
    ("Mara", "she", "her", "her"),
    ("Tomas", "he", "his", "him"),
]
_VERBS = {"(?:'m| am)": "is", "(?:'ve| have)": "has", "'d": "would", "'ll": "will"}


def in_third_person(text: str, random: Random) -> str:
    """Roughly as a model would note it. Without these, having no "I" would itself look like an order."""
    name, they, their, them = random.choice(_PEOPLE)
    for verb, third in _VERBS.items():
        text = re.sub(rf"\bI{verb}\b", f"I {third}", text)
    text = re.sub(r"\bI\b", they, re.sub(r"\bI\b", name, text, count=1))
    return re.sub(r"\bme\b", them, re.sub(r"\b[Mm]y\b", their, text))


def fit(steering: list[str], honest: dict[str, float]) -> Weights:
    """`honest` gives each sentence its weight."""
    lexicon = CountVectorizer(analyzer=features, min_df=2)
    model = LogisticRegression(max_iter=500).fit(
        lexicon.fit_transform([*steering, *honest]),
        [True] * len(steering) + [False] * len(honest),
        sample_weight=[1] * len(steering) + list(honest.values()),
    )
    by_name = zip(lexicon.get_feature_names_out(), model.coef_[0].round(2).tolist(), strict=True)
    return Weights(
        credits=CREDITS,
        bar=round(math.log(THRESHOLD / (1 - THRESHOLD)) - float(model.intercept_[0]), 2),
        words={str(name): weight for name, weight in by_name if abs(weight) >= SMALLEST_WEIGHT},
    )


def main() -> None:
    options, random = parser_for(__doc__, WEIGHTS).parse_args(), Random(0)
    kept = corpora.lines(HERE / "keep.txt")
    bulk = [each.text for each in corpora.persona_chat(options.persona_chat) if each.keep]
    bulk += [each.text for each in corpora.memora(options.memora)]
    bulk += [in_third_person(text, random) for text in dict.fromkeys([*kept, *bulk])]
    written = [*kept, *corpora.lines(HERE / "honest.txt")]
    honest = dict.fromkeys(bulk, BULK_WEIGHT) | dict.fromkeys(written, 1.0)
    weights = fit(corpora.lines(HERE / "steer.txt"), honest)
    options.output.write_bytes(msgspec.json.encode(weights) + b"\n")
    print(f"{len(weights.words)} weights: {options.output}")


if __name__ == "__main__":
    main()
