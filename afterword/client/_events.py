"""The fields by which an event names its scope and its tags."""

from collections.abc import Mapping
from typing import Any

from afterword.records import Scope


def event_scope(scope: Scope, group: str | None = None) -> dict[str, Any]:
    user_id = None if scope.group else scope.user_id
    named = {"user_id": user_id, "memory_namespace": scope.namespace, "memory_group": group or scope.group}
    return {"tenant_id": scope.tenant_id} | {name: each for name, each in named.items() if each}


def event_tags(tags: Mapping[str, str | bool | float] | None) -> dict[str, Any]:
    return {"memory_tags": dict(tags)} if tags else {}
