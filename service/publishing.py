"""Publishing files to the input topic."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from afterword.errors import Misconfigured, Rejected
from streams.formats.files import read_events
from streams.publisher import Publisher

MAX_REPORTED_LINES = 100


@dataclass
class Files:
    paths: Sequence[Path]
    report: Callable[[str], None]
    """Given one line for each problem."""
    tenant: str | None = None
    user: str | None = None
    problems: int = 0

    def check(self) -> None:
        for path in self.paths:
            try:
                path.open("rb").close()
            except OSError as error:
                raise Misconfigured(f"cannot read {path}: {error.strerror}") from None

    def problem(self, message: str) -> None:
        self.problems += 1
        if self.problems <= MAX_REPORTED_LINES:
            self.report(message)
        elif self.problems == MAX_REPORTED_LINES + 1:
            self.report("more lines are bad; they are in the dead letters")


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


async def publish_files(publisher: Publisher, files: Files, progress: Progress) -> None:
    for path in files.paths:
        publisher.start_source()
        before = publisher.events
        with progress.wrap_file(path.open("rb"), total=path.stat().st_size, description="Reading") as file:
            for line, event in read_events(file):
                try:
                    if isinstance(event, Rejected):
                        raise event
                    event.tenant_id, event.user_id = (
                        event.tenant_id or files.tenant,
                        event.user_id or files.user,
                    )
                    await publisher.publish(event)
                except Rejected as error:
                    publisher.reject(error, str(path), line, None if isinstance(event, Rejected) else event)
                    files.problem(f"{path}:{line}: {error}")
        if publisher.events == before:
            files.problem(f"{path} holds no usable turn")
    await publisher.flush()
