"""`POST /v1/events`: the input topic, for callers that have no Kafka client."""

import asyncio
from collections.abc import Sequence
from typing import get_args

from fastapi import APIRouter, Request, Response

from afterword import wire
from afterword.errors import Rejected
from afterword.times import wall_clock
from afterword_core import tracing
from afterword_core.labels import DEFAULT_NAMESPACE
from afterword_core.records import Action, Command, Erasure, Merge
from afterword_service.api.access import (
    Services,
    caller_of,
    require_approver,
    require_group,
    require_reach,
    services_of,
)
from afterword_service.api.replies import Json, answers, schema_of
from afterword_service.api.writes import Wait
from afterword_service.app.live_waits import applied
from afterword_service.app.waiting import log_deadline
from afterword_service.erasure.scrubbing import scrub
from afterword_service.memories.control import command_of
from afterword_service.memories.users import send_merges
from afterword_streams.intake.formats.decoding import decode_events
from afterword_streams.intake.formats.event import Event
from afterword_streams.intake.formats.items import bound_by_later_events

_EVENTS_AT_ONCE = 100
_COMMANDS = (*get_args(Action), "erase", "merge")

router = APIRouter(tags=["Events"])


@router.post(
    "/events",
    responses=answers(wire.Published, accepted=True),
    openapi_extra={"requestBody": {"required": True, "content": schema_of(list[Event] | Event)}},
)
async def publish(request: Request, wait: Wait = False) -> Response:
    """Send a list of events, or one. Bad ones are listed in `rejected` and the rest are kept.

    If one names a scope beyond the caller's reach, none is kept.
    """
    using, caller = await services_of(request), await caller_of(request)
    events = decode_events(await request.body())
    producer = tracing.is_on() and (
        tracing.traceparent(request.headers.get("traceparent")) or tracing.chain()[0]
    )
    for event in events:
        if isinstance(event, Event) and event.tenant_id and (event.user_id or event.memory_group):
            event.memory_traceparent = producer or None
            require_reach(caller, event.tenant_id, event.user_id, _bind(event, caller))
            if event.memory_group:
                require_group(caller, event.memory_group)
            if event.type == "approve":
                require_approver(caller, event.memory_group)
            elif event.type == "merge":
                # It takes over another user, in every namespace.
                require_reach(caller, event.tenant_id, None)
    bound_by_later_events([each for each in events if isinstance(each, Event)], wall_clock())
    commands, bad = await _publish(using, caller.actor, events)
    if wait:
        bad += await _take_out_refused(using, commands)
    bad.sort(key=lambda each: each.index)
    if bad and len(bad) == len(events):
        raise Rejected(bad[0].reason, f"no event is usable; the first: {bad[0].detail}")
    if commands:
        await using.control.send(caller.actor, list(commands.values()))
    else:
        async with log_deadline():
            await using.runtime.check_partitions_lately()
    done = wait and await _applied(using, [each for each in events if isinstance(each, Event)])
    return Json(wire.Published(len(events) - len(bad), bad, done), 200 if done else 202)


def _bind(event: Event, caller: wire.Caller) -> str | None:
    """An event that names no namespace gets the one that its sender is bound to. Returns the one it then has."""
    if caller.namespace is None:
        return None
    event.memory_namespace = event.memory_namespace or caller.namespace or DEFAULT_NAMESPACE
    return "" if event.memory_namespace == DEFAULT_NAMESPACE else event.memory_namespace


async def _publish(
    using: Services, actor: str, events: Sequence[Event | Rejected]
) -> tuple[dict[int, Command | Erasure], list[wire.BadEvent]]:
    """Commands are set apart, since they go past the input topic's backlog.

    Merges are sent first, so that a `close` among the events seals its session under both ids.
    """
    commands, merges, bad = {}, {}, []
    async with log_deadline():
        publisher = await using.runtime.publisher()
        for index, event in enumerate(events):
            try:
                if isinstance(event, Rejected):
                    raise event
                if event.type not in _COMMANDS:
                    await publisher.publish(event)
                elif isinstance(command := command_of(event), Merge):
                    merges[index] = command
                else:
                    commands[index] = command
            except Rejected as error:
                bad.append(wire.BadEvent(index, error.reason, str(error)))
            if (index + 1) % _EVENTS_AT_ONCE == 0:
                await asyncio.sleep(0)
        refusals = await send_merges(using.runtime, using.control, actor, list(merges.values()))
        bad += (
            wire.BadEvent(n, each.reason, str(each)) for n, each in zip(merges, refusals, strict=True) if each
        )
        await publisher.flush()
    if any(isinstance(each, Event) and each.type == "delete" for each in events):
        await using.runtime.until_readers_know()
    return commands, bad


async def _take_out_refused(using: Services, commands: dict[int, Command | Erasure]) -> list[wire.BadEvent]:
    """A caller who waits is told of a command that would change nothing, as on the command's own route."""
    bad, named = [], set()
    for index, command in list(commands.items()):
        # The store does not yet show what an earlier command of the list did to the same memory.
        if isinstance(command, Command) and not (command.memory_id and command.memory_id in named):
            try:
                await using.control.check(command)
                named.add(command.memory_id)
            except Rejected as error:
                bad.append(wire.BadEvent(index, error.reason, str(error)))
                del commands[index]
    return bad


async def _applied(using: Services, events: Sequence[Event]) -> bool:
    runtime, removes = using.runtime, any(each.type in ("erase", "delete") for each in events)
    if not await applied(runtime, events):
        return False
    return not (removes and await scrub(runtime, runtime.settings.wait_seconds))
