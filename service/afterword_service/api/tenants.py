"""The operator's routes: tenants' policies, and what they have spent."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response

from afterword.errors import Rejected
from afterword.tenants import PolicyChange, Spend, Tenant, Tenants
from afterword.wire import Caller
from afterword_service.api.access import Id, Using, Who, require_reach
from afterword_service.api.replies import Json, answers, schema_of
from afterword_service.tenants.admin import TenantAdmin

router = APIRouter(tags=["Tenants"])


async def _operator(caller: Who) -> Caller:
    if not caller.operator:
        raise Rejected("forbidden", "this needs an operator's key: run `afterword keys create --operator`")
    return caller


async def _admin(using: Using) -> TenantAdmin:
    return TenantAdmin(using.runtime, using.audit)


Operator = Annotated[Caller, Depends(_operator)]
Admin = Annotated[TenantAdmin, Depends(_admin)]

_FIRST_FIELDS = """
    kinds one_value_attributes never_store guidance allow_style_instructions lifetime_days
    expired_retention_days model gate idle_seconds window_tokens window_seconds upkeep
    upkeep_quiet_seconds upkeep_calls_per_day fold_after_days decay_after_days extractor prompt paused
    arbiter_model endpoint daily_tokens daily_dollars over_budget
"""
"""Those of a policy in release 2c071d9. Its client refuses any other, so never add to them."""


def _sent(tenant: Tenant) -> dict[str, Any]:
    sent: dict[str, Any] = msgspec.to_builtins(tenant)
    later = [name for name in sent["policy"] if name not in _FIRST_FIELDS.split()]
    return sent | {"more_policy": {name: sent["policy"].pop(name) for name in later}}


@router.get("/tenants", responses=answers(Tenants))
async def tenants(_: Operator, admin: Admin) -> Response:
    """Every tenant that has a policy of its own or has spent today, in order of id."""
    return Json({"tenants": [_sent(each) for each in await admin.all()]})


@router.get("/policy", responses=answers(Tenant))
async def tenant(_: Operator, admin: Admin, tenant_id: Id) -> Response:
    """A tenant's policy, and what of it was changed at run time."""
    return Json(_sent(await admin.one(tenant_id)))


@router.patch(
    "/policy",
    responses=answers(Tenant),
    openapi_extra={"requestBody": {"required": True, "content": schema_of(PolicyChange)}},
)
async def set_tenant(caller: Operator, admin: Admin, tenant_id: Id, request: Request) -> Response:
    """Add, change, pause or resume a tenant. Every worker follows within seconds."""
    try:
        change = msgspec.json.decode(await request.body(), type=PolicyChange)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise Rejected(
            "invalid_request", 'the body must be JSON, as in {"set": {...}, "unset": [...]}'
        ) from None
    return Json(_sent(await admin.change(caller.actor, tenant_id, change)))


@router.delete("/policy", responses=answers(Tenant))
async def reset_tenant(caller: Operator, admin: Admin, tenant_id: Id) -> Response:
    """Undo every change to a tenant's policy. Its memories stay."""
    return Json(_sent(await admin.reset(caller.actor, tenant_id)))


@router.get("/spend", responses=answers(Spend))
async def spend(caller: Who, admin: Admin, tenant_id: Id) -> Response:
    """What a tenant has spent today, against its budget. The tenant's own key may ask too."""
    if not caller.operator:
        require_reach(caller, tenant_id, None)
    return Json(await admin.spend(tenant_id))
