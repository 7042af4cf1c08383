"""Routes for review, audit and tokens."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from afterword import wire
from afterword.errors import Rejected
from afterword.times import wall_clock
from afterword_service.access.keys import DEFAULT_TOKEN_SECONDS, MAX_TOKEN_SECONDS
from afterword_service.api.access import (
    LOCAL,
    Id,
    InScope,
    OptionalId,
    Using,
    Who,
    WholeTenant,
    require_reach,
)
from afterword_service.api.reads import Cursor, Limit
from afterword_service.api.replies import Json, answers
from afterword_service.memories.inspection import review_page

router = APIRouter(tags=["Oversight"])


@router.get("/review", responses=answers(wire.ReviewPage))
async def review(using: Using, tenant_id: WholeTenant, cursor: Cursor = None, limit: Limit = 100) -> Response:
    """One page of a tenant's pending memories, in order of user."""
    return Json(await review_page(await using.runtime.reader(), tenant_id, wall_clock(), cursor, limit))


@router.get("/audit", responses=answers(wire.AuditPage))
async def audit(
    using: Using,
    caller: Who,
    tenant_id: Id,
    user_id: OptionalId = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """One page of the audit log of a user, or of a whole tenant, newest first."""
    require_reach(caller, tenant_id, user_id)
    return Json(await using.audit.page(tenant_id, user_id, cursor, limit))


@router.post("/tokens", responses=answers(wire.Token, 409))
async def create_token(
    using: Using,
    caller: Who,
    scope: InScope,
    seconds: Annotated[int, Query(ge=1, le=MAX_TOKEN_SECONDS)] = DEFAULT_TOKEN_SECONDS,
) -> Response:
    """A short-lived token for one user. It needs a tenant's key, and ends with that key."""
    require_reach(caller, scope.tenant_id, None)
    if caller is LOCAL:
        raise Rejected("no_keys", "a token is made with a key: run `afterword keys create` first")
    return Json(await using.keyring.issue(caller, scope, seconds))


@router.get("/me", responses=answers(wire.Caller))
async def me(caller: Who) -> Response:
    """Whom the key or token speaks for."""
    return Json(caller)
