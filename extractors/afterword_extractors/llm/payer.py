"""Whom a model call is made for. A stage says so once, and every call under it is routed and charged by that."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from afterword.errors import AfterwordError
from afterword_extractors.llm.throttle import Priority


class PolicyChanged(AfterwordError):
    """Take this work up again later: its tenant must now wait, or has another model."""


@dataclass
class Payer:
    tenant_id: str = ""
    endpoint: str | None = None
    """A name in the settings, or None for the default server."""
    charge: Callable[[int, int], None] = lambda tokens, nanodollars: None
    outdated: Callable[[], bool] = lambda: False
    """Whether the work was begun under a policy that no longer allows it."""
    priority: Priority = field(default_factory=Priority)
    awaits_reply: bool = False

    def require_current(self) -> None:
        if self.outdated():
            raise PolicyChanged("the tenant's policy has changed")


_payer: ContextVar[Payer] = ContextVar("payer")


def current_payer() -> Payer:
    return _payer.get(None) or Payer()


@contextmanager
def paying(payer: Payer) -> Iterator[None]:
    token = _payer.set(payer)
    try:
        yield
    finally:
        _payer.reset(token)
