"""`afterword list`, `search`, `context`, `profile`, `sessions` and `namespaces`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from afterword.memory import Profile, Status
from afterword.records import Kind
from afterword.times import wall_clock
from afterword_core.labels import DEFAULT_NAMESPACE
from afterword_service.cli.common import (
    Json,
    Tenant,
    moment,
    print_json,
    printable,
    read,
    run,
    warn,
)
from afterword_service.cli.labels import (
    Attributes,
    Group,
    Groups,
    GroupsOnly,
    InSession,
    Member,
    Namespaces,
    Since,
    TagFilter,
    Until,
    attributes_of,
    audience_of,
    occasion_of,
    place_of,
    read_selected,
)

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime

app = typer.Typer()


Candidate = Annotated[
    bool, typer.Option("--candidate", help="Ask the candidate that `replay --tenant` built last.")
]


def _kinds(names: list[str] | None) -> list[Kind] | None:

    known = get_args(Kind)
    if not set(names or ()) <= set(known):
        raise typer.BadParameter(f"must be one of {', '.join(known)}", param_hint="--kind")
    return [kind for kind in known if kind in names] if names else None


Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="KIND", help="Only fact, preference, episode or instruction. Repeatable."),
]


@app.command("list")
def list_memories(
    tenant: Tenant,
    everything: Annotated[
        bool, typer.Option("--all", help="Add superseded, pending and expired ones.")
    ] = False,
    kind: Kinds = None,
    attribute: Attributes = None,
    session: InSession = None,
    since: Since = None,
    until: Until = None,
    user: Member = None,
    group: Groups = None,
    groups_only: GroupsOnly = False,
    namespace: Namespaces = None,
    tag: TagFilter = None,
    json: Json = False,
) -> None:
    """List a user's current memories."""
    from afterword_service.cli.render import show_memories
    from afterword_service.memories.reading import list_all
    from afterword_sinks.qdrant.filters import SERVED

    whose = audience_of(tenant, user, namespace, group, groups_only)
    kinds, statuses = _kinds(kind), get_args(Status) if everything else SERVED
    occasion = occasion_of(session, since, until)
    attributes = attributes_of(attribute)
    found = read_selected(
        whose,
        tag,
        lambda store, scope: list_all(
            store.about(attributes).said_on(occasion), scope, statuses, wall_clock(), kinds
        ),
        listing=True,
    )
    (print_json if json else show_memories)(found)


@app.command()
def search(
    query: str,
    tenant: Tenant,
    limit: Annotated[int, typer.Option(min=1, max=100, help="At most this many.")] = 10,
    as_of: Annotated[
        int | None, typer.Option(parser=moment, metavar="TIME", help="What was true then, instead of now.")
    ] = None,
    kind: Kinds = None,
    attribute: Attributes = None,
    hop: Annotated[
        bool, typer.Option("--hop", help="Follow the entities that the best results name.")
    ] = False,
    past: Annotated[bool, typer.Option("--past", help="Add superseded and expired ones.")] = False,
    session: InSession = None,
    since: Since = None,
    until: Until = None,
    user: Member = None,
    group: Groups = None,
    groups_only: GroupsOnly = False,
    namespace: Namespaces = None,
    tag: TagFilter = None,
    candidate: Candidate = False,
    json: Json = False,
) -> None:
    """Search a user's memories, best first."""
    from afterword_service.cli.render import show_memories
    from afterword_service.memories.reading import recall

    whose = audience_of(tenant, user, namespace, group, groups_only)
    kinds, occasion = _kinds(kind), occasion_of(session, since, until)
    attributes = attributes_of(attribute)
    found = read_selected(
        replace(whose, candidate=candidate),
        tag,
        lambda store, scope: recall(
            store.about(attributes).said_on(occasion),
            scope,
            query,
            wall_clock(),
            limit,
            as_of,
            kinds,
            hop,
            past,
        ),
    )
    (print_json if json else show_memories)(found)


@app.command()
def context(
    tenant: Tenant,
    query: Annotated[str, typer.Argument(help="What to recall, beside the profile and instructions.")] = "",
    max_tokens: Annotated[int, typer.Option(min=1, max=100_000, help="The block's budget.")] = 800,
    relevant_only: Annotated[
        bool, typer.Option("--relevant-only", help="Recall only what a search would find.")
    ] = False,
    user: Member = None,
    group: Groups = None,
    groups_only: GroupsOnly = False,
    namespace: Namespaces = None,
    tag: TagFilter = None,
    candidate: Candidate = False,
    json: Json = False,
) -> None:
    """Print a block of a user's memories that is ready for a prompt."""
    from afterword_service.memories.context import build_context

    whose = audience_of(tenant, user, namespace, group, groups_only)
    block = read_selected(
        replace(whose, candidate=candidate),
        tag,
        lambda store, scope: build_context(
            store, scope, query, wall_clock(), max_tokens, relevant_only, user or ""
        ),
    )
    if json:
        print_json(block)
    elif block.text:
        print(block.text)
    else:
        warn("no memory applies, or none fits the budget")


@app.command()
def profile(
    tenant: Tenant,
    attribute: Attributes = None,
    user: Member = None,
    group: Groups = None,
    groups_only: GroupsOnly = False,
    namespace: Namespaces = None,
    json: Json = False,
) -> None:
    """Show the values that a user's attributes have now."""
    from afterword_service.cli.render import show_profile
    from afterword_service.memories.profile import read_profile

    whose, attributes = audience_of(tenant, user, namespace, group, groups_only), attributes_of(attribute)

    async def work(runtime: "Runtime") -> Profile:
        policy = (await runtime.tenants()).policies.of(tenant)
        return await read_profile(
            *await whose.listing(runtime, ()), policy, wall_clock(), attributes, user or ""
        )

    (print_json if json else show_profile)(run(work))


@app.command()
def sessions(
    tenant: Tenant,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many.")] = None,
    since: Since = None,
    until: Until = None,
    user: Member = None,
    group: Groups = None,
    groups_only: GroupsOnly = False,
    namespace: Namespaces = None,
    everywhere: Annotated[
        bool, typer.Option("--all", help="In every namespace, unless one is named.")
    ] = False,
    json: Json = False,
) -> None:
    """List a user's chats, newest first."""
    from afterword_service.cli.render import show_chats
    from afterword_service.memories.sessions import Sessions

    whose = audience_of(tenant, user, namespace, group, groups_only)
    names = None if everywhere and not namespace else whose.namespaces
    occasion = occasion_of(None, since, until)
    found = run(lambda runtime: Sessions(runtime).page(whose.owners, names, occasion, limit=limit)).sessions
    (print_json if json else show_chats)(found)


@app.command()
def namespaces(tenant: Tenant, user: Member = None, group: Group = None, json: Json = False) -> None:
    """List the namespaces in which a user or a group has memories."""
    whose, _ = place_of(tenant, user, None, group)
    found = read(lambda store: store.namespaces(whose))
    if json:
        print_json(found)
    else:
        print("\n".join(printable(each or DEFAULT_NAMESPACE) for each in found) or "No memories.")
