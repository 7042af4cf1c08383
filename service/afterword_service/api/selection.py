"""Which namespaces and tags a read names, in its query string or in its body."""

import json
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from afterword.records import Scope
from afterword.wire import Caller
from afterword_core.labels import checked_tags, namespaces_named, written_tags
from afterword_service.api.access import Id, Services, Using, Who, require_reach
from afterword_sinks.qdrant.store import ScopedStore

_TagValue = Annotated[
    str,
    BeforeValidator(
        lambda value: json.dumps(value) if isinstance(value, int | float) else value,
        json_schema_input_type=str | bool | float,
    ),
]
TagObject = dict[str, _TagValue] | None
"""Tags in a body. As in an event, a number or a flag becomes its text."""

_NAMESPACES = "Repeat it to read several together. If none is given, the key's own, or else `default`."


class Selecting(BaseModel):
    """The fields that a body may add to those of the query string."""

    model_config = ConfigDict(extra="forbid")

    namespace: str | list[str] | None = Field(
        default=None, description="One or several, as in the query string."
    )
    tags: TagObject = Field(default=None, description="Only memories that have all of these.")


@dataclass(frozen=True)
class Selection:
    using: Services
    caller: Caller
    user: Scope
    namespaces: list[str]
    tags: list[str]

    async def open(self, body: Selecting | None = None) -> tuple[ScopedStore, Scope]:
        """A store that reads only what was selected, and the scope to read it with."""
        body, (tenant_id, user_id) = body or Selecting(), self.user.ids
        more = [body.namespace] if isinstance(body.namespace, str) else body.namespace or []
        namespaces = namespaces_named(self.namespaces + more) or (self.caller.namespace or "",)
        for namespace in namespaces:
            require_reach(self.caller, tenant_id, user_id, namespace)
        tags = checked_tags([*written_tags(self.tags), *(body.tags or {}).items()])
        store = await self.using.runtime.reader()
        return store.selecting(namespaces, tags), Scope(tenant_id, user_id, min(namespaces))


async def _selection(
    using: Using,
    caller: Who,
    tenant_id: Id,
    user_id: Id,
    namespace: Annotated[list[str] | None, Query(description=_NAMESPACES)] = None,
    tags: Annotated[list[str] | None, Query(description="KEY=VALUE. A memory must have all of them.")] = None,
    tag: Annotated[list[str] | None, Query(description="Another name for `tags`.")] = None,
) -> Selection:
    require_reach(caller, tenant_id, user_id, caller.namespace)
    return Selection(using, caller, Scope(tenant_id, user_id), namespace or [], (tags or []) + (tag or []))


Selected = Annotated[Selection, Depends(_selection)]
