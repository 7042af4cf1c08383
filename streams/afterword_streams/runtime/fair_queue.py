"""A queue that serves scopes in turn, so that one heavy user cannot starve the rest."""

from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
T = TypeVar("T")


class FairQueue(Generic[K, T]):
    """First in, first out within a key, and backfill last. True while a key that is not blocked has an item."""

    def __init__(self, is_backfill: Callable[[T], bool] = lambda item: False) -> None:
        self._is_backfill = is_backfill
        self._lines: dict[tuple[K, bool], deque[T]] = {}
        self._turns: dict[bool, OrderedDict[K, None]] = {False: OrderedDict(), True: OrderedDict()}
        """The keys that may be served, for live items and for backfill."""
        self._blocked: set[K] = set()

    def __bool__(self) -> bool:
        return any(self._turns.values())

    @property
    def next_key(self) -> K:
        """Whose items `pop` would give."""
        return next(iter(self._turns[self.next_is_backfill]))

    @property
    def next_is_backfill(self) -> bool:
        return not self._turns[False]

    def has_live(self, key: K) -> bool:
        """Also while the key is blocked."""
        return (key, False) in self._lines

    def push(self, key: K, item: T) -> None:
        self._line(key, self._is_backfill(item)).append(item)

    def put_back(self, key: K, items: list[T]) -> None:
        for item in reversed(items):
            self._line(key, self._is_backfill(item)).appendleft(item)

    def pop(self, most: int = 1) -> tuple[K, list[T]]:
        key, backfill = self.next_key, self.next_is_backfill
        line = self._lines[key, backfill]
        items = [line.popleft() for _ in range(min(most, len(line)))]
        if line:
            self._turns[backfill].move_to_end(key)
        else:
            self._take_line(key, backfill)
        return key, items

    def remove(self, matches: Callable[[K], bool], backfill: bool = False) -> list[T]:
        """Take out the live items, or the backfill, of the keys that match. A key that is blocked stays so."""
        keys = [key for key, kind in self._lines if kind == backfill and matches(key)]
        return [item for key in keys for item in self._take_line(key, backfill)]

    def block(self, key: K) -> None:
        """Keep a key's items, and serve none of them until `unblock`."""
        self._blocked.add(key)
        for turns in self._turns.values():
            turns.pop(key, None)

    def unblock(self, key: K) -> None:
        self._blocked.discard(key)
        for backfill, turns in self._turns.items():
            if (key, backfill) in self._lines:
                turns[key] = None

    def _line(self, key: K, backfill: bool) -> deque[T]:
        if key not in self._blocked:
            self._turns[backfill][key] = None
        return self._lines.setdefault((key, backfill), deque())

    def _take_line(self, key: K, backfill: bool) -> deque[T]:
        self._turns[backfill].pop(key, None)
        return self._lines.pop((key, backfill))
