"""Change events: which memory of whom changed, without its text."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from afterword.records import Kind, Scope


class Change(Struct, frozen=True, tag="change.v1"):
    """A record of the `changes` topic."""

    change: Literal["added", "changed", "ended", "removed"]
    tenant_id: str
    user_id: str
    """In a group, who said it. Nobody said a recap."""
    group: str
    """Empty unless the memory is a group's."""
    namespace: str
    """Empty for the default one."""
    memory_id: str
    kind: Kind
    status: Literal["current", "superseded", "disputed", "pending", "removed"]
    """What it is now. One that is added as `superseded` is history from the start."""
    session_id: str | None
    """The chat that caused it, if one did."""
    trigger: str
    """That of the window which caused it, or else a word such as `command`, `upkeep` or `replay`."""
    moved_to: str | None
    """For a removed one, the memory that it became part of."""
    at: datetime

    @property
    def scope(self) -> Scope:
        if self.group:
            return Scope.of_group(self.tenant_id, self.group, self.namespace)
        return Scope(self.tenant_id, self.user_id, self.namespace)


class ChangePage(Struct, frozen=True):
    changes: list[Change]
    """Oldest first for each user."""
    cursor: str
    """Pass it to get the changes after these."""
    more: bool
    """Whether to ask again at once."""
    missed: bool = False
    """Whether the cursor was older than the retention, so that changes may be missing."""
