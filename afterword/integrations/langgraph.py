"""A scope's memories as a LangGraph store. Needs the `langgraph` extra.

An item is a fact in words. The store has one namespace, and the scope is never read from it.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, get_args

from afterword.client import Client, NotFound
from afterword.errors import Rejected
from afterword.integrations import extra
from afterword.integrations.tree import SERVED
from afterword.integrations.wording import is_complete, is_held, verdict
from afterword.memory import Memory, ScoredMemory, label
from afterword.records import Kind, Scope
from afterword.text import digest
from afterword.wire import Outcome

with extra("langgraph"):
    from langgraph.store.base import (
        BaseStore,
        GetOp,
        InvalidNamespaceError,
        Item,
        ListNamespacesOp,
        MatchCondition,
        Op,
        PutOp,
        Result,
        SearchItem,
        SearchOp,
    )

MAX_MATCHES = 100

Namespace = tuple[str, ...]


class AfterwordStore(BaseStore):
    """`scope` may be a function, called for each batch, so that one graph can serve many users.

    Afterword names memories itself, so `keys`, any other store, keeps which memories each of the
    graph's own keys stands for. It is given ids and never a memory's text.

    Labels of `namespace` may hold `{tenant_id}` and `{user_id}`. A value is `{field: text}`.
    """

    def __init__(
        self,
        client: Client,
        scope: Scope | Callable[[], Scope],
        *,
        keys: BaseStore,
        namespace: Namespace = ("memories",),
        field: str = "text",
    ) -> None:
        self._client, self._scope, self._keys = client, scope, keys
        self._namespace, self._field = namespace, field

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """In order. If it cannot honour one of them, it raises before it runs any."""
        scope = self._scope if isinstance(self._scope, Scope) else self._scope()
        namespace = tuple(
            each.format(tenant_id=scope.tenant_id, user_id=scope.user_id) for each in self._namespace
        )
        items = _Items(self._client, scope, _Keys(self._keys, scope), namespace, self._field)
        return [step() for step in [items.plan(op) for op in ops]]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)


class _Keys:
    """The graph's keys for one scope. A memory that has none answers to its id."""

    def __init__(self, store: BaseStore, scope: Scope) -> None:
        home = ("afterword-v1", digest(*scope.salt))
        self._store, self._by_key, self._by_id = store, (*home, "keys"), (*home, "ids")

    def ids(self, key: str) -> list[str]:
        item = self._store.get(self._by_key, key)
        return list(item.value["ids"]) if item else [key]

    def names(self, ids: Sequence[str]) -> list[str]:
        items = self._store.batch([GetOp(self._by_id, id) for id in ids])
        return [
            item.value["key"] if isinstance(item, Item) else id for id, item in zip(ids, items, strict=True)
        ]

    def bind(self, key: str, ids: Sequence[str]) -> None:
        """Search names a memory by a key only if that key stands for nothing else."""
        names: dict[str, Any] = dict.fromkeys(self.ids(key)) | (
            {ids[0]: {"key": key}} if len(ids) == 1 else {}
        )
        own = PutOp(self._by_key, key, {"ids": list(ids)} if ids else None, index=False)
        self._store.batch([own, *(PutOp(self._by_id, id, name, index=False) for id, name in names.items())])


class _Items:
    def __init__(self, client: Client, scope: Scope, keys: _Keys, namespace: Namespace, field: str) -> None:
        self._client, self._scope, self._keys = client, scope, keys
        self._namespace, self._field = namespace, field

    def plan(self, op: Op) -> Callable[[], Result]:
        """Check an operation, and give the call that runs it."""
        if isinstance(op, ListNamespacesOp):
            return partial(self._namespaces, op)
        if isinstance(op, SearchOp):
            self._require(op.namespace_prefix, self._namespace[: len(op.namespace_prefix)])
            return partial(self._search, op, _kinds(op))
        self._require(op.namespace, self._namespace)
        if isinstance(op, GetOp):
            return partial(self._get, op.key)
        return (
            partial(self._delete, op.key) if op.value is None else partial(self._put, op.key, self._text(op))
        )

    def _require(self, given: Namespace, own: Namespace) -> None:
        if tuple(given) != own:
            raise InvalidNamespaceError(f"this store has only the namespace {self._namespace}")

    def _text(self, op: PutOp) -> str:
        if op.ttl is not None:
            raise NotImplementedError("a memory has no ttl; it expires by its date or the tenant's policy")
        if op.index not in (None, [self._field], ["$"]):
            raise NotImplementedError("a memory's text is always indexed, and nothing else is")
        value = op.value or {}
        if value.keys() != {self._field} or not isinstance(text := value[self._field], str):
            raise NotImplementedError(
                f"a value must be {{{self._field!r}: text}}; keep other state elsewhere"
            )
        return text

    def _get(self, key: str) -> Item | None:
        served = _served(self._behind(key))
        return Item(**self._fields(key, served)) if served else None

    def _put(self, key: str, text: str) -> None:
        known = self._behind(key)
        served = _served(known)
        if len(served) != 1:
            _require_complete(self._remember(key, text, known))
        elif text not in (served[0].text, _labelled(served[0])):
            _require_complete(self._client.correct(self._scope, served[0].id, text, origin="agent"))

    def _remember(self, key: str, text: str, known: Sequence[Memory]) -> Outcome:
        """What the key stood for is forgotten only once the new text is in effect."""
        outcome = self._client.remember(self._scope, text, origin="agent")
        ids = [each.id for each in outcome.memories]
        replaced = [each.id for each in known if each.id not in ids and each.status in (*SERVED, "pending")]
        if is_complete(outcome):
            self._forget(replaced)
        self._keys.bind(key, ids if is_complete(outcome) else [*replaced, *ids])
        return outcome

    def _delete(self, key: str) -> None:
        self._forget(self._keys.ids(key))
        self._keys.bind(key, [])

    def _forget(self, ids: Iterable[str]) -> None:
        for id in ids:
            with contextlib.suppress(NotFound):
                _require_complete(self._client.forget(self._scope, id))

    def _search(self, op: SearchOp, kinds: list[Kind]) -> list[SearchItem]:
        end = op.offset + op.limit
        found: Sequence[Memory]
        if op.query and end:
            found = self._client.search(self._scope, op.query, limit=end, kinds=kinds)
        else:
            found = self._client.memories(self._scope, kinds=kinds)[::-1]
        found = found[op.offset : end]
        return [
            SearchItem(
                **self._fields(key, [each]), score=each.score if isinstance(each, ScoredMemory) else None
            )
            for key, each in zip(self._keys.names([each.id for each in found]), found, strict=True)
        ]

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        matches = all(_matches(each, self._namespace) for each in op.match_conditions or ())
        listed = matches and self._client.page(self._scope, limit=1).memories
        return [self._namespace[: op.max_depth]][op.offset : op.offset + op.limit] if listed else []

    def _behind(self, key: str) -> list[Memory]:
        found: dict[str, Memory] = {}
        for id in self._keys.ids(key):
            with contextlib.suppress(NotFound):
                memory = self._client.get(self._scope, id)
                found[memory.id] = memory
        return list(found.values())

    def _fields(self, key: str, memories: Sequence[Memory]) -> dict[str, Any]:
        times = [each.valid_from for each in memories] + [
            s.timestamp for each in memories for s in each.sources
        ]
        value = {self._field: "\n".join(map(_labelled, memories))}
        fields = {"namespace": self._namespace, "key": key, "value": value}
        return fields | {"created_at": min(times), "updated_at": max(times)}


def _kinds(op: SearchOp) -> list[Kind]:
    """What a search filters by. Raises for a search that it cannot honour."""
    if min(op.offset, op.limit) < 0:
        raise ValueError("offset and limit cannot be negative")
    if op.query and op.offset + op.limit > MAX_MATCHES:
        raise NotImplementedError(f"a query reaches its best {MAX_MATCHES} matches at most")
    if not op.filter:
        return []
    if op.filter.keys() != {"kind"} or op.filter["kind"] not in get_args(Kind):
        raise NotImplementedError(f"the only filter is a `kind`, one of {', '.join(get_args(Kind))}")
    return [op.filter["kind"]]


def _matches(condition: MatchCondition, namespace: Namespace) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(condition.path[::step], namespace[::step], strict=False)
    return len(condition.path) <= len(namespace) and all(wanted in ("*", part) for wanted, part in pairs)


def _labelled(memory: Memory) -> str:
    """A value has one field, so what the assistant gave is told from the user's words inside it."""
    return f"{label(memory)}: {memory.text}" if memory.recap else memory.text


def _served(memories: Iterable[Memory]) -> list[Memory]:
    return [each for each in memories if each.status in SERVED]


def _require_complete(outcome: Outcome) -> None:
    """LangGraph's writes return nothing, so one that a read would not see has to raise."""
    if not is_complete(outcome):
        reason = "not_applied" if not outcome.applied else "pending" if is_held(outcome) else "refused"
        raise Rejected(reason, verdict(outcome))
