"""Telling the operator what is wrong with a file, in as few lines as will do."""

from collections import Counter
from collections.abc import Callable

from afterword_streams.files.reader import Place

NOT_A_MESSAGE = "missing_role"
_HELD_LINES = 101
"""One more than are printed, so that the operator is told that there were more."""


class FileProblems:
    """A bad line among good ones is named. A document with no usable turn gets one line for each cause.

    Which of the two it is shows only at its first usable turn, so problems are held until then.
    """

    def __init__(self, name: str, problem: Callable[[str], None]) -> None:
        self._name, self._problem = name, problem
        self._member, self._member_is_usable, self._is_usable = "", False, False
        self._held: list[tuple[str, str]] = []
        """The reason and the line for the first problems of the current document."""
        self._held_counts: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}
        """The first line for each reason, of the documents that gave nothing."""
        self._counts: Counter[str] = Counter()

    def bad(self, place: Place, reason: str, cause: str) -> None:
        self._move_to(place.member)
        line = f"{self._name}:{place}".removesuffix(":") + f": {cause}"
        if self._member_is_usable:
            self._problem(line)
            return
        self._held_counts[reason] += 1
        if len(self._held) < _HELD_LINES or self._held_counts[reason] == 1:
            self._held.append((reason, line))

    def usable(self, place: Place) -> None:
        self._move_to(place.member)
        self._is_usable = self._member_is_usable = True
        if self._held:
            for _, line in self._held:
                self._problem(line)
            self._held, self._held_counts = [], Counter()

    def finish(self) -> None:
        self._end_document()
        lines = [self._summary(reason) for reason in self._causes()]
        if not self._is_usable:
            lines[-1:] = [". ".join([*lines[-1:], f"{self._name} holds no usable turn"])]
        for line in lines:
            self._problem(line)

    def _causes(self) -> list[str]:
        """Records of a foreign format fail in several ways, and only the format is worth naming."""
        for reason in ("unknown_format", NOT_A_MESSAGE):
            if reason in self._firsts and not self._is_usable:
                return [reason]
        return list(self._firsts)

    def _summary(self, reason: str) -> str:
        more = self._counts[reason] - 1
        if reason == NOT_A_MESSAGE and not self._is_usable:
            return (
                f"{self._name}: no record has a `role`, so this is not a format that Afterword reads; name its"
                " fields, as in --field role=author.kind --field content=body"
            )
        return self._firsts[reason] + (f" (and {more:,} more like it)" if more else "")

    def _move_to(self, member: str) -> None:
        if member != self._member:
            self._end_document()
            self._member, self._member_is_usable = member, False

    def _end_document(self) -> None:
        for reason, line in self._held:
            self._firsts.setdefault(reason, line)
        self._counts += self._held_counts
        self._held, self._held_counts = [], Counter()
