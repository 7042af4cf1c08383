"""Commands that inspect, change, export and erase memories, as the HTTP API does."""

import getpass
import sys
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from afterword.errors import AfterwordError
from afterword.records import Scope
from afterword.times import wall_clock
from afterword_service.cli.common import (
    FAILED,
    MISUSED,
    Json,
    Tenant,
    User,
    fail,
    print_json,
    printable,
    run,
    warn,
)
from afterword_service.cli.labels import (
    Group,
    Groups,
    Member,
    Namespace,
    Namespaces,
    OnlyNamespace,
    Tags,
    audience_of,
    one_group,
    one_namespace,
    place_of,
    read_selected,
    tags_of,
)

if TYPE_CHECKING:
    from afterword.wire import AuditEntry, Inspection, Outcome, Receipt
    from afterword_core.records import Action, Command, Erasure, Merge
    from afterword_service.app.runtime import Runtime
    from afterword_service.memories.control import Control

T = TypeVar("T")

JUDGING_SECONDS = 3
"""What the arbiter has not judged by then, it judges when a worker next runs."""

app = typer.Typer()

MemoryId = Annotated[str, typer.Argument(metavar="ID", help="The memory's id.")]
Text = Annotated[str, typer.Argument(metavar="TEXT")]
Agent = Annotated[bool, typer.Option("--agent", help="An agent states it, and not the user.")]
Wait = Annotated[bool, typer.Option(help="Return once it is applied.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
AnyUser = Annotated[str | None, typer.Option(help="Only this user.")]


def actor() -> str:
    """How the audit log names whoever runs a command."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        return "cli"


@app.command()
def show(
    memory_id: MemoryId,
    tenant: Tenant,
    user: Member = None,
    group: Groups = None,
    namespace: Namespaces = None,
    json: Json = False,
) -> None:
    """Show a memory with its sources and history."""
    from afterword_service.cli.reports import show_inspection
    from afterword_service.memories.inspection import inspect

    found = read_selected(
        audience_of(tenant, user, namespace, group),
        None,
        lambda store, scope: inspect(store, scope, memory_id, wall_clock()),
        listing=True,
    )
    (print_json if json else show_inspection)(found)


@app.command()
def remember(
    tenant: Tenant,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Optional with --attribute.")] = None,
    attribute: Annotated[str | None, typer.Option(help="With --value: state it outright.")] = None,
    value: Annotated[str | None, typer.Option(help="The attribute's value.")] = None,
    user: Member = None,
    group: Group = None,
    namespace: Namespace = None,
    tag: Tags = None,
    agent: Agent = False,
    wait: Wait = True,
    json: Json = False,
) -> None:
    """Store a fact now."""
    if (attribute is None) != (value is None) or (text is None and attribute is None):
        raise typer.BadParameter("give TEXT, or --attribute with --value")
    (scope, author), tags = place_of(tenant, user, namespace, group), tags_of(tag)

    def work(_: "Runtime", control: "Control") -> Coroutine[Any, Any, "Outcome"]:
        return control.remember(
            actor(),
            scope,
            text and _valid(text),
            "agent" if agent else "user",
            wait,
            tags=tags,
            author=author,
            attribute=attribute,
            value=value,
        )

    _report(controlling(work, wait, needs_data=False), wait, json)


@app.command()
def correct(
    memory_id: MemoryId,
    text: Text,
    tenant: Tenant,
    user: Member = None,
    group: Group = None,
    namespace: Namespace = None,
    tag: Tags = None,
    agent: Agent = False,
    wait: Wait = True,
    json: Json = False,
) -> None:
    """Replace a memory's text, and keep the old text as history."""
    scope, author = place_of(tenant, user, namespace, group)
    _decide("correct", memory_id, scope, author, wait, json, _valid(text), agent, tags_of(tag))


def _add_decision(action: "Action", help: str) -> None:
    @app.command(action, help=help)
    def decide(
        memory_id: MemoryId,
        tenant: Tenant,
        user: Member = None,
        group: Group = None,
        namespace: Namespace = None,
        wait: Wait = True,
        json: Json = False,
    ) -> None:
        _decide(action, memory_id, *place_of(tenant, user, namespace, group), wait, json)


_add_decision("forget", "Remove one memory for good.")
_add_decision("approve", "Let a pending memory be served.")
_add_decision("reject", "Remove a pending memory.")


@app.command()
def review(tenant: Tenant, namespace: OnlyNamespace = None, json: Json = False) -> None:
    """List a tenant's memories that wait for approval."""
    from afterword_service.cli.reports import show_queue
    from afterword_service.memories.inspection import review_page

    only = one_namespace(namespace)

    async def work(runtime: "Runtime") -> list["Inspection"]:
        store, found, cursor = await runtime.reader(), [], None
        while True:
            page = await review_page(store, tenant, wall_clock(), cursor, 500, only)
            found += page.memories
            if not (cursor := page.next):
                return found

    (print_json if json else show_queue)(run(work))


@app.command()
def export(
    tenant: Tenant,
    user: Member = None,
    group: Group = None,
    namespace: OnlyNamespace = None,
    json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print every memory of a user, in every status and with their part in groups, as JSON."""
    (whose, author), only = place_of(tenant, user, None, group), one_namespace(namespace)
    print_json(controlling(lambda _, control: control.export(actor(), whose, only, author), wait=False))


@app.command()
def erase(
    tenant: Tenant,
    user: User,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only what they said in this group.")
    ] = None,
    namespace: OnlyNamespace = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Erase everything of a user, in groups too, and print the receipt."""
    _erase(tenant, user, one_group(group), one_namespace(namespace), yes, json)


@app.command()
def erase_group(
    tenant: Tenant,
    group: Annotated[list[str], typer.Option(metavar="NAME", help="The group.")],
    namespace: OnlyNamespace = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Erase all that anyone said in a group, and print the receipt."""
    _erase(tenant, None, one_group(group), one_namespace(namespace), yes, json)


@app.command()
def erase_tenant(
    tenant: Tenant, namespace: OnlyNamespace = None, yes: Yes = False, json: Json = False
) -> None:
    """Erase everything of every user of a tenant, and print the receipt."""
    _erase(tenant, None, None, one_namespace(namespace), yes, json)


@app.command()
def audit(
    tenant: Tenant,
    user: AnyUser = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 100,
    json: Json = False,
) -> None:
    """Show who approved, corrected, forgot, exported or erased, newest first."""
    from afterword_service.access.audit import Audit
    from afterword_service.cli.reports import show_audit

    async def work(runtime: "Runtime") -> list["AuditEntry"]:
        log, cursor = Audit(runtime), None
        found: list[AuditEntry] = []
        while True:
            page = await log.page(tenant, user, cursor, limit - len(found))
            found += page.entries
            if len(found) == limit or not (cursor := page.next):
                return found

    (print_json if json else show_audit)(run(work))


def _decide(
    action: "Action",
    memory_id: str,
    scope: Scope,
    author: str,
    wait: bool,
    json: bool,
    text: str | None = None,
    agent: bool = False,
    tags: dict[str, str] | None = None,
) -> None:

    async def work(runtime: "Runtime", control: "Control") -> "Outcome":
        from afterword_service.erasure.scrubbing import scrub

        id = _valid(memory_id)
        outcome = await control.decide(
            actor(), scope, action, id, text, "agent" if agent else "user", wait, tags=tags, author=author
        )
        if outcome.applied and runtime.embedded and action in ("forget", "reject"):
            await scrub(runtime, runtime.settings.wait_seconds, only_if_due=True)
        return outcome

    _report(controlling(work, wait), wait, json)


def _erase(
    tenant: str, user: str | None, group: str | None, namespace: str | None, yes: bool, json: bool
) -> None:
    from afterword_service.cli.reports import in_group, in_namespace, show_receipt
    from afterword_service.erasure.erase import erase

    whose = printable(f"user {user} of tenant {tenant}" if user else f"every user of tenant {tenant}")
    whose += printable(in_group(group)) + in_namespace(namespace)
    owner, author = (Scope.of_group(tenant, group).user_id, user or "") if group else (user, "")
    if not (yes or (sys.stdin.isatty() and typer.confirm(f"Erase everything of {whose}?", err=True))):
        fail("nothing was erased; add --yes to erase without being asked", MISUSED)
    receipt: Receipt = controlling(
        lambda runtime, control: erase(runtime, control, actor(), tenant, owner, True, namespace, author),
        what="erasure",
    )
    (print_json if json else show_receipt)(receipt)
    if not receipt.complete:
        fail("the erasure is in the log, and not yet complete; run it again to confirm")


def controlling(
    work: Callable[["Runtime", "Control"], Coroutine[Any, Any, T]],
    wait: bool = True,
    what: str = "command",
    *,
    needs_data: bool = True,
) -> T:
    """Run `work`. With the embedded log and `wait`, also run the consolidator, unless another process does.

    Exit status 2 promises that nothing changed. So once the command may be in the log, any failure exits with 1.
    """
    import asyncio

    from afterword_service.access.audit import Audit
    from afterword_service.app.pipeline import OneShot
    from afterword_service.app.waiting import beside
    from afterword_service.memories.control import Control

    sent = ""

    class Watched(Control):
        async def send(self, actor: str, commands: Sequence["Command | Erasure | Merge"]) -> None:
            nonlocal sent
            try:
                await super().send(actor, commands)
            except asyncio.CancelledError:  # The consolidator failed in the middle of the write.
                sent = "may have been sent"
                raise
            sent = "was sent"

    async def start(runtime: "Runtime") -> T:
        working = work(runtime, Watched(runtime, Audit(runtime), JUDGING_SECONDS if runtime.embedded else 0))
        try:
            if not (wait and runtime.embedded):
                return await working
            stop = asyncio.Event()
            return await beside(working, OneShot(runtime).run(stop, drain_seconds=2), stop)
        except AfterwordError as error:
            if not sent:
                raise
            raise AfterwordError(f"the {what} {sent}, and is not confirmed: {error}") from error

    return run(start, needs_data=needs_data)


def _report(outcome: "Outcome", wait: bool, json: bool) -> None:
    from afterword_service.cli.render import show_memories

    if json:
        print_json(outcome)
    elif outcome.memories:
        show_memories(outcome.memories)
    else:
        print("Done." if outcome.applied else "Sent.")
    if wait and not outcome.applied:
        warn("the command is in the log, and no worker applied it in time")
    if outcome.refused:
        warn(f"a part was not stored: {', '.join(outcome.refused)}")
    if outcome.refused or (wait and not outcome.applied):
        raise typer.Exit(FAILED)


def _valid(text: str) -> str:
    """A command line can hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()
