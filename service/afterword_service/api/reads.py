"""Routes that read a user's memories."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response
from pydantic import Field

from afterword import wire
from afterword.context import Context
from afterword.memory import Profile, Status
from afterword.records import Kind, Scope
from afterword.times import to_us, wall_clock
from afterword.views.records import ChatSessions
from afterword_core.labels import attribute_named
from afterword_core.views.sessions import Occasion
from afterword_service.api.access import (
    At,
    Group,
    Id,
    Namespace,
    OptionalId,
    Using,
    Who,
    require_reach,
    user_meant,
)
from afterword_service.api.replies import Json, answers
from afterword_service.api.selection import Owners, Selected, Selecting, listed
from afterword_service.memories.context import build_context
from afterword_service.memories.inspection import STATUSES, inspect
from afterword_service.memories.profile import read_profile
from afterword_service.memories.reading import recall
from afterword_sinks.qdrant.filters import SERVED
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS

MAX_QUERY_CHARACTERS = 8000

MemoryId = Annotated[str, Path(max_length=MAX_ID_CHARACTERS)]
Limit = Annotated[int, Query(ge=1, le=500, description="The length of a page, at most.")]
Cursor = Annotated[str | None, Query(max_length=8192, description="The `next` of the page before.")]

_SINCE, _UNTIL = (f"Only what was said {way} this time or day (UTC)." for way in ("from", "up to and in"))
Since = Annotated[str | None, Query(max_length=64, description=_SINCE)]
Until = Annotated[str | None, Query(max_length=64, description=_UNTIL)]

_ATTRIBUTES = "Only memories that have one of these attributes."

router = APIRouter(tags=["Read"])


async def _occasion(session_id: OptionalId = None, since: Since = None, until: Until = None) -> Occasion:
    return Occasion.named(session_id, since, until)


When = Annotated[Occasion, Depends(_occasion)]


async def _attributes(
    attribute: Annotated[list[str] | None, Query(max_length=100, description=_ATTRIBUTES)] = None,
) -> list[str]:
    return list(map(attribute_named, attribute or ()))


About = Annotated[list[str], Depends(_attributes)]


class SearchRequest(Selecting):
    query: str = Field(max_length=MAX_QUERY_CHARACTERS)
    limit: int = Field(10, ge=1, le=100)
    kinds: list[Kind] | None = Field(None, max_length=4)
    attribute: str | list[str] | None = Field(None, description=_ATTRIBUTES)
    as_of: datetime | None = Field(None, description="What was true then, instead of now.")
    hop: bool = Field(False, description="Add memories that name the same entities as the best results.")
    past: bool = Field(False, description="Add superseded and expired memories. Mind each one's `status`.")
    session_id: str | None = Field(None, min_length=1, max_length=MAX_ID_CHARACTERS)
    since: str | None = Field(None, max_length=64, description=_SINCE)
    until: str | None = Field(None, max_length=64, description=_UNTIL)


class ContextRequest(Selecting):
    query: str = Field("", max_length=MAX_QUERY_CHARACTERS)
    max_tokens: int = Field(800, ge=1, le=100_000)
    relevant_only: bool = Field(False, description="Recall only what a search would find.")


@router.get("/memories", responses=answers(wire.Page, 409))
async def list_memories(
    selected: Selected,
    occasion: When,
    attributes: About,
    status: Annotated[list[Status] | None, Query(description="Current and disputed, unless given.")] = None,
    everything: Annotated[bool, Query(alias="all", description="Every status.")] = False,
    kind: Annotated[list[Kind] | None, Query()] = None,
    as_of: Annotated[datetime | None, Query(description="What was true then, instead of now.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """One page of a user's memories, in order of id."""
    (store, scope), now_us = await selected.listing(), wall_clock()
    entries, following = (
        await store.about(attributes)
        .said_on(occasion)
        .page(
            scope,
            now_us=now_us,
            statuses=STATUSES if everything else status or SERVED,
            kinds=kind,
            as_of_us=to_us(as_of) if as_of else None,
            cursor=cursor,
            limit=limit,
        )
    )
    return Json(wire.Page([entry.view(now_us) for entry in entries], following))


@router.get("/memories/{id}", responses=answers(wire.Inspection, 404, 409))
async def get_memory(selected: Selected, id: MemoryId) -> Response:
    """A memory with its sources and its history."""
    return Json(await inspect(*await selected.listing(), id, wall_clock()))


@router.post("/search", responses=answers(wire.Matches, 409))
async def search(selected: Selected, occasion: When, attributes: About, asked: SearchRequest) -> Response:
    """The memories that answer a query, best first. The list may be empty."""
    (store, scope), as_of_us = await selected.open(asked), to_us(asked.as_of) if asked.as_of else None
    store = store.said_on(occasion).said_on(Occasion.named(asked.session_id, asked.since, asked.until))
    found = await recall(
        store.about([*attributes, *map(attribute_named, listed(asked.attribute))]),
        scope,
        asked.query,
        wall_clock(),
        asked.limit,
        as_of_us,
        asked.kinds or None,
        asked.hop,
        asked.past,
    )
    return Json(wire.Matches(found))


@router.post("/context", responses=answers(Context, 409))
async def context(selected: Selected, asked: ContextRequest) -> Response:
    """One `<memories>` block for a prompt, within a budget of tokens."""
    store, scope = await selected.open(asked)
    block = await build_context(
        store, scope, asked.query, wall_clock(), asked.max_tokens, asked.relevant_only, selected.member
    )
    return Json(block)


@router.get("/profile", responses=answers(Profile))
async def profile(using: Using, owners: Owners, attributes: About) -> Response:
    """The values that a user's attributes have now, each with its memory, date and source."""
    policy = (await using.runtime.tenants()).policies.of(owners.tenant_id)
    return Json(await read_profile(*await owners.listing(), policy, wall_clock(), attributes, owners.member))


@router.get("/sessions", responses=answers(ChatSessions))
async def list_sessions(
    using: Using,
    owners: Owners,
    occasion: When,
    everywhere: Annotated[
        bool, Query(alias="all", description="In every namespace that is reached.")
    ] = False,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """One page of a user's chats, the last spoken in first."""
    audience = owners.audience()
    in_all = everywhere and owners.caller.namespace is None and not owners.namespaces
    namespaces = None if in_all else audience.namespaces
    return Json(await using.sessions.page(audience.owners, namespaces, occasion, cursor, limit))


@router.get("/export", responses=answers(wire.Export))
async def export(using: Using, caller: Who, at: At, namespace: Namespace) -> Response:
    """Every memory of a user, in every status, with what they said in the groups that the caller reaches.

    It covers every namespace unless one is given. It is audited.
    """
    return Json(await using.control.export(caller.actor, at.scope, namespace, at.author, caller.groups))


@router.get("/namespaces", responses=answers(wire.Namespaces))
async def list_namespaces(
    using: Using, caller: Who, tenant_id: Id, group: Group, user_id: OptionalId = None
) -> Response:
    """Those in which a user has memories, or a `group` if one is named. A key that is bound to one sees no other."""
    user_id = user_meant(caller, user_id, bool(group))
    require_reach(caller, tenant_id, user_id, caller.namespace)
    whose = Scope.of_group(tenant_id, group) if group else Scope(tenant_id, user_id or "")
    found = await (await using.runtime.reader()).namespaces(whose)
    return Json(wire.Namespaces([each for each in found if caller.namespace in (None, each)]))
