"""`afterword ingest` and `afterword publish`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.commands.common import FAILED, Json, fail, print_json, run, warn

if TYPE_CHECKING:
    from service.runtime import Runtime

app = typer.Typer()

Paths = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files of events.")]
DefaultTenant = Annotated[str | None, typer.Option(help="The tenant of events that name none.")]
DefaultUser = Annotated[str | None, typer.Option(help="The user of events that name none.")]


@app.command()
def ingest(paths: Paths, tenant: DefaultTenant = None, user: DefaultUser = None, json: Json = False) -> None:
    """Run files through the embedded pipeline, to the end."""
    from service.commands.render import show_rows, work_rows
    from service.ingestion import ingest_files
    from service.publishing import Files

    files = Files(paths, warn, tenant, user)
    status = run(lambda runtime: ingest_files(runtime, files), kafka_bootstrap=None)
    if json:
        print_json(status)
    else:
        show_rows(work_rows(status))
    for reason in status.waiting_on.values():
        fail(f"gave up: {reason}. Nothing is lost, and the next run carries on")
    if status.dead_letters:
        fail("some work went to the dead letters")
    if files.problems or status.commands_refused_by_reason:
        raise typer.Exit(FAILED)


@app.command()
def publish(paths: Paths, tenant: DefaultTenant = None, user: DefaultUser = None, json: Json = False) -> None:
    """Send files to the input topic."""
    from service.publishing import Files, progress_bar, publish_files

    files = Files(paths, warn, tenant, user)

    async def work(runtime: "Runtime") -> None:
        files.check()
        publisher = await runtime.publisher()
        with progress_bar() as progress:
            await publish_files(publisher, files, progress)
        if json:
            print_json({"events": publisher.events, "turns": publisher.turns, "rejected": publisher.rejected})
        else:
            where = runtime.settings.kafka_bootstrap or f"the embedded log in {runtime.data_dir}"
            print(f"Published {publisher.events:,} events to {runtime.topics.turns} on {where}.")

    run(work)
    if files.problems:
        raise typer.Exit(FAILED)
