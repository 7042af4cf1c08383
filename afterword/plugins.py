"""What a team's own extractor, embedder or input decoder must offer.

The settings name a plug-in as `module:factory`. The factory takes no argument, and returns an object with the
members of one of these protocols; it need not inherit from it. Each process calls the factory once.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from afterword import ports
from afterword.ports import Embedder

__all__ = ["Decoder", "Embedder", "Extractor"]


class Extractor(ports.Extractor, Protocol):
    @property
    def version(self) -> str:
        """Change it whenever the same window would give other claims, so that a replay extracts again."""


class Decoder(Protocol):
    @property
    def version(self) -> str:
        """Change it whenever the same record would give other events."""

    def decode(
        self, value: bytes, key: bytes | None, headers: Mapping[str, bytes | None]
    ) -> Iterable[Mapping[str, Any]]:
        """The events in one record, as a producer of JSON would have written them. There may be none."""
