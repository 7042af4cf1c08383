"""`afterword dead-letters`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterword.errors import Misconfigured
from afterword.times import to_datetime
from afterword_service.cli.common import Json, answer, counted, fail, print_json, printable, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_streams.dead_letters import Letter
    from afterword_streams.runtime.context import Context

app = typer.Typer(
    name="dead-letters", help="See and retry what a stage could not handle.", no_args_is_help=True
)

Reason = Annotated[str | None, typer.Option(help="Only those with this reason.")]
OfTenant = Annotated[str | None, typer.Option(help="Only this tenant's.")]


@app.command("list")
def list_letters(reason: Reason = None, tenant: OfTenant = None, json: Json = False) -> None:
    """List those that have not been retried. No text is shown."""

    async def work(runtime: "Runtime") -> list[dict[str, Any]]:
        return [_row(letter) for letter in (await _chosen(runtime, reason, tenant))[1]]

    rows = run(work)
    if json:
        return print_json(rows)
    for row in rows:
        print(printable("{id}  {time:%Y-%m-%d %H:%M}  {reason}  {topic}[{partition}]@{offset}".format(**row)))
        whose = " ({tenant_id}/{user_id})".format(**row) if row["tenant_id"] else ""
        print(printable(f"  {row['detail']}{whose}"))
    return print(counted(len(rows), "dead letter") + ".")


@app.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="By default all.")] = None,
    reason: Reason = None,
    tenant: OfTenant = None,
    json: Json = False,
) -> None:
    """Send dead letters through again, with the settings as they are now."""
    from afterword_service.operations.ingestion import finish
    from afterword_streams import dead_letters

    async def work(runtime: "Runtime") -> dict[str, int]:
        context, chosen = await _chosen(runtime, reason, tenant)
        if unknown := set(ids or ()) - {letter.content.id for letter in chosen}:
            raise Misconfigured(f"there is no dead letter {min(unknown)}")
        chosen = [letter for letter in chosen if not ids or letter.content.id in ids]
        before = await context.log.end(context.topics.dead_letters, 0)
        left = await dead_letters.retry(context, chosen, runtime.settings.intake)
        if runtime.embedded and len(left) < len(chosen):
            await finish(runtime, {each.content.scope.tenant_id for each in chosen if each.content.scope})
        again = sum(letter.offset >= before for letter in await dead_letters.open_letters(context))
        return {"retried": len(chosen) - len(left), "failed_again": again, "not_retryable": len(left)}

    counts = run(work)
    answer(json, counts, f"Retried {counts['retried']:,}.")
    if counts["not_retryable"]:
        fail(
            f"{counts['not_retryable']:,} came from a file, or their input is gone; mend and publish them again"
        )
    if counts["failed_again"]:
        fail(f"{counts['failed_again']:,} failed again")


async def _chosen(
    runtime: "Runtime", reason: str | None, tenant: str | None
) -> tuple["Context", list["Letter"]]:
    from afterword_service.app.wiring import Wiring
    from afterword_streams.dead_letters import open_letters

    context = await Wiring(runtime).context(await runtime.live_topics())
    return context, [
        letter
        for letter in await open_letters(context)
        if reason in (None, letter.content.reason) and tenant in (None, _row(letter)["tenant_id"])
    ]


def _row(letter: "Letter") -> dict[str, Any]:
    dead = letter.content
    names = "id", "stage", "reason", "detail", "topic", "partition", "offset"
    return {name: getattr(dead, name) for name in names} | {
        "time": to_datetime(min(max(dead.sent_us, 0), 2**57)),
        "tenant_id": dead.scope.tenant_id if dead.scope else None,
        "user_id": dead.scope.user_id if dead.scope else None,
        "turns": letter.turns,
    }
