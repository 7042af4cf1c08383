"""`afterword list` and `afterword search`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from afterword.times import wall_clock
from afterword_service.cli.common import Json, Tenant, User, moment, print_json, run

if TYPE_CHECKING:
    from afterword.memory import Memory
    from afterword.records import Kind
    from afterword_service.app.runtime import Runtime

app = typer.Typer()


def _kinds(names: list[str] | None) -> "list[Kind] | None":
    from afterword.records import Kind

    known = get_args(Kind)
    if not set(names or ()) <= set(known):
        raise typer.BadParameter(f"must be one of {', '.join(known)}", param_hint="--kind")
    return [kind for kind in known if kind in names] if names else None


Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="KIND", help="Only fact, preference, episode or instruction. Repeatable."),
]


@app.command("list")
def list_memories(
    tenant: Tenant,
    user: User,
    everything: Annotated[
        bool, typer.Option("--all", help="Add superseded, pending and expired ones.")
    ] = False,
    kind: Kinds = None,
    json: Json = False,
) -> None:
    """List a user's current memories."""
    from afterword.memory import Status
    from afterword.records import Scope
    from afterword_service.cli.render import show_memories
    from afterword_service.memories.reading import SERVED, list_all

    kinds = _kinds(kind)

    async def work(runtime: "Runtime") -> Sequence["Memory"]:
        statuses = get_args(Status) if everything else SERVED
        return await list_all(await runtime.reader(), Scope(tenant, user), statuses, wall_clock(), kinds)

    (print_json if json else show_memories)(run(work))


@app.command()
def search(
    query: str,
    tenant: Tenant,
    user: User,
    limit: Annotated[int, typer.Option(min=1, max=100, help="At most this many.")] = 10,
    as_of: Annotated[
        int | None, typer.Option(parser=moment, metavar="TIME", help="What was true then, instead of now.")
    ] = None,
    kind: Kinds = None,
    hop: Annotated[
        bool, typer.Option("--hop", help="Follow the entities that the best results name.")
    ] = False,
    json: Json = False,
) -> None:
    """Search a user's memories, best first."""
    from afterword.records import Scope
    from afterword_service.cli.render import show_memories
    from afterword_service.memories.reading import recall

    kinds = _kinds(kind)

    async def work(runtime: "Runtime") -> Sequence["Memory"]:
        store = await runtime.reader()
        return await recall(store, Scope(tenant, user), query, wall_clock(), limit, as_of, kinds, hop)

    (print_json if json else show_memories)(run(work))
