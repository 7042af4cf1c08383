"""`afterword trace`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.trace import Trace, TracedCall, TracedClaim, TracedMemory, TracedWindow
from afterword_core.labels import DEFAULT_NAMESPACE
from afterword_service.cli.common import Json, Tenant, an_id, counted, print_json, printable, run
from afterword_service.cli.labels import Group, Member, Namespace, place_of

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()

_SEALED = {
    "close": "its session was closed",
    "flush": "its session was flushed",
    "idle": "its session went idle",
    "size": "it was full",
    "age": "it had been open for too long",
    "edit": "a turn was edited or deleted",
}
_NOTHING = (
    "No such turn is known. `afterword sessions --all` lists the user's chats. It may also be erased or past the"
    " retention, or its event may have named no session: see `afterword dead-letters list`."
)


@app.command()
def trace(
    tenant: Tenant,
    session: Annotated[str, typer.Option(help="The session's id.", callback=an_id)],
    turn: Annotated[str | None, typer.Option(help="Only the turn with this id.", callback=an_id)] = None,
    user: Member = None,
    group: Group = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Show what became of each turn of a session and of each claim: why it was or was not remembered."""
    from afterword_service.access.audit import Audit
    from afterword_service.cli.control import actor
    from afterword_service.operations.oversight import Oversight

    scope, _ = place_of(tenant, user, namespace, group)

    async def work(runtime: "Runtime") -> Trace:
        return await Oversight(runtime, Audit(runtime)).trace(actor(), scope, session, turn)

    found = run(work)
    if json:
        print_json(found)
    else:
        print("\n".join(map(printable, trace_lines(found))))


def trace_lines(found: Trace) -> Iterator[str]:
    numbers = {window.id: number for number, window in enumerate(found.windows, 1)}
    for turn in found.turns:
        windows = "".join(f", window {numbers[id]}" for id in turn.window_ids)
        who = f"{turn.role} {turn.author}".rstrip()
        yield f"Turn {turn.turn_id} ({who}, {turn.timestamp:%Y-%m-%d %H:%M:%S} UTC{windows})"
        yield f"  {turn.explanation}"
        for claim in turn.claims:
            yield from _claim_lines(claim)
    for window in found.windows:
        yield ""
        yield from _window_lines(numbers[window.id], window)
    for namespace in found.other_namespaces:
        yield f"This session has turns in another namespace: add --namespace {namespace or DEFAULT_NAMESPACE}"
    if not (found.turns or found.other_namespaces):
        yield _NOTHING
    if found.intake_behind:
        yield "Intake has events to read yet, and turns among those are not listed. Is a worker running?"


def _claim_lines(claim: TracedClaim) -> Iterator[str]:
    yield f'  - "{claim.text}": {claim.explanation}' if claim.text else f"  - {claim.explanation}"
    if claim.memory:
        yield f"      Memory {_memory(claim.memory)}"
    for ended in claim.superseded:
        yield f"      Ended  {_memory(ended)}"


def _memory(memory: TracedMemory) -> str:
    return f'{memory.id}, now {memory.status}: "{memory.text}"'


def _window_lines(number: int, window: TracedWindow) -> Iterator[str]:
    when = f"{window.sealed_at:%Y-%m-%d %H:%M:%S} UTC"
    yield f"Window {number}: {counted(window.turns, 'turn')}, sealed at {when} because {_SEALED[window.trigger]}."
    if window.call:
        yield f"  {_call(window.call)}"
    for reason, amount in window.refused_by_reason.items():
        yield f"  {counted(amount, 'more claim')} refused: {reason.replace('_', ' ')}."


def _call(call: TracedCall) -> str:
    if call.reused:
        return f"A replay reused what {call.model} had extracted, with no new call."
    if not call.model_calls:
        return f"Read by {call.model}, with no model call."
    tokens = f"{call.prompt_tokens:,} prompt and {call.completion_tokens:,} completion tokens"
    cost = f", ${call.cost_dollars:.6f}" if call.cost_dollars else ""
    shared = f", shared by {call.shared_by} windows" if call.shared_by > 1 else ""
    return f"{counted(call.model_calls, 'call')} to {call.model or 'the model'}: {tokens}{cost}{shared}."
