"""What each tenant's memories cost on each day, and which triggers caused that."""

from datetime import date
from typing import Literal

from msgspec import Struct


class Work(Struct, frozen=True):
    turns: int
    """In the windows that the extractor has read."""
    windows: int
    model_calls: int
    tokens: int
    dollars: float
    """Of the models that have a price."""
    store_writes: int
    write_amplification: float | None


class Rise(Struct, frozen=True):
    figure: Literal["tokens", "dollars", "write_amplification"]
    usual: float
    """Over the tenant's earlier days in the answer."""
    trigger: str
    """The one that added the most."""


class DayUsage(Work, frozen=True):
    day: date
    """In UTC."""
    tenant_id: str
    by_trigger: dict[str, Work]
    rose: list[Rise]
    """The figures that are half as high again as usual, or more."""


class Usage(Struct, frozen=True):
    days: list[DayUsage]
    """Oldest first, and within a day the largest bill first. A tenant's day with no work is left out."""
