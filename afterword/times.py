"""Times are whole microseconds since the epoch. Names that hold one end in `_us`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone

Clock = Callable[[], int]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def wall_clock() -> int:
    return time.time_ns() // 1000


def to_us(moment: datetime) -> int:
    """A moment with no zone is taken as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def to_datetime(at_us: int, zone_minutes: int = 0) -> datetime:
    moment = _EPOCH + _MICROSECOND * at_us
    return moment.astimezone(timezone(timedelta(minutes=zone_minutes))) if zone_minutes else moment
