"""The options that name namespaces, tags, sessions and times."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_core.labels import namespace_named, namespaces_named, written_tags
from afterword_core.views.sessions import Occasion
from afterword_service.cli.common import an_id, read

if TYPE_CHECKING:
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


def scope_of(tenant: str, user: str, namespace: list[str] | None) -> Scope:
    return Scope(tenant, user, one_namespace(namespace) or "")


def tags_of(texts: list[str] | None) -> dict[str, str] | None:
    """For what is written, which has one value for each key."""
    with _as_misuse("--tag"):
        pairs = written_tags(texts or (), "--tag")
    if len(tags := dict(pairs)) < len(pairs):
        raise typer.BadParameter("a key is given twice", param_hint="--tag")
    return tags or None


def several_namespaces(names: list[str] | None) -> Sequence[str]:
    with _as_misuse("--namespace"):
        return namespaces_named(names or [""])


def occasion_of(session: str | None, since: str | None, until: str | None) -> Occasion:
    with _as_misuse("--since or --until"):
        return Occasion.named(session, since, until)


def read_selected(
    user: Scope,
    names: list[str] | None,
    tags: list[str] | None,
    work: Callable[["ScopedStore", Scope], Awaitable[T]],
) -> T:
    """`read`, on a store that sees only these namespaces and what has these tags."""
    namespaces = several_namespaces(names)
    with _as_misuse("--tag"):
        wanted = written_tags(tags or (), "--tag")
    scope = Scope(user.tenant_id, user.user_id, min(namespaces))
    return read(lambda store: work(store.selecting(namespaces, wanted), scope))


_Names = list[str] | None
Namespace = Annotated[_Names, typer.Option("--namespace", metavar="NAME", help="Instead of the default one.")]
Namespaces = Annotated[
    _Names,
    typer.Option("--namespace", metavar="NAME", help="Instead of `default`. Repeat it to read several."),
]
OnlyNamespace = Annotated[
    _Names,
    typer.Option("--namespace", metavar="NAME", help="Only this one, instead of all. May be `default`."),
]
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
