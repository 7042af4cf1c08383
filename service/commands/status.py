"""`afterword status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from service.commands.common import MISUSED, Json, fail, print_json, run

if TYPE_CHECKING:
    from service.runtime import Runtime

app = typer.Typer()

WATCH_SECONDS = 2
LETTERS_READ = 10_000


@app.command()
def status(
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date, until Ctrl-C.")] = False,
    json: Json = False,
) -> None:
    """Show where every turn is: lag, open windows, dead letters and write amplification."""
    import asyncio

    from msgspec.structs import replace
    from rich.live import Live

    from service.commands.render import show_rows, status_rows, table
    from service.wiring import Wiring
    from streams.letters import open_letters
    from streams.status import Status, read_generation, summarise

    if watch and json:
        fail("--watch and --json do not go together", MISUSED)

    async def work(runtime: "Runtime") -> None:
        wiring = Wiring(runtime)

        async def look() -> Status:
            generations = await runtime.generations()
            context = await wiring.context(generations.topics())
            now = summarise(await read_generation(context.log, generations))
            return replace(now, dead_letters_open=len(await open_letters(context, LETTERS_READ)))

        if not watch:
            return print_json(await look()) if json else show_rows(status_rows(await look()))
        with Live(auto_refresh=False) as live:
            while True:
                rows = status_rows(await look())
                live.update(table(rows), refresh=True) if live.console.is_terminal else show_rows(
                    [*rows, ("", "")]
                )
                await asyncio.sleep(WATCH_SECONDS)

    run(work)
