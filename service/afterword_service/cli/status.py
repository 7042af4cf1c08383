"""`afterword status`, `usage`, `changes`, `doctor`, `schema` and `topics`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from afterword_service.cli.common import (
    FAILED,
    MISUSED,
    Json,
    Tenant,
    an_id,
    answer,
    fail,
    print_json,
    printable,
    run,
    warn,
)
from afterword_service.cli.labels import Groups, OnlyNamespace, one_namespace, several_groups

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()

WATCH_SECONDS = 2
FOLLOW_SECONDS = 0.5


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
def usage(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant, by trigger.", callback=an_id)] = None,
    days: Annotated[int, typer.Option(min=1, help="How many, up to today. 92 are kept.")] = 14,
    json: Json = False,
) -> None:
    """Show whose bill or write amplification rose on which day, and by which trigger."""
    from afterword.times import wall_clock
    from afterword_service.cli.reports import show_usage
    from afterword_streams.usage import read_usage

    async def work(runtime: "Runtime") -> None:
        found = await read_usage(await runtime.log(), await runtime.generations(), wall_clock(), days, tenant)
        print_json(found) if json else show_usage(found.days, by_trigger=tenant is not None)

    run(work)


@app.command()
def changes(
    tenant: Tenant,
    user: Annotated[str | None, typer.Option(help="Only this user's.", callback=an_id)] = None,
    group: Groups = None,
    namespace: OnlyNamespace = None,
    cursor: Annotated[str | None, typer.Option(help="From an earlier answer on, or `latest`.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Wait for more, until Ctrl-C.")] = False,
    json: Annotated[
        bool, typer.Option("--json", help="Print one JSON value, or a line for each if following.")
    ] = False,
) -> None:
    """List which memories were added, changed, ended or removed, oldest first."""
    import asyncio

    from msgspec.structs import replace

    from afterword_service.cli.reports import show_changes
    from afterword_service.memories.changes import RECORDS_PER_PAGE, Followed, change_page

    followed = Followed(tenant, user, several_groups(group), one_namespace(namespace))

    async def work(runtime: "Runtime") -> None:
        position, gathered, missed = cursor, [], False
        while True:
            page = await change_page(runtime, followed, position, RECORDS_PER_PAGE)
            position, missed = page.cursor, missed or page.missed
            if page.missed:
                warn("the cursor is older than the retention, so changes may be missing")
            if json and not follow:
                gathered += page.changes
            else:
                show_changes(page.changes, json)
            if not (page.more or follow):
                return (
                    print_json(replace(page, changes=gathered, missed=missed))
                    if json
                    else print(f"Cursor: {position}")
                )
            await asyncio.sleep(0 if page.more else FOLLOW_SECONDS)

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
def schema(
    name: Annotated[Literal["event", "change", "memory", "live", "api"], typer.Argument(help="Which one.")],
) -> None:
    """Print the JSON Schema of an input event, a record of `changes` or `memories`, or the live one's name.

    `api` prints the OpenAPI description of the HTTP API.
    """
    from afterword_service.api.app import application
    from afterword_service.operations.interfaces import json_schema

    print_json(application().openapi() if name == "api" else json_schema(name))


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
