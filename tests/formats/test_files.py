"""Files of each kind, as programs write them and as people save them."""

import csv
import gzip
import io
import json
import random
import tracemalloc
import unicodedata
import zipfile

import pytest

from afterword_streams.files.reader import read_events
from afterword_streams.intake.formats.limits import MAX_CONVERSATION_BYTES
from tests.formats.rig import publish
from tests.support.events import event, session, turn
from tests.support.stack import scripted

WHO = {"tenant": "acme", "user": "u1"}
LINES = ['I run a café, "Zoë’s".\nIt is small; [really}.', "A: Lovely – where?", "yes", "yes"]
TEXTS = [line.removeprefix("A: ") for line in LINES]
TURNS = [turn(line, timestamp=f"2026-03-13T09:0{n}:00Z") for n, line in enumerate(LINES)]
MESSAGES = [{"role": each["role"], "content": each["content"]} for each in TURNS]


def jsonl(events):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in events)


def table(events=TURNS, header=None, **dialect):
    out = io.StringIO()
    rows = [header or events[0].keys(), *(each.values() for each in events)]
    csv.writer(out, lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


KINDS = {
    "lines": jsonl(TURNS),
    "array": json.dumps(TURNS, ensure_ascii=False),
    "indented array": json.dumps(TURNS, indent=2, ensure_ascii=False),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in TURNS),
    "messages": jsonl([{"messages": TURNS}]),
    "csv": table(),
    "tsv": table(delimiter="\t"),
    "semicolons under a title": "sep=;\nChat export, March\n\n" + table(delimiter=";") + ";;;;;\n\n",
    "other names": table(
        header=["Tenant", " User ID", "Conversation-Id", "SENDER", "Message", "Created At (UTC)"]
    ),
    "day first": table().replace("2026-03-13T", "13/03/2026 ").replace(":00Z", ""),
    "two tables joined": table(TURNS[:2]) + "\ufeff" + table(TURNS[2:]),
}
SAVED = {
    "as it is": str.encode,
    "marked": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252", "ignore"),
    "accents apart": lambda text: unicodedata.normalize("NFD", text).encode(),
    "old mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "blank lines around": lambda text: f"\n \n{text}\n\n".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zip": lambda text: zipped({"chats/a.json": text, "__MACOSX/chats/._a.json": "\0", "a.png": "\0"}),
}


@pytest.mark.parametrize("kind", KINDS)
async def test_every_kind_however_saved_gives_the_same_events_and_ids(tmp_path, kind):
    expected = await publish(tmp_path, KINDS["lines"])
    assert expected.story == [*TEXTS, "close"]
    for name, save in SAVED.items():
        found = await publish(tmp_path, save(KINDS[kind]))
        assert (found.events, found.problems) == (expected.events, 0), name


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Ich wohne in Köln und zahle 900 € für die Wohnung."),
        ("cp1250", "Mieszkam w Łodzi i mam małą córkę, która uwielbia książki."),
        ("cp1251", "Я живу в Казани и держу пчёл на даче у родителей."),
        ("cp932", "私は東京に住んでいて、週末はよく山に登ります。"),
    ],
)
async def test_a_code_page_is_found_even_far_into_a_file_and_the_guess_is_told(tmp_path, encoding, text):
    found = await publish(tmp_path, jsonl([turn("a " * 100_000), turn(text)]).encode(encoding))
    assert (found.texts[1], found.problems) == (text, 0)
    assert "--encoding" in found.reports[0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"a.jsonl": data})])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
async def test_one_foreign_turn_among_many_plain_ones_is_read(tmp_path, encoding, pack):
    plain = [turn(f"I bought {n} litres of milk at the shop.") for n in range(1500)]
    found = await publish(tmp_path, pack(jsonl([*plain, turn("Я живу в Казани."), *plain]).encode(encoding)))
    assert "Я живу в Казани." in found.texts and not found.problems


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
async def test_a_byte_order_mark_is_dropped_when_the_encoding_is_named(tmp_path, encoding):
    found = await publish(tmp_path, ("\ufeff" + KINDS["array"]).encode(encoding), encoding=encoding)
    assert (found.texts, found.reports) == (TEXTS, [])


async def test_a_named_encoding_is_used(tmp_path):
    found = await publish(tmp_path, jsonl([turn("Mám včely.")]).encode("cp1250"), encoding="cp1250")
    assert (found.texts, found.reports) == (["Mám včely."], [])


@pytest.mark.parametrize(
    "content",
    [
        jsonl([{"messages": MESSAGES}]),
        jsonl([MESSAGES, MESSAGES]),
        json.dumps({"model": "m", "messages": MESSAGES}, indent=1),
        json.dumps([{"conversations": [{"from": m["role"], "value": m["content"]} for m in MESSAGES]}]),
        json.dumps(MESSAGES),
        table(MESSAGES),
    ],
    ids=["openai", "lists", "request", "sharegpt", "bare", "table"],
)
async def test_formats_with_no_scope_take_it_from_the_flags_or_name_them(tmp_path, content):
    found = await publish(tmp_path, content, **WHO)
    assert found.texts[:4] == TEXTS and not found.problems
    assert len({each.turn_id for each in found.events if each.content}) == 4
    assert len({(each.scope, each.session_id) for each in found.events}) == 1
    refused = await publish(tmp_path, content, tenant="acme")
    assert not refused.events and "--user" in refused.reports[0]
    assert refused.reports[-1].endswith("file0 holds no usable turn")


def node(parent, role, *parts, **fields):
    content = {"content_type": fields.pop("content_type", "text"), "parts": parts}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content} | fields}


CHATGPT = {
    "id": "c1",
    "title": "Bees",
    "create_time": 1773388800.5,
    "current_node": "last",
    "mapping": {
        "root": {"parent": None, "message": None},
        "profile": node("root", "user", "goats", content_type="user_editable_context"),
        "hidden": node("profile", "user", "goats", metadata={"is_visually_hidden_from_conversation": True}),
        "edited": node("hidden", "user", "I keep goats.", create_time=1773388801),
        "asked": node("hidden", "user", {"asset_pointer": "goats"}, "I keep bees.", create_time=1773388810),
        "thought": node("asked", "assistant", "goats", content_type="thoughts"),
        "call": node("thought", "assistant", "goats", recipient="bio"),
        "result": node("call", "tool", "goats"),
        "voice": node("result", "user", {"content_type": "audio_transcription", "text": "Two hives."}),
        "last": node("voice", "assistant", "Nice.", create_time=1773388820),
    },
}


@pytest.mark.parametrize("current_node", ["last", None])
async def test_a_chatgpt_export_gives_the_branch_that_was_shown(tmp_path, current_node):
    members = {
        "conversations-000.json": json.dumps([{"id": "c0", "title": "Empty", "create_time": None}]),
        "conversations-001.json": json.dumps([CHATGPT | {"current_node": current_node}]),
        "user.json": '{"email": "goats"}',
    }
    found = await publish(tmp_path, zipped(members), **WHO)
    assert not found.reports
    assert [(e.session_id, e.turn_id, e.content, e.timestamp.second) for e in found.events if e.content] == [
        ("c1", "asked", "I keep bees.", 10),
        ("c1", "voice", "Two hives.", 10),
        ("c1", "last", "Nice.", 20),
    ]


async def test_a_claude_export_gives_each_text_once_and_no_attachment(tmp_path):
    parts = [{"type": "thinking", "thinking": "goats"}, {"type": "text", "text": "Nice."}]
    messages = [
        {"uuid": "m1", "sender": "human", "text": "I keep bees.", "content": []}
        | {"created_at": "2026-03-13T08:00:00.1Z", "attachments": [{"extracted_content": "goats"}]},
        {"uuid": "m2", "sender": "assistant", "text": "goats Nice.", "content": parts},
    ]
    export = [{"uuid": "c0", "chat_messages": []}, {"uuid": "c1", "name": "Bees", "chat_messages": messages}]
    found = await publish(
        tmp_path, zipped({"conversations.json": json.dumps(export), "users.json": "[{}]"}), **WHO
    )
    assert [(e.session_id, e.turn_id, e.role, e.name, e.content) for e in found.events[:-1]] == [
        ("c1", "m1", "user", None, "I keep bees."),
        ("c1", "m2", "assistant", None, "Nice."),
    ]
    assert not found.reports


async def test_fields_can_be_named(tmp_path):
    fields = {"role": "who", "content": "said.0"}
    for content in ('{"who": "user", "said": ["Hi"], "type": "erase"}', "Who,Said.0\nuser,Hi"):
        assert (await publish(tmp_path, content, fields=fields, **WHO)).story == ["Hi", "close"]


def dated(*dates):
    return table([turn(f"turn {n}", timestamp=date) for n, date in enumerate(dates)])


async def test_an_ambiguous_date_is_settled_by_another_or_by_the_flag_or_is_refused(tmp_path):
    async def months(content, **options):
        found = await publish(tmp_path, content, seal=False, **options)
        return [each.timestamp.month for each in found.events], found.reports

    assert await months(dated("2026-01-01", "03/04/2026", "25/12/2026")) == ([1, 4, 12], [])
    assert await months(dated("03/04/2026", "12/25/2026")) == ([3, 12], [])
    assert await months(dated("03/04/2026"), date_order="dmy") == ([4], [])
    kept, [report] = await months(dated("2026-01-01", "03/04/2026"))
    assert (
        kept == [1] and report.startswith("file0:3:") and "03/04/2026" in report and "--date-order" in report
    )


GOOD, LAST = json.dumps(turn("é one"), ensure_ascii=False), json.dumps(turn("é two"), ensure_ascii=False)
ROWS = "tenant_id,user_id,session_id,role,content\nacme,u1,s1,user,é one\n{}\nacme,u1,s1,user,é two\n"


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (f'{{"content": "goats\n{GOOD}\n{LAST}', "file0:1:"),
        (f"goats\n{GOOD}\n{LAST}", "file0:1:"),
        (f"[1, 2]\n{GOOD}\n{LAST}", "file0:1:"),
        (f'{GOOD}\n\n{{"content": "goats\udcff"}}\n{LAST}', "file0:3:"),
        (f'[\n{GOOD},\n{{"content": goats}},\n{LAST}\n]', "file0:3: item 2:"),
        (f'[\n{GOOD},\n"goats]",\n{LAST}\n]', "file0:3: item 2:"),
        (f'[{GOOD},\n{LAST},\n{{"content": "goats', "file0:3: item 3:"),
        (ROWS.format('acme,u1,s1,user,"goats'), "file0:3:"),
        (ROWS.format("acme,u1,s1,user,goats, sheep"), "file0:3:"),
        (ROWS.format("acme,1.23457E+15,s1,user,goats"), "file0:3:"),
        (ROWS.format("acme,NULL,s1,user,goats"), "file0:3:"),
        (ROWS.format("acme,u1,s1,user,goats\udcff"), "file0:3:"),
    ],
    ids=range(12),
)
async def test_a_bad_line_is_named_and_the_rest_is_kept(tmp_path, content, place):
    named = "utf-8" if "\udcff" in content else None  # So early a bad byte would pass for a code page.
    found = await publish(tmp_path, content.encode(errors="surrogateescape"), encoding=named)
    [report] = found.reports
    assert found.texts == ["é one", "é two"] and report.startswith(place)
    assert found.letters and "goats" not in report + str(found.letters)


async def test_quotes_in_unquoted_tsv_are_text(tmp_path):
    found = await publish(tmp_path, 'role\tcontent\nuser\t"Hi" he said\nuser\t"open\nuser\tend\n', **WHO)
    assert (found.texts, found.problems) == (['"Hi" he said', '"open', "end"], 0)


async def test_a_gzip_file_that_is_cut_short_keeps_its_whole_lines(tmp_path):
    found = await publish(tmp_path, gzip.compress(jsonl(TURNS).encode())[:-6])
    assert found.texts == TEXTS and found.reports == ["file0: the archive is damaged or cut short"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "", "no usable turn"),
        (lambda: "[]", "no usable turn"),
        (lambda: jsonl([turn("S: Be brief.")]), "no usable turn"),
        (lambda: "a,b\n1,2\n", "--field"),
        (lambda: "role,content,Content\nuser,a,b\n", "two columns"),
        (lambda: zipped({"[Content_Types].xml": ""}), "save it as CSV"),
        (lambda: zipped({"a.json": jsonl(TURNS)}, zipfile.ZIP_BZIP2), "deflate"),
        (lambda: gzip.compress(b"\n" * 2**23) * 20, "times its size"),
        (lambda: zipped({"a.json": b"\n" * 100 * 2**20}), "times its size"),
        (lambda: b"[" * 2**21, "nested"),
    ],
)
async def test_a_file_with_no_usable_turn_says_why(tmp_path, make, cause):
    found = await publish(tmp_path, make())
    [report] = found.reports
    assert cause in report and report.endswith("file0 holds no usable turn")
    assert found.problems and not found.texts


@pytest.mark.parametrize("frame", [(b'{"x": "', b'"}\n%s'), (b'[{"x": "', b'"}, %s]')], ids=["line", "item"])
def test_what_is_past_the_limit_is_never_held_whole(tmp_path, frame):
    path = tmp_path / "large"
    path.write_bytes(frame[0] + b"x" * 3 * MAX_CONVERSATION_BYTES + frame[1] % GOOD.encode())
    with path.open("rb") as file:
        tracemalloc.start()
        (_, refused), (_, kept) = read_events(file)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (refused.reason, kept.content) == ("too_large", "é one")
    assert peak < 1.5 * MAX_CONVERSATION_BYTES


@pytest.mark.parametrize("write", [jsonl, json.dumps, table])
def test_reading_ten_times_the_file_takes_the_same_memory(write):
    def peak(turns):
        file = io.BytesIO(write([turn("word " * 200)] * turns).encode())
        tracemalloc.start()
        assert sum(1 for _ in read_events(file)) == turns
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(3000) < 1.2 * peak(300)


async def test_any_order_of_a_file_is_published_alike(tmp_path):
    tied = session("six", "seven", "eight", id="b", closed=False)
    tied = [each | {"timestamp": "2026-03-02T10:00:00Z"} for each in tied]
    events = [
        *session("one", "two", "three", "four", "five", id="a", at="2026-01-05", closed=False),
        event("close", session_id="a", timestamp="2026-01-05T00:00:04Z"),
        event("remember", content="between", timestamp="2026-02-01T00:00:00Z"),
        *tied,
        *session("other", "user", user_id="u2", at="2026-01-05", closed=False),
    ]
    expected = await publish(tmp_path, jsonl(events))
    assert expected.story.count("close") == 3
    for seed in range(10):
        random.Random(seed).shuffle(events)
        assert (await publish(tmp_path, jsonl(events))).events == expected.events
    assert (await publish(tmp_path, jsonl(events[:6]), jsonl(events[6:]))).texts[:3] == expected.texts[:3]


async def test_newest_first_with_coarse_times_is_turned_round(tmp_path):
    events = [turn(f"turn {n}", timestamp=f"2026-03-02 09:0{n // 2}") for n in range(6)]
    assert (await publish(tmp_path, table(events[::-1]))).texts == [f"turn {n}" for n in range(6)]


async def test_events_with_no_time_keep_their_place(tmp_path):
    flush = event("flush", session_id="s1")
    untimed = [turn("one"), turn("two", session_id="s2"), event("erase"), turn("three"), flush, turn("four")]
    assert (await publish(tmp_path, jsonl(untimed), seal=False)).story == [
        *("one", "two", "erase", "three", "flush", "four")
    ]
    one, two, three, close = session("one", "two", "three", at="2026-01-05")
    assert (await publish(tmp_path, jsonl([one, flush, two]), seal=False)).story == ["one", "flush", "two"]
    assert (await publish(tmp_path, jsonl([two, close, one, three]))).story == [
        "one",
        "two",
        "three",
        "close",
    ]


@pytest.mark.slow
def test_a_zip_on_standard_input_is_ingested_once(cli, model):
    cli.settings = scripted(model)
    export = zipped({"conversations.json": json.dumps([CHATGPT])})
    first, second = (
        cli.json("ingest", "-", "--tenant", "acme", "--user", "u1", input=export) for _ in range(2)
    )
    assert (first["turns"], first["model_calls"], second["turns"], second["model_calls"]) == (3, 1, 0, 0)
    assert cli.texts() == ["Keeps bees"]
