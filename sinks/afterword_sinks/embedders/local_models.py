"""Finding, loading and running a model: as ONNX through fastembed, or through Sentence Transformers."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from numpy.typing import ArrayLike
from platformdirs import user_cache_path

from afterword.errors import Misconfigured, Unavailable

_FILES = ("onnx/model.onnx", "model.onnx")
_SAFETENSORS = "model.safetensors"
_EXTRA = "install `afterword[torch]` to run an embedding model's safetensors"
_BATCH_TEXTS = 16
_ANSWER_SECONDS = 3
_LOADING = threading.RLock()
THREADS = min(8, os.cpu_count() or 1)
# Batches run side by side on one thread each. ONNX Runtime's own threads spin between calls,
# which costs several times the CPU of a short text.
_THREADS = ThreadPoolExecutor(THREADS, thread_name_prefix="model")

_Model = TypeVar("_Model")
_Row = TypeVar("_Row")


@dataclass(frozen=True)
class LocalModel:
    name: str
    purpose: str
    folder: Path | None = None
    file: str = _FILES[0]
    custom: bool = False
    """Whether it may be missing from fastembed's own list."""

    @classmethod
    def named(cls, model: str, purpose: str) -> Self:
        """`model` is a folder or a name. `purpose` is a word for error messages."""
        folder = Path(model).expanduser().resolve()
        if not folder.is_dir():
            return cls(model, purpose)
        files = (*_FILES, _SAFETENSORS) if purpose == "embedding" else _FILES
        for file in files:
            if (folder / file).is_file():
                name = f"folder:{folder.name}:{(folder / file).stat().st_size}"
                return cls(name, purpose, folder, file, custom=True)
        raise Misconfigured(f"the {purpose} model folder {folder} holds no {' or '.join(files)}")

    def needs_registering(self, known: Iterable[Mapping[str, Any]]) -> bool:
        if self.name.lower() in {each["model"].lower() for each in known}:
            return False
        if not self.custom:
            raise Misconfigured(
                f"the {self.purpose} model {self.name} is no folder and no fastembed model{self._hint}"
            )
        return True

    def runs_on_torch(self, known: Iterable[Mapping[str, Any]]) -> bool:
        """`known` describes fastembed's models."""
        if self.custom:
            return self.file == _SAFETENSORS
        listed = self.name.lower() in {each["model"].lower() for each in known}
        return _has_torch_extra() and (not listed or self.name.startswith("sentence-transformers/"))

    def load(self, kind: Callable[..., _Model]) -> _Model:
        with self._loading("ONNX") as cache:
            folder = self.folder and str(self.folder)
            return kind(self.name, cache, specific_model_path=folder, cuda=False, threads=1)

    def load_on_torch(self) -> Callable[[list[str]], Iterable[ArrayLike]]:
        if not _has_torch_extra():
            raise Misconfigured(f"{self.folder} holds no ONNX model; {_EXTRA}")
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        with self._loading("safetensors") as cache:
            model = SentenceTransformer(str(self.folder or self.name), cache_folder=cache, device="cpu")
        # Torch spreads one batch over the cores itself, and its tokeniser is not safe across threads.
        one_at_a_time = threading.Lock()

        def embed(texts: list[str]) -> Iterable[ArrayLike]:
            with one_at_a_time:
                # The collection has put any prefix before the texts already.
                return list(model.encode(texts, prompt="", show_progress_bar=False))

        return embed

    @property
    def _hint(self) -> str:
        return (
            f"; or {_EXTRA}"
            if self.purpose == "embedding" and not (self.custom or _has_torch_extra())
            else ""
        )

    @contextmanager
    def _loading(self, form: str) -> Iterator[str]:
        """Gives the folder for downloads."""
        cache = _downloads()
        try:
            yield str(cache)
        except Exception as error:
            if self.folder:
                raise Misconfigured(f"{self.folder} holds no usable {form} model and tokenizer") from error
            raise Unavailable(
                f"could not download the {self.purpose} model {self.name} into {cache}: "
                f"check its name and the network, or name a folder that holds the model{self._hint}"
            ) from error


def folder_with(model: str, file: str) -> Path | None:
    """The folder of a downloaded model, once it has this further file. None if that cannot be fetched now."""
    import huggingface_hub as hub

    try:
        config = hub.hf_hub_download(model, "config.json", cache_dir=_downloads(), local_files_only=True)
        if not ((folder := Path(config).parent) / file).is_file():
            # A download would try again and again in a closed network.
            hub.get_hf_file_metadata(
                hub.hf_hub_url(model, file, revision=folder.name), timeout=_ANSWER_SECONDS
            )
            hub.hf_hub_download(model, file, revision=folder.name, cache_dir=_downloads())
    except Exception:
        return None
    return folder


def _downloads() -> Path:
    return user_cache_path("afterword") / "models"


def _has_torch_extra() -> bool:
    return find_spec("sentence_transformers") is not None


class Runner(Generic[_Model]):
    """Runs a model off the event loop, and loads it at first use."""

    def __init__(self, load: Callable[[], _Model]) -> None:
        self._load = load
        self._model: _Model | None = None

    async def run(
        self, texts: Sequence[str], infer: Callable[[_Model, list[str]], Iterable[_Row]]
    ) -> list[_Row]:
        """One row for each text."""
        model = self._model or await asyncio.to_thread(self.loaded)

        def rows(batch: list[str]) -> list[tuple[str, _Row]]:
            return list(zip(batch, infer(model, batch), strict=True))

        # A batch is padded to its longest text, so texts of like length go together.
        by_length = sorted(dict.fromkeys(texts), key=len)
        batches = [
            by_length[start : start + _BATCH_TEXTS] for start in range(0, len(by_length), _BATCH_TEXTS)
        ]
        loop = asyncio.get_running_loop()
        done = await asyncio.gather(*(loop.run_in_executor(_THREADS, rows, batch) for batch in batches))
        by_text = dict(pair for pairs in done for pair in pairs)
        return [by_text[text] for text in texts]

    def loaded(self) -> _Model:
        with _LOADING:
            _silence_libraries()
            self._model = self._model or self._load()
            return self._model


def _silence_libraries() -> None:
    """Turn off telemetry, and the log lines that would surround the one line of a failed download."""
    import onnxruntime  # type: ignore[import-untyped]
    from loguru import logger

    onnxruntime.disable_telemetry_events()
    logger.disable("fastembed")
