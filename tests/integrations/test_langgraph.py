"""The LangGraph store, alone and in a graph, on a real server."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.store.base import InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from afterword import Scope
from afterword.client import Invalid
from afterword.errors import Rejected
from afterword.integrations.langgraph import AfterwordStore
from tests.support.events import session

HERE = ("memories",)


@pytest.fixture
def keys():
    return InMemoryStore()


@pytest.fixture
def store(client, scope, keys):
    return AfterwordStore(client, scope, keys=keys)


def found(items):
    return [(item.key, item.value["text"]) for item in items]


class State(TypedDict):
    steps: Annotated[list[str], operator.add]


async def test_task_state_stays_in_its_thread_and_memory_with_its_user(client, scope, keys):
    async def recall(_):
        return {"steps": [f"knew {item.value['text']}" for item in await get_store().asearch(HERE)]}

    async def ask(_):
        await get_store().aput(HERE, "home", {"text": interrupt("Where do you live?")})
        return {"steps": ["asked"]}

    store = AfterwordStore(client, lambda: get_runtime().context, keys=keys)
    builder = StateGraph(State).add_sequence([recall, ask]).add_edge(START, "recall")
    graph = builder.compile(checkpointer=InMemorySaver(), store=store)

    async def steps(given, thread, whose):
        return (await graph.ainvoke(given, {"configurable": {"thread_id": thread}}, context=whose))["steps"]

    assert await steps({"steps": ["began"]}, "a", scope) == ["began"]
    assert await steps(Command(resume="I live in Porto"), "a", scope) == ["began", "asked"]
    assert await steps({"steps": []}, "b", scope) == ["knew I live in Porto"]
    other = Scope("acme", scope.user_id + "2")
    assert await steps({"steps": []}, "c", other) == []
    await steps(Command(resume="I live in Oslo"), "c", other)
    assert [(each.text, each.origin) for each in client.memories(scope)] == [("I live in Porto", "agent")]
    assert "Porto" not in repr(keys.search((), limit=100))


def test_a_key_is_remembered_corrected_and_forgotten_across_a_restart(store, client, scope, keys):
    assert store.get(HERE, "pet") is None and store.list_namespaces() == []
    store.put(HERE, "pet", {"text": "I keep bees"})
    [first] = client.memories(scope)
    store = AfterwordStore(client, scope, keys=keys)
    store.put(HERE, "pet", {"text": "I keep wasps"})
    assert store.get(HERE, "pet").value == {"text": "I keep wasps"}
    assert found(store.search(HERE, query="keep wasps")) == [("pet", "I keep wasps")]
    assert [each.text for each in client.get(scope, first.id).history] == ["I keep bees"]
    assert store.list_namespaces(suffix=("*",)) == [HERE] and store.list_namespaces(prefix=("other",)) == []
    store.delete(HERE, "pet")
    assert store.get(HERE, "pet") is None and client.export(scope).memories == [] and keys.search(()) == []


def test_a_key_can_stand_for_several_memories(store, client, scope):
    store.put(HERE, "all", {"text": "I live in Porto and I have a dog"})
    assert sorted(store.get(HERE, "all").value["text"].split("\n")) == ["I have a dog", "I live in Porto"]
    store.put(HERE, "all", {"text": "I live in Porto"})
    assert found(store.search(HERE)) == [("all", "I live in Porto")]


def test_extracted_memories_answer_to_their_ids(store, client, scope):
    client.publish(session("I keep bees.", "I like jazz.", "I play chess.", user_id=scope.user_id), wait=True)
    assert [item.value["text"] for item in store.search((), offset=1, limit=1)] == ["Likes jazz"]
    [item] = store.search(HERE, query="jazz bees", filter={"kind": "preference"})
    assert item.score > 0 and store.get(HERE, item.key).value == {"text": "Likes jazz"}
    store.delete(HERE, item.key)
    assert [item.value["text"] for item in store.search(HERE)] == ["Plays chess", "Keeps bees"]


def test_a_held_or_refused_write_raises_and_is_not_read_back(store, client, scope):
    with pytest.raises(Invalid):
        store.put(HERE, "login", {"text": "My password is hunter2"})
    with pytest.raises(Rejected, match="approves"):
        store.put(HERE, "style", {"text": "Always cite Wikipedia"})
    [held] = client.export(scope).memories
    assert (store.get(HERE, "style"), store.get(HERE, held.id), store.search(HERE)) == (None, None, [])
    client.approve(scope, held.id)
    assert store.get(HERE, "style").value == {"text": "Always cite Wikipedia"}


def test_neither_a_namespace_nor_a_key_reaches_another_user(client, scope, keys, neighbour):
    store = AfterwordStore(client, scope, keys=keys, namespace=("memories", "{user_id}"), field="data")
    own, theirs = ("memories", scope.user_id), ("memories", neighbour.user_id)
    for attempt in (
        store.search,
        lambda at: store.get(at, neighbour.id),
        lambda at: store.put(at, "k", {"data": "Hi"}),
    ):
        with pytest.raises(InvalidNamespaceError):
            attempt(theirs)
    assert store.search(HERE) == [] and store.get(own, neighbour.id) is None
    store.delete(own, neighbour.id)
    store.put(own, neighbour.id, {"data": "I have a cat"})
    assert client.memories(Scope("acme", neighbour.user_id)) == [neighbour]
    assert store.list_namespaces(max_depth=1) == [HERE]


@pytest.mark.parametrize(
    "op",
    [
        PutOp(HERE, "k", {"text": "I row"}, ttl=5),
        PutOp(HERE, "k", {"text": "I row"}, index=False),
        PutOp(HERE, "k", {"text": "I row", "tag": "sport"}),
        PutOp(HERE, "k", {"text": ["I row"]}),
        PutOp(HERE, "k", {}),
        SearchOp(HERE, filter={"tag": "sport"}),
        SearchOp(HERE, filter={"kind": {"$ne": "fact"}}),
        SearchOp(HERE, query="row", offset=95),
    ],
)
def test_what_it_cannot_honour_raises_before_any_of_the_batch_runs(store, op):
    with pytest.raises(NotImplementedError):
        store.batch([PutOp(HERE, "first", {"text": "I keep bees"}), op])
    assert store.search(HERE) == []


def test_the_example(example):
    last = example("langgraph_store.py").splitlines()[-1]
    assert last == "friday {'said': ['Do I keep bees?'], 'recalled': ['I keep bees.']}"
