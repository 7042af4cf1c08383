"""Which groups, namespaces and tags a read names, in its query string or in its body."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from afterword.records import Scope
from afterword.wire import Caller
from afterword_core.labels import checked_tags, namespaces_named, written_tags
from afterword_service.api.access import (
    Id,
    OptionalId,
    Services,
    caller_of,
    reached_groups,
    require_reach,
    services_of,
    user_meant,
)
from afterword_service.memories.audience import Audience
from afterword_sinks.qdrant.store import ScopedStore

Scalar = Annotated[
    str,
    BeforeValidator(
        lambda value: json.dumps(value) if isinstance(value, int | float) else value,
        json_schema_input_type=str | bool | float,
    ),
]
TagObject = dict[str, Scalar] | None
"""Tags in a body. As in an event, a number or a flag becomes its text."""

_NAMESPACES = "Repeat it to read several together. If none is given, the key's own, or else `default`."
_GROUPS = "That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several."
_GROUPS_ONLY = "Leave out the user's own memories, as for a reply that the whole group will see."
_CANDIDATE = "Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key."


class Selecting(BaseModel):
    """The fields that a body may add to those of the query string."""

    model_config = ConfigDict(extra="forbid")

    namespace: str | list[str] | None = Field(
        default=None, description="One or several, as in the query string."
    )
    tags: TagObject = Field(default=None, description="Only memories that have all of these.")
    group: str | list[str] | None = Field(default=None, description="One or several, as in the query string.")
    groups_only: bool = Field(default=False, description=_GROUPS_ONLY)


_NO_BODY = Selecting()


@dataclass(frozen=True)
class Selection:
    using: Services
    caller: Caller
    tenant_id: str
    user_id: str | None
    namespaces: list[str]
    groups: list[str]
    groups_only: bool
    tags: Sequence[str] = ()
    candidate: bool = False

    @property
    def member(self) -> str:
        """Who is answered. Empty where a backend reads groups in no member's name."""
        return self.user_id or self.caller.user_id or ""

    def audience(self, body: Selecting = _NO_BODY) -> Audience:
        caller = self.caller
        namespaces = namespaces_named(self.namespaces + listed(body.namespace)) or (caller.namespace or "",)
        for namespace in namespaces:
            require_reach(caller, self.tenant_id, self.user_id or caller.user_id, namespace)
        groups = reached_groups(caller, self.groups + listed(body.group))
        groups_only = self.groups_only or body.groups_only or not self.user_id
        user_id = user_meant(caller, self.user_id, bool(groups))
        return Audience(self.tenant_id, user_id, groups, groups_only, namespaces, self.candidate)

    async def listing(self) -> tuple[ScopedStore, Scope]:
        """A store that reads only what was selected, and the scope to read it with."""
        return await self.audience().listing(self.using.runtime, written_tags(self.tags))

    async def open(self, body: Selecting = _NO_BODY) -> tuple[ScopedStore, Scope]:
        """The same for what an assistant may be told."""
        tags = checked_tags([*written_tags(self.tags), *(body.tags or {}).items()])
        return await self.audience(body).recalling(self.using.runtime, tags)


def listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


_Namespaces = Annotated[list[str] | None, Query(description=_NAMESPACES)]
_Groups = Annotated[list[str] | None, Query(description=_GROUPS)]
_GroupsOnly = Annotated[bool, Query(description=_GROUPS_ONLY)]


async def _owners(
    request: Request,
    tenant_id: Id,
    user_id: OptionalId = None,
    namespace: _Namespaces = None,
    group: _Groups = None,
    groups_only: _GroupsOnly = False,
) -> Selection:
    using, caller = await services_of(request), await caller_of(request)
    require_reach(caller, tenant_id, user_id or caller.user_id, caller.namespace)
    return Selection(using, caller, tenant_id, user_id, namespace or [], group or [], groups_only)


Owners = Annotated[Selection, Depends(_owners)]
"""For a route that applies no tags."""


async def _selection(
    request: Request,
    tenant_id: Id,
    user_id: OptionalId = None,
    namespace: _Namespaces = None,
    group: _Groups = None,
    groups_only: _GroupsOnly = False,
    tags: Annotated[list[str] | None, Query(description="KEY=VALUE. A memory must have all of them.")] = None,
    tag: Annotated[list[str] | None, Query(description="Another name for `tags`.")] = None,
    candidate: Annotated[bool, Query(description=_CANDIDATE)] = False,
) -> Selection:
    owners = await _owners(request, tenant_id, user_id, namespace, group, groups_only)
    if candidate:
        require_reach(owners.caller, owners.tenant_id, None, owners.caller.namespace)
    return replace(owners, tags=(tags or []) + (tag or []), candidate=candidate)


Selected = Annotated[Selection, Depends(_selection)]
