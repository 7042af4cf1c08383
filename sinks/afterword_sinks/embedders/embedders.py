"""Embedders: a model in this process, or an OpenAI-compatible endpoint."""

import asyncio
import base64
import math
import re
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from afterword.errors import AfterwordError, Misconfigured, Unavailable
from afterword.ports import Embedder
from afterword.text import digest, estimate_tokens
from afterword_sinks.embedders.local_models import THREADS, LocalModel, Runner, folder_with
from afterword_sinks.urls import without_credentials

if TYPE_CHECKING:
    from fastembed import TextEmbedding
    from openai import APIStatusError, AsyncOpenAI

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CACHED_VECTORS = 10_000
BATCH_TEXTS = 128
MAX_TOKENS = 2000
"""A full batch of texts this long stays under OpenAI's limit of 300,000 tokens a request."""

_ALWAYS_FITS_CHARACTERS = 64
_QUANTISED_FILE = "onnx/model_quantized.onnx"
_BRIEF_BYTES = 256
"""Such a text takes its 8-bit weights a few milliseconds at most, and handing it to a thread a fifth more."""
_IDLE_TURN_SECONDS = 0.0003

Vector = NDArray[np.float32]
_Embed = Callable[[list[str]], Iterable[ArrayLike]]


_SEARCH_TASK = "Represent this sentence for searching relevant passages: "
_INSTRUCTED = "Instruct: Given a request, retrieve what is known about the user that bears on it\nQuery: "

# From each family's model card. The first match counts.
_FAMILIES = {
    r"\be5-(?:\w+-)+instruct|\bqwen3-embedding": (_INSTRUCTED, ""),
    r"\be5-(?:small|base|large)": ("query: ", "passage: "),
    r"\bnomic-embed-text": ("search_query: ", "search_document: "),
    r"\bembeddinggemma": ("task: search result | query: ", "title: none | text: "),
    r"\barctic-embed(?:2|-\w+-v2)": ("query: ", ""),
    r"\barctic-embed|\bmxbai-embed-large|\bbge-(?:small|base|large)-en": (_SEARCH_TASK, ""),
}


class BatchingEmbedder(ABC):
    """Embeds each distinct text once, and gathers concurrent calls into batches."""

    def __init__(
        self, name: str, parallel_batches: int = 1, capacity: int = CACHED_VECTORS, gather_seconds: float = 0
    ) -> None:
        """A batch that is not full starts no sooner than `gather_seconds` after the one before it."""
        self.name = name
        self._gather_seconds, self._began_at = gather_seconds, -math.inf
        self._parallel_batches = parallel_batches
        self._capacity = capacity
        self._cache: OrderedDict[str, Vector] = OrderedDict()
        self._promised: dict[str, asyncio.Future[Vector]] = {}
        self._queued: dict[str, str] = {}
        self._workers: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def _compute(self, texts: list[str]) -> ArrayLike:
        """One row per text, of any length."""

    async def _compute_now(self, text: str) -> ArrayLike | None:
        """Its row, if the event loop can spare the time for that."""
        return None

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        keys = [digest(text, size=16) for text in texts]
        vectors = {key: self._cache[key] for key in keys if key in self._cache}
        for key in vectors:
            self._cache.move_to_end(key)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in vectors}
        if len(missing) == 1 and (row := await self._compute_now(*missing.values())) is not None:
            [key], [vector] = missing, self._unit_vectors(np.atleast_2d(row), 1)
            vectors[key] = self._cached(key, vector)
        elif missing:
            promises = [self._promise(key, text) for key, text in missing.items()]
            self._start_workers()
            # Other callers wait on the same promises, so cancelling this call must not cancel them.
            vectors.update(zip(missing, await asyncio.shield(asyncio.gather(*promises)), strict=True))
        return [vectors[key].tolist() for key in keys]

    @property
    def has_cached(self) -> bool:
        return bool(self._cache)

    def clear(self) -> None:
        """Drop every cached vector."""
        self._cache.clear()

    def _promise(self, key: str, text: str) -> asyncio.Future[Vector]:
        if key not in self._promised:
            self._promised[key] = asyncio.get_running_loop().create_future()
            self._queued[key] = text
        return self._promised[key]

    def _start_workers(self) -> None:
        self._workers = {worker for worker in self._workers if not worker.done()}
        for _ in range(
            min(self._parallel_batches - len(self._workers), math.ceil(len(self._queued) / BATCH_TEXTS))
        ):
            self._workers.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        while self._queued:
            if self._began_at > time.monotonic() - self._gather_seconds and len(self._queued) < BATCH_TEXTS:
                await asyncio.sleep(self._gather_seconds)
                continue
            self._began_at = time.monotonic()
            batch = {key: self._queued.pop(key) for key in list(islice(self._queued, BATCH_TEXTS))}
            try:
                rows = await self._compute([_fitted(text) for text in batch.values()])
                for key, vector in zip(batch, self._unit_vectors(rows, len(batch)), strict=True):
                    self._promised.pop(key).set_result(self._cached(key, vector))
            except Exception as error:
                for key in self._abandon(batch):
                    self._promised.pop(key).set_exception(error)
            except asyncio.CancelledError:
                for key in self._abandon(batch):
                    self._promised.pop(key).cancel()
                raise

    def _abandon(self, batch: dict[str, str]) -> list[str]:
        """The keys of a failed batch and of the queue behind it, which would meet the same failure."""
        keys = [*batch, *self._queued]
        self._queued.clear()
        return keys

    def _cached(self, key: str, vector: Vector) -> Vector:
        self._cache[key] = vector
        if len(self._cache) > self._capacity:
            self._cache.popitem(last=False)
        return vector

    def _unit_vectors(self, rows: ArrayLike, count: int) -> list[Vector]:
        matrix = np.asarray(rows, dtype=np.float32)
        if matrix.ndim != 2 or len(matrix) != count or not matrix.size or not np.isfinite(matrix).all():
            raise Unavailable(f"the embedder {self.name} did not give one finite vector per text")
        return [row / (np.linalg.norm(row) or np.float32(1)) for row in matrix]


def _fitted(text: str) -> str:
    """The text as any tokeniser takes it: valid UTF-8, not blank, and not too long."""
    text = text.encode("utf-8", "replace").decode().strip() or "."
    while (tokens := estimate_tokens(text)) > MAX_TOKENS:
        text = text[: len(text) * MAX_TOKENS // tokens]
    return text


class LocalEmbedder(BatchingEmbedder):
    """`model` is the default, a name, or a folder with a mean-pooled ONNX model or a Sentence Transformers one.

    fastembed runs it, unless it needs the `torch` extra or is that library's own and the extra is installed.
    """

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        default = LocalModel(DEFAULT_MODEL, "embedding", custom=True)
        self._source = default if model == DEFAULT_MODEL else LocalModel.named(model, "embedding")
        self._runner = Runner(self._load)
        super().__init__(self._source.name)
        self.quicker = _Quantised(self._runner) if model == DEFAULT_MODEL else None

    @property
    def has_cached(self) -> bool:
        return super().has_cached or bool(self.quicker and self.quicker.has_cached)

    def clear(self) -> None:
        super().clear()
        if self.quicker:
            self.quicker.clear()

    async def _compute(self, texts: list[str]) -> ArrayLike:
        return np.stack(await self._runner.run(texts, lambda embed, batch: embed(batch)))

    def _load(self) -> _Embed:
        from fastembed import TextEmbedding

        if self._source.runs_on_torch(TextEmbedding.list_supported_models()):
            return self._source.load_on_torch()
        return _load_onnx(self._source).embed


class _Quantised(BatchingEmbedder):
    """The default model with weights of 8 bits, which takes a third of the CPU. It embeds queries and recaps.

    Where that file cannot be had, the full model answers.
    """

    def __init__(self, full: Runner[_Embed]) -> None:
        super().__init__(DEFAULT_MODEL, parallel_batches=THREADS)
        self._runner = Runner(lambda: self._load(full.loaded()))
        self._quick: _Embed | None = None

    async def _compute_now(self, text: str) -> ArrayLike | None:
        if self._quick is None or len(text.encode(errors="replace")) > _BRIEF_BYTES:
            return None
        if self._promised or not await _loop_is_idle():  # Then another core is worth the handover.
            return None
        [row] = self._quick([_fitted(text)])
        return row

    async def _compute(self, texts: list[str]) -> ArrayLike:
        # One at a time, since a quantised vector depends on the others in its batch.
        rows = await self._runner.run(
            texts, lambda embed, batch: [row for each in batch for row in embed([each])]
        )
        return np.stack(rows)

    def _load(self, full: _Embed) -> _Embed:
        if (folder := folder_with(DEFAULT_MODEL, _QUANTISED_FILE)) is None:
            return full
        source = LocalModel(f"{DEFAULT_MODEL}-int8", "embedding", folder, _QUANTISED_FILE, True)
        self._quick = _load_onnx(source).embed
        return self._quick


async def _loop_is_idle() -> bool:
    began = time.perf_counter()
    await asyncio.sleep(0)
    return time.perf_counter() - began < _IDLE_TURN_SECONDS


def quicker(embedder: Embedder) -> Embedder:
    """The quickest one whose vectors can be compared with this one's."""
    return (isinstance(embedder, LocalEmbedder) and embedder.quicker) or embedder


def _load_onnx(source: LocalModel) -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if source.needs_registering(TextEmbedding.list_supported_models()):
        # `dim` only describes the model: the size of a collection comes from a real vector.
        TextEmbedding.add_custom_model(
            source.name, PoolingType.MEAN, True, ModelSource(hf=source.name), dim=384, model_file=source.file
        )
    return source.load(TextEmbedding)


class _Embedding(msgspec.Struct):
    embedding: str | list[float]
    """Some servers send numbers, though base64 is asked for."""
    index: int | None = None

    @property
    def vector(self) -> Vector:
        if isinstance(self.embedding, str):
            return np.frombuffer(base64.b64decode(self.embedding), dtype="<f4")
        return np.array(self.embedding, dtype=np.float32)


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class RemoteEmbedder(BatchingEmbedder):
    """Makes one attempt at each request. The caller waits and tries again on `Unavailable`."""

    def __init__(self, model: str, base_url: str | None, api_key: str | None) -> None:
        super().__init__(f"remote:{model}", parallel_batches=4, gather_seconds=0.02)
        self._model = model
        self._base_url = base_url
        self._api_key = api_key
        self._where = f"the embedding endpoint {without_credentials(base_url) if base_url else 'of OpenAI'}"
        self._client: AsyncOpenAI | None = None

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None

    async def _compute(self, texts: list[str]) -> list[Vector]:
        # openai uses httpx if it finds it loaded, even halfway. This waits for a thread that is importing it.
        import httpx  # noqa: F401
        import openai

        self._client = self._client or openai.AsyncOpenAI(
            base_url=self._base_url, api_key=self._api_key or "unset", max_retries=0, timeout=60
        )
        try:
            # The typed method spends more CPU on checking a request and its reply than on sending it.
            body = {"model": self._model, "input": texts, "encoding_format": "base64"}
            raw = await self._client.post("/embeddings", body=body, cast_to=bytes)
            items = msgspec.json.decode(raw, type=_Embeddings).data
            return [item.vector for item in sorted(items, key=lambda item: item.index or 0)]
        except openai.APIStatusError as error:
            if _may_be_too_long(error) and sum(map(len, texts)) > _ALWAYS_FITS_CHARACTERS:
                return await self._compute_smaller(texts)
            # The server's own message may quote the input.
            raise self._failure(error.status_code) from None
        except openai.APIConnectionError:
            raise Unavailable(f"cannot reach {self._where}") from None
        except (openai.APIError, ValueError):
            raise Unavailable(f"{self._where} answered with no embeddings") from None

    async def _compute_smaller(self, texts: list[str]) -> list[Vector]:
        if len(texts) == 1:
            return await self._compute([texts[0][: len(texts[0]) // 2]])
        middle = len(texts) // 2
        return await self._compute(texts[:middle]) + await self._compute(texts[middle:])

    def _failure(self, status: int) -> AfterwordError:
        if status in (408, 409, 429) or status >= 500:
            return Unavailable(f"{self._where} is busy or down (HTTP {status})")
        what = "the API key" if status in (401, 403) else f"the model {self._model}"
        return Misconfigured(f"{self._where} refused {what} (HTTP {status})")


def _may_be_too_long(error: "APIStatusError") -> bool:
    # llama.cpp reports an input beyond its batch size as a 500.
    return error.status_code in (400, 413, 422) or (error.status_code == 500 and "too large" in error.message)


def prefixes_for(embedder: str) -> tuple[str, str]:
    """For a query and for a passage, by the embedder's name. A plug-in gets its texts as they are."""
    if not embedder.startswith("plugin:"):
        for family, prefixes in _FAMILIES.items():
            if re.search(family, embedder, re.IGNORECASE):
                return prefixes
    return "", ""
