"""Choosing the memories of a context block."""

from afterword.context import Context
from afterword.memory import Memory
from afterword.records import Scope
from service.reading import recall
from sinks.store import ScopedStore


async def build_context(store: ScopedStore, scope: Scope, query: str, now_us: int, max_tokens: int) -> Context:
    memories: list[Memory] = [*await recall(store, scope, query, now_us, 10)]
    lines = "".join(f"- {memory.text.replace('<', '&lt;')}\n" for memory in memories)
    return Context(f"<memories>\n{lines}</memories>" if memories else "", memories)
