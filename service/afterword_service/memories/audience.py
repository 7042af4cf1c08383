"""Whose memories one read takes in: a user's, those of the groups that the caller vouches for, or both."""

from dataclasses import dataclass

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Scope, Tags
from afterword_core.entries import Entry
from afterword_service.app.runtime import Runtime
from afterword_service.memories.candidate import candidate_reader
from afterword_sinks.qdrant.store import ScopedStore


@dataclass(frozen=True)
class Audience:
    tenant_id: str
    user_id: str | None
    """Who is answered. None where a backend reads groups in no member's name."""
    groups: tuple[str, ...] = ()
    groups_only: bool = False
    """Leaves out the user's own memories, as a reply that the whole group will see should."""
    namespaces: tuple[str, ...] = ("",)
    candidate: bool = False
    """Whether to read the tenant's candidate in place of its live memories."""

    def __post_init__(self) -> None:
        if not self.groups and (self.groups_only or not self.user_id):
            raise Rejected("invalid_request", "name a `user_id` or a `group`; `groups_only` needs a `group`")

    @property
    def owners(self) -> list[Scope]:
        own = [Scope(self.tenant_id, self.user_id)] if self.user_id and not self.groups_only else []
        return [*own, *(Scope.of_group(self.tenant_id, each) for each in self.groups)]

    async def listing(self, runtime: Runtime, tags: Tags = ()) -> tuple[ScopedStore, Scope]:
        """A store that reads all of it, for a person to look at, and the scope to read it with."""
        first, *others = self.owners
        reader = await (candidate_reader(runtime, self.tenant_id) if self.candidate else runtime.reader())
        store = reader.selecting(self.namespaces, tags).along(others)
        return store, replace(first, namespace=min(self.namespaces))

    async def recalling(self, runtime: Runtime, tags: Tags = ()) -> tuple[ScopedStore, Scope]:
        """The same for what an assistant is told, which leaves out other members' unapproved instructions."""
        store, scope = await self.listing(runtime, tags)

        async def sift(entries: list[Entry]) -> list[Entry]:
            if not any(each.only_for for each in entries):
                return entries
            ids = ("", *(await runtime.ledger()).merges.ids_of(scope, self.user_id or ""))
            return [each for each in entries if each.only_for in ids]

        return store.sifted_by(sift) if self.groups else store, scope
