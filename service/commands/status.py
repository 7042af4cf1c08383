"""`afterword status`."""

from typing import TYPE_CHECKING

import typer

from service.commands.common import Json, print_json, run

if TYPE_CHECKING:
    from service.runtime import Runtime

app = typer.Typer()


@app.command()
def status(json: Json = False) -> None:
    """Show where every turn is: lag, open windows, dead letters and write amplification."""
    from service.commands.render import backlog_rows, show_rows, work_rows
    from streams.status import summarise, take_reading

    async def work(runtime: "Runtime") -> None:
        now = summarise(await take_reading(await runtime.log(), runtime.topics))
        if json:
            print_json(now)
        else:
            show_rows(work_rows(now) + backlog_rows(now))

    run(work)
