"""An ONNX cross-encoder in this process, which reads a query and a memory together."""

import asyncio
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from afterword.memory import Entry
from afterword.records import USER
from sinks.local_models import REGISTRY_LOCK, LocalModel

if TYPE_CHECKING:
    from fastembed.rerank.cross_encoder import TextCrossEncoder

# The cost of a pair grows faster than its length.
_QUERY_CHARS, _PASSAGE_CHARS = 400, 400


class LocalReranker:
    """`model` is one of fastembed's names, or a folder. It is loaded at first use."""

    def __init__(self, model: str) -> None:
        self._source = LocalModel.named(model, "reranking")
        self._model: TextCrossEncoder | None = None
        self._running = threading.Lock()

    async def score(self, query: str, entries: Sequence[Entry]) -> list[float]:
        return await asyncio.to_thread(self._infer, query[:_QUERY_CHARS], list(map(_passage, entries)))

    def _infer(self, query: str, passages: list[str]) -> list[float]:
        with self._running:
            self._model = self._model or self._load()
            # A batch is padded to its longest text, so texts of like length go together.
            by_length = sorted(set(passages), key=lambda passage: (len(passage), passage))
            logits = dict(zip(by_length, self._model.rerank(query, by_length, batch_size=8), strict=True))
        return [logits[passage] for passage in passages]

    def _load(self) -> "TextCrossEncoder":
        from fastembed.common.model_description import ModelSource
        from fastembed.rerank.cross_encoder import TextCrossEncoder

        source = self._source
        with REGISTRY_LOCK:
            if source.needs_registering(TextCrossEncoder.list_supported_models()):
                TextCrossEncoder.add_custom_model(source.name, ModelSource(hf=source.name), source.file)
        return source.load(TextCrossEncoder)


def _passage(entry: Entry) -> str:
    speaker = "" if entry.subject == USER else f"{entry.subject}: "
    quote = entry.claims[0].evidence.quote
    words = quote if entry.text in quote else f"{entry.text} {quote}"
    return (speaker + words)[:_PASSAGE_CHARS]
