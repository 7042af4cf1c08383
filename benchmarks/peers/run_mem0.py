"""Mem0 with its defaults: Qdrant's local mode unless a server is given, and a SQLite history."""

from functools import cache
from pathlib import Path
from uuid import uuid4

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from mem0 import Memory

from benchmarks.meter import message_lists, metered, serve

USERS = {}


def open_memory(folder, url, /, **store):
    endpoint = {"model": "scripted", "api_key": "unused", "openai_base_url": url}
    store = (store or {"path": folder}) | {"embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "llm": {"provider": "openai", "config": endpoint},
            "embedder": {"provider": "openai", "config": endpoint},
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": f"{folder}/history.db",
        }
    )
    memory.vector_store._bm25_encoder = False  # As without its extras, though fastembed is installed.
    return memory


def ingest(events, folder, url, **_):
    memory = open_memory(folder, url)
    with metered() as figures:
        added = [memory.add(messages, user_id="user")["results"] for messages in message_lists(events)]
    return figures | {"memories": sum(map(len, added))}


class Embedder:
    """Afterword's model, on one thread as there. Mem0's own wrapper of fastembed cannot set that."""

    def __init__(self, name, folder):
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
        self._model = TextEmbedding(name, folder, threads=1)
        self.vector = cache(lambda text: self.embed_batch([text])[0])

    def embed(self, text, memory_action=None):
        return self.vector(text)

    def embed_batch(self, texts, memory_action=None):
        return [each.tolist() for each in self._model.embed(texts)]


def fill(url, memories, embedder, models, qdrant=None):
    """In local mode each user gets a store, since a search there takes time for every point of any user."""
    model, name = Embedder(embedder, models), f"bench{uuid4().hex}"
    server = {"url": qdrant, "api_key": "unused", "collection_name": name} if qdrant else {}
    for user, texts in memories.items():
        Path(user).mkdir()
        memory = USERS[user] = open_memory(user, url, **server)
        memory.embedding_model = model
        memory.add([{"role": "user", "content": text} for text in texts], user_id=user, infer=False)
    return {}


def chat(steps):
    """A search before each reply, and one `add` for each whole chat."""
    with metered() as figures:
        for user, _, exchanges, ends in steps:
            USERS[user].search(exchanges[-1][0], filters={"user_id": user})
            if ends:
                said = (zip(("user", "assistant"), each, strict=True) for each in exchanges)
                messages = [{"role": role, "content": content} for pair in said for role, content in pair]
                USERS[user].add(messages, user_id=user)
    return figures


def drop():
    next(iter(USERS.values())).vector_store.delete_col()
    return {}


JOBS = {each.__name__: each for each in (ingest, fill, chat, drop)}
serve(lambda job="ingest", **arguments: JOBS[job](**arguments))
