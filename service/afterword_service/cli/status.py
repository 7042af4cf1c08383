"""`afterword status`, `doctor` and `schema`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from afterword_service.cli.common import FAILED, MISUSED, Json, fail, print_json, printable, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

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

    from afterword_service.app.wiring import Wiring
    from afterword_service.cli.render import show_rows, status_rows, table
    from afterword_service.operations.languages import language_warning
    from afterword_streams.dead_letters import open_letters
    from afterword_streams.files.rejected import with_letters
    from afterword_streams.status import Status, read_generation, summarise

    if watch and json:
        fail("--watch and --json do not go together", MISUSED)

    async def work(runtime: "Runtime") -> None:
        wiring, topics = Wiring(runtime), await runtime.live_topics()
        warning = await language_warning(runtime, await runtime.log(), topics)

        async def look() -> Status:
            generations = await runtime.generations()
            context = await wiring.context(generations.topics())
            now = summarise(await read_generation(context.log, generations))
            letters = await open_letters(context, LETTERS_READ)
            return replace(with_letters(now, letters, context.topics), language_warning=warning)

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


@app.command()
def doctor(json: Json = False) -> None:
    """Check Kafka, its topics, Qdrant, the embedder and the model, and say what to mend."""
    from afterword_service.operations.doctor import examine

    findings = run(examine)
    if json:
        print_json(findings)
    for each in findings if not json else ():
        print(printable(f"{each.verdict:<8}{each.part:<10}{each.detail}"))
    if any(each.verdict == "broken" for each in findings):
        raise typer.Exit(FAILED)


@app.command()
def schema(name: Annotated[Literal["event", "memory", "live"], typer.Argument(help="Which record.")]) -> None:
    """Print the JSON Schema of an input event, a record of `memories`, or the record that names the live one."""
    from afterword_service.operations.schemas import json_schema

    print_json(json_schema(name))
