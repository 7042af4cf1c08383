"""Routes that read a user's memories."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from afterword import wire
from afterword.context import Context
from afterword.memory import Status
from afterword.records import Kind
from afterword.times import to_us, wall_clock
from afterword_service.api.access import InScope, Using, Who
from afterword_service.api.replies import Json, answers
from afterword_service.memories.context import build_context
from afterword_service.memories.inspection import STATUSES, inspect
from afterword_service.memories.reading import recall
from afterword_sinks.qdrant.filters import SERVED
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS

MAX_QUERY_CHARACTERS = 8000

MemoryId = Annotated[str, Path(max_length=MAX_ID_CHARACTERS)]
Limit = Annotated[int, Query(ge=1, le=500, description="The length of a page, at most.")]
Cursor = Annotated[str | None, Query(max_length=8192, description="The `next` of the page before.")]

router = APIRouter(tags=["Read"])


class SearchRequest(BaseModel):
    query: str = Field(max_length=MAX_QUERY_CHARACTERS)
    limit: int = Field(10, ge=1, le=100)
    kinds: list[Kind] | None = Field(None, max_length=4)
    as_of: datetime | None = Field(None, description="What was true then, instead of now.")
    hop: bool = Field(False, description="Add memories that name the same entities as the best results.")


class ContextRequest(BaseModel):
    query: str = Field("", max_length=MAX_QUERY_CHARACTERS)
    max_tokens: int = Field(800, ge=1, le=100_000)
    relevant_only: bool = Field(False, description="Recall only what a search would find.")


@router.get("/memories", responses=answers(wire.Page))
async def list_memories(
    using: Using,
    scope: InScope,
    status: Annotated[list[Status] | None, Query(description="Current and disputed, unless given.")] = None,
    everything: Annotated[bool, Query(alias="all", description="Every status.")] = False,
    kind: Annotated[list[Kind] | None, Query()] = None,
    as_of: Annotated[datetime | None, Query(description="What was true then, instead of now.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """One page of a user's memories, in order of id."""
    store, now_us = await using.runtime.reader(), wall_clock()
    entries, following = await store.page(
        scope,
        now_us=now_us,
        statuses=STATUSES if everything else status or SERVED,
        kinds=kind,
        as_of_us=to_us(as_of) if as_of else None,
        cursor=cursor,
        limit=limit,
    )
    return Json(wire.Page([entry.view(now_us) for entry in entries], following))


@router.get("/memories/{id}", responses=answers(wire.Inspection, 404))
async def get_memory(using: Using, scope: InScope, id: MemoryId) -> Response:
    """A memory with its sources and its history."""
    return Json(await inspect(await using.runtime.reader(), scope, id, wall_clock()))


@router.post("/search", responses=answers(wire.Matches))
async def search(using: Using, scope: InScope, asked: SearchRequest) -> Response:
    """The memories that answer a query, best first. None may."""
    store, as_of_us = await using.runtime.reader(), to_us(asked.as_of) if asked.as_of else None
    found = await recall(
        store, scope, asked.query, wall_clock(), asked.limit, as_of_us, asked.kinds or None, asked.hop
    )
    return Json(wire.Matches(found))


@router.post("/context", responses=answers(Context))
async def context(using: Using, scope: InScope, asked: ContextRequest) -> Response:
    """One `<memories>` block for a prompt, within a budget of tokens."""
    store = await using.runtime.reader()
    block = await build_context(
        store, scope, asked.query, wall_clock(), asked.max_tokens, asked.relevant_only
    )
    return Json(block)


@router.get("/export", responses=answers(wire.Export))
async def export(using: Using, caller: Who, scope: InScope) -> Response:
    """Every memory of a user, in every status. The audit log notes it."""
    return Json(await using.control.export(caller.actor, scope))
