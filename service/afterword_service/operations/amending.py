"""Editing or deleting a turn from the command line."""

from afterword.times import to_datetime, wall_clock
from afterword_service.app.live_waits import applied
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import log_deadline
from afterword_service.erasure.scrubbing import scrub
from afterword_service.operations.ingestion import finish
from afterword_streams.intake.formats.event import Event


async def amend(runtime: Runtime, event: Event, wait: bool) -> bool:
    """Returns whether it was seen to be applied. An edit also seals its window, so that its memories can be read."""
    event.timestamp = to_datetime(wall_clock())
    async with log_deadline():
        publisher = await runtime.publisher()
        await publisher.publish(event)
        await publisher.close_sessions()
        await publisher.flush()
    if not wait:
        return False
    if runtime.embedded:
        await finish(runtime, [] if event.type == "delete" else [event.scope.tenant_id])
        return True
    return await applied(runtime, [event]) and not await scrub(runtime, runtime.settings.wait_seconds)
