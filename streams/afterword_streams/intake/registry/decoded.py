"""A record as JSON, with what that JSON cannot say."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from afterword.errors import Rejected

FieldPath = tuple[str, ...]
"""Field names from the top of a record. It has no step for the index of a list."""


class Decoded(NamedTuple):
    json: bytes
    zeros: Collection[FieldPath] = ()
    """Whole numbers that are left out, because their format cannot tell 0 from a field that was never set."""
    unreadable: Collection[FieldPath] = ()
    """Fields that are left out, because they have no form in JSON."""

    def require_readable(self, paths: Iterable[str]) -> None:
        """Raises `Rejected` if one of these dotted paths leads to, into or around a field that is unreadable."""
        for wanted in map(_steps, paths if self.unreadable else ()):
            for lost in self.unreadable:
                if wanted[: len(lost)] == lost[: len(wanted)]:
                    raise Rejected("bad_record", f"`{'.'.join(lost)}` holds a value that cannot be read")

    def may_be_zero(self, path: str) -> bool:
        return _steps(path) in self.zeros


def _steps(path: str) -> FieldPath:
    return tuple(step for step in path.split(".") if not step.removeprefix("-").isdecimal())
