"""Whatever comes in is refused by name or becomes a record that the next stage can read."""

import gzip
import io
import json
from types import SimpleNamespace

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from afterword.errors import Rejected
from afterword_streams.files.reader import read_events
from afterword_streams.files.splitting import split_items
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.decoding import decode_plain, read_object
from afterword_streams.intake.formats.event import prepare
from afterword_streams.intake.formats.inputs import Input
from afterword_streams.intake.formats.items import to_item
from afterword_streams.intake.formats.mapping import Mapping
from afterword_streams.intake.redaction import redact, strip_recall
from tests.formats.test_files import CHATGPT, KINDS
from tests.support.events import decode_event, turn

NAMES = """tenant_id user_id session_id turn_id type role name content timestamp memory memory_id origin sent_us
messages parts text data kwargs id from value mapping parent message current_node specversion data_base64 input"""
WORDS = (
    "user assistant text turn close erase remember constructor human 2026-03-02 03/04/26 password: <memories>"
)

text = st.text(st.characters(codec=None, exclude_categories=()), max_size=12)
scalars = st.sampled_from(WORDS.split()) | text | st.none() | st.booleans() | st.integers() | st.floats()
names = st.sampled_from(NAMES.split())
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4),
    max_leaves=8,
)
objects = st.builds(
    dict.__or__,
    st.sampled_from([turn("Hi"), turn("Hi") | {"content": None}, turn("") | {"role": None} | CHATGPT]),
    st.dictionaries(names, values, max_size=3),
)
INPUTS = Input(), Input("acme", Mapping({"content": "data.0.text", "user_id": "$key"}))


def survives(event):
    """It must come through the publisher's encoding and a second cleaning unchanged."""
    if isinstance(event, Rejected):
        assert event.reason.isidentifier()
        return
    try:
        prepare(event)
    except Rejected:
        return
    again = decode_event(msgspec.json.encode(event))
    prepare(again)
    if event.type in ("edit", "delete"):
        assert again == event
        return
    stored = [msgspec.json.encode(to_item(each, 1_800_000_000 * 10**6)) for each in (event, again)]
    assert stored[0] == stored[1]


def record_survives(value):
    for each in INPUTS:
        for event in each.read(SimpleNamespace(value=value, key=b"u1", headers=())):
            survives(event)


def file_survives(data):
    for _, event in read_events(io.BytesIO(data)):
        survives(event)


def text_survives(data):
    """Text is cleaned by the publisher and again at intake."""
    text = data.decode(errors="replace")
    for clean in (redact, strip_recall):
        once = clean(text)
        assert clean(once) == once


@settings(max_examples=300)
@given(
    objects.map(lambda value: json.dumps(value).encode()) | st.binary(), st.sampled_from([b"", b"\0\0\0\0\1"])
)
def test_any_record(value, frame):
    record_survives(frame + value)


@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=12), max_size=6))
def test_any_text(words):
    text_survives(" ".join(words).encode())


@settings(max_examples=200)
@given(objects)
def test_the_quick_and_the_general_reader_store_the_same(value):
    if quick := decode_plain(json.dumps(value).encode()):
        [general] = read_object(value, Dates())
        assert (general.type, general.content, general.role, general.turn_id) == (
            quick.type,
            quick.content,
            quick.role,
            quick.turn_id,
        )


@settings(max_examples=300)
@given(
    st.sampled_from(list(KINDS.values())),
    st.integers(0, 700),
    st.integers(0, 30),
    st.binary(max_size=4),
    st.booleans(),
)
def test_any_damage_to_a_file(sample, at, length, patch, packed):
    data = gzip.compress(sample.encode(), mtime=0) if packed else sample.encode()
    file_survives(data[:at] + patch + data[at + length :])


@given(
    st.lists(st.dictionaries(st.text('"\\[]{},\n é', max_size=6), values, max_size=3), max_size=4),
    st.sampled_from([None, 0, 1]),
    st.integers(1, 9),
)
def test_items_are_found_wherever_the_chunks_end(items, indent, size):
    data = json.dumps(items, indent=indent).encode()
    found = split_items(data[at : at + size] for at in range(0, len(data), size))
    assert [json.dumps(json.loads(item)) for _, item in found] == [json.dumps(item) for item in items]
