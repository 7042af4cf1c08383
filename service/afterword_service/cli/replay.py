"""`afterword replay` and its subcommands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from afterword.errors import Misconfigured
from afterword.times import wall_clock
from afterword_service.cli.common import (
    MISUSED,
    Json,
    an_id,
    answer,
    fail,
    moment,
    print_json,
    printable,
    run,
    warn,
)
from afterword_service.cli.control import actor
from afterword_service.cli.tenants import parsed_fields

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.operations.replay import Replayer
    from afterword_service.operations.tenant_replay import TenantReplayer
    from afterword_streams.log.generations import Promotion
    from afterword_streams.status import Status

app = typer.Typer(name="replay")

Source = Literal["turns", "windows", "extractions", "memories"]
Newest = Annotated[int | None, typer.Argument(metavar="[GENERATION]", help="By default the newest.")]
Force = Annotated[bool, typer.Option("--force", help="Even if records expired before it read them.")]
OneTenant = Annotated[str | None, typer.Option("--tenant", help="This tenant alone.", callback=an_id)]


@app.callback(invoke_without_command=True)
def replay(
    context: typer.Context,
    source: Annotated[Source, typer.Option("--from", help="The topic to start from.")] = "windows",
    tenant: Annotated[
        str | None, typer.Option(help="Build a candidate of this tenant alone.", callback=an_id)
    ] = None,
    model: Annotated[str | None, typer.Option(help="The candidate's model.")] = None,
    prompt_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The candidate's prompt.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Another field of its policy. Repeatable."),
    ] = None,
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
        if tenant:  # Ignored, it would widen the action to every tenant.
            fail(f"put --tenant after `{context.invoked_subcommand}`", MISUSED)
        return
    if user and not tenant:
        fail("--user needs --tenant", MISUSED)
    if since is not None and until is not None and since >= until:
        fail("--since must be before --until", MISUSED)
    is_candidate = tenant and source != "memories" and not partitions
    if (model or prompt_file or fields) and not is_candidate:
        fail("--model, --prompt-file and --set need --tenant, and a topic before `memories`", MISUSED)
    from afterword_service.cli.render import estimate_rows, show_rows
    from afterword_service.operations.replay import Replayer
    from afterword_service.operations.tenant_replay import TenantReplayer
    from afterword_service.settings.tenants import read_prompt
    from afterword_streams.log.generations import Selection
    from afterword_streams.status import summarise

    async def work(runtime: "Runtime") -> None:
        selection = Selection(tenant, user, since, until)
        if tenant and is_candidate:
            asked = parsed_fields(fields or []) | ({"model": model} if model else {})
            asked |= {"prompt": read_prompt(prompt_file)} if prompt_file else {}
            replayer: Replayer = (own := TenantReplayer(runtime, tenant, rate, write_rate))
            build = await own.plan_candidate(source, selection, fresh, asked)
        else:
            replayer = Replayer(runtime, rate, write_rate)
            build = await replayer.plan(source, selection, fresh, partitions)
        if dry_run:
            estimate = await replayer.estimate(build)
            print_json(estimate) if json else show_rows(estimate_rows(estimate))
            return
        number, reading = build.generation.number, await replayer.build(build, promote)
        live = (await runtime.live_topics()).generation
        spent = summarise(reading.of(build.generation.apart_from(live)))
        promoted = number == live.number or (promote and not spent.dead_lettered)
        said, more = f"Generation {number} is {'live' if promoted else 'built'}.", dict[str, Any]()
        if build.trial:
            changed = (
                list((await own.promote_candidate(build, actor())).policy)
                if promoted
                else build.trial.changed
            )
            said = f"The candidate of tenant {tenant}, generation {number}, is {'promoted' if promoted else 'built'}."
            said += f" Its policy differs in {', '.join(changed) or 'nothing'}."
            more = {"tenant_id": tenant, "policy_changes": changed}
        elif promoted:
            await replayer.promote(number)
        if not promoted:
            said += (
                " See `afterword replay diff`, then `afterword replay promote`"
                + ", with --tenant" * bool(more)
                + "."
            )
        _report(spent, said, more | {"promoted": promoted, "waiting_tenants": replayer.carried}, json)
        _warn_of_waiting(replayer)
        if spent.dead_lettered:
            fail(
                f"some windows{f' of tenant {tenant}' if tenant else ''} went to the dead letters and keep their"
                " old memories; `afterword replay promote` accepts that"
            )

    run(work)


def _report(spent: "Status", said: str, more: dict[str, Any], json: bool) -> None:
    from afterword_service.cli.render import show_rows, work_rows

    if json:
        costs = "model_calls", "model_tokens", "model_token_details", "model_cost_dollars"
        print_json(
            {name: getattr(spent, name) for name in ("generation", "windows", *costs, "dead_lettered")} | more
        )
    else:
        show_rows([row for row in work_rows(spent) if row[0].startswith(("Windows", "Model", "Dead"))])
        print(printable(said))


def _warn_of_waiting(replayer: "Replayer") -> None:
    for tenant, cause in replayer.carried.items():
        warn(
            f"tenant {tenant} waits: {cause} What was not read again keeps its memories, and its backlog stays."
            " `afterword replay --tenant` redoes the rest later"
        )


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
                "tenant_id": trial.tenant_id if (trial := generations.builds[number].trial) else None,
                "promotion": trial.promotion.step if trial and trial.promotion else None,
                "lag": (await take_reading(log, generations.topics(number))).lag.total(),
            }
            for number in generations.kept
        ]

    def described(row: dict[str, Any]) -> str:
        if row["promotion"]:
            cut_short = "" if row["promotion"] == "promoted" else f", still {row['promotion']}"
            return f"the copy for a rollback of tenant {row['tenant_id']}{cut_short}"
        if row["tenant_id"]:
            return f"{row['state']}, a candidate of tenant {row['tenant_id']}"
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
    tenant: OneTenant = None,
    against: Annotated[
        int | None, typer.Option(help="By default the live one, or the one live before it.")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, max=10_000, help="At most this many of each kind.")] = 5,
    json: Json = False,
) -> None:
    """Show what a generation or a tenant's candidate gained, lost and changed."""
    from afterword_service.cli.render import show_diff
    from afterword_service.operations.replay import Replayer
    from afterword_streams.replay.diff import Diff, compare

    async def work(runtime: "Runtime") -> Diff:
        generations, (after, own) = await runtime.generations(), await _named(runtime, generation, tenant)
        live = generations.live
        if own and against in (None, live.generation):
            return await own.diff(await own.candidate(after), examples)
        before = against or (live.previous if after == live.generation else live.generation)
        if before is None:
            raise Misconfigured("there is no other generation; `afterword replay` builds one")
        if any([(await Replayer(runtime).kept(number)).trial for number in (before, after)]):
            raise Misconfigured("a tenant's candidate is compared with the live generation alone")
        sides = generations.topics(before), generations.topics(after)
        return await compare(await runtime.log(), await runtime.ledger(None), *sides, examples, wall_clock())

    (print_json if json else show_diff)(run(work))


@app.command()
def promote(
    generation: Newest = None, tenant: OneTenant = None, force: Force = False, json: Json = False
) -> None:
    """Switch to a generation, or give a tenant its candidate's memories and policy."""

    async def work(runtime: "Runtime") -> None:
        number, own = await _named(runtime, generation, tenant)
        if own:
            await _tell(
                own, await own.promote_candidate(await own.candidate(number), actor()), "promoted", json
            )
        else:
            await _switch(runtime, number, force, json)

    run(work)


@app.command()
def rollback(tenant: OneTenant = None, force: Force = False, json: Json = False) -> None:
    """Undo the last promotion, or a tenant's own last one."""
    from afterword_service.operations.tenant_replay import TenantReplayer

    async def work(runtime: "Runtime") -> None:
        generations = await runtime.generations()
        if whose := tenant or generations.promoted_last():
            own = TenantReplayer(runtime, whose)
            await _tell(own, await own.roll_back(actor()), "rolled_back", json)
        elif generations.live.previous is None:
            raise Misconfigured("no other generation has been live")
        else:
            await _switch(runtime, generations.live.previous, force, json)

    run(work)


@app.command()
def drop(generation: int, json: Json = False) -> None:
    """Delete a generation's collection, and the topics that no other generation reads."""
    from afterword_service.operations.replay import Replayer

    run(lambda runtime: Replayer(runtime).drop(generation))
    answer(json, {"dropped": generation}, f"Generation {generation} is dropped.")


async def _named(
    runtime: "Runtime", number: int | None, tenant: str | None
) -> tuple[int, "TenantReplayer | None"]:
    """The generation that the arguments mean and, if that is a candidate, its tenant's replayer."""
    from afterword_service.operations.tenant_replay import TenantReplayer

    generations = await runtime.generations()
    if not tenant:
        number = number or generations.replayed_last()
        if not (trial := generations.builds[number].trial if number in generations.kept else None):
            return number, None
        tenant = trial.tenant_id
    own = TenantReplayer(runtime, tenant)
    return (await own.candidate(number)).generation.number, own


async def _switch(runtime: "Runtime", number: int, force: bool, json: bool) -> None:
    from afterword_service.operations.replay import Replayer

    await (replayer := Replayer(runtime)).promote(number, force)
    answer(json, {"live": number}, f"Generation {number} is live.")
    _warn_of_waiting(replayer)


async def _tell(replayer: "TenantReplayer", promotion: "Promotion", done: str, json: bool) -> None:
    tenant, live = replayer.tenant_id, (await replayer.runtime.generations()).live.generation
    policy = f", with its {', '.join(promotion.policy)}" if promotion.policy else ""
    said = f"The candidate of tenant {tenant}, generation {promotion.candidate}, is {done.replace('_', ' ')}{policy}."
    value = {
        "live": live,
        "tenant_id": tenant,
        done: promotion.candidate,
        "policy_changes": list(promotion.policy),
    }
    answer(json, value, printable(said))
    _warn_of_waiting(replayer)
