"""Which user ids were merged into which. It is a pure function of the `erasures` topic, so all processes agree.

The first merge of an id stands. A later one that contradicts it changes nothing.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_core.records import Erasure, Merge

_CACHED_FAMILIES = 256


class Merges:
    """Each method that returns scopes keeps the namespace of the one that it is given."""

    def __init__(self) -> None:
        self._into: dict[tuple[str, str], str] = {}
        self._since: dict[tuple[str, str], int] = {}
        self._from: dict[tuple[str, str], list[str]] = {}
        self._further: dict[tuple[str, str], str] = {}
        """As `_into`, but it skips ahead once a chain has been walked."""
        self._flagged: set[tuple[str, str | None]] = set()
        self._family_of = lru_cache(_CACHED_FAMILIES)(lambda account: (account, *self.former(account)))

    def note(self, merge: Merge) -> None:
        if not (self.is_merged(merge.former) or self.refusal(merge)):
            self._into[merge.tenant_id, merge.from_user_id] = merge.user_id
            self._further[merge.tenant_id, merge.from_user_id] = merge.user_id
            self._family_of.cache_clear()
            if (merge.tenant_id, merge.from_user_id) in self._flagged:
                self.flag(merge.tenant_id, merge.user_id)
            self._since[merge.tenant_id, merge.from_user_id] = merge.sent_us
            self._from.setdefault((merge.tenant_id, merge.user_id), []).append(merge.from_user_id)

    def flag(self, tenant_id: str, user_id: str | None) -> None:
        """Mark a person, who keeps the mark through later merges. With no id, all of a tenant's."""
        self._flagged.add((tenant_id, user_id and self.account(Scope(tenant_id, user_id)).user_id))

    def is_flagged(self, scope: Scope) -> bool:
        tenant_id, user_id = scope.tenant_id, self.account(scope).user_id
        return (tenant_id, None) in self._flagged or (tenant_id, user_id) in self._flagged

    def refusal(self, merge: Merge) -> Rejected | None:
        """None for a merge that is new, or that says what holds already."""
        account = self.account(Scope(merge.tenant_id, merge.user_id))
        if account == merge.former:
            return Rejected("merge_cycle", "`user_id` was merged into `from_user_id`, which is the account")
        if self.is_merged(merge.former) and self.account(merge.former) != account:
            return Rejected("already_merged", "`from_user_id` was merged into another account")
        return None

    def is_merged(self, scope: Scope) -> bool:
        """Whether it is a former id."""
        return (scope.tenant_id, scope.user_id) in self._into

    def since(self, scope: Scope) -> int:
        """When a former id was merged."""
        return self._since.get((scope.tenant_id, scope.user_id), 0)

    def has_former(self, scope: Scope) -> bool:
        return (scope.tenant_id, scope.user_id) in self._from

    def onward(self, scope: Scope) -> list[Scope]:
        """The scope, then the one that it was merged into, and so on to the account."""
        path = [scope]
        while user_id := self._into.get((scope.tenant_id, path[-1].user_id)):
            path.append(replace(scope, user_id=user_id))
        return path

    def account(self, scope: Scope) -> Scope:
        """Where its memories are kept. That is the scope itself unless it was merged."""
        if (key := (scope.tenant_id, scope.user_id)) not in self._further:
            return scope
        passed = []
        while key in self._further:
            passed.append(key)
            key = scope.tenant_id, self._further[key]
        self._further |= dict.fromkeys(passed, key[1])
        return replace(scope, user_id=key[1])

    def former(self, scope: Scope) -> list[Scope]:
        """All that were merged into it, directly or not. The direct ones come first, newest first."""
        ids = [scope.user_id]
        for user_id in ids:
            ids += reversed(self._from.get((scope.tenant_id, user_id), ()))
        return [replace(scope, user_id=each) for each in ids[1:]]

    def family(self, scope: Scope) -> Sequence[Scope]:
        """The account that it belongs to, and then all of that account's former ids."""
        account = self.account(scope)
        return self._family_of(account) if self.has_former(account) else (account,)

    def ids_of(self, scope: Scope, author: str) -> list[str]:
        """All the ids of a member of this group, the account first. None for no author."""
        return [each.user_id for each in self.family(Scope(scope.tenant_id, author))] if author else []

    def of_former_ids(self, erasure: Erasure) -> list[Erasure]:
        """The same erasure, for each former id of its user."""
        field, user_id = ("author", erasure.author) if erasure.author else ("user_id", erasure.user_id)
        former = self.former(Scope(erasure.tenant_id, user_id)) if user_id else []
        return [replace(erasure, **{field: each.user_id}) for each in former]
