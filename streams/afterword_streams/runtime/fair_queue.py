"""A queue that serves scopes in turn, so that one heavy user cannot starve the rest."""

from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
T = TypeVar("T")


class FairQueue(Generic[K, T]):
    """First in, first out within a key. True while some key that is not blocked has an item."""

    def __init__(self) -> None:
        self._ready: OrderedDict[K, deque[T]] = OrderedDict()
        self._blocked: dict[K, deque[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._ready)

    @property
    def next_key(self) -> K:
        """Whose items `pop` would give."""
        return next(iter(self._ready))

    def push(self, key: K, item: T) -> None:
        self._line(key).append(item)

    def put_back(self, key: K, items: list[T]) -> None:
        if items:
            self._line(key).extendleft(reversed(items))

    def pop(self, most: int = 1) -> tuple[K, list[T]]:
        key, line = self._ready.popitem(last=False)
        items = [line.popleft() for _ in range(min(most, len(line)))]
        if line:
            self._ready[key] = line
        return key, items

    def remove(self, matches: Callable[[K], bool]) -> list[T]:
        """Take out all items of the keys that match. A key that is blocked stays so."""
        items = [item for key in list(self._ready) if matches(key) for item in self._ready.pop(key)]
        for key in filter(matches, self._blocked):
            items += self._blocked[key]
            self._blocked[key].clear()
        return items

    def block(self, key: K) -> None:
        """Keep a key's items, and serve none of them until `unblock`."""
        self._blocked.setdefault(key, self._ready.pop(key, deque()))

    def unblock(self, key: K) -> None:
        if line := self._blocked.pop(key, None):
            self._ready[key] = line

    def _line(self, key: K) -> deque[T]:
        return self._blocked[key] if key in self._blocked else self._ready.setdefault(key, deque())
