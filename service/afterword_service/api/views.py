"""Routes that read a user's entities and pages."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Response

from afterword.times import wall_clock
from afterword.views.records import Entities, ViewPage, ViewPages
from afterword_core.views.pages import Views
from afterword_service.api.replies import Json, answers
from afterword_service.api.selection import Selected
from afterword_service.memories.reading import read_views
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS

PageId = Annotated[str, Path(max_length=MAX_ID_CHARACTERS, description="`index`, or an id from a link.")]

router = APIRouter(tags=["Views"])


async def _views(selected: Selected) -> Views:
    return await read_views(*await selected.open(), wall_clock())


OfScope = Annotated[Views, Depends(_views)]


@router.get("/entities", responses=answers(Entities, 409))
async def list_entities(views: OfScope) -> Response:
    """The people, places and things that a user's memories name, with aliases, links and timelines."""
    return Json(await asyncio.to_thread(views.entities))


@router.get("/pages", responses=answers(ViewPages, 409))
async def list_pages(views: OfScope) -> Response:
    """The index, then a page for each topic and entity, as data and as Markdown."""
    return Json(ViewPages(await asyncio.to_thread(views.pages)))


@router.get("/pages/{id}", responses=answers(ViewPage, 404, 409))
async def get_page(views: OfScope, id: PageId) -> Response:
    """One page. An entity's id is that of its page."""
    return Json(await asyncio.to_thread(views.page, id))
