"""The fields by which an event names its scope and its tags."""

from collections.abc import Mapping
from typing import Any

from afterword.records import Scope


def event_scope(scope: Scope) -> dict[str, Any]:
    namespace = {"memory_namespace": scope.namespace} if scope.namespace else {}
    return {"tenant_id": scope.tenant_id, "user_id": scope.user_id} | namespace


def event_tags(tags: Mapping[str, str | bool | float] | None) -> dict[str, Any]:
    return {"memory_tags": dict(tags)} if tags else {}
