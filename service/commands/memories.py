"""`afterword list` and `afterword search`."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from afterword.times import to_us, wall_clock
from service.commands.common import Json, Tenant, User, print_json, run

if TYPE_CHECKING:
    from afterword.memory import Memory
    from service.runtime import Runtime

app = typer.Typer()


def _moment(text: str) -> int:
    try:
        return to_us(datetime.fromisoformat(text))
    except ValueError:
        raise typer.BadParameter("must be a date or an RFC 3339 time, such as 2026-03-02") from None


@app.command("list")
def list_memories(
    tenant: Tenant,
    user: User,
    everything: Annotated[
        bool, typer.Option("--all", help="Add superseded, pending and expired ones.")
    ] = False,
    json: Json = False,
) -> None:
    """List a user's current memories."""
    from afterword.memory import Status
    from afterword.records import Scope
    from service.reading import SERVED, list_all

    async def work(runtime: "Runtime") -> Sequence["Memory"]:
        statuses = get_args(Status) if everything else SERVED
        return await list_all(await runtime.reader(), Scope(tenant, user), statuses, wall_clock())

    _show(run(work), json)


@app.command()
def search(
    query: str,
    tenant: Tenant,
    user: User,
    limit: Annotated[int, typer.Option(min=1, max=100, help="At most this many.")] = 10,
    as_of: Annotated[
        int | None, typer.Option(parser=_moment, metavar="TIME", help="What was true then, instead of now.")
    ] = None,
    json: Json = False,
) -> None:
    """Search a user's memories, best first."""
    from afterword.records import Scope
    from service.reading import recall

    async def work(runtime: "Runtime") -> Sequence["Memory"]:
        return await recall(await runtime.reader(), Scope(tenant, user), query, wall_clock(), limit, as_of)

    _show(run(work), json)


def _show(memories: Sequence["Memory"], json: bool) -> None:
    from service.commands.render import show_memories

    if json:
        print_json(memories)
    else:
        show_memories(memories)
