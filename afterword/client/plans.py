"""Each call of the API, written once and with no I/O: a plan yields requests and is sent their responses."""

import json
from collections.abc import Collection, Generator, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Literal, NamedTuple, TypeVar
from uuid import UUID, uuid4

import httpx
import msgspec

from afterword import wire
from afterword.changes import ChangePage
from afterword.client._events import event_scope, event_tags
from afterword.client.errors import ApiError, NotFound, error_for
from afterword.context import Context
from afterword.memory import Memory, Profile, ScoredMemory, Status
from afterword.records import Kind, Scope
from afterword.status import Status as PipelineStatus
from afterword.trace import Trace
from afterword.usage import DayUsage, Usage
from afterword.views.records import INDEX, ChatSession, ChatSessions, Entities, ViewPage, ViewPages

T = TypeVar("T")


class Request(NamedTuple):
    method: str
    url: str
    params: dict[str, Any]
    content: bytes | None


Plan = Generator[Request, httpx.Response, T]
Speaker = Literal["user", "agent"]
Namespaces = str | Sequence[str] | None
"""One or several to read instead of the scope's own. "default" names the default one."""
Groups = str | Sequence[str] | None
"""One or several to read beside the user. With `groups_only`, the user's own memories are left out."""
Tags = Mapping[str, str | bool | float] | None
Attributes = str | Sequence[str] | None
"""Only what has this attribute, or one of these."""
When = date | None
"""A time, or a whole day in UTC."""

_LONGEST_PAGE = 500


def publish(events: Sequence[Mapping[str, Any]], *, wait: bool = False) -> Plan[wire.Published]:
    """Send events. Bad ones are listed in `rejected`; if all are bad, it raises `Invalid`."""
    return _call(wire.Published, "POST", "/v1/events", None, [dict(each) for each in events], wait=wait)


def add_turn(
    scope: Scope,
    session_id: str,
    role: str,
    content: str,
    *,
    turn_id: str | None = None,
    name: str | None = None,
    timestamp: datetime | None = None,
    tags: Tags = None,
    group: str | None = None,
) -> Plan[wire.Published]:
    """Send one turn. Give a `turn_id` to make sending it again harmless."""
    turn = {"role": role, "content": content, "turn_id": turn_id or uuid4().hex, "name": name}
    return publish(
        [
            event_scope(scope, group)
            | {"session_id": session_id, "timestamp": timestamp}
            | turn
            | event_tags(tags)
        ]
    )


def edit_turn(
    scope: Scope,
    session_id: str,
    turn_id: str,
    role: str,
    content: str,
    *,
    timestamp: datetime | None = None,
    memory: bool = True,
    wait: bool = False,
    group: str | None = None,
) -> Plan[wire.Published]:
    """Replace a turn's text, or a regenerated reply's. `timestamp` is when it was edited: the latest edit holds."""
    edit = {"type": "edit", "session_id": session_id, "turn_id": turn_id, "role": role, "content": content}
    return publish([event_scope(scope, group) | edit | {"timestamp": timestamp, "memory": memory}], wait=wait)


def delete_turn(
    scope: Scope, session_id: str, turn_id: str, *, wait: bool = False, group: str | None = None
) -> Plan[wire.Published]:
    """Take a turn back, with all that rested on it alone."""
    delete = {"type": "delete", "session_id": session_id, "turn_id": "" if turn_id is None else turn_id}
    return publish([event_scope(scope, group) | delete], wait=wait)


def delete_session(
    scope: Scope, session_id: str, *, wait: bool = False, group: str | None = None
) -> Plan[wire.Published]:
    """Take back every turn of a session so far."""
    return publish([event_scope(scope, group) | {"type": "delete", "session_id": session_id}], wait=wait)


def close_session(
    scope: Scope, session_id: str, *, wait: bool = False, group: str | None = None
) -> Plan[wire.Published]:
    """Seal a session's window. With `wait`, its memories can be read on return if `applied` is true."""
    return publish([event_scope(scope, group) | {"type": "close", "session_id": session_id}], wait=wait)


def flush_session(
    scope: Scope, session_id: str, *, wait: bool = False, group: str | None = None
) -> Plan[wire.Published]:
    """Seal the window mid-session, as before a context compaction."""
    return publish([event_scope(scope, group) | {"type": "flush", "session_id": session_id}], wait=wait)


def page(
    scope: Scope,
    *,
    statuses: Collection[Status] = (),
    kinds: Collection[Kind] = (),
    attribute: Attributes = None,
    as_of: datetime | None = None,
    session_id: str | None = None,
    since: When = None,
    until: When = None,
    cursor: str | None = None,
    limit: int | None = None,
    namespace: Namespaces = None,
    tags: Tags = None,
    group: Groups = None,
    groups_only: bool = False,
) -> Plan[wire.Page]:
    """One page, in no useful order. With no `statuses`, current and disputed memories."""
    filters = {"status": list(statuses), "kind": list(kinds), "as_of": as_of and as_of.isoformat()}
    return _call(
        wire.Page,
        "GET",
        "/v1/memories",
        scope,
        cursor=cursor,
        limit=limit,
        attribute=_listed(attribute),
        **filters,
        **_grouped(group, groups_only),
        **_occasion(session_id, since, until),
        **_selecting(namespace, tags),
    )


def memories(
    scope: Scope,
    *,
    statuses: Collection[Status] = (),
    kinds: Collection[Kind] = (),
    attribute: Attributes = None,
    as_of: datetime | None = None,
    session_id: str | None = None,
    since: When = None,
    until: When = None,
    namespace: Namespaces = None,
    tags: Tags = None,
    group: Groups = None,
    groups_only: bool = False,
) -> Plan[list[Memory]]:
    """Every page, oldest first."""
    found: list[Memory] = []
    cursor = None
    while True:
        each = yield from page(
            scope,
            statuses=statuses,
            kinds=kinds,
            attribute=attribute,
            as_of=as_of,
            session_id=session_id,
            since=since,
            until=until,
            cursor=cursor,
            limit=_LONGEST_PAGE,
            namespace=namespace,
            tags=tags,
            group=group,
            groups_only=groups_only,
        )
        found += each.memories
        if not (cursor := each.next):
            return sorted(found, key=lambda memory: (memory.valid_from, memory.id))


def get(
    scope: Scope, memory_id: str, *, namespace: Namespaces = None, group: Groups = None
) -> Plan[wire.Inspection]:
    """A memory with its sources and history."""
    return _call(wire.Inspection, "GET", _path(memory_id), scope, **_selecting(namespace), **_grouped(group))


def search(
    scope: Scope,
    query: str,
    *,
    limit: int | None = None,
    kinds: Collection[Kind] = (),
    attribute: Attributes = None,
    as_of: datetime | None = None,
    hop: bool | None = None,
    past: bool | None = None,
    session_id: str | None = None,
    since: When = None,
    until: When = None,
    namespace: Namespaces = None,
    tags: Tags = None,
    group: Groups = None,
    groups_only: bool = False,
) -> Plan[list[ScoredMemory]]:
    """Best first. Empty when nothing answers the query. `hop` follows the entities of the best results.

    `past` adds superseded and expired memories. Show each with its `afterword.memory.label`.
    """
    body = _given({"query": query, "limit": limit, "kinds": list(kinds) or None, "as_of": as_of, "hop": hop})
    body |= _given(
        {"past": past, "attribute": _listed(attribute) or None} | _occasion(session_id, since, until)
    )
    return (
        yield from _call(
            wire.Matches,
            "POST",
            "/v1/search",
            scope,
            body | _tagged(tags),
            **_selecting(namespace),
            **_grouped(group, groups_only),
        )
    ).memories


def context(
    scope: Scope,
    query: str = "",
    *,
    max_tokens: int | None = None,
    relevant_only: bool | None = None,
    namespace: Namespaces = None,
    tags: Tags = None,
    group: Groups = None,
    groups_only: bool = False,
) -> Plan[Context]:
    """A block for a prompt. With `relevant_only`, it recalls only what a search would find."""
    body = _given({"query": query, "max_tokens": max_tokens, "relevant_only": relevant_only})
    return _call(
        Context,
        "POST",
        "/v1/context",
        scope,
        body | _tagged(tags),
        **_selecting(namespace),
        **_grouped(group, groups_only),
    )


def profile(
    scope: Scope,
    *,
    attribute: Attributes = None,
    namespace: Namespaces = None,
    group: Groups = None,
    groups_only: bool = False,
) -> Plan[Profile]:
    """The values that the user's attributes have now."""
    return _call(
        Profile,
        "GET",
        "/v1/profile",
        scope,
        attribute=_listed(attribute),
        **_selecting(namespace),
        **_grouped(group, groups_only),
    )


def sessions(
    scope: Scope,
    *,
    limit: int | None = None,
    since: When = None,
    until: When = None,
    namespace: Namespaces = None,
    group: Groups = None,
    groups_only: bool = False,
) -> Plan[list[ChatSession]]:
    """The user's chats, newest first."""
    found: list[ChatSession] = []
    asked = _occasion(None, since, until) | _selecting(namespace) | _grouped(group, groups_only)
    while True:
        length = _LONGEST_PAGE if limit is None else min(_LONGEST_PAGE, limit - len(found))
        each = yield from _call(ChatSessions, "GET", "/v1/sessions", scope, limit=length, **asked)
        found += each.sessions
        asked["cursor"] = each.next
        if not each.next or len(found) == limit:
            return found


def entities(
    scope: Scope, *, namespace: Namespaces = None, tags: Tags = None, group: Groups = None
) -> Plan[Entities]:
    """The people, places and things that the memories name."""
    return _call(Entities, "GET", "/v1/entities", scope, **_selecting(namespace, tags), **_grouped(group))


def pages(
    scope: Scope, *, namespace: Namespaces = None, tags: Tags = None, group: Groups = None
) -> Plan[list[ViewPage]]:
    """The index, then a page for each topic and entity. Each `name` ends in `.md`."""
    return (
        yield from _call(
            ViewPages, "GET", "/v1/pages", scope, **_selecting(namespace, tags), **_grouped(group)
        )
    ).pages


def view_page(
    scope: Scope,
    page_id: str = INDEX,
    *,
    namespace: Namespaces = None,
    tags: Tags = None,
    group: Groups = None,
) -> Plan[ViewPage]:
    """The index, or the page of a link or an entity."""
    if not page_id.isalnum():
        raise NotFound(404, "unknown_page", "no page has that id")
    return (
        yield from _call(
            ViewPage, "GET", f"/v1/pages/{page_id}", scope, **_selecting(namespace, tags), **_grouped(group)
        )
    )


def remember(
    scope: Scope,
    content: str | None = None,
    *,
    attribute: str | None = None,
    value: str | bool | float | None = None,
    origin: Speaker = "user",
    wait: bool = True,
    tags: Tags = None,
    group: str | None = None,
) -> Plan[wire.Outcome]:
    """Store a fact now. Raises `Invalid` if the guards refuse all of it.

    With `attribute` and `value` it is stated outright, and needs no `content`.
    """
    body = _given({"content": content, "attribute": attribute, "value": value, "origin": origin}) | _tagged(
        tags
    )
    return _call(wire.Outcome, "POST", "/v1/memories", scope, body, wait=wait, group=group)


def correct(
    scope: Scope,
    memory_id: str,
    content: str,
    *,
    origin: Speaker = "user",
    wait: bool = True,
    tags: Tags = None,
    group: str | None = None,
) -> Plan[wire.Outcome]:
    """Replace a memory's text, and keep the old text as history."""
    body = {"content": content, "origin": origin} | _tagged(tags)
    return _call(wire.Outcome, "PATCH", _path(memory_id), scope, body, wait=wait, group=group)


def preview_forget(scope: Scope, memory_id: str, *, group: str | None = None) -> Plan[wire.ForgetPreview]:
    """All that `forget` or `reject` would remove. Nothing changes."""
    return _call(wire.ForgetPreview, "GET", _path(memory_id) + "/forget-preview", scope, group=group)


def forget(
    scope: Scope, memory_id: str, *, wait: bool = True, group: str | None = None
) -> Plan[wire.Outcome]:
    """Remove one memory for good."""
    return _call(wire.Outcome, "DELETE", _path(memory_id), scope, wait=wait, group=group)


def approve(
    scope: Scope, memory_id: str, *, wait: bool = True, group: str | None = None
) -> Plan[wire.Outcome]:
    """Let a pending memory be served."""
    return _call(wire.Outcome, "POST", _path(memory_id) + "/approve", scope, wait=wait, group=group)


def reject(
    scope: Scope, memory_id: str, *, wait: bool = True, group: str | None = None
) -> Plan[wire.Outcome]:
    """Remove a pending memory."""
    return _call(wire.Outcome, "POST", _path(memory_id) + "/reject", scope, wait=wait, group=group)


def namespaces(scope: Scope, *, group: str | None = None) -> Plan[list[str]]:
    """Those in which the user has memories, or else the group. The default one is empty."""
    return (yield from _call(wire.Namespaces, "GET", "/v1/namespaces", scope.user, group=group)).namespaces


def export(scope: Scope, *, namespace: str | None = None, group: str | None = None) -> Plan[wire.Export]:
    """Every memory of the user, in every status. It covers all namespaces, unless the call or the scope names one."""
    return _call(wire.Export, "GET", "/v1/export", scope, namespace=namespace, group=group)


def erase(
    scope: Scope, *, wait: bool = True, namespace: str | None = None, group: str | None = None
) -> Plan[wire.Receipt]:
    """Erase everything of a user. It covers all namespaces, unless the call or the scope names one."""
    return _call(wire.Receipt, "DELETE", "/v1/memories", scope, wait=wait, group=group, namespace=namespace)


def merge(account: Scope, from_user_id: str, *, wait: bool = True) -> Plan[wire.Merged]:
    """Move another user's memories and later turns to the account, in every namespace. Needs a tenant's key."""
    return _call(wire.Merged, "POST", "/v1/merge", account.user, from_user_id=from_user_id, wait=wait)


def users(
    tenant_id: str, *, cursor: str | None = None, limit: int | None = None, namespace: str | None = None
) -> Plan[wire.UserPage]:
    """One page of the users who have memories, in order of id. Needs a tenant's key."""
    asked = {"cursor": cursor, "limit": limit, "namespace": namespace}
    return _call(wire.UserPage, "GET", "/v1/users", tenant_id=tenant_id, **asked)


def erase_tenant(tenant_id: str, *, wait: bool = True, namespace: str | None = None) -> Plan[wire.Receipt]:
    """Erase everything of every user of a tenant, or of one namespace of theirs."""
    return _call(wire.Receipt, "DELETE", "/v1/tenant", tenant_id=tenant_id, wait=wait, namespace=namespace)


def groups(tenant_id: str, user_id: str | None = None, *, namespace: str | None = None) -> Plan[list[str]]:
    """Those whose memories hold a user's words, or all that have memories. A token is told its own."""
    whose = {"tenant_id": tenant_id, "user_id": user_id, "namespace": namespace}
    return (yield from _call(wire.Groups, "GET", "/v1/groups", **whose)).groups


def erase_group(
    tenant_id: str, group: str, *, wait: bool = True, namespace: str | None = None
) -> Plan[wire.Receipt]:
    """Erase all that anyone said in a group. Needs a tenant's key."""
    return _call(
        wire.Receipt, "DELETE", "/v1/group", tenant_id=tenant_id, group=group, wait=wait, namespace=namespace
    )


def review(
    tenant_id: str, *, cursor: str | None = None, limit: int | None = None, namespace: str | None = None
) -> Plan[wire.ReviewPage]:
    """One page of a tenant's pending memories."""
    return _call(
        wire.ReviewPage,
        "GET",
        "/v1/review",
        tenant_id=tenant_id,
        cursor=cursor,
        limit=limit,
        namespace=namespace,
    )


def trace(
    scope: Scope, session_id: str, *, turn_id: str | None = None, group: str | None = None
) -> Plan[Trace]:
    """What became of each turn of a session and of each claim. Needs a tenant's key."""
    return _call(Trace, "GET", "/v1/trace", scope, session_id=session_id, turn_id=turn_id, group=group)


def status(tenant_id: str) -> Plan[PipelineStatus]:
    """Where a tenant's turns are, and what they have cost."""
    return _call(PipelineStatus, "GET", "/v1/status", tenant_id=tenant_id)


def usage(tenant_id: str | None = None, *, days: int | None = None) -> Plan[list[DayUsage]]:
    """A tenant's work and bill, by day and trigger. With an operator's key and no tenant, those of all."""
    return (yield from _call(Usage, "GET", "/v1/usage", tenant_id=tenant_id, days=days)).days


def changes(
    tenant_id: str,
    user_id: str | None = None,
    *,
    group: Groups = None,
    namespace: str | None = None,
    cursor: str | None = None,
    limit: int | None = None,
) -> Plan[ChangePage]:
    """Which memories of a tenant, a user or groups have changed since a page's `cursor`. "latest" begins from now."""
    whose = {"tenant_id": tenant_id, "user_id": user_id, "namespace": namespace} | _grouped(group)
    return _call(ChangePage, "GET", "/v1/changes", cursor=cursor, limit=limit, **whose)


def audit(
    tenant_id: str, user_id: str | None = None, *, cursor: str | None = None, limit: int | None = None
) -> Plan[wire.AuditPage]:
    """One page of the audit log of a tenant or a user, newest first."""
    whose = {"tenant_id": tenant_id, "user_id": user_id}
    return _call(wire.AuditPage, "GET", "/v1/audit", cursor=cursor, limit=limit, **whose)


def create_token(
    scope: Scope, *, seconds: int | None = None, namespace: str | None = None, group: Groups = None
) -> Plan[wire.Token]:
    """A short-lived token for one user, to hand to a browser or an agent. Needs a tenant's key.

    It is bound to a namespace if the call or the scope names one. It reaches only the groups that are given.
    """
    return _call(
        wire.Token, "POST", "/v1/tokens", scope, seconds=seconds, namespace=namespace, **_grouped(group)
    )


def me() -> Plan[wire.Caller]:
    """Whom the key or token speaks for."""
    return _call(wire.Caller, "GET", "/v1/me")


def _call(
    answer: type[T], method: str, path: str, scope: Scope | None = None, body: object = None, /, **query: Any
) -> Plan[T]:
    own = {"namespace": scope.namespace} if scope and scope.namespace else {}
    params = own | _given(query) | (_ids(scope, query.get("group")) if scope else {})
    response = yield Request(method, path, params, None if body is None else msgspec.json.encode(body))
    status = response.status_code
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=answer)
        problem = msgspec.json.decode(response.content, type=wire.Problem)
    except msgspec.DecodeError:
        kind = ApiError if status == 404 else error_for
        raise kind(status, "unexpected_answer", f"the answer ({status}) is not Afterword's") from None
    error = error_for(status, problem.reason, problem.detail)
    error.request_id = response.headers.get("x-request-id")
    raise error


def _path(memory_id: str) -> str:
    """An id such as ".." or "?" would turn forgetting one memory into a call of another route."""
    try:
        return f"/v1/memories/{UUID(memory_id)}"
    except ValueError:
        raise NotFound(404, "unknown_memory", "no memory has that id") from None


def _occasion(session_id: str | None, since: When, until: When) -> dict[str, Any]:
    return {
        "session_id": session_id,
        "since": since and since.isoformat(),
        "until": until and until.isoformat(),
    }


def _tagged(tags: Tags) -> dict[str, Any]:
    return {"tags": dict(tags)} if tags else {}


def _selecting(namespace: Namespaces, tags: Tags = None) -> dict[str, Any]:
    """As a query string names them."""
    texts = {key: each if isinstance(each, str) else json.dumps(each) for key, each in (tags or {}).items()}
    return {"namespace": _listed(namespace) or None, "tags": [f"{key}={text}" for key, text in texts.items()]}


def _grouped(group: Groups, groups_only: bool = False) -> dict[str, Any]:
    return {"group": _listed(group) or None, "groups_only": groups_only or None}


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _ids(scope: Scope, groups: Groups) -> dict[str, Any]:
    if scope.group:
        return {"tenant_id": scope.tenant_id, "group": [scope.group, *_listed(groups)]}
    return {"tenant_id": scope.tenant_id, "user_id": scope.user_id}


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
