"""Routes for a tenant's users and groups."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from afterword import wire
from afterword.records import Scope
from afterword_service.api.access import Id, Namespace, OptionalId, Using, Who, WholeTenant, require_reach
from afterword_service.api.reads import Cursor, Limit
from afterword_service.api.replies import Json, answers
from afterword_service.api.writes import Wait
from afterword_service.memories.users import group_names, merge, user_page
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS

_LIKE = "Only those whose id or former id holds this text, in any case. If none does, those that are spelled like it."
Like = Annotated[str | None, Query(max_length=MAX_ID_CHARACTERS, description=_LIKE)]

router = APIRouter(tags=["Users"])


@router.get("/users", responses=answers(wire.UserPage))
async def list_users(
    using: Using,
    caller: Who,
    tenant_id: Id,
    namespace: Namespace,
    like: Like = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """One page of the users who have memories, in order of id. It needs a tenant's key."""
    require_reach(caller, tenant_id, None, namespace)
    return Json(await user_page(using.runtime, tenant_id, namespace, cursor, limit, like))


@router.get("/groups", responses=answers(wire.Groups))
async def list_groups(
    using: Using, caller: Who, tenant_id: Id, namespace: Namespace, user_id: OptionalId = None
) -> Response:
    """The groups whose memories hold a user's words, or all that have memories. A token is told its own."""
    require_reach(caller, tenant_id, user_id, namespace)
    if caller.groups is not None:
        return Json(wire.Groups(sorted(caller.groups)))
    return Json(wire.Groups(await group_names(using.runtime, tenant_id, user_id, namespace)))


@router.post("/merge", responses=answers(wire.Merged, 409, accepted=True))
async def merge_user(
    using: Using, caller: Who, tenant_id: WholeTenant, user_id: Id, from_user_id: Id, wait: Wait = True
) -> Response:
    """Move all that `from_user_id` has and will say to `user_id`, for good.

    It needs a tenant's key that is bound to no namespace.
    """
    account = Scope(tenant_id, user_id)
    merged = await merge(using.runtime, using.control, caller.actor, account, from_user_id, wait)
    return Json(merged, 200 if merged.applied else 202)
