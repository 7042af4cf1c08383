"""Who is calling, and which scope they may name. Routes get a scope from here and from nowhere else."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from afterword.errors import Rejected
from afterword.records import Scope
from afterword.wire import Caller
from afterword_core.labels import namespace_named
from afterword_service.access.audit import Audit
from afterword_service.access.keys import OPERATOR, Keyring
from afterword_service.app.runtime import Runtime
from afterword_service.memories.control import Control
from afterword_service.memories.sessions import Sessions
from afterword_service.operations.oversight import Oversight
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS

LOCAL = Caller("local", operator=True)
"""The caller of a server that has no keys."""


@dataclass(frozen=True)
class Services:
    runtime: Runtime
    audit: Audit
    control: Control
    keyring: Keyring
    oversight: Oversight
    sessions: Sessions


async def open_services(runtime: Runtime) -> Services:
    audit = Audit(runtime)
    await runtime.tenants()  # Now, so that the policies are known if Kafka goes down later.
    return Services(
        runtime,
        audit,
        Control(runtime, audit),
        await Keyring.open(runtime, audit),
        Oversight(runtime, audit),
        Sessions(runtime),
    )


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Using = Annotated[Services, Depends(_services)]
_bearer = HTTPBearer(auto_error=False, description="A key or a token. A server with no keys needs none.")


async def _caller(
    request: Request, using: Using, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    if not request.state.keyed:
        return LOCAL
    if given and (caller := await using.keyring.identify(given.credentials)):
        return caller
    raise Rejected("unauthorized", "send a valid key or token as `Authorization: Bearer ...`")


Who = Annotated[Caller, Depends(_caller)]

_ID = Query(min_length=1, max_length=MAX_ID_CHARACTERS, pattern=r"\S")
Id = Annotated[str, _ID]
OptionalId = Annotated[str | None, _ID]


def require_reach(
    caller: Caller, tenant_id: str | None, user_id: str | None, namespace: str | None = None
) -> None:
    """No user means the whole tenant, and no namespace means all. A caller bound to one never reaches those."""
    if caller.tenant_id == OPERATOR:
        raise Rejected("forbidden", "an operator's key reaches no memory; use a key of the tenant")
    if caller.tenant_id not in (None, tenant_id):
        raise Rejected("forbidden", "this key or token belongs to another tenant")
    if caller.user_id not in (None, user_id):
        raise Rejected("forbidden", "this key or token speaks for one user only")
    if caller.namespace not in (None, namespace):
        raise Rejected("forbidden", "this key or token reaches one namespace only")


def require_approver(caller: Caller) -> None:
    if not caller.may_approve:
        raise Rejected("forbidden", "only a tenant's key may approve a memory")


async def _namespace(
    caller: Who,
    namespace: Annotated[str | None, Query(description="`default` names the default one.")] = None,
) -> str | None:
    return caller.namespace if namespace is None else namespace_named(namespace)


Namespace = Annotated[str | None, Depends(_namespace)]
"""The one that the request names, or else the one that the caller is bound to. `require_reach` must follow."""


async def _scope(caller: Who, tenant_id: Id, user_id: Id, namespace: Namespace) -> Scope:
    require_reach(caller, tenant_id, user_id, namespace)
    return Scope(tenant_id, user_id, namespace or "")


async def _tenant(caller: Who, tenant_id: Id) -> str:
    require_reach(caller, tenant_id, None)
    return tenant_id


InScope = Annotated[Scope, Depends(_scope)]
WholeTenant = Annotated[str, Depends(_tenant)]
