"""`afterword status`, `doctor`, `schema` and `topics`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from afterword_service.cli.common import (
    FAILED,
    MISUSED,
    Json,
    an_id,
    answer,
    fail,
    print_json,
    printable,
    run,
)

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()

WATCH_SECONDS = 2


@app.command()
def status(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's figures.", callback=an_id)] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date, until Ctrl-C.")] = False,
    json: Json = False,
) -> None:
    """Show where every turn is: lag, open windows, dead letters and write amplification."""
    import asyncio

    from msgspec.structs import replace
    from rich.live import Live

    from afterword_service.access.audit import Audit
    from afterword_service.cli.render import show_rows, status_rows, table
    from afterword_service.operations.oversight import Oversight, language_warning
    from afterword_streams.status import Status

    if watch and json:
        fail("--watch and --json do not go together", MISUSED)

    async def work(runtime: "Runtime") -> None:
        oversight, topics = Oversight(runtime, Audit(runtime)), await runtime.live_topics()
        warning = None if tenant else await language_warning(runtime, await runtime.log(), topics)

        async def look() -> Status:
            return replace(await oversight.status(tenant), language_warning=warning)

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
    from afterword_service.operations.interfaces import json_schema

    print_json(json_schema(name))


@app.command()
def topics(
    generation: Annotated[int, typer.Option(min=1, help="The generation that a replay will build.")] = 1,
    partitions: Annotated[int | None, typer.Option(min=1, help="The --partitions of that replay.")] = None,
    principal: Annotated[str, typer.Option(help="Whom the ACLs are for.")] = "User:afterword",
    json: Json = False,
) -> None:
    """Print the Kafka topics, settings and ACLs that are needed, as a script. It does not connect."""
    from afterword_service.operations.interfaces import kafka_needs
    from afterword_streams.backends.kafka.needs import as_script

    if not (principal.isprintable() and ":" in principal):
        fail("--principal must be a type and a name, such as User:afterword", MISUSED)

    async def work(runtime: "Runtime") -> None:
        needed = kafka_needs(runtime.settings, generation, partitions)
        answer(json, needed, "\n".join(as_script(needed, principal)))

    run(work)
