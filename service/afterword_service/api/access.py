"""Who is calling, and which scope they may name. Routes get a scope from here and from nowhere else."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Request
from fastapi.security import HTTPBearer

from afterword.errors import Rejected
from afterword.records import GROUP, Scope
from afterword.wire import Caller
from afterword_core.labels import group_named, groups_named, namespace_named
from afterword_extractors.language.styles import prepare_styles
from afterword_service.access.audit import Audit
from afterword_service.access.keys import OPERATOR, Keyring
from afterword_service.app.runtime import Runtime
from afterword_service.memories.control import Control
from afterword_service.memories.sessions import Sessions
from afterword_service.operations.oversight import Oversight
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS

LOCAL = Caller("local", operator=True)
"""The caller of a server that has no keys."""
_GROUP = "In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group."


@dataclass(frozen=True)
class Services:
    runtime: Runtime
    audit: Audit
    control: Control
    keyring: Keyring
    oversight: Oversight
    sessions: Sessions


async def open_services(runtime: Runtime) -> Services:
    prepare_styles()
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


async def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Using = Annotated[Services, Depends(services_of)]


class Identify(HTTPBearer):
    """Every route that has a caller depends on it, and it depends on nothing."""

    def __init__(self) -> None:
        description = "A key or a token. A server with no keys needs none."
        super().__init__(scheme_name="HTTPBearer", description=description, auto_error=False)

    async def __call__(self, request: Request) -> None:  # type: ignore[override]
        caller: Caller | None = LOCAL
        if request.state.keyed:
            given = await super().__call__(request)
            caller = await (await services_of(request)).keyring.identify(given.credentials) if given else None
        if caller is None:
            raise Rejected("unauthorized", "send a valid key or token as `Authorization: Bearer ...`")
        request.state.caller = caller


async def caller_of(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Who = Annotated[Caller, Depends(caller_of)]
"""The two routes of every turn call `caller_of` and `services_of` themselves, since each dependency has a price."""
_ID = Query(min_length=1, max_length=MAX_ID_CHARACTERS, pattern=r"\S")
Id = Annotated[str, _ID]
OptionalId = Annotated[str | None, _ID]


def require_reach(
    caller: Caller, tenant_id: str | None, user_id: str | None, namespace: str | None = None
) -> None:
    """No user means the whole tenant, and no namespace means all. A caller bound to one never reaches those."""
    if user_id and user_id.startswith(GROUP):
        raise Rejected("invalid_field", "`user_id` holds a character that no id may have")
    if caller.tenant_id == OPERATOR:
        raise Rejected("forbidden", "an operator's key reaches no memory; use a key of the tenant")
    if caller.tenant_id not in (None, tenant_id):
        raise Rejected("forbidden", "this key or token belongs to another tenant")
    if caller.user_id not in (None, user_id):
        raise Rejected("forbidden", "this key or token speaks for one user only")
    if caller.namespace not in (None, namespace):
        raise Rejected("forbidden", "this key or token reaches one namespace only")


def require_group(caller: Caller, group: str) -> None:
    if caller.groups is not None and group not in caller.groups:
        raise Rejected("forbidden", "this key or token was not made for that group")


def require_approver(caller: Caller, group: str | None = None) -> None:
    """What is approved in a group is served to others, so no member may do it."""
    if not caller.may_approve or (group and caller.user_id):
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


async def _group(caller: Who, group: Annotated[str | None, Query(description=_GROUP)] = None) -> str | None:
    if group is not None:
        require_group(caller, group_named(group))
    return group


async def _groups(
    caller: Who, group: Annotated[list[str] | None, Query(description="Repeat it for several.")] = None
) -> tuple[str, ...]:
    return reached_groups(caller, group or ())


def reached_groups(caller: Caller, names: Iterable[str]) -> tuple[str, ...]:
    groups = groups_named(names)
    for each in groups:
        require_group(caller, each)
    return groups


Group = Annotated[str | None, Depends(_group)]
Groups = Annotated[tuple[str, ...], Depends(_groups)]


def user_meant(caller: Caller, user_id: str | None, in_group: bool) -> str | None:
    """None only for a tenant's key that acts on a group in no member's name."""
    if user_id is None and not in_group:
        raise Rejected("invalid_request", "`user_id` is needed, unless a `group` is named")
    return user_id or caller.user_id


class Place(NamedTuple):
    scope: Scope
    author: str
    """In a group, the member in whose name the caller acts, if any."""


async def _place(
    caller: Who, tenant_id: Id, namespace: Namespace, group: Group, user_id: OptionalId = None
) -> Place:
    user_id = user_meant(caller, user_id, bool(group))
    require_reach(caller, tenant_id, user_id, namespace)
    if group:
        return Place(Scope.of_group(tenant_id, group, namespace or ""), user_id or "")
    return Place(Scope(tenant_id, user_id or "", namespace or ""), "")


async def _tenant(caller: Who, tenant_id: Id) -> str:
    require_reach(caller, tenant_id, None)
    return tenant_id


InScope = Annotated[Scope, Depends(_scope)]
At = Annotated[Place, Depends(_place)]
"""A user's scope, or a group's."""
WholeTenant = Annotated[str, Depends(_tenant)]
