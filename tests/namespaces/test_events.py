"""How events name a namespace and tags, in each shape, and how windows keep namespaces apart."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword_core.records import Boundary
from afterword_service.settings.inputs import InputTopic
from afterword_streams.intake.formats.event import prepare
from afterword_streams.intake.formats.items import to_item
from tests.formats.rig import publish
from tests.namespaces.rig import within
from tests.streams.test_windows import SCOPE, Driver, said
from tests.support.events import SCOPE as IDS
from tests.support.events import decode_event, event, turn

LABELS = {"memory_namespace": "support", "memory_tags": {"via": "web", "tier": 2}}
TAGS = {"via": "web", "tier": "2"}
MESSAGE = {"role": "user", "content": "I keep bees."}


def item(value):
    found = decode_event(json.dumps(value).encode())
    prepare(found)
    return to_item(found, 1)


@pytest.mark.parametrize(
    "value",
    [
        turn("I keep bees.", memory_namespace="support", memory_tags=TAGS),
        turn("I keep bees.", **LABELS),
        IDS | LABELS | {"messages": [MESSAGE | {"memory_namespace": "other"}]},
        IDS | {"memory_tags": {"via": "web"}, "messages": [MESSAGE | LABELS | {"memory_tags": {"tier": 2}}]},
        {"specversion": "1.0", "id": "1", "data": turn("I keep bees.", **LABELS)},
        {"attributes": IDS | LABELS | {"gen_ai.input.messages": [MESSAGE]}},
    ],
)
def test_every_shape_carries_both(value):
    found = item(value)
    assert (found.scope.namespace, found.turn.tags) == ("support", TAGS)


def test_a_platforms_own_fields_stay_ignored_unless_its_topic_maps_them():
    own = turn("I keep bees.", namespace="prod", tags=["a"], metadata={"tier": 2})
    assert (item(own).scope, item(own).turn.tags) == (SCOPE, None)
    topic = InputTopic(
        fields={"memory_namespace": "namespace", "memory_tags": "metadata"}, tags={"via": "$header.via"}
    )
    [found] = topic.reader.read(
        SimpleNamespace(value=json.dumps(own).encode(), key=None, headers=[("via", b"web")])
    )
    assert (found.namespace, found.memory_tags) == ("prod", TAGS)


async def test_a_file_gives_them_by_column_or_by_flag(tmp_path):
    rows = 'role,content,memory_namespace,memory_tags\nuser,Hi,support,"{""tier"":2}"\nuser,Ho,,\n'
    out = await publish(tmp_path, rows, tenant="acme", user="u1", namespace="sales", tags={"via": "web"})
    labels = [(each.type, each.namespace, each.memory_tags) for each in out.events]
    assert labels == [("turn", "support", TAGS), ("turn", "sales", {"via": "web"}), ("close", None, None)]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("memory_namespace", " support"),
        ("memory_namespace", "a\0b"),
        ("memory_namespace", "a" * 129),
        ("memory_namespace", ["a"]),
        ("memory_tags", ["a"]),
        ("memory_tags", {"a": {"b": "c"}}),
        ("memory_tags", {"a=b": "c"}),
        ("memory_tags", {"a": "c" * 257}),
        ("memory_tags", dict.fromkeys("abcdefghijklmnopq", "")),
    ],
)
def test_a_bad_one_is_refused_by_name(field, value):
    with pytest.raises(Rejected, match=field):
        item(turn("I keep bees.", **{field: value}))


def test_an_erasure_covers_all_unless_it_names_one_and_no_tag_can_fail_it():
    names = [
        item(event("erase", memory_namespace=name, memory_tags=[1], memory_all=True)).namespace
        for name in (None, "", "default", "a")
    ]
    assert names == [None, None, "", "a"]


def test_a_secret_in_a_tag_is_redacted():
    assert "hunter2" not in repr(item(turn("Hi", memory_tags={"note": "my password is hunter2"})))


def test_a_boundary_seals_its_own_namespace_or_without_one_all_of_its_session():
    scopes = [within(SCOPE, name) for name in ("a", "b", "c")]
    items = [replace(said("t1"), scope=scope) for scope in scopes]
    items += [replace(said("t1", session="s2"), scope=scopes[0])]
    items += [Boundary(scopes[1], "s1", "f", "flush"), Boundary(SCOPE, "s1", "c", "close")]
    driver = Driver()
    for each in items:
        driver.feed(each)
    sealed = [(each.scope.namespace, each.trigger) for each in driver.windows]
    assert sealed == [("b", "flush"), ("a", "close"), ("c", "close")]
    assert (len({each.id for each in driver.windows}), driver.windower.open_windows) == (3, 1)

    successor = Driver(driver.windows)
    for each in items:
        successor.feed(each)
    assert (successor.windows, successor.windower.open_windows) == (driver.windows, 1)
