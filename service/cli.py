"""The `afterword` command. Commands import what they need when they run, so that `--help` is quick."""

import typer

from service.commands import demo, ingest, memories, status, worker

app = typer.Typer(
    help="Background memory extraction for chat platforms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.command()(demo.demo)
app.command()(ingest.ingest)
app.command()(ingest.publish)
app.command()(worker.worker)
app.command("list")(memories.list_memories)
app.command()(memories.search)
app.command()(status.status)


def main() -> None:
    app(prog_name="afterword")
