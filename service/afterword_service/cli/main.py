"""The `afterword` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys

import typer

from afterword_service.cli import (
    agents,
    amending,
    control,
    dead_letters,
    demo,
    evaluate,
    importing,
    ingest,
    keys,
    memories,
    recovery,
    replay,
    status,
    tenants,
    topics,
    trace,
    users,
    views,
    worker,
)

app = typer.Typer(
    help="Background memory extraction for chat platforms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for module in (
    demo,
    ingest,
    importing,
    worker,
    agents,
    memories,
    views,
    control,
    amending,
    users,
    keys,
    tenants,
    status,
    topics,
    trace,
    dead_letters,
    replay,
    recovery,
    evaluate,
):
    app.add_typer(module.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A memory may hold letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="afterword")
