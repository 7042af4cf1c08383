"""An ONNX cross-encoder in this process, which reads a query and a memory together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from afterword.records import USER
from afterword_core.entries import Entry
from afterword_sinks.embedders.local_models import LocalModel, Runner

if TYPE_CHECKING:
    from fastembed.rerank.cross_encoder import TextCrossEncoder

# The cost of a pair grows faster than its length.
_QUERY_CHARS, _PASSAGE_CHARS = 400, 400


class LocalReranker:
    """`model` is one of fastembed's names, or a folder. It is loaded at first use."""

    def __init__(self, model: str) -> None:
        self._source = LocalModel.named(model, "reranking")
        self._runner = Runner(self._load)

    async def score(self, query: str, entries: Sequence[Entry]) -> list[float]:
        passages = [_passage(entry) for entry in entries]
        return await self._runner.run(
            passages, lambda model, batch: model.rerank(query[:_QUERY_CHARS], batch)
        )

    def _load(self) -> "TextCrossEncoder":
        from fastembed.common.model_description import ModelSource
        from fastembed.rerank.cross_encoder import TextCrossEncoder

        source = self._source
        if source.needs_registering(TextCrossEncoder.list_supported_models()):
            TextCrossEncoder.add_custom_model(source.name, ModelSource(hf=source.name), source.file)
        return source.load(TextCrossEncoder)


def _passage(entry: Entry) -> str:
    speaker = "" if entry.subject == USER else f"{entry.subject}: "
    quote = entry.claims[0].evidence.quote
    words = quote if entry.text in quote else f"{entry.text} {quote}"
    return (speaker + words)[:_PASSAGE_CHARS]
