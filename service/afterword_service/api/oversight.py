"""Routes for review, trace, status, audit and tokens."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec.structs import replace

from afterword import wire
from afterword.errors import Rejected
from afterword.status import Status
from afterword.times import wall_clock
from afterword.trace import Trace
from afterword_service.access.keys import DEFAULT_TOKEN_SECONDS, MAX_TOKEN_SECONDS
from afterword_service.api.access import (
    LOCAL,
    At,
    Groups,
    Id,
    InScope,
    Namespace,
    OptionalId,
    Using,
    Who,
    require_reach,
)
from afterword_service.api.reads import Cursor, Limit
from afterword_service.api.replies import Json, answers
from afterword_service.memories.inspection import review_page

router = APIRouter(tags=["Oversight"])


@router.get("/review", responses=answers(wire.ReviewPage))
async def review(
    using: Using, caller: Who, tenant_id: Id, namespace: Namespace, cursor: Cursor = None, limit: Limit = 100
) -> Response:
    """One page of a tenant's pending memories, in order of user, and of every namespace unless one is given."""
    require_reach(caller, tenant_id, None, namespace)
    store = await using.runtime.reader()
    return Json(await review_page(store, tenant_id, wall_clock(), cursor, limit, namespace))


@router.get("/trace", responses=answers(Trace))
async def trace(using: Using, caller: Who, at: At, session_id: Id, turn_id: OptionalId = None) -> Response:
    """What became of each turn of a session and of each claim. It needs a tenant's key, and is audited."""
    require_reach(caller, at.scope.tenant_id, None, at.scope.namespace)
    found = await using.oversight.trace(caller.actor, at.scope, session_id, turn_id)
    return Json(found if caller.namespace is None else replace(found, other_namespaces=[]))


@router.get("/status", responses=answers(Status))
async def status(using: Using, caller: Who, tenant_id: Id) -> Response:
    """Where a tenant's turns are, and what they have cost. An operator's key may ask too."""
    if not caller.operator:
        require_reach(caller, tenant_id, None)
    return Json(await using.oversight.status(tenant_id))


@router.get("/audit", responses=answers(wire.AuditPage))
async def audit(
    using: Using,
    caller: Who,
    tenant_id: Id,
    namespace: Namespace,
    user_id: OptionalId = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """One page of the audit log of a user, or of a whole tenant, newest first."""
    if not caller.operator:
        require_reach(caller, tenant_id, user_id, namespace)
    return Json(await using.audit.page(tenant_id, user_id, cursor, limit, namespace))


@router.post("/tokens", responses=answers(wire.Token, 409))
async def create_token(
    using: Using,
    caller: Who,
    scope: InScope,
    namespace: Namespace,
    groups: Groups,
    seconds: Annotated[int, Query(ge=1, le=MAX_TOKEN_SECONDS)] = DEFAULT_TOKEN_SECONDS,
) -> Response:
    """A short-lived token for one user, the groups that are given, and one namespace if given.

    It needs a tenant's key, and ends with that key.
    """
    require_reach(caller, scope.tenant_id, None, namespace)
    if caller is LOCAL:
        raise Rejected("no_keys", "a token is made with a key: run `afterword keys create` first")
    return Json(await using.keyring.issue(caller, scope, seconds, namespace, groups))


@router.get("/me", responses=answers(wire.Caller))
async def me(caller: Who) -> Response:
    """Whom the key or token speaks for."""
    return Json(caller)
