"""`afterword pages` and `afterword entities`."""

from typing import TYPE_CHECKING, Annotated

import typer

from afterword.times import wall_clock
from afterword_service.cli.common import Json, Tenant, fail, print_json, printable, warn
from afterword_service.cli.labels import Groups, Member, Namespaces, TagFilter, audience_of, read_selected

if TYPE_CHECKING:
    from afterword_core.views.pages import Views

app = typer.Typer()


@app.command()
def pages(
    tenant: Tenant,
    page: Annotated[str | None, typer.Argument(help="A page's title, alias, file name or id.")] = None,
    user: Member = None,
    group: Groups = None,
    namespace: Namespaces = None,
    tag: TagFilter = None,
    json: Json = False,
) -> None:
    """Print the index of a user's pages, or one page, as Markdown. With --json and no page, all of them."""
    from afterword_core.views.words import fold

    found = _read(tenant, user, group, namespace, tag).pages()
    if page is not None:
        wanted = fold(page)
        named = [each for each in found if wanted in map(fold, (each.id, each.name, each.title))]
        found = named or [each for each in found if wanted in map(fold, each.aliases)]
        if not found:
            fail("no page has that name; leave it out to see the index")
        if len(found) > 1:
            fail(f"several pages have that name: {', '.join(each.name for each in found)}")
    if json:
        print_json(found if page is None else found[0])
    else:
        print(found[0].markdown, end="")


@app.command()
def entities(
    tenant: Tenant,
    user: Member = None,
    group: Groups = None,
    namespace: Namespaces = None,
    tag: TagFilter = None,
    json: Json = False,
) -> None:
    """List the people, places and things that a user's memories name."""
    found = _read(tenant, user, group, namespace, tag).entities()
    if not found.complete:
        warn("this user has more memories or entities than the views cover")
    if json:
        print_json(found.entities)
        return
    for entity in found.entities:
        print(printable(f"{entity.title} ({entity.kind}, named in {len(entity.memory_ids)})"))
        for label, names in (("also", entity.aliases), ("with", [link.title for link in entity.links])):
            if names:
                print(printable(f"  {label}: {', '.join(names)}"))
    if not found.entities:
        print("No entities.")


def _read(
    tenant: str, user: str | None, groups: list[str] | None, names: list[str] | None, tags: list[str] | None
) -> "Views":
    from afterword_service.memories.reading import read_views

    return read_selected(
        audience_of(tenant, user, names, groups),
        tags,
        lambda store, scope: read_views(store, scope, wall_clock()),
    )
