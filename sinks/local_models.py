"""Finding and loading an ONNX model through fastembed."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from platformdirs import user_cache_path

from afterword.errors import Misconfigured, Unavailable

REGISTRY_LOCK = threading.Lock()
_FILES = ("onnx/model.onnx", "model.onnx")

_T = TypeVar("_T")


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
        for file in _FILES:
            if (folder / file).is_file():
                name = f"folder:{folder.name}:{(folder / file).stat().st_size}"
                return cls(name, purpose, folder, file, custom=True)
        raise Misconfigured(f"the {purpose} model folder {folder} holds no {' or '.join(_FILES)}")

    def needs_registering(self, known: Iterable[Mapping[str, Any]]) -> bool:
        if self.name.lower() in {each["model"].lower() for each in known}:
            return False
        if not self.custom:
            raise Misconfigured(f"the {self.purpose} model {self.name} is no folder and no fastembed model")
        return True

    def load(self, kind: Callable[..., _T]) -> _T:
        _silence_libraries()
        cache = user_cache_path("afterword") / "models"
        try:
            return kind(
                self.name, str(cache), specific_model_path=self.folder and str(self.folder), cuda=False
            )
        except Exception as error:
            if self.folder:
                raise Misconfigured(f"{self.folder} holds no usable ONNX model and tokenizer") from error
            raise Unavailable(
                f"could not download the {self.purpose} model {self.name} into {cache}: "
                "check the network, or name a folder that holds the model"
            ) from error


def _silence_libraries() -> None:
    """Turn off telemetry, and the log lines that would surround the one line of a failed download."""
    import onnxruntime  # type: ignore[import-untyped]
    from loguru import logger

    onnxruntime.disable_telemetry_events()
    logger.disable("fastembed")
