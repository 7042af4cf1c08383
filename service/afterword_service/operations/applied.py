"""Waiting for events that were sent to running workers."""

from collections.abc import Sequence
from functools import partial

from afterword.records import Scope
from afterword_service.app.live_waits import in_live
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_streams.intake.formats.event import Event
from afterword_streams.status import settled

_NEED_EXTRACTION = ("turn", "edit", "close", "flush")


async def applied(runtime: Runtime, events: Sequence[Event]) -> bool:
    """Whether they took effect in time. Deletes and commands do so even while their tenant's windows wait."""
    scopes = {Scope(each.tenant_id, each.user_id) for each in events if each.tenant_id and each.user_id}
    tenants = {each.tenant_id for each in scopes}

    def is_held_or_anothers(tenant_id: str, cause: str | None) -> bool:
        return cause is not None or tenant_id not in tenants

    excused = None if any(each.type in _NEED_EXTRACTION for each in events) else is_held_or_anothers
    done = in_live(runtime, partial(settled, scopes=scopes, excused=excused))
    return await within(runtime.settings.wait_seconds, done)
