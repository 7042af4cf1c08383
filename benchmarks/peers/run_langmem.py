"""LangMem's background manager with its defaults, on the in-memory store of its README."""

from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langgraph.store.memory import InMemoryStore
from langmem import create_memory_store_manager

from benchmarks.meter import message_lists, metered, serve

NAMESPACE = ("memories",)


def work(events, folder, url, **_):
    endpoint = {"model": "scripted", "api_key": "unused", "base_url": url}
    # The length check would download a tokeniser.
    embeddings = OpenAIEmbeddings(**endpoint, check_embedding_ctx_length=False)
    store = InMemoryStore(index={"dims": 384, "embed": embeddings})
    manager = create_memory_store_manager(ChatOpenAI(**endpoint), namespace=NAMESPACE, store=store)
    with metered() as figures:
        for messages in message_lists(events):
            manager.invoke({"messages": messages})
    return figures | {"memories": len(store.search(NAMESPACE, limit=10**6))}


serve(work)
