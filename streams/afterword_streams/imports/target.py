"""Where imported memories go, and when they arrive."""

from dataclasses import dataclass
from typing import Any

from afterword.errors import Rejected
from afterword.records import Scope
from afterword.times import MINUTE, to_us
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.event import Event, prepare
from afterword_streams.intake.formats.items import MAX_CLOCK_LEAD_US
from afterword_streams.intake.formats.values import as_id

_FLAGS = {"missing_tenant": "--tenant", "missing_user": "--user"}


@dataclass(frozen=True)
class Target:
    now_us: int
    tenant: str | None = None
    user: str | None = None
    namespace: str | None = None
    """For memories that name none."""

    def scope(self, tenant: Any, user: Any, namespace: Any, group: str = "") -> Scope:
        """Raises `Rejected` for ids that no event could have."""
        event = Event(as_id(tenant, "tenant_id"), as_id(user, "user_id") or None, "remember", content="text")
        event.memory_group = as_id(group, "group")
        event.memory_namespace = as_id(namespace, "namespace") or self.namespace
        try:
            prepare(event)
        except Rejected as error:
            advice = f"; give {_FLAGS[error.reason]}" if error.reason in _FLAGS else ""
            raise Rejected(error.reason, f"{error}{advice}") from None
        return event.scope

    def time(self, value: Any, field: str) -> tuple[int, int]:
        """A past time, and its zone in minutes. One in the future would outrank, and outlive, any later forget."""
        try:
            moment = Dates().read(value)
        except Rejected:
            moment = None
        if moment is None or moment.year < 1900:
            raise Rejected("invalid_field", f"`{field}` is not a time such as 2026-03-02T09:00:00+01:00")
        if to_us(moment) > self.now_us + MAX_CLOCK_LEAD_US:
            raise Rejected("invalid_field", f"`{field}` is in the future")
        zone = moment.utcoffset()
        return min(to_us(moment), self.now_us), int(zone.total_seconds() * 10**6) // MINUTE if zone else 0
