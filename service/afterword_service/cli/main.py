"""The `afterword` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys
from typing import Any, TextIO

import typer
from typer.core import TyperGroup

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
    trace,
    users,
    views,
    worker,
)

JOBS = {
    "Start, and bring chats in": (demo, ingest, importing),
    "Run the service": (worker, agents),
    "Read a user's memory": (memories, views),
    "Review, change and erase": (control, amending),
    "Manage users, keys and tenants": (users, keys, tenants),
    "See what is going on": (status, trace, dead_letters),
    "Try another prompt or model": (evaluate, replay),
    "Back up and recover": (recovery,),
}
"""The headings of `--help`. Commands are registered from here alone, so each has one."""


class _ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job in JOBS:
            rows = [
                (name.ljust(width), command.get_short_help_str(limit=sys.maxsize))
                for name, command in self.commands.items()
                if getattr(command, "rich_help_panel", None) == job and not command.hidden
            ]
            with formatter.section(job):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_ByJob,
    help="Background memory extraction for chat platforms.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for job, modules in JOBS.items():
    for module in modules:
        for entry in (*module.app.registered_commands, *module.app.registered_groups):
            entry.rich_help_panel = job
        app.add_typer(module.app, rich_help_panel=job)


def main() -> None:
    # NumPy's threads spin after each product, which costs more CPU than the rest of a search.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout, sys.stderr = _whole(sys.stdout), _whole(sys.stderr)
    app(prog_name="afterword")


def _whole(stream: TextIO) -> TextIO:
    """Buffered by lines, since Python's unbuffered streams drop the rest of a write that a pipe took in part.

    Letters that the locale lacks are escaped.
    """
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    os.set_blocking(stream.fileno(), True)
    return open(stream.fileno(), "w", 1, stream.encoding, "backslashreplace", closefd=False)
