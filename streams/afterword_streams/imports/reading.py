"""Finding the memories in a file, whichever program wrote it."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any, BinaryIO

from afterword.errors import Rejected
from afterword.memory import Memory
from afterword_core.rules.imports import Imported
from afterword_streams.files.reader import read_json
from afterword_streams.imports import mem0, own_export
from afterword_streams.imports.target import Target
from afterword_streams.intake.formats.values import field_of
from afterword_streams.runtime.containment import rejection
from afterword_streams.transfer.taken_back import Carried

Placed = Iterator[tuple[str, Imported | Carried | Rejected]]

INCOMPLETE = "incomplete"
"""The reason of a warning about the file as a whole, which refuses nothing."""

_OWN_TYPE = "export.v1"
_MEM0_LISTS = ("results", "memories", "records", "data")
_MEM0_DEFAULT_ROWS = 20


def read_imports(file: BinaryIO, target: Target) -> Placed:
    """Each memory with its place, or why that place is bad. Raises `Rejected` if the whole is unusable."""
    if not (values := list(read_json(file))):
        raise _unknown_format()
    items = list(_items(values))
    own = [(place, item) for place, item, is_own in items if is_own]
    if items and not own and not any(mem0.is_mem0_memory(item) for _, item, _ in items):
        cause = items[0][1]
        raise cause if isinstance(cause, Rejected) and cause.reason != "not_an_object" else _unknown_format()
    if not (target.tenant or own or not items):
        raise Rejected("missing_tenant", "a Mem0 export names no tenant; give --tenant")
    if field_of(values[-1], "next"):
        yield "", Rejected(INCOMPLETE, "its last page names a `next` one; import the other pages too")
    elif not own and any(_may_be_cut(each) for each in values):
        yield (
            "",
            Rejected(
                INCOMPLETE, "it has 20 memories, which is all that `get_all` gives unless `top_k` is set"
            ),
        )
    exports = [each for each in values if field_of(each, "type") == _OWN_TYPE]
    yield from _read_own(own, exports, target)
    for export in exports:
        yield from own_export.read_taken_back(field_of(export, "taken_back") or [], target)
    for place, item, is_own in items:
        try:
            if isinstance(item, Rejected):
                yield place, item
            elif not is_own:
                yield from [(place, each) for each in mem0.read_memory(place, item, target)]
        except Exception as error:
            yield place, rejection(error)


def _items(values: list[Any]) -> Iterator[tuple[str, Any, bool]]:
    """Each item's place, the item, and whether it is one of Afterword's own."""
    count, seen = 0, set[bytes]()
    for value in values:
        kind = field_of(value, "type")
        if isinstance(kind, str) and kind.startswith("export.") and kind != _OWN_TYPE:
            raise Rejected("unknown_format", "the export is in a later format; upgrade Afterword")
        lists = (each for name in _MEM0_LISTS if isinstance(each := field_of(value, name), list))
        for item in next(lists, [value]):
            count += 1
            if _is_repeat(item, seen):
                continue
            is_own = kind == _OWN_TYPE or field_of(item, "valid_from") is not None
            yield f"memory {count}", item, is_own


def _may_be_cut(value: Any) -> bool:
    """Mem0's library has no pages, and does not say that it left rows out."""
    rows = field_of(value, "results")
    return isinstance(rows, list) and len(rows) == _MEM0_DEFAULT_ROWS and "next" not in value


def _is_repeat(item: Any, seen: set[bytes]) -> bool:
    """The pages of a listing may overlap."""
    if field_of(item, "id") is None:
        return False
    before = len(seen)
    seen.add(blake2b(ascii(item).encode(), digest_size=12).digest())
    return len(seen) == before


def _read_own(items: list[tuple[str, Any]], exports: list[Any], target: Target) -> Placed:
    memories: dict[tuple[str, ...], tuple[str, Memory]] = {}
    for place, item in items:
        try:
            memory = own_export.decode_memory(item)
        except Rejected as error:
            yield place, error
            continue
        name = memory.tenant_id, own_export.owner_of(memory), memory.namespace, memory.id
        if memories.setdefault(name, (place, memory))[1] != memory:
            yield place, Rejected("invalid_field", "another memory of the file has the same `id`")
    if target.user and len({name[:2] for name in memories if name[1]}) > 1:
        raise Rejected("several_users", "the file holds several users, whom --user would make one")
    yield from own_export.read_memories(list(memories.values()), exports, target)


def _unknown_format() -> Rejected:
    return Rejected(
        "unknown_format",
        "the file is not an export of Afterword, or a list of Mem0's memories; `afterword ingest` reads chats",
    )
