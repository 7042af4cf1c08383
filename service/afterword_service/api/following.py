"""Routes that are asked again and again: what has changed, and what each day has cost."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from afterword.changes import ChangePage
from afterword.times import wall_clock
from afterword.usage import Usage
from afterword_service.api.access import Groups, Id, Namespace, OptionalId, Using, Who, require_reach
from afterword_service.api.reads import Limit
from afterword_service.api.replies import Json, answers
from afterword_service.app.waiting import log_deadline
from afterword_service.memories.changes import Followed, change_page
from afterword_streams.log.topics import USAGE_DAYS
from afterword_streams.usage import read_usage

router = APIRouter(tags=["Oversight"])

Cursor = Annotated[
    str | None,
    Query(max_length=65_536, description="That of the page before, or `latest` to begin from now."),
]


@router.get("/changes", responses=answers(ChangePage))
async def changes(
    using: Using,
    caller: Who,
    tenant_id: Id,
    namespace: Namespace,
    groups: Groups,
    user_id: OptionalId = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """Which memories of a user, of groups or else of the whole tenant have changed, in all namespaces or one."""
    require_reach(caller, tenant_id, user_id or (caller.user_id if groups else None), namespace)
    followed = Followed(tenant_id, user_id, groups, namespace)
    async with log_deadline():
        return Json(await change_page(using.runtime, followed, cursor, limit))


@router.get("/usage", responses=answers(Usage))
async def usage(
    using: Using,
    caller: Who,
    tenant_id: OptionalId = None,
    days: Annotated[int, Query(ge=1, le=USAGE_DAYS)] = 14,
) -> Response:
    """A tenant's work and bill, by day and trigger. An operator's key may leave out the tenant, and gets them all."""
    if not caller.operator:
        tenant_id = tenant_id or caller.tenant_id
        require_reach(caller, tenant_id, None)
    log, generations = await using.runtime.log(), await using.runtime.generations()
    return Json(await read_usage(log, generations, wall_clock(), days, tenant_id))
