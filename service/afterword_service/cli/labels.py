"""The options that name groups, namespaces, tags, sessions and times."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_core.labels import (
    attribute_named,
    groups_named,
    namespace_named,
    namespaces_named,
    written_tags,
)
from afterword_core.views.sessions import Occasion
from afterword_service.cli.common import an_id, run

if TYPE_CHECKING:
    from afterword_service.app.runtime import Runtime
    from afterword_service.memories.audience import Audience
    from afterword_sinks.qdrant.store import ScopedStore

T = TypeVar("T")


@contextmanager
def _as_misuse(option: str) -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def one_namespace(names: list[str] | None) -> str | None:
    """The option is a list, or all but the last of several would be ignored."""
    with _as_misuse("--namespace"):
        found = set(map(namespace_named, names or ()))
    if len(found) > 1:
        raise typer.BadParameter("this command takes one namespace", param_hint="--namespace")
    return found.pop() if found else None


def several_groups(names: list[str] | None) -> tuple[str, ...]:
    with _as_misuse("--group"):
        return groups_named(names or ())


def one_group(names: list[str] | None) -> str | None:
    if len(found := several_groups(names)) > 1:
        raise typer.BadParameter("this command takes one group", param_hint="--group")
    return found[0] if found else None


def place_of(
    tenant: str, user: str | None, namespace: list[str] | None, group: list[str] | None
) -> tuple[Scope, str]:
    """The scope to act in and, if that is a group's, the member in whose name."""
    _require_user_or_group(user, group)
    name = one_namespace(namespace) or ""
    if named := one_group(group):
        return Scope.of_group(tenant, named, name), user or ""
    return Scope(tenant, user or "", name), ""


def _require_user_or_group(user: str | None, groups: list[str] | None) -> None:
    if not (user or groups):
        raise typer.BadParameter("it is needed, unless --group is given", param_hint="--user")


def tags_of(texts: list[str] | None) -> dict[str, str] | None:
    """For what is written, which has one value for each key."""
    with _as_misuse("--tag"):
        pairs = written_tags(texts or (), "--tag")
    if len(tags := dict(pairs)) < len(pairs):
        raise typer.BadParameter("a key is given twice", param_hint="--tag")
    return tags or None


def several_namespaces(names: list[str] | None) -> tuple[str, ...]:
    with _as_misuse("--namespace"):
        return namespaces_named(names or [""])


def attributes_of(names: list[str] | None) -> list[str]:
    with _as_misuse("--attribute"):
        return list(map(attribute_named, names or ()))


def occasion_of(session: str | None, since: str | None, until: str | None) -> Occasion:
    with _as_misuse("--since or --until"):
        return Occasion.named(session, since, until)


def audience_of(
    tenant: str,
    user: str | None,
    names: list[str] | None,
    groups: list[str] | None,
    groups_only: bool = False,
) -> "Audience":
    from afterword_service.memories.audience import Audience

    _require_user_or_group(user, groups)
    if groups_only and not groups:
        raise typer.BadParameter("it needs --group", param_hint="--groups-only")
    return Audience(tenant, user, several_groups(groups), groups_only, several_namespaces(names))


def read_selected(
    audience: "Audience",
    tags: list[str] | None,
    work: Callable[["ScopedStore", Scope], Awaitable[T]],
    *,
    listing: bool = False,
) -> T:
    """Run `work` on a store that sees only what the audience may, and what has these tags."""
    with _as_misuse("--tag"):
        wanted = written_tags(tags or (), "--tag")

    async def reading(runtime: "Runtime") -> T:
        return await work(*await (audience.listing if listing else audience.recalling)(runtime, wanted))

    return run(reading)


_Names = list[str] | None
Namespace = Annotated[_Names, typer.Option("--namespace", metavar="NAME", help="Instead of the default one.")]
Namespaces = Annotated[
    _Names,
    typer.Option("--namespace", metavar="NAME", help="Instead of `default`. Repeat it to read several."),
]
Attributes = Annotated[
    _Names, typer.Option("--attribute", metavar="NAME", help="Only this one, such as home. Repeatable.")
]
OnlyNamespace = Annotated[
    _Names,
    typer.Option("--namespace", metavar="NAME", help="Only this one, instead of all. May be `default`."),
]
Member = Annotated[
    str | None, typer.Option("--user", help="The user's id. Optional with --group.", callback=an_id)
]
Group = Annotated[
    _Names, typer.Option("--group", metavar="NAME", help="In this group, as --user or else as its backend.")
]
Groups = Annotated[
    _Names, typer.Option("--group", metavar="NAME", help="With this group's memories. Repeatable.")
]
GroupsOnly = Annotated[bool, typer.Option("--groups-only", help="Leave out the user's own memories.")]
Tags = Annotated[_Names, typer.Option("--tag", metavar="KEY=VALUE", help="Give it this tag. Repeatable.")]
TagFilter = Annotated[
    _Names, typer.Option("--tag", metavar="KEY=VALUE", help="Only memories with this tag. Repeatable.")
]
InSession = Annotated[
    str | None,
    typer.Option("--session", metavar="ID", help="Only what was said in this chat.", callback=an_id),
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Only what was said from this time or day on.")
]
Until = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Only what was said up to this time, or the end of this day (UTC)."),
]
