"""Afterword: background memory extraction for chat platforms.

with Client("http://127.0.0.1:8420", key) as client:
    block = client.context(Scope("acme", "u1"), "Where should we eat?").text
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afterword.client import AsyncClient, Client
    from afterword.memory import Memory
    from afterword.records import Scope

__all__ = ["AsyncClient", "Client", "Memory", "Scope"]

_HOMES = {"AsyncClient": "client", "Client": "client", "Memory": "memory", "Scope": "records"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that workers and `afterword --help` do not load an HTTP client."""
    if name not in _HOMES:
        raise AttributeError(f"module 'afterword' has no attribute {name!r}")
    return getattr(import_module(f"afterword.{_HOMES[name]}"), name)
