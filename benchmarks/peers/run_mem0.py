"""Mem0 with its defaults: Qdrant's local mode and a SQLite history."""

from mem0 import Memory

from benchmarks.meter import message_lists, metered, serve


def work(events, folder, url, **_):
    endpoint = {"model": "scripted", "api_key": "unused", "openai_base_url": url}
    memory = Memory.from_config(
        {
            "llm": {"provider": "openai", "config": endpoint},
            "embedder": {"provider": "openai", "config": endpoint},
            "vector_store": {"provider": "qdrant", "config": {"path": folder, "embedding_model_dims": 384}},
            "history_db_path": f"{folder}/history.db",
        }
    )
    with metered() as figures:
        added = [memory.add(messages, user_id="user")["results"] for messages in message_lists(events)]
    return figures | {"memories": sum(map(len, added))}


serve(work)
