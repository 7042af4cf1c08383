"""Scores a shipped set of chats with a model scripted from its labels, so that every loss is the pipeline's own.

python -m benchmarks.chats [--set long-chats] [--doubts no] [--new-fields] [--no-invented]
"""

import argparse
import asyncio
import re

from afterword_service.app.process import configure_logs
from afterword_service.cli.evaluate import rows
from afterword_service.evaluation.chats import SHIPPED, load_chats
from afterword_service.evaluation.trial import evaluate
from afterword_service.settings import Settings
from tests.support.labelled_model import DOUBTS, LabelledModel
from tests.support.model_server import ModelServer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="chats", choices=[each.name for each in SHIPPED.glob("*/")])
    parser.add_argument("--doubts", default="silent", choices=DOUBTS, help="its answer on doubtful claims")
    parser.add_argument(
        "--new-fields", action="store_true", help="also give adds, forgets and checked styles"
    )
    parser.add_argument("--matching", default="closest", choices=["closest", "fair"])
    parser.add_argument("--invented", default=True, action=argparse.BooleanOptionalAction)
    options = parser.parse_args()
    configure_logs("error")
    chats = load_chats(options.set)
    with ModelServer(
        LabelledModel(SHIPPED / options.set, chats, options.doubts, options.new_fields)
    ) as server:
        settings = Settings().model_copy(update={"openai_base_url": server.url, "openai_api_key": None})
        trial = evaluate(
            settings, chats, model="labels", matching=options.matching, invented=options.invented
        )
        report = asyncio.run(trial)
    texts = {claim.id: f"{claim.id} ({claim.text})" for claim in chats.claims}
    for name, value in rows(report, misses=True):
        print(f"{name:24}", re.sub(r"\w+-\d+", lambda found: texts.get(found[0], found[0]), value))


if __name__ == "__main__":
    main()
