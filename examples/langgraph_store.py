"""A graph that keeps task state in LangGraph's checkpointer, and what it learns of a user in Afterword.

python examples/langgraph_store.py
"""

import operator
import os
from typing import Annotated, TypedDict
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime, get_runtime
from langgraph.store.memory import InMemoryStore

from afterword import Client, Scope
from afterword.integrations.langgraph import AfterwordStore


class State(TypedDict):
    said: Annotated[list[str], operator.add]
    recalled: list[str]


def listen(state: State, runtime: Runtime):
    text = state["said"][-1]
    if not text.endswith("?"):
        runtime.store.put(("memories",), str(uuid4()), {"text": text})
    return {"recalled": [item.value["text"] for item in runtime.store.search(("memories",), query=text)]}


url, key = os.environ.get("AFTERWORD_URL", "http://127.0.0.1:8420"), os.environ.get("AFTERWORD_KEY")

with Client(url, key) as client:
    store = AfterwordStore(client, lambda: get_runtime().context, keys=InMemoryStore())
    builder = StateGraph(State).add_node(listen).add_edge(START, "listen")
    graph = builder.compile(checkpointer=InMemorySaver(), store=store)
    for thread, text in [("monday", "I keep bees."), ("friday", "Do I keep bees?")]:
        config = {"configurable": {"thread_id": thread}}
        print(thread, graph.invoke({"said": [text]}, config, context=Scope("acme", "u1")))
