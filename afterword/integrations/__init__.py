"""Afterword through the interfaces that agents already use. Each is bound to a scope that no model can name."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtra(ModuleNotFoundError):
    """An integration's library is not installed."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports of an extra, which is named for its library."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != name:
            raise
        advice = f"this needs the `{name}` extra: install Afterword again, with [{name}] after its path"
        raise MissingExtra(advice, name=name) from None
