"""`afterword replay` and its subcommands."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from afterword.errors import Misconfigured
from afterword.times import wall_clock
from afterword_service.cli.common import MISUSED, Json, an_id, answer, fail, moment, print_json, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer(name="replay")

Source = Literal["turns", "windows", "extractions", "memories"]
Newest = Annotated[int | None, typer.Argument(metavar="[GENERATION]", help="By default the newest.")]
Force = Annotated[bool, typer.Option("--force", help="Even if records expired before it read them.")]


@app.callback(invoke_without_command=True)
def replay(
    context: typer.Context,
    source: Annotated[Source, typer.Option("--from", help="The topic to start from.")] = "windows",
    tenant: Annotated[str | None, typer.Option(help="Redo this tenant alone.", callback=an_id)] = None,
    user: Annotated[
        str | None, typer.Option(help="Redo this user of the tenant alone.", callback=an_id)
    ] = None,
    since: Annotated[
        int | None, typer.Option(parser=moment, metavar="TIME", help="Redo what was said from then.")
    ] = None,
    until: Annotated[
        int | None, typer.Option(parser=moment, metavar="TIME", help="Redo what was said before then.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Extract again even where nothing has changed.")
    ] = False,
    rate: Annotated[
        float | None, typer.Option(min=0.001, help="Windows extracted per second, at most.")
    ] = None,
    write_rate: Annotated[
        float | None, typer.Option(min=0.001, help="Memories written per second, at most.")
    ] = None,
    partitions: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, help="Move to this partition count, with --from memories."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only give windows, tokens and cost.")] = False,
    promote: Annotated[bool, typer.Option("--promote", help="Make it live when it has caught up.")] = False,
    json: Json = False,
) -> None:
    """Build a new generation of the memories beside the live one. Run it again to resume."""
    if context.invoked_subcommand:
        return
    if user and not tenant:
        fail("--user needs --tenant", MISUSED)
    if since is not None and until is not None and since >= until:
        fail("--since must be before --until", MISUSED)
    from afterword_service.cli.render import estimate_rows, show_rows, work_rows
    from afterword_service.operations.replay import Replayer
    from afterword_streams.log.generations import Selection
    from afterword_streams.status import summarise

    async def work(runtime: "Runtime") -> None:
        replayer = Replayer(runtime, rate, write_rate)
        build = await replayer.plan(source, Selection(tenant, user, since, until), fresh, partitions)
        if dry_run:
            estimate = await replayer.estimate(build)
            print_json(estimate) if json else show_rows(estimate_rows(estimate))
            return
        number, reading = build.generation.number, await replayer.build(build, promote)
        live = (await runtime.live_topics()).generation
        spent = summarise(reading.of(build.generation.apart_from(live)))
        promoted = number == live.number or (promote and not spent.dead_lettered)
        if promoted:
            await replayer.promote(number)
        if json:
            names = (
                "generation",
                "windows",
                "model_calls",
                "model_tokens",
                "model_token_details",
                "model_cost_dollars",
                "dead_lettered",
            )
            print_json({name: getattr(spent, name) for name in names} | {"promoted": promoted})
        else:
            show_rows([row for row in work_rows(spent) if row[0].startswith(("Windows", "Model", "Dead"))])
            advice = "See `afterword replay diff`, then `afterword replay promote`."
            print(f"Generation {number} is " + ("live." if promoted else f"built. {advice}"))
        if spent.dead_lettered:
            fail(
                "some windows went to the dead letters and keep their old memories;"
                " `afterword replay promote` accepts that"
            )

    run(work)


@app.command("list")
def list_generations(json: Json = False) -> None:
    """List the generations."""
    from afterword_service.cli.render import show_rows
    from afterword_streams.status import take_reading

    async def work(runtime: "Runtime") -> list[dict[str, Any]]:
        generations, log = await runtime.generations(), await runtime.log()
        return [
            {
                "generation": number,
                "state": "live"
                if number == generations.live.generation
                else generations.builds[number].state,
                "parent": generations.builds[number].parent,
                "from": generations.builds[number].source,
                "partitions": generations.partitions(number),
                "memories_topic": generations.topics(number).memories,
                "lag": (await take_reading(log, generations.topics(number))).lag.total(),
            }
            for number in generations.kept
        ]

    def described(row: dict[str, Any]) -> str:
        origin = f", from the {row['from']} of {row['parent']}" if row["parent"] else ""
        count = (
            f", {row['partitions']:,} partitions" if len({each["partitions"] for each in rows}) > 1 else ""
        )
        return f"{row['state']}{origin}{count}, {row['lag']:,} records behind"

    rows = run(work)
    print_json(rows) if json else show_rows(
        [(f"Generation {row['generation']}", described(row)) for row in rows]
    )


@app.command()
def diff(
    generation: Newest = None,
    against: Annotated[
        int | None, typer.Option(help="By default the live one, or the one live before it.")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, max=10_000, help="At most this many of each kind.")] = 5,
    json: Json = False,
) -> None:
    """Show what a generation gained, lost and changed."""
    from afterword_service.cli.render import show_diff
    from afterword_service.operations.replay import Replayer
    from afterword_streams.replay.diff import compare

    async def work(runtime: "Runtime") -> None:
        generations = await runtime.generations()
        after, live = generation or generations.kept[-1], generations.live
        before = against or (live.previous if after == live.generation else live.generation)
        if before is None:
            raise Misconfigured("there is no other generation; `afterword replay` builds one")
        for number in (before, after):
            await Replayer(runtime).kept(number)
        sides = generations.topics(before), generations.topics(after)
        found = await compare(await runtime.log(), await runtime.ledger(None), *sides, examples, wall_clock())
        print_json(found) if json else show_diff(found)

    run(work)


@app.command()
def promote(generation: Newest = None, force: Force = False, json: Json = False) -> None:
    """Catch a generation up, and switch readers and writers to it."""

    async def newest(runtime: "Runtime") -> int:
        return generation or (await runtime.generations()).kept[-1]

    _switch(newest, force, json)


@app.command()
def rollback(force: Force = False, json: Json = False) -> None:
    """Switch back to the generation that was live before."""

    async def previous(runtime: "Runtime") -> int:
        number = (await runtime.generations()).live.previous
        if number is None:
            raise Misconfigured("no other generation has been live")
        return number

    _switch(previous, force, json)


@app.command()
def drop(generation: int, json: Json = False) -> None:
    """Delete a generation's collection, and the topics that no other generation reads."""
    from afterword_service.operations.replay import Replayer

    run(lambda runtime: Replayer(runtime).drop(generation))
    answer(json, {"dropped": generation}, f"Generation {generation} is dropped.")


def _switch(choose: Callable[["Runtime"], Awaitable[int]], force: bool, json: bool) -> None:
    from afterword_service.operations.replay import Replayer

    async def work(runtime: "Runtime") -> int:
        await Replayer(runtime).promote(number := await choose(runtime), force)
        return number

    number = run(work)
    answer(json, {"live": number}, f"Generation {number} is live.")
