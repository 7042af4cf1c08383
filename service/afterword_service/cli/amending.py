"""`afterword edit` and `afterword delete`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from afterword_core.labels import DEFAULT_NAMESPACE
from afterword_service.cli.common import FAILED, Json, Tenant, answer, run, warn
from afterword_service.cli.control import Text, Wait
from afterword_service.cli.labels import Group, Member, OnlyNamespace, one_namespace, place_of

if TYPE_CHECKING:
    from afterword_streams.intake.formats.event import EventType

app = typer.Typer()

Session = Annotated[str, typer.Option(help="The turn's session.")]
_TURN = typer.Option(metavar="ID", help="The turn's id, as a memory's sources show it.")


@app.command()
def edit(
    text: Text,
    tenant: Tenant,
    session: Session,
    turn: Annotated[str, _TURN],
    user: Member = None,
    group: Group = None,
    role: Annotated[Literal["user", "assistant"], typer.Option(help="Whose turn it is.")] = "user",
    namespace: OnlyNamespace = None,
    wait: Wait = True,
    json: Json = False,
) -> None:
    """Replace a turn's text, as if it had been said that way."""
    _send(
        "edit",
        tenant,
        user,
        group,
        namespace,
        wait,
        json,
        session_id=session,
        turn_id=turn,
        role=role,
        content=text,
    )


@app.command()
def delete(
    tenant: Tenant,
    session: Session,
    user: Member = None,
    group: Group = None,
    turn: Annotated[str | None, _TURN] = None,
    all_turns: Annotated[bool, typer.Option("--all", help="Every turn of the session so far.")] = False,
    namespace: OnlyNamespace = None,
    wait: Wait = True,
    json: Json = False,
) -> None:
    """Take back a turn or a session, and all that rested on it alone."""
    if all_turns == (turn is not None):
        raise typer.BadParameter("give either --turn or --all")
    _send("delete", tenant, user, group, namespace, wait, json, session_id=session, turn_id=turn)


def _send(
    kind: "EventType",
    tenant: str,
    user: str | None,
    groups: list[str] | None,
    names: list[str] | None,
    wait: bool,
    json: bool,
    **fields: Any,
) -> None:
    from afterword_service.operations.ingestion import amend
    from afterword_streams.intake.formats.event import Event

    scope, _ = place_of(tenant, user, None, groups)
    event = Event(tenant, user, kind, memory_group=scope.group or None, **fields)
    event.memory_all = event.is_wide and not user
    if (namespace := one_namespace(names)) is not None:
        event.memory_namespace = namespace or DEFAULT_NAMESPACE
    applied = run(lambda runtime: amend(runtime, event, wait), needs_data=True)
    answer(json, {"applied": applied}, "Done." if applied else "Sent.")
    if wait and not applied:
        warn(f"the {kind} is in the log, and no worker finished it in time")
        raise typer.Exit(FAILED)
