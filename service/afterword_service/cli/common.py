"""Options and error handling that all commands share."""

import json
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import msgspec
import typer

from afterword.errors import AfterwordError, Misconfigured
from afterword.times import to_us

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_sinks.qdrant.store import ScopedStore

T = TypeVar("T")

FAILED, MISUSED = 1, 2


def an_id(value: str | None) -> str | None:
    if value is not None and (not value.strip() or value != value.encode(errors="replace").decode()):
        raise typer.BadParameter("must be text that is not empty")
    return value


def moment(text: str) -> int:
    try:
        return to_us(datetime.fromisoformat(text))
    except ValueError:
        raise typer.BadParameter("must be a date or an RFC 3339 time, such as 2026-03-02") from None


Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Tenant = Annotated[str, typer.Option(help="The tenant's id.", callback=an_id)]
User = Annotated[str, typer.Option(help="The user's id.", callback=an_id)]


def run(
    work: Callable[["Runtime"], Awaitable[T]],
    *,
    service: bool = False,
    needs_data: bool = False,
    **overrides: Any,
) -> T:
    """Run with the user's settings. A known failure ends the command with one line.

    Only a `service` logs its ordinary progress. A command `needs_data` if it would seem to succeed in the wrong folder.
    """
    from afterword_core import tracing
    from afterword_service.app.process import configure_logs, run_loop
    from afterword_service.app.runtime import Runtime
    from afterword_service.operations.repair import RefillingRuntime
    from afterword_service.settings import load_settings
    from afterword_service.settings.origins import with_origins

    async def main() -> T:
        settings = load_settings().model_copy(update=overrides)
        configure_logs(settings.log_level if service or "log_level" in settings.model_fields_set else "error")
        with tracing.exporting(on_kafka=settings.kafka_bootstrap is not None):
            async with (Runtime if service else RefillingRuntime)(settings) as runtime:
                if needs_data:
                    await runtime.require_data()
                return await work(runtime)

    try:
        return run_loop(main())
    except Misconfigured as error:
        fail(with_origins(str(error)), MISUSED)
    except AfterwordError as error:
        fail(str(error))


def read(work: Callable[["ScopedStore"], Awaitable[T]]) -> T:
    """`run`, for a command that only reads the live memories."""

    async def with_store(runtime: "Runtime") -> T:
        return await work(await runtime.reader())

    return run(with_store)


def warn(message: str) -> None:
    print(f"afterword: {printable(message)}", file=sys.stderr)


def fail(message: str, code: int = FAILED) -> NoReturn:
    warn(message)
    raise typer.Exit(code)


def print_json(value: object) -> None:
    # ASCII only, so that no text can drive a terminal.
    print(json.dumps(msgspec.to_builtins(value), indent=2).replace("\x7f", "\\u007f"))


def answer(as_json: bool, value: object, text: str) -> None:
    """Print a command's result, for a program or for a person."""
    if as_json:
        print_json(value)
    else:
        print(text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """One line with no control characters. Joiners stay, since scripts and emoji need them."""
    return "".join(each if each.isprintable() or each in "\u200c\u200d" else " " for each in text)
