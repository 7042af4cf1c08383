"""`afterword context`."""

from typing import TYPE_CHECKING, Annotated

import typer

from afterword.times import wall_clock
from afterword_service.cli.common import Json, Tenant, User, print_json, run, warn

if TYPE_CHECKING:
    from afterword.context import Context
    from afterword_service.app.runtime import Runtime

app = typer.Typer()


@app.command()
def context(
    tenant: Tenant,
    user: User,
    query: Annotated[str, typer.Argument(help="What to recall, beside the profile and instructions.")] = "",
    max_tokens: Annotated[int, typer.Option(min=1, max=100_000, help="The block's budget.")] = 800,
    relevant_only: Annotated[
        bool, typer.Option("--relevant-only", help="Recall only what a search would find.")
    ] = False,
    json: Json = False,
) -> None:
    """Print a block of a user's memories that is ready for a prompt."""
    from afterword.records import Scope
    from afterword_service.memories.context import build_context

    async def work(runtime: "Runtime") -> "Context":
        return await build_context(
            await runtime.reader(), Scope(tenant, user), query, wall_clock(), max_tokens, relevant_only
        )

    block = run(work)
    if json:
        print_json(block)
    elif block.text:
        print(block.text)
    else:
        warn("no memory applies, or none fits the budget")
