"""Routes that change the memories of a user or a group."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StringConstraints

from afterword import wire
from afterword.errors import Rejected
from afterword.records import Scope
from afterword.times import wall_clock
from afterword_core.labels import group_named
from afterword_service.api.access import At, Id, Namespace, Using, Who, require_approver, require_reach
from afterword_service.api.reads import MemoryId
from afterword_service.api.replies import Json, answers
from afterword_service.api.selection import Scalar, TagObject
from afterword_service.erasure.erase import erase
from afterword_service.memories.control import Speaker
from afterword_service.memories.inspection import same_elsewhere
from afterword_streams.intake.formats.limits import MAX_STATEMENT_CHARACTERS

Wait = Annotated[bool, Query(description="Answer once it is applied, so that a read sees it.")]

router = APIRouter(tags=["Control"])

_DECIDED = answers(wire.Outcome, 404, 409, accepted=True)
_ERASED = answers(wire.Receipt, accepted=True)


_Content = Annotated[str, StringConstraints(min_length=1, max_length=MAX_STATEMENT_CHARACTERS)]
_NAMES, _ALSO_TEXT = AliasChoices("content", "text"), "May also be called `text`, as in a memory."


class _Said(BaseModel):
    model_config = ConfigDict(extra="forbid")

    origin: Speaker = Field("user", description="Who states it.")
    tags: TagObject = Field(None, description="A correction with none keeps the memory's.")
    zone_minutes: int = Field(
        0, gt=-1440, lt=1440, description='The speaker\'s offset from UTC, by which "tomorrow" is dated.'
    )


class Correction(_Said):
    content: _Content = Field(validation_alias=_NAMES, description=_ALSO_TEXT)


class Statement(_Said):
    content: _Content | None = Field(None, validation_alias=_NAMES, description=_ALSO_TEXT)
    attribute: str | None = Field(
        None, description="With `value`: stated outright, and `content` may be left out."
    )
    value: Scalar | None = None


@router.post("/memories", responses=answers(wire.Outcome, accepted=True))
async def remember(using: Using, caller: Who, at: At, said: Statement, wait: Wait = True) -> Response:
    """Store a fact now, through the same guards and deduplication as an extracted one."""
    stated = said.content, said.origin, wait, said.zone_minutes, said.tags
    return _outcome(
        await using.control.remember(caller.actor, at.scope, *stated, at.author, said.attribute, said.value)
    )


@router.patch("/memories/{id}", responses=_DECIDED)
async def correct(
    using: Using, caller: Who, at: At, id: MemoryId, said: Correction, wait: Wait = True
) -> Response:
    """Replace a memory's text. The old text stays in its history. The same text changes nothing."""
    stated = said.content, said.origin, wait, said.zone_minutes, said.tags
    return _outcome(
        await using.control.decide(caller.actor, at.scope, "correct", id, *stated, author=at.author)
    )


@router.get("/memories/{id}/forget-preview", responses=answers(wire.ForgetPreview, 404))
async def preview_forget(using: Using, caller: Who, at: At, id: MemoryId) -> Response:
    """All that forgetting or rejecting a memory would remove. Nothing changes."""
    preview = await using.control.preview_forget(at.scope, id, at.author)
    if caller.namespace is None:
        preview.elsewhere = await same_elsewhere(
            await using.runtime.reader(), at.scope, preview.gone, wall_clock()
        )
    return Json(preview)


@router.delete("/memories/{id}", responses=_DECIDED)
async def forget(using: Using, caller: Who, at: At, id: MemoryId, wait: Wait = True) -> Response:
    """Remove a memory, and its words from other memories' quotes. Only saying it anew brings it back."""
    return _outcome(
        await using.control.decide(caller.actor, at.scope, "forget", id, wait=wait, author=at.author)
    )


@router.post("/memories/{id}/approve", responses=_DECIDED)
async def approve(using: Using, caller: Who, at: At, id: MemoryId, wait: Wait = True) -> Response:
    """Let a pending memory be served, or a member's instruction to the whole group."""
    require_approver(caller, at.scope.group)
    return _outcome(
        await using.control.decide(caller.actor, at.scope, "approve", id, wait=wait, author=at.author)
    )


@router.post("/memories/{id}/reject", responses=_DECIDED)
async def reject(using: Using, caller: Who, at: At, id: MemoryId, wait: Wait = True) -> Response:
    """Remove a pending memory."""
    return _outcome(
        await using.control.decide(caller.actor, at.scope, "reject", id, wait=wait, author=at.author)
    )


@router.delete("/memories", responses=_ERASED)
async def erase_user(using: Using, caller: Who, at: At, namespace: Namespace, wait: Wait = True) -> Response:
    """Erase everything of a user, in every namespace and every group unless one is given."""
    if at.scope.group and not at.author:
        raise Rejected("invalid_request", "`user_id` is needed; DELETE /v1/group erases a whole group")
    whose = at.scope.tenant_id, at.scope.user_id
    return _receipt(
        await erase(using.runtime, using.control, caller.actor, *whose, wait, namespace, at.author)
    )


@router.delete("/group", responses=_ERASED)
async def erase_group(
    using: Using, caller: Who, tenant_id: Id, group: str, namespace: Namespace, wait: Wait = True
) -> Response:
    """Erase all that anyone said in a group, in every namespace unless one is given. It needs a tenant's key."""
    require_reach(caller, tenant_id, None, namespace)
    whose = Scope.of_group(tenant_id, group_named(group)).user_id
    return _receipt(
        await erase(using.runtime, using.control, caller.actor, tenant_id, whose, wait, namespace)
    )


@router.delete("/tenant", responses=_ERASED)
async def erase_tenant(
    using: Using, caller: Who, tenant_id: Id, namespace: Namespace, wait: Wait = True
) -> Response:
    """Erase everything of every user of a tenant, in every namespace unless one is given. Its keys stay."""
    require_reach(caller, tenant_id, None, namespace)
    return _receipt(await erase(using.runtime, using.control, caller.actor, tenant_id, None, wait, namespace))


def _outcome(outcome: wire.Outcome) -> Response:
    return Json(outcome, 200 if outcome.applied else 202)


def _receipt(receipt: wire.Receipt) -> Response:
    return Json(receipt, 200 if receipt.complete else 202)
