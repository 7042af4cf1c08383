"""Files whose faults could lose, merge or reorder turns without a word."""

import gzip
import json

import pytest

from afterword_streams.files.splitting import split_items
from tests.formats.rig import publish
from tests.formats.test_files import WHO, jsonl
from tests.support.events import SCOPE, event, turn

JUNK = b"\xff\xfe\x80 junk\n"
ZURICH = jsonl([turn("Zürich")]).encode()


@pytest.mark.parametrize(
    "content",
    [
        ZURICH + JUNK,
        JUNK + ZURICH,
        jsonl([turn("Hi")]).encode() + JUNK + jsonl([turn("a " * 200_000)]).encode() + ZURICH,
    ],
    ids=["after", "first", "far before"],
)
async def test_a_line_of_junk_costs_only_itself_once_the_encoding_is_named(tmp_path, content):
    found = await publish(tmp_path, content, encoding="utf-8")
    assert (found.texts[-1], found.problems) == ("Zürich", 1)


@pytest.mark.parametrize(
    "content",
    [
        ZURICH + JUNK,
        ZURICH.replace(b"\xbc", b"") + ZURICH,
        jsonl([turn("Я живу в Казани.")]).encode().replace("ж".encode(), b"\xd0"),
        ZURICH.replace(b"\xbc", b"") + jsonl([turn("a " * 200_000)]).encode() + ZURICH,
        jsonl([turn("我住在北京。")]).encode().replace("北".encode(), "北".encode()[:2]),
    ],
    ids=["junk", "cut", "same line", "far before", "no spaces"],
)
async def test_damaged_utf8_is_never_read_as_a_code_page(tmp_path, content):
    found = await publish(tmp_path, content)
    assert "--encoding utf-8" in found.reports[-1] and found.problems
    assert not any("¼" in each or "Ð" in each for each in found.texts)


@pytest.mark.parametrize("content", [ZURICH * 200 + JUNK + ZURICH, ZURICH + ZURICH.partition(b"\xbc")[0]])
async def test_later_junk_or_a_cut_last_letter_costs_only_its_line(tmp_path, content):
    found = await publish(tmp_path, content)
    assert (set(found.texts), found.problems) == ({"Zürich"}, 1)


async def test_an_accent_in_the_last_byte_shows_the_code_page(tmp_path):
    found = await publish(tmp_path, b"role,content\nuser,caf\xe9", **WHO)
    assert (found.texts, found.problems) == (["café"], 0)


def split(text, size):
    data = text.encode()
    return list(split_items(data[at : at + size] for at in range(0, len(data), size)))


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize("indent", ["", "  "])
@pytest.mark.parametrize("broken", ['{"a": 1,', '{"a": [{"b": 1}]', '{"a": [{"b": "cut', '{"a": [1},'])
def test_an_item_that_is_never_closed_costs_only_itself(broken, indent, size):
    text = f'[\n{indent}{broken}\n{indent}{{"n": 2}},\n{indent}{{"n": 3}}\n]'
    assert split(text, size)[1:] == [(3, b'{"n": 2}'), (4, b'{"n": 3}')]


def test_nested_objects_that_are_indented_like_their_item_stay_in_it():
    item = '{"messages": [{"n": 1}, \n {"n": 2}], "a":\n {}}'
    assert [each for _, each in split(f"[{item}, \n {item}]", 1000)] == [item.encode()] * 2


@pytest.mark.parametrize(("field", "flag"), [("user_id", "user"), ("tenant_id", "tenant")])
@pytest.mark.parametrize(
    "content", ["Customer,role,content\nada,user,Hi", '{"Customer": "ada", "role": "user", "content": "Hi"}']
)
async def test_a_mistyped_field_is_named_and_never_filled_from_a_flag(tmp_path, content, field, flag):
    found = await publish(tmp_path, content, fields={field: "Custmer"}, **WHO)
    assert not found.events
    assert f"--field {field}=Custmer" in found.reports[0] and f"--{flag}" not in found.reports[0]


async def test_a_row_that_ends_before_an_id_is_refused(tmp_path):
    found = await publish(tmp_path, "role,content,timestamp,user_id\nuser,cut off\nuser,whole,,ada", **WHO)
    assert found.texts == ["whole"]
    assert found.reports == ["file0:2: the row ends before the column of `user_id`"]


async def test_stray_quotes_in_two_rows_of_tsv_do_not_join_them(tmp_path):
    rows = 'role\tcontent\nuser\t"Dune is long\nassistant\tIt is.\n\nuser\tMy TV is 55"\nuser\t"two\nlines"\n'
    found = await publish(tmp_path, rows, **WHO)
    assert (found.texts, found.problems) == (['"Dune is long', "It is.", 'My TV is 55"', "two\nlines"], 0)


@pytest.mark.parametrize("write", [jsonl, json.dumps])
@pytest.mark.parametrize("ids", [(None, None), ("u9", "a1")])
async def test_the_messages_of_one_object_keep_their_order_in_a_backward_file(tmp_path, write, ids):
    def call(n):
        asked = {"role": "user", "content": f"Q{n}", "id": ids[0] and f"{ids[0]}{n}"}
        answered = {"role": "assistant", "content": f"A{n}", "id": ids[1] and f"{ids[1]}{n}"}
        return SCOPE | {"session_id": "s1", "timestamp": 1773388800 + n, "messages": [asked, answered]}

    assert (await publish(tmp_path, write([call(2), call(1)]))).texts == ["Q1", "A1", "Q2", "A2"]


async def test_a_command_with_no_id_or_time_is_new_in_another_file_and_not_in_the_same(tmp_path):
    paris = event("remember", content="Lives in Paris")
    first, later = jsonl([paris, turn("one")]), jsonl([paris, turn("two")])
    files = first, first, later, gzip.compress(later.encode())
    found = await publish(tmp_path, *files)
    ids = [each.turn_id for each in found.events if each.type == "remember"]
    assert ids[0] == ids[1] != ids[2] and found.texts.count("two") == 2 and not found.problems
